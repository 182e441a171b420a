"""Whether two files hold the same object, however each spells its lengths and padding."""

from io import BytesIO

from pydicom import Dataset, dcmread
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag

from sidemark.dicom.attributes import first, items
from sidemark.dicom.guards import failing_as
from sidemark.errors import UnreadableError

_OF_THE_ENCODING = {0x00080001, 0xFFFCFFFC}  # Length to End, Data Set Trailing Padding
_OF_THE_ARCHIVE = {0x00080015, 0x0018A001, 0x04000561}
"""Where a receiver notes its own doings: coercion time, equipment and original attributes."""


def same_object(one: bytes, other: bytes) -> bool:
    """The same transfer syntax, pixel bytes and attributes. What cannot be parsed differs."""
    try:
        with failing_as("it cannot be parsed"):
            a, b = (dcmread(BytesIO(content)) for content in (one, other))
            return a.file_meta.TransferSyntaxUID == b.file_meta.TransferSyntaxUID and _same(a, b)
    except UnreadableError:
        return False


def holds_correction(held: bytes, sent: bytes) -> bool:
    """Whether `held` records the latest correction in `sent`, and not someone else's like it."""
    with failing_as("it cannot be parsed"):
        return _correction_times(sent)[-1] in _correction_times(held)


def _correction_times(content: bytes) -> list[str]:
    ds = dcmread(BytesIO(content), stop_before_pixels=True)
    records = items(ds, "OriginalAttributesSequence")
    return [first(record, "AttributeModificationDateTime") for record in records]


def _same(a: Dataset, b: Dataset) -> bool:
    return _tags(a) == _tags(b) and all(_same_value(a, b, tag) for tag in _tags(a))


def _tags(ds: Dataset) -> set[BaseTag]:
    return {tag for tag in ds.keys() - _OF_THE_ENCODING - _OF_THE_ARCHIVE if tag.element}


def _same_value(a: Dataset, b: Dataset, tag: BaseTag) -> bool:
    x, y = a.get_item(tag), b.get_item(tag)
    if isinstance(x, RawDataElement) and isinstance(y, RawDataElement) and x.value == y.value:
        return True  # undecoded, since real headers hold values that do not decode
    one, other = a[tag], b[tag]
    if one.VR == other.VR == "SQ":
        return len(one.value) == len(other.value) and all(map(_same, one.value, other.value))
    return bool(one.value == other.value)
