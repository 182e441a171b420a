"""Coded entries. A site's own code, and any code's meaning, is free text."""

from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.sr.codedict import CONCEPTS  # type: ignore[attr-defined]
from pydicom.sr.coding import snomed_mapping  # type: ignore[attr-defined]

from sidemark.deid.descriptors import Describer
from sidemark.deid.keys import Key
from sidemark.deid.profile import listed
from sidemark.dicom.attributes import code, first, text
from sidemark.dicom.recorded import records_a_side

DUMMY = "REMOVED"
LOCAL_SCHEME = "99SIDEMARK"
CODE_ATTRIBUTES = listed(
    """CodeValue LongCodeValue URNCodeValue CodingSchemeDesignator CodingSchemeVersion
    CodeMeaning ContextIdentifier ContextUID ContextGroupVersion ContextGroupLocalVersion
    MappingResource ContextGroupExtensionFlag ContextGroupExtensionCreatorUID MappingResourceUID
    MappingResourceName"""
)

_SNOMED = ("SCT", "SRT", "SNM3", "99SDM")
_MAX_MEANING = 64


def is_code(item: Dataset) -> bool:
    return any(key in item for key in ("CodeValue", "LongCodeValue", "URNCodeValue", "CodeMeaning"))


def standard_meanings(item: Dataset) -> list[str]:
    """Empty for a code that the standard does not list."""
    scheme, value = code(item, "CodingSchemeDesignator"), first(item, "CodeValue")
    if scheme in _SNOMED:
        scheme, value = "SCT", snomed_mapping["SRT"].get(value, value)
    return _meanings().get((scheme, value), [])


def cleaned_code(item: Dataset, describer: Describer, key: Key) -> Dataset:
    out, given = Dataset(), text(item, "CodeMeaning")
    known = standard_meanings(item)
    scheme, value = code(item, "CodingSchemeDesignator"), first(item, "CodeValue")
    out.CodeValue = value if known else key.pseudonym("C", scheme, value or given)
    out.CodingSchemeDesignator = scheme if known else LOCAL_SCHEME
    # A meaning that contradicts its code is a witness against it, so it is not corrected.
    same = [standard for standard in known if standard.casefold() == given.casefold()]
    same += [given.upper()] if records_a_side(given) else []
    described = describer.description(given)
    described += " XR" if records_a_side(described) else ""  # it did not record one before
    # Nor is a meaning in an unknown language made to name a part.
    neutral = [standard for standard in known if not describer.description(standard)]
    out.CodeMeaning = next(filter(None, [*same, described, *neutral, DUMMY]))
    return out


@cache
def _meanings() -> dict[tuple[str, str], list[str]]:
    found: dict[tuple[str, str], list[str]] = {}
    schemes: dict[str, Any] = CONCEPTS
    for scheme, concepts in schemes.items():
        for entries in concepts.values():
            for value, (meaning, _) in entries.items():
                if meaning.isascii() and len(meaning) <= _MAX_MEANING and "\\" not in meaning:
                    found.setdefault((scheme.upper(), value), []).append(meaning)
    return found
