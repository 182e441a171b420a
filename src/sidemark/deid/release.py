"""Turns one source file, in a worker, into the bytes that may be released.

The finished bytes are searched for leaks once more. The cleaner should leave nothing to find, but
the search stands between a fault in it and a release.
"""

import hashlib
import re
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from io import BytesIO
from itertools import chain
from pathlib import Path

from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.datadict import dictionary_description, dictionary_has_tag, keyword_for_tag

from sidemark.common.workers import keep_freed_memory
from sidemark.deid.descriptors import CODE_ATTRIBUTES, LOCAL_SCHEME, is_term, side_text
from sidemark.deid.header import Pseudonyms, cleaned_header
from sidemark.deid.identifiers import (
    Identifier,
    IdentifierSearch,
    Person,
    attributes,
    identifiers_of,
    person_of,
)
from sidemark.deid.items import ImageItem
from sidemark.deid.keys import Key
from sidemark.deid.pixels.by_hand import before_and_after
from sidemark.deid.pixels.cleaner import PixelCleaner
from sidemark.deid.profile import NUMBER_VRS, TEXT_VRS
from sidemark.deid.reports.sources import is_structured_report
from sidemark.deid.timeline import exam_date
from sidemark.dicom.attributes import file_meta, first, integer, text, texts, values
from sidemark.dicom.descriptions.codes import standard_meanings
from sidemark.dicom.files import PIXEL_DATA, read_header
from sidemark.dicom.guards import failing_as
from sidemark.dicom.scope import out_of_scope, sop_class
from sidemark.dicom.stored import pixel_bytes
from sidemark.errors import NotDicomError, UnreadableError
from sidemark.findings.examine import ReaderSettings, reader_for

_PSEUDONYM = re.compile(r"[PACL][A-Z2-7]{15}")
_MARKER_TEXTS = ("ImageComments", "UnformattedTextValue")
_OUR_TEXTS = ("DeidentificationMethod", "ImplementationVersionName")
_OVERLAY_GROUPS = range(0x6000, 0x6020)
_SHORTEST_BYTES = 6
_BY_CHANCE = 1e-5

_OVERLAY_DATA = range(0x6000_3000, 0x6020_3000, 0x2_0000)
_OVERLAY_ROWS, _OVERLAY_COLUMNS = 0x0010, 0x0011


@dataclass(frozen=True)
class FileIdentity:
    """Holds what the lookup table needs of a file."""

    person: Person
    accession_number: str
    day: date | None
    identifiers: frozenset[Identifier]


@dataclass(frozen=True)
class SkippedFile:
    reason: str


STRUCTURED_REPORT = SkippedFile("it is a structured report, whose text goes to reports.csv")


@dataclass(frozen=True)
class ReleaseRequest:
    path: Path
    identity: FileIdentity
    pseudonyms: Pseudonyms


@dataclass(frozen=True)
class CleanedFile:
    item: ImageItem
    sop_instance_uid: str
    content: bytes = field(repr=False)
    picture: bytes = field(default=b"", repr=False)
    """This is for the summary, and shows the text that was blanked."""


def prepare(settings: ReaderSettings) -> None:
    """Loads the networks, and raises `ModelError` if no image could be cleaned."""
    _pixel_cleaner(settings)


def read_identity(path: Path) -> FileIdentity | SkippedFile:
    try:
        ds = read_header(path)
    except NotDicomError as error:
        return SkippedFile(str(error))
    if sop_class(ds) == uid.MediaStorageDirectoryStorage:
        return SkippedFile("a DICOMDIR only lists the source's files")
    return STRUCTURED_REPORT if is_structured_report(ds) else _identity_of(ds)


def clean(key: Key, settings: ReaderSettings, request: ReleaseRequest) -> CleanedFile:
    """Cleans one file, or raises `UnreadableError` with the reason to withhold it."""
    ds = read_header(request.path)
    if _identity_of(ds) != request.identity:
        raise UnreadableError("the file changed while it was being read")
    is_image = _is_image(ds)
    _drop_broken_overlays(ds)
    secrets = IdentifierSearch(ds)
    out = cleaned_header(ds, secrets, key, request.pseudonyms)
    original = hashlib.sha256(pixel_bytes(ds) if is_image else b"")
    for plane in (ds[tag].value for tag in _OVERLAY_DATA if tag in ds):
        original.update(plane or b"")
    _add_file_meta(out, ds, key, original.hexdigest())
    name = key.pseudonym("I", original.hexdigest(), hashlib.sha256(_encoded(out)).hexdigest())
    pixels = _pixel_cleaner(settings).clean(ds) if is_image else None
    if pixels:
        pixels.apply_to(out)
    content = _encoded(out)
    check_for_leaks(content, ds, secrets)
    pseudonyms, instance = request.pseudonyms, str(out.SOPInstanceUID)
    folder = f"{pseudonyms.patient}/{pseudonyms.study}"
    item = ImageItem(
        name=f"{folder}/{name}.dcm",
        source=str(request.path),
        patient=pseudonyms.patient,
        accession=pseudonyms.accession,
        content=key.pseudonym("I", original.hexdigest()) if pixels else name,
        uid=f"{folder}/{instance}",
    )
    if not pixels:
        return CleanedFile(item, instance, content)
    rows, columns = pixels.after.shape
    item = replace(
        item, size=(columns, rows), doubts=pixels.doubts, blanked=pixels.blanked, kept=pixels.kept
    )
    doubts = [doubt.box for doubt in pixels.doubts]
    picture = before_and_after(pixels.before, pixels.after, pixels.blanked, pixels.kept, doubts)
    return CleanedFile(item, instance, content, picture)


def check_for_leaks(content: bytes, source: Dataset, secrets: IdentifierSearch) -> None:
    """Raises `UnreadableError` for an identifier, naming the place and not what was found."""
    out = dcmread(BytesIO(content))
    binary = [out.get("PixelData", b"")]
    for item, tag, vr in chain(attributes(out.file_meta), attributes(out)):
        if not dictionary_has_tag(tag) and tag >> 16 not in _OVERLAY_GROUPS:
            raise UnreadableError("a private or unknown attribute was still there after cleaning")
        # A moved date may fall on another of the input's dates, but never on itself.
        unmoved = set(texts(source, tag) if item is out and vr in ("DA", "DT") else [])
        if _leaks(item, tag, vr, secrets) or (unmoved and unmoved & set(texts(item, tag))):
            name = dictionary_description(tag)
            raise UnreadableError(f"an identifier was still in {name} after cleaning")
        binary += [value for value in values(item, tag) if isinstance(value, bytes)]
    if any(_is_spelt_in(data, needle) for needle in _spellings(secrets) for data in binary):
        raise UnreadableError("an identifier is spelt out in the bytes of the pixels or a table")


def _leaks(item: Dataset, tag: int, vr: str, secrets: IdentifierSearch) -> bool:
    keyword = keyword_for_tag(tag)
    if vr == "UI":
        names_a_kind = keyword.endswith(("SOPClassUID", "ImplementationClassUID", "SyntaxUID"))
        return not names_a_kind and not secrets.uids.isdisjoint(texts(item, tag))
    if vr in NUMBER_VRS:
        return any(map(secrets.is_number, values(item, tag)))
    if vr not in TEXT_VRS | {"CS"} or keyword in _OUR_TEXTS:
        return False
    fixed = [LOCAL_SCHEME]
    if keyword in CODE_ATTRIBUTES and (meanings := standard_meanings(item)):
        fixed += meanings if keyword == "CodeMeaning" else texts(item, tag)
    if keyword in _MARKER_TEXTS:
        fixed += map(side_text, texts(item, tag))
    # A pseudonym can hold a short name by chance.
    return any(
        any(value == given.text for given in secrets.identifiers)
        if _PSEUDONYM.fullmatch(value)
        else secrets.found_in(value)
        for value in texts(item, tag)
        if value not in fixed and not is_term(value)
    )


def _spellings(secrets: IdentifierSearch) -> set[bytes]:
    whole = {identifier.text for identifier in secrets.identifiers}
    parts = {part for text in whole if "^" in text for part in text.split("^")}
    spellings = (
        text.encode(encoding, "ignore")
        for text in whole | parts | secrets.uids
        for encoding in ("utf-8", "latin-1")
    )
    return {spelling for spelling in spellings if len(spelling) >= _SHORTEST_BYTES}


def _is_spelt_in(data: bytes, needle: bytes) -> bool:
    # A dark 8-bit background holds most numbers, so one that chance explains does not count.
    if needle not in data:
        return False
    expected = float(data.count(needle[:1]))
    for at in range(len(needle) - 1):
        # How often this byte is followed by the next, apart from the place that was found.
        expected *= (data.count(needle[at : at + 2]) - 0.5) / (data.count(needle[at]) + 127)
    return expected < _BY_CHANCE


@cache
def _pixel_cleaner(settings: ReaderSettings) -> PixelCleaner:
    keep_freed_memory(megabytes=8)  # the large networks leave less room than an audit has
    return PixelCleaner(reader_for(settings))


def _identity_of(ds: Dataset) -> FileIdentity:
    return FileIdentity(
        person_of(ds), text(ds, "AccessionNumber"), exam_date(ds), identifiers_of(ds)
    )


def _is_image(ds: Dataset) -> bool:
    """Tells a radiograph from a presentation state, and withholds everything else."""
    if sop_class(ds) == uid.GrayscaleSoftcopyPresentationStateStorage:
        if any(tag in ds for tag in _OVERLAY_DATA):
            raise UnreadableError("a presentation state with its own overlay cannot be cleaned")
        return False
    if kind := out_of_scope(ds):
        raise UnreadableError(f"it is {kind}, and only radiographs can be cleaned")
    if PIXEL_DATA not in ds:
        raise UnreadableError("the file holds no pixel data")
    return True


def _drop_broken_overlays(ds: Dataset) -> None:
    # A plane without a size, or shorter than it, cannot be drawn, and is not worth an image.
    for tag in (tag for tag in _OVERLAY_DATA if tag in ds):
        group = tag & 0xFFFF_0000
        bits = integer(ds, group + _OVERLAY_ROWS, 0) * integer(ds, group + _OVERLAY_COLUMNS, 0)
        if not 0 < bits <= 8 * len(ds[tag].value or b""):
            del ds[tag]


def _add_file_meta(out: Dataset, ds: Dataset, key: Key, pixel_digest: str) -> None:
    if not out.get("SOPClassUID"):
        stated = uid.UID(sop_class(ds))
        out.SOPClassUID = stated if stated.is_valid else uid.SecondaryCaptureImageStorage
    if not out.get("SOPInstanceUID"):
        stated_instance = first(file_meta(ds), "MediaStorageSOPInstanceUID")
        out.SOPInstanceUID = key.uid(stated_instance or pixel_digest)
    out.file_meta = FileMetaDataset()
    out.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian


def _encoded(out: Dataset) -> bytes:
    with failing_as("the cleaned file cannot be written as valid DICOM"):
        out.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()
