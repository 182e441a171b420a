"""Gives header values as plain Python. A value that cannot be parsed counts as absent."""

import math
from collections.abc import MutableSequence
from functools import lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.tag import Tag

from sidemark.dicom.guards import silence_libraries

Key = str | int  # a keyword or a tag

_tag = lru_cache(maxsize=4096)(Tag)  # pydicom first tries a keyword as a number, which is slow


def values(ds: Dataset, key: Key) -> list[Any]:
    tag = _tag(key)
    if tag not in ds.keys():  # noqa: SIM118 - the data set's own test is five times slower
        return []
    silence_libraries()
    try:
        value = ds[tag].value
    except Exception:  # pydicom's converters raise errors of many types
        return []
    found = value if isinstance(value, MutableSequence) else [value]
    return [item for item in found if item is not None]


def texts(ds: Dataset, key: Key) -> list[str]:
    """Gives each value as it was typed, even if the object declares the wrong character set."""
    return [repaired(value) for value in _stored_texts(ds, key)]


def repaired(value: str) -> str:
    """Undoes a decoding with the wrong character set, as when UTF-8 was taken for Latin-1."""
    if value.isascii():
        return value
    import ftfy  # takes 50 ms, which most archives never need

    return ftfy.fix_encoding(value)


def text(ds: Dataset, key: Key) -> str:
    """Gives all values as one text, since a backslash in a description splits it into several."""
    return " ".join(texts(ds, key))


def stored_text(ds: Dataset, key: Key) -> str:
    """Gives the text unrepaired, for a name or ID that others know by its stored spelling."""
    return " ".join(_stored_texts(ds, key))


def first(ds: Dataset, key: Key) -> str:
    """Gives the first value of an identifier or a code, as it is stored."""
    return next(iter(_stored_texts(ds, key)), "")


def code(ds: Dataset, key: Key) -> str:
    return first(ds, key).upper()


def numbers(ds: Dataset, key: Key) -> list[float]:
    try:
        found = [float(value) for value in values(ds, key)]
    except (TypeError, ValueError):
        return []
    return found if all(map(math.isfinite, found)) else []


def integer(ds: Dataset, key: Key, default: int) -> int:
    return int(next(iter(numbers(ds, key)), default))


def items(ds: Dataset, *path: str) -> list[Dataset]:
    """Gives every item at the end of a path of nested sequences."""
    found = [ds]
    for keyword in path:
        found = [v for parent in found for v in values(parent, keyword) if isinstance(v, Dataset)]
    return found


def file_meta(ds: Dataset) -> Dataset:
    return getattr(ds, "file_meta", None) or Dataset()


def _stored_texts(ds: Dataset, key: Key) -> list[str]:
    found = (
        value.decode("latin-1") if isinstance(value, bytes) else str(value)
        for value in values(ds, key)
        if not isinstance(value, Dataset)
    )
    return [stripped for value in found if (stripped := value.strip(" \0\t\r\n"))]
