"""An image to the pictures that a reviewer sees. This runs in a worker."""

from dataclasses import dataclass

from PIL import Image

from sidemark.archives.copies import temporary_copy
from sidemark.audit.report.pictures import Subject, load_subject
from sidemark.audit.settings import ReaderSettings, reader_for
from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Radiograph
from sidemark.laterality.reading import Marker, Reading, Source
from sidemark.vision.drawing import as_displayed, as_jpeg, enlarged
from sidemark.vision.inputs import scaled

_WHOLE_SIZE, _THUMBNAIL_SIZE, _MARKER_SIZE = 2400, 200, 256


@dataclass(frozen=True)
class Views:
    """As JPEG, with nothing drawn on them."""

    width: int
    height: int
    """In stored pixels, as the markers' boxes are."""
    whole: bytes
    thumbnail: bytes
    markers: tuple[tuple[Marker, bytes | None], ...]
    """The surest of each side and source. An annotation has no picture: it is not in the image."""


def draw_audited(subject: Subject) -> Views:
    return _views(load_subject(subject), subject.finding.markers)


def read_upload(settings: ReaderSettings, content: bytes) -> tuple[Reading, Views]:
    with temporary_copy(content) as path:
        radiograph = load_radiograph(path)
    reading = reader_for(settings).read(radiograph)
    return reading, _views(radiograph, reading.markers)


def _views(radiograph: Radiograph, markers: tuple[Marker, ...]) -> Views:
    pixels = as_displayed(radiograph)
    whole, thumbnail = (
        as_jpeg(Image.fromarray(scaled(pixels, min(size, max(pixels.shape)))))
        for size in (_WHOLE_SIZE, _THUMBNAIL_SIZE)
    )
    surest = {(marker.side, marker.source): marker for marker in reversed(markers)}
    close_ups = tuple((marker, _close_up(radiograph, marker)) for marker in surest.values())
    return Views(pixels.shape[1], pixels.shape[0], whole, thumbnail, close_ups)


def _close_up(radiograph: Radiograph, marker: Marker) -> bytes | None:
    if marker.box is None or marker.source is Source.PRESENTATION_STATE:
        return None
    return as_jpeg(enlarged(radiograph, marker.box, _MARKER_SIZE))
