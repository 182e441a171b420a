"""A conflict's pictures, drawn from its file. This runs in a worker."""

from dataclasses import dataclass

from sidemark.archives.folder import stamp_of
from sidemark.dicom.guards import failing_as
from sidemark.dicom.pictures import load_radiograph
from sidemark.errors import UnreadableError
from sidemark.laterality.reading import Marker, Source
from sidemark.store.findings import ImageFinding
from sidemark.vision.drawing import annotated, as_jpeg, enlarged

_WHOLE_SIZE = 520
_MARKER_SIZE = 160


@dataclass(frozen=True)
class Pictures:
    """As JPEG."""

    whole: bytes
    markers: tuple[tuple[Marker, bytes], ...]


def draw(finding: ImageFinding) -> Pictures:
    location, markers = finding.location, finding.markers
    with failing_as("the file cannot be read"):
        # Another image beside this finding could lead a person to the wrong side.
        if stamp_of(location.stat()) != finding.stamp:
            raise UnreadableError("the file has changed since it was audited")
    radiograph = load_radiograph(location)
    # One for each side and source: the most confident, which comes first.
    surest = {(marker.side, marker.source): marker for marker in reversed(markers)}
    close_ups = tuple(
        (marker, as_jpeg(enlarged(radiograph, marker.box, _MARKER_SIZE)))
        for marker in surest.values()
        if marker.box and marker.source is not Source.PRESENTATION_STATE
    )
    return Pictures(as_jpeg(annotated(radiograph, markers, _WHOLE_SIZE)), close_ups)
