"""Makes the demo's DICOM files: made-up headers around two real radiographs from pydicom-data."""

import io
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, FileMetaDataset, uid

from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import scaled

_SIZE = 880
_LEAD_MARKER = np.s_[675:755, 555:660]


def chest() -> Gray:
    return _sample("RG1_UNCR.dcm")


def mirrored_right_leg() -> Gray:
    """Gives the leg as it was published, with its lead R back to front."""
    return _sample("RG3_UNCR.dcm")


def right_leg() -> Gray:
    return mirrored_right_leg()[:, ::-1].copy()


def unmarked_leg() -> Gray:
    pixels = mirrored_right_leg().copy()
    patch = pixels[_LEAD_MARKER]
    patch[:] = np.linspace(patch[0], patch[-1], len(patch))
    return pixels


def left_leg() -> Gray:
    """Gives the leg with a digital L in place of the lead marker."""
    picture = Image.fromarray(unmarked_leg())
    ImageDraw.Draw(picture).text((265, 480), "L", 255, ImageFont.load_default(60), stroke_width=1)
    return np.array(picture)


def trimmed(leg: Gray) -> Gray:
    """Crops a leg to the exposed field, as most consoles do."""
    return leg[:, 235:650].copy()


@cache
def _sample(name: str) -> Gray:
    # By path, since pydicom's own lookup goes to the network for what it does not find.
    path = distribution("pydicom-data").locate_file(f"data_store/data/{name}")
    return scaled(load_radiograph(Path(str(path))).pixels, _SIZE)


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
    """Yields each file's place in the archive, and its content."""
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


def other_alphabet(first_day: date = date(2024, 2, 1)) -> Iterator[tuple[str, bytes]]:
    """Yields a room that marks D and E, for `learn`. Its last four studies record no side."""
    for number in range(24):
        side, letter, step = (("L", "E", 1), ("R", "D", -1))[number % 2]
        picture = Image.fromarray(scaled(trimmed(unmarked_leg()), _SIZE // 2)[:, ::step])
        font = ImageFont.load_default(30)
        ImageDraw.Draw(picture).text((18, 130 + 5 * number), letter, 255, font, stroke_width=1)
        image = cr_image(np.array(picture), study := f"room-3/{number + 1:02}", 1)
        image.StationName, image.AccessionNumber = "ROOM 3", f"DEMO{number + 301}"
        image.StudyDate = f"{first_day + timedelta(number):%Y%m%d}"
        if number < 20:
            image.Laterality = side
        yield f"{study}.dcm", encoded(image)


def encoded(image: Dataset) -> bytes:
    image.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def cr_image(pixels: Gray, study: str, instance: int) -> Dataset:
    """Makes a lower leg with no side in its header, and UIDs from `study` and `instance`."""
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
