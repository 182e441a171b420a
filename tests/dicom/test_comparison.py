from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from orthanc import encoded
from pydicom import Dataset, dcmread, uid
from samples import radiograph

from sidemark.dicom.comparison import same_object


def sample(meaning="Hand", **attributes):
    region = Dataset()
    region.CodeMeaning = meaning
    return radiograph(np.eye(4, dtype=np.uint8), AnatomicRegionSequence=[region], **attributes)


def test_lengths_padding_and_a_receivers_notes_make_no_difference():
    other = sample(InstanceCoercionDateTime="20240301", DataSetTrailingPadding=bytes(8))
    other["AnatomicRegionSequence"].is_undefined_length = True
    assert same_object(encoded(sample()), encoded(other))


@pytest.mark.parametrize(
    "change", [{"meaning": "Foot"}, {"Laterality": ""}, {"PixelData": bytes(16)}]
)
def test_a_nested_value_an_empty_attribute_and_a_pixel_do(change):
    assert not same_object(encoded(sample()), encoded(sample(**change)))


def test_so_does_the_transfer_syntax():
    other = dcmread(BytesIO(encoded(sample())))
    other.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    assert not same_object(encoded(sample()), encoded(other))


@given(st.integers(0, len(encoded(sample())) - 1))
def test_an_object_that_is_cut_short_differs(length):
    whole = encoded(sample())
    assert not same_object(whole, whole[:length])
