"""An image's pictures, drawn from its file in a worker."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Radiograph
from sidemark.errors import UnreadableError
from sidemark.evaluation.cases import Case
from sidemark.laterality.reading import Box, Marker
from sidemark.vision.drawing import annotated, as_displayed, as_jpeg, enlarged
from sidemark.vision.inputs import scaled

_CLOSE_UP = 160


@dataclass(frozen=True)
class Subject:
    places: tuple[Path, ...]
    """Where the file may be, the likeliest first."""
    size: int
    markers: tuple[Marker, ...] | None = None
    """None for the bare image."""
    boxes: tuple[tuple[str, Box], ...] = ()


@dataclass(frozen=True)
class Pictures:
    """As JPEG."""

    whole: bytes
    close_ups: tuple[tuple[str, bytes], ...]
    """Each with its caption."""


def places_of(case: Case, table: Path) -> tuple[Path, ...]:
    predicted = case.prediction.location or case.prediction.path.replace("\\", "/")
    return (table.parent / case.row.file).absolute(), Path(predicted).absolute()


def load_first(places: tuple[Path, ...]) -> Radiograph:
    if not (file := next(filter(Path.is_file, places), None)):
        raise UnreadableError("the file is not on this computer")
    return load_radiograph(file)


def draw(subject: Subject) -> Pictures:
    radiograph = load_first(subject.places)
    if subject.markers is None:
        whole = Image.fromarray(scaled(as_displayed(radiograph), subject.size))
    else:
        whole = annotated(radiograph, subject.markers, subject.size)
    height, width = radiograph.pixels.shape
    boxes = [(f"Read as {each.side}", each.box) for each in subject.markers or () if each.box][:2]
    boxes += [(f"Labelled {side}", box) for side, box in subject.boxes][:2]
    close_ups = tuple(
        (caption, as_jpeg(enlarged(radiograph, box, _CLOSE_UP)))
        for caption, box in boxes
        if box and max(map(abs, box)) <= 2 * max(height, width)
    )
    return Pictures(as_jpeg(whole), close_ups)
