"""Attributes in groups that no data set may use (PS3.5 7.1 and 7.8.1). Real devices write them."""

from io import BytesIO

from pydicom import Dataset, dcmread
from pydicom.datadict import dictionary_has_tag, dictionary_VR

from sidemark.dicom.guards import failing_as

_FORBIDDEN = {0x0000, 0x0001, 0x0002, 0x0003, 0x0005, 0x0007, 0xFFFF}


def uses_forbidden_group(content: bytes) -> bool:
    """A receiver built on DCMTK, as Orthanc is, drops these from a C-STORE without a word."""
    with failing_as("the file is truncated or damaged"):
        return _uses(dcmread(BytesIO(content)))


def _uses(ds: Dataset) -> bool:
    for element in ds.elements():  # undecoded, since real headers hold values that do not decode
        tag = element.tag
        vr = element.VR or (dictionary_has_tag(tag) and dictionary_VR(tag))
        if tag.group in _FORBIDDEN or (vr == "SQ" and any(map(_uses, ds[tag].value))):
            return True
    return False
