"""Describes a place in an image that a person must look at before the image is released."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Self

from sidemark.laterality.witnesses import Box

if TYPE_CHECKING:
    from sidemark.vision.inputs import Floats
    from sidemark.vision.shapes import RotatedRect

Outline = tuple[tuple[int, int], ...]


class DoubtKind(StrEnum):
    INITIALS = "something beside the marker may be initials"
    MARKER = "blanking would take the marker"
    FOREIGN = "what looks like the marker may be a letter of a name"
    IMPLANT = "what looks like text or a bar code may be an implant"
    SIDE = "without its text, it shows a second side"


@dataclass(frozen=True)
class PixelDoubt:
    """Holds a box that has been left as it was. Blanking it spares what lies within `spared`."""

    kind: DoubtKind
    box: Box
    spared: Outline = ()  # the side letter
    frame: int = 0

    @classmethod
    def at(
        cls,
        kind: DoubtKind,
        place: "RotatedRect",
        shape: tuple[int, ...],
        spared: "Floats | None" = None,
    ) -> Self:
        corners = place.corners.clip(0, (shape[1] - 1, shape[0] - 1)).round().astype(int)
        (left, top), (right, bottom) = corners.min(0).tolist(), (corners.max(0) + 1).tolist()
        outline = () if spared is None else tuple((round(x), round(y)) for x, y in spared.tolist())
        return cls(kind, (left, top, right, bottom), outline)
