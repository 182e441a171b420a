"""Tells the side marker from a name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sidemark.deid.pixels.holders import Holder, Initials
from sidemark.deid.pixels.letters import Letter
from sidemark.deid.pixels.ocr import OcrWord, Transcriber, Transcript
from sidemark.dicom.descriptions import vocabulary, words
from sidemark.dicom.radiograph import Gray
from sidemark.laterality.sides import Side
from sidemark.vision.inputs import Floats
from sidemark.vision.shapes import Mask, RotatedRect, mask_of, mask_within

_SPELT_OUT_SIDES = frozenset(
    word for word, (side, _) in vocabulary.PLAIN_SIDE_WORDS.items() if side is not Side.BOTH
)
_SHORT_SIDES = frozenset(vocabulary.SHORT_SIDE_WORDS)
"""Any of these may as well be someone's initials."""
_TECHNIQUE = """BEAM BEARING BED BEDSIDE BETT BETTAUFNAHME CAST CROSS DEBOUT DOT ERECT EXP
    EXPIRATION EXT EXTENSION EXTERNAL FLEX GRID HORIZONTAL INSP INSPIRATION INT INTERNAL MEDIAL
    MOBILE MORTISE NON OP PLASTER PRE PRONE RED RESUS ROTATION SEATED SEMI SIDE SITTING SITZEND
    SKYLINE SPLINT STRESS SUNRISE SUP SUPINE TABLE THEATRE TROLLEY UPRIGHT VIEW WARD WEIGHTBEARING
    XTABLE"""
_ON_MARKERS = frozenset(_TECHNIQUE.split()).union(
    vocabulary.FRONTAL,
    vocabulary.LATERAL,
    vocabulary.OBLIQUE,
    vocabulary.TECHNIQUE,
    vocabulary.FRONT_OR_BACK,
    vocabulary.POSITIONS,
    vocabulary.NO_SIDE_BEFORE,
    _SPELT_OUT_SIDES,
)
_LONGEST_INITIALS = 3

_WORTH_ASKING, _LONGEST_ASKED = 0.45, 8  # the reader's chance, and a line in letter heights
_LEGIBLE, _PLAIN = 0.75, 0.9
_LONGEST_HOLDER = 5
"""A line of equal characters that is longer, in letter heights, is running text, legible or not."""
_LONGEST_LEAD, _SMALLEST_LEAD = 5.5, 16  # in letter heights, and in pixels
_LONGEST_BLOCK, _TWO_ROWS = 6.5, 2.35
"""These bound a holder's lettering, and a line of one row, in letter heights."""
_WITH_A_BUBBLE = frozenset(["LO", "OL", "RO", "OR", "L0", "0L", "R0", "0R"])
_LONGEST_CAPTION = 5
"""Length over height, of a line that is searched for a side that the reader did not see."""
_MARGIN = 0.2  # of a line's height, above its characters and again below


@dataclass(frozen=True, eq=False)
class ProtectedMarker:
    outline: Floats
    rect: RotatedRect  # round its ink
    joined: bool = False
    """Whether it runs into other characters, so that it may be one of someone's initials."""
    under: tuple[RotatedRect, ...] = ()  # text that goes even where it lies within the outline
    alone: bool = False  # whether it is one letter, and neither a word nor in a ring
    initials: Initials | None = None
    read: bool = True  # whether the reader is sure enough to report it

    @classmethod
    def letter(cls, letter: Letter, *, joined: bool = False) -> Self:
        outline = letter.outline if letter.ring is None else letter.ring
        return cls(outline, letter.rect, joined, alone=letter.ring is None, read=letter.read)

    @classmethod
    def word(cls, word: OcrWord, *, joined: bool = False) -> Self:
        margin = _MARGIN * word.rect.height
        return cls(word.rect.corners, word.rect.grown(-margin / 2, -margin), joined)

    def yielding_to(self, lines: Sequence[RotatedRect]) -> Self:
        """Lets smaller lines be blanked within it: a large letter must not shelter a name."""
        smaller = (line for line in lines if line.height < self.rect.height)
        return replace(self, under=tuple(line.grown(0, -0.1 * line.height) for line in smaller))


def side_markers(
    letters: Sequence[Letter], lines: Sequence[RotatedRect], pixels: Gray, transcriber: Transcriber
) -> list[ProtectedMarker]:
    judged = [
        (letter, marker)
        for letter in letters
        if not letter.unlikely and (marker := _in_its_line(letter, lines, pixels, transcriber))
    ]
    # A lead letter is larger or smaller than its initials, whatever the recogniser makes of them.
    judged = judged or [
        (letter, ProtectedMarker.letter(letter, joined=True))
        for letter in unsure_markers(letters, lines, pixels, transcriber)
        if letter.read and not any(_is_typeset(letter, line, pixels) for line in lines)
    ]
    clear = [letter for letter, marker in judged if letter.read and not marker.joined]
    accepted = [
        (letter, marker)
        for letter, marker in judged
        if (letter in clear or not clear) and not any(_is_initial(letter, each) for each in clear)
    ]
    sides = [marker for _, marker in accepted]
    wanted = _SPELT_OUT_SIDES if sides else _SPELT_OUT_SIDES | {"L", "R", "LT", "RT"}
    others = [line for line in lines if not any(line.holds(k.rect.x, k.rect.y) for k in sides)]
    words = list(_unread_sides(others, wanted, transcriber))
    sides += words
    return [_with_initials(marker, each, sides, pixels) for each, marker in accepted] + words


def unsure_markers(
    letters: Sequence[Letter], lines: Sequence[RotatedRect], pixels: Gray, transcriber: Transcriber
) -> list[Letter]:
    """Gives the likeliest letter that goes with its line, though it is set as a lead marker is."""
    unsure = [
        letter
        for letter in letters
        for line in lines
        if letter.chance >= _WORTH_ASKING
        and line.holds(letter.place.x, letter.place.y)
        and line.length < _LONGEST_ASKED * letter.place.height
        and (letter.read or not letter.is_typeset_in(line, pixels))
        and transcriber.best(line).small_letters < 2
        and not _is_in_a_name(letter, transcriber.best(line), level=True)
    ]
    return sorted(unsure, key=lambda letter: -letter.chance)[:1]


def may_be_foreign(
    marker: ProtectedMarker, lines: Sequence[RotatedRect], transcriber: Transcriber
) -> bool:
    """Tells whether a kept letter may be one of another script, as Γ and ר pass for an L.

    A lead marker's initials cannot be read either, but its line is short and its letter large.
    """
    letter = marker.rect
    for line in lines if marker.alone and marker.read else ():
        short = line.length < _LONGEST_LEAD * letter.height and letter.height >= _SMALLEST_LEAD
        if line.holds(letter.x, letter.y) and line.length > 3 * letter.height and not short:
            said = transcriber.best(line)
            if said.confidence < _PLAIN or not said.text.isascii() or not said.telling:
                return True
    return False


def may_be_a_name(texts: Iterable[str]) -> bool:
    """Judges the words by a side. Technique, anatomy, numbers and one set of initials pass."""
    unknown = [text for text in texts if text.isalpha() and not _is_radiographic(text)]
    return len(unknown) > 1 or any(len(text) > _LONGEST_INITIALS for text in unknown)


def is_coded_side(text: str) -> bool:
    """Tells a side letter that runs into a staff number or a view, as in R27 and LPA."""
    rests = [text[1:]] * text.startswith(("L", "R")) + [text[:-1]] * text.endswith(("L", "R"))
    return any(rest.isdigit() or rest in _ON_MARKERS for rest in rests)


def initials_mask(markers: Sequence[ProtectedMarker], shape: tuple[int, ...]) -> Mask:
    initials = [marker.initials for marker in markers if marker.initials]
    patches = mask_of((patch.corners for each in initials for patch in each.patches), shape)
    return patches & ~mask_within((each.letter for each in initials), shape)


def protected_mask(markers: Sequence[ProtectedMarker], shape: tuple[int, ...]) -> Mask:
    protected = np.zeros(shape, np.bool_)
    initials = initials_mask(markers, shape)
    for marker in markers:
        text = initials | mask_of((line.corners for line in marker.under), shape)
        protected |= mask_of([marker.outline], shape) & ~text
    return protected


def _is_typeset(letter: Letter, line: RotatedRect, pixels: Gray) -> bool:
    return line.holds(letter.place.x, letter.place.y) and letter.is_typeset_in(line, pixels)


def _begins_a_side(text: str) -> bool:
    """Tells what the image's edge may leave of LEFT or RIGHT, with half its last character."""
    return len(text) >= 3 and any(
        side.startswith(text[: max(3, len(text) - 1)]) for side in _SPELT_OUT_SIDES
    )


def _is_radiographic(text: str) -> bool:
    return text in _ON_MARKERS or any(word.part for word in words.split(text))


def _with_initials(
    marker: ProtectedMarker, letter: Letter, sides: Sequence[ProtectedMarker], pixels: Gray
) -> ProtectedMarker:
    # A word or a ring would lose a part, and a doubtful letter may be a bone among bones.
    if not (marker.alone and letter.read):
        return marker
    others = [each.rect for each in sides if each is not marker]
    return replace(marker, initials=Holder(letter, pixels).initials(others))


def _in_its_line(
    letter: Letter, lines: Sequence[RotatedRect], pixels: Gray, transcriber: Transcriber
) -> ProtectedMarker | None:
    """Gives the letter, the word that it begins, or nothing if it is a part of other text."""
    place = letter.place
    long = [line for line in lines if line.length > _LONGEST_HOLDER * place.height]
    if not letter.read and any(line.holds(place.x, place.y) for line in long):
        return None
    hosts = [line for line in lines if letter.is_level_with(line, pixels)]
    if letter.ring is not None:
        return ProtectedMarker.letter(letter)
    if any(
        _is_in_a_name(letter, transcriber.best(line), level=line in hosts)
        for line in lines
        if line in hosts or line.holds(place.x, place.y)
    ):
        return None
    if not hosts:
        return ProtectedMarker.letter(letter)
    line = max(hosts, key=lambda line: line.length)
    said, joined = transcriber.best(line), ProtectedMarker.letter(letter, joined=True)
    if letter.read and _is_a_holder(line, said, letter, pixels):
        return joined
    if said.confidence < _LEGIBLE:
        return joined if letter.read and line not in long else None
    own = next((word for word in said.words if word.rect.holds(place.x, place.y)), None)
    if may_be_a_name(word.text for word in said.words if word is not own):
        return None
    if own and own.text in _SPELT_OUT_SIDES:
        return ProtectedMarker.word(own)
    if own and letter.read and _begins_a_side(own.text) and own.rect.leaves(pixels.shape):
        return joined
    if own is None or len(own.text) == 1:
        # Part of a date, or a crossed t, can pass for a letter that is turned.
        # So can a letter of a script that the recogniser skips, such as я.
        known = any(_is_radiographic(word.text) for word in said.words)
        is_side = own.text in _SHORT_SIDES if own else known
        return ProtectedMarker.letter(letter) if is_side or line not in long else None
    if letter.read and own.text in _SHORT_SIDES:
        return ProtectedMarker.word(own, joined=True)
    # Left alone, one of three initials would become a marker, and might name the wrong side.
    return joined if letter.read and is_coded_side(own.text) else None


def _is_in_a_name(letter: Letter, said: Transcript, *, level: bool) -> bool:
    # Lee, Russo and R Ng are shaped like a marker with initials, but for their small letters.
    own = [word for word in said.words if word.rect.holds(letter.place.x, letter.place.y)]
    words = said.words if level else own
    sides = [word.text for word in words if word.text in _SHORT_SIDES]
    return said.confidence >= _PLAIN and any(
        word.titled
        and not (_is_radiographic(word.text) or _begins_a_side(word.text) or sides == [word.text])
        for word in words
    )


def _is_a_holder(line: RotatedRect, said: Transcript, letter: Letter, pixels: Gray) -> bool:
    """Tells a lead letter with its initials and bubble, which the recogniser takes for a word."""
    if line.length > _LONGEST_BLOCK * letter.place.height or any(
        word.text in _SPELT_OUT_SIDES | _SHORT_SIDES - {"L", "R"} for word in said.words
    ):
        return False
    if line.height > _TWO_ROWS * letter.place.height and len(said.text) <= 4:
        return True
    if said.confidence >= _PLAIN and (said.small_letters >= 2 or len(said.text) > 5):
        return False
    return said.text in _WITH_A_BUBBLE or not letter.is_typeset_in(line, pixels)


def _is_initial(letter: Letter, marker: Letter) -> bool:
    # A smaller and less clear letter on the marker's holder is the technologist's.
    lesser = letter.place.height < 0.75 * marker.place.height and letter.chance < marker.chance
    return lesser and marker.distance(letter.place.x, letter.place.y) < 3


def _unread_sides(
    lines: Sequence[RotatedRect], wanted: frozenset[str], transcriber: Transcriber
) -> Iterator[ProtectedMarker]:
    for line in lines:
        if line.length <= _LONGEST_CAPTION * line.height:
            said = transcriber.best(line)
            sides = [word for word in said.words if word.text in wanted]
            others = [word.text for word in said.words if word not in sides]
            if said.confidence < _PLAIN or len(sides) != 1 or may_be_a_name(others):
                continue
            # Among digits, an L may be a 7 that is upside down.
            if sides[0].text in _SPELT_OUT_SIDES or all(map(_is_radiographic, others)):
                yield ProtectedMarker.word(sides[0])
