"""Looks at an image once its text is blanked, for whatever a person must decide.

The cleaned image must show the sides that it showed before, and nothing like initials by a letter.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from sidemark.deid.doubts import DoubtKind, PixelDoubt
from sidemark.deid.pixels.holders import Holder
from sidemark.deid.pixels.markers import ProtectedMarker, protected_mask
from sidemark.deid.pixels.ocr import Ocr, Transcriber
from sidemark.deid.pixels.painting import painted_over
from sidemark.deid.pixels.search import TextRegions
from sidemark.dicom.radiograph import Gray
from sidemark.errors import UnreadableError
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Marker
from sidemark.vision.reader import Reader
from sidemark.vision.shapes import Mask, RotatedRect, mask_of, mask_within

_MOST_REPAIRS = 3
_WITH_ITS_EDGES = 0.15  # of a letter's box, all round
_SMALLEST_LETTER = 12  # pixels. Smaller initials by it cannot be read
_FAIR = 0.6  # the reader's chance
_MOST_READ, _LEGIBLE = 3, 0.7


def checked_masks(
    reader: Reader,
    pixels: Gray,
    text: Mask,
    regions: TextRegions,
    before: Sequence[Marker],
) -> tuple[Mask, Mask, list[PixelDoubt]]:
    """Gives what to blank, what to protect and the doubts, given the markers read `before`.

    A letter that blanking makes is blanked too. Raises `UnreadableError` if that never ends.
    """
    markers = regions.markers
    protected = protected_mask(markers, text.shape)
    blanked = text & ~protected
    if not blanked.any():
        return blanked, protected, []
    shown = _places(before)
    spared = {
        side
        for side, place in shown
        if _is_protected(place, markers) or not blanked[int(place.y), int(place.x)]
    }
    for _ in range(_MOST_REPAIRS + 1):
        after = _read(reader, painted_over(blanked, pixels))
        new = [(side, place) for side, place in after if side not in spared]
        # A protected letter may be a true marker that the text hid from the reader.
        made = [place for _, place in new if not _is_protected(place, markers)]
        if not made:
            break
        letters = mask_of((_whole(place).corners for place in made), text.shape)
        blanked, protected = blanked | letters, protected & ~letters
    else:
        raise UnreadableError("without its text, the image would show a side that it does not have")

    doubts = [PixelDoubt.at(DoubtKind.FOREIGN, _whole(at), text.shape) for at in regions.foreign]
    if len(dict(after)) > 1:
        doubts += [PixelDoubt.at(DoubtKind.SIDE, _whole(place), text.shape) for _, place in new]
    sure = {marker.side for marker in before if marker.doubt is None}
    lost = [
        place
        for side, place in shown
        if side not in dict(after) and (side in spared or (side in sure and not after))
    ]
    if lost := lost or [letter.rect for letter in regions.unsure if not after]:
        ink = np.logical_or.reduce([_own_ink(place, regions, pixels) for place in lost])
        blanked, protected = blanked & ~ink, protected | ink
        # A marker that blanking only clipped needs nobody, if it reads again once it is whole.
        if not spared or dict(_read(reader, painted_over(blanked, pixels))).keys() != spared:
            doubts += [PixelDoubt.at(DoubtKind.MARKER, _whole(at), text.shape) for at in lost]
    return blanked, protected, doubts


def possible_initials(
    cleaned: Gray, blanked: Mask, regions: TextRegions, ocr: Ocr
) -> Iterator[PixelDoubt]:
    """Looks round each letter that was kept, or else round what is most like a lead letter."""
    for letter in regions.letters:
        place = letter.place
        own = [each for each in regions.markers if each.rect.holds(place.x, place.y)]
        if (not own and regions.markers) or (own and not own[0].alone):
            continue
        # A dark letter is cut out of a plate, whose corners would pass for initials.
        if place.height < _SMALLEST_LETTER or letter.polarity == cv2.MORPH_BLACKHAT:
            continue
        if not own and blanked[mask_of([letter.outline], blanked.shape)].mean() > 0.5:
            continue
        holder = Holder(letter, cleaned)
        others = [each.rect for each in regions.markers if each not in own]
        if not (marks := holder.possible_initials(others, blanked)):
            continue
        whole = RotatedRect.around(np.vstack([mark.corners for mark in marks]))
        # What the reader is unsure of may be a plate, and the marks its screws.
        if (
            (own and letter.chance >= _FAIR)
            or letter.read
            or _reads_as_letters(
                [whole, *sorted(marks, key=lambda m: -m.height)], Transcriber(ocr, cleaned)
            )
        ):
            spared = holder.letter if holder.is_bare else None
            yield PixelDoubt.at(DoubtKind.INITIALS, whole, cleaned.shape, spared)


def _reads_as_letters(places: list[RotatedRect], transcriber: Transcriber) -> bool:
    readings = (said for place in places[:_MOST_READ] for said in transcriber.readings(place))
    return any(
        said.telling >= 2 and said.text.isascii() and said.confidence >= _LEGIBLE
        for said in readings
    )


def _own_ink(place: RotatedRect, regions: TextRegions, pixels: Gray) -> Mask:
    for letter in regions.letters:
        if (
            letter.place.height >= _SMALLEST_LETTER
            and place.holds(letter.place.x, letter.place.y)
            and (holder := Holder(letter, pixels)).traced
        ):
            return mask_within([holder.letter], pixels.shape)
    return mask_of([_whole(place).corners], pixels.shape)


def _read(reader: Reader, pixels: Gray) -> list[tuple[Side, RotatedRect]]:
    return _places(reader.markers(reader.detections(pixels), pixels))


def _places(markers: Sequence[Marker]) -> list[tuple[Side, RotatedRect]]:
    return [(marker.side, RotatedRect.of_box(marker.box)) for marker in markers if marker.box]


def _whole(letter: RotatedRect) -> RotatedRect:
    return letter.grown(*[_WITH_ITS_EDGES * letter.height] * 2)


def _is_protected(place: RotatedRect, markers: Sequence[ProtectedMarker]) -> bool:
    return any(marker.rect.holds(place.x, place.y) for marker in markers)
