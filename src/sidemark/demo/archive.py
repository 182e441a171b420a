"""The demo's DICOM files: made-up headers, correct, missing and wrong, around real pixels."""

import io
from collections.abc import Iterator
from datetime import date, timedelta

from pydicom import Dataset, FileMetaDataset, uid

from sidemark.demo.pictures import (
    chest,
    left_leg,
    mirrored_right_leg,
    right_leg,
    trimmed,
    unmarked_leg,
)
from sidemark.dicom.radiograph import Gray

_STUDIES = {
    # Each study's images, and what its headers say.
    "agrees-left": ([left_leg], {"Laterality": "L"}),
    "agrees-right": ([right_leg, mirrored_right_leg], {"Laterality": "R"}),
    "chest": ([chest], {"BodyPartExamined": "CHEST", "StudyDescription": "XR CHEST"}),
    "missing-left": ([lambda: trimmed(left_leg())], {}),
    "missing-right": ([lambda: trimmed(right_leg())], {"Laterality": ""}),
    "only-described": ([unmarked_leg], {"StudyDescription": "XR LOWER LEG LEFT"}),
    "truncated": ([right_leg], {}),
    "unmarked": ([unmarked_leg], {"Laterality": "L", "StationName": "ROOM 2"}),
    "wrong-description": ([left_leg], {"StudyDescription": "XR LOWER LEG RIGHT"}),
    "wrong-side": ([right_leg], {"Laterality": "L", "StationName": "ROOM 2"}),
}


def demo_files(first_day: date = date(2024, 3, 1)) -> Iterator[tuple[str, bytes]]:
    """Each file's place in the archive, and its content."""
    for number, (study, (pictures, header)) in enumerate(_STUDIES.items(), 1):
        day = first_day + timedelta(number - 1)
        visit = {"AccessionNumber": f"DEMO{number:03}", "StudyDate": f"{day:%Y%m%d}"}
        for instance, picture in enumerate(pictures, 1):
            image = cr_image(picture(), study, instance)
            for keyword, value in (visit | header).items():
                setattr(image, keyword, value)
            content = encoded(image)
            end = len(content) // 2 if study == "truncated" else None
            yield f"{study}/IM{instance}.dcm", content[:end]


def encoded(image: Dataset) -> bytes:
    image.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def cr_image(pixels: Gray, study: str, instance: int) -> Dataset:
    """A lower leg with no side in its header. Its UIDs follow from `study` and `instance`."""
    ds = Dataset()
    ds.file_meta = FileMetaDataset()
    ds.SOPClassUID = uid.ComputedRadiographyImageStorage
    ds.StudyInstanceUID, ds.SeriesInstanceUID, ds.SOPInstanceUID = (
        uid.generate_uid(entropy_srcs=["sidemark demo", study, level])
        for level in ("study", "series", f"image {instance}")
    )
    ds.PatientName = ds.PatientID = "DEMO"
    ds.Modality = "CR"
    ds.StationName = "ROOM 1"
    ds.StudyDescription = "XR LOWER LEG"
    ds.BodyPartExamined = "LEG"
    ds.InstanceNumber = instance
    ds.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    return ds
