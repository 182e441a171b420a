"""Tells that two objects hold one exposure, as when a console sends it again under a new UID."""

import hashlib

from pydicom import Dataset

from sidemark.dicom.attributes import first
from sidemark.dicom.stored import pixel_bytes

_DOSE = (
    "KVP",
    "Exposure",
    "ExposureInuAs",
    "ExposureTime",
    "ImageAndFluoroscopyAreaDoseProduct",
)
"""Processing an image again changes its exposure index, but none of these."""
_TO_THE_SECOND = len("HHMMSS")


def pixels_digest(ds: Dataset) -> str:
    """Gives a digest of the encoded pixels, and of their place in the series."""
    digest = hashlib.sha256(pixel_bytes(ds))
    digest.update(first(ds, "InstanceNumber").encode(errors="replace"))
    return digest.hexdigest()[:32]


def exposure_digest(ds: Dataset) -> str | None:
    """Gives a digest of when and how an image was made, if that tells it from the other views."""
    time = first(ds, "AcquisitionTime") or first(ds, "AcquisitionDateTime")[len("YYYYMMDD") :]
    dose = [first(ds, keyword) for keyword in _DOSE]
    # Some devices give every image the study's time.
    timed = len(time) >= _TO_THE_SECOND and time != first(ds, "StudyTime") and any(dose)
    if not (event := first(ds, "IrradiationEventUID")) and not timed:
        return None
    made = (event, time, *dose, first(ds, "PresentationIntentType"))
    return hashlib.sha256(repr(made).encode()).hexdigest()[:32]
