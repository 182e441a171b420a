"""Chooses the attribute that carries a side, so that all images of a series agree.

Laterality belongs to the series, so all its images must hold the same value or all lack it. Image
Laterality belongs to one image. An image may not hold both (PS3.3 C.7.3.1).
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sidemark.laterality.sides import Choice, Side

LETTERS = {Side.LEFT: "L", Side.RIGHT: "R", Side.BOTH: "B"}
_STANDARD_VALUES = ("", "L", "R", "B", "U")


class Attribute(Choice):
    """Names the attribute in which a site wants a missing side, whichever way it is written."""

    IMAGE = "ImageLaterality"
    """It is the only one that is safe while a series may still grow, and in every archive."""
    SERIES = "Laterality"
    """It is used where the SOP class allows it, and the whole series has the one side."""


@dataclass(frozen=True)
class SideAttributes:
    """Holds the two attributes. None is an absent one, and the empty string an empty one."""

    laterality: str | None = None
    image_laterality: str | None = None

    def contradict(self, side: Side) -> bool:
        """Says whether writing `side` would overwrite a value, even one that means nothing here."""
        return any(value and value != LETTERS[side] for value in vars(self).values())

    def hold_only(self, letter: str) -> bool:
        return all(value in (None, "", letter) for value in vars(self).values())


@dataclass(frozen=True)
class Member:
    """Describes one image of a series."""

    attributes: SideAttributes
    takes_laterality: bool  # whether its SOP class allows Laterality in place of Image Laterality
    cleared: Side | None = None  # the side that may be written into it
    disputed: bool = False  # whether what it records is in doubt
    obstacle: str | None = None  # Why it cannot be changed. It is then not cleared.


@dataclass(frozen=True)
class Blocked:
    member: int
    cause: str


def arrange_series(
    members: Sequence[Member], wanted: Attribute, *, whole: bool
) -> list[SideAttributes] | Blocked:
    """Gives what each member should hold. `whole` says that the series surely has no others.

    A series that records its side in Laterality keeps it there, as its room's other series do.
    """
    sides = {member.cleared for member in members if member.cleared}
    if not sides:
        return [member.attributes for member in members]
    on_the_series = wanted is Attribute.SERIES or _has_laterality(members)
    if whole and on_the_series and (side := _side_of_all(members, sides)):
        return [SideAttributes(laterality=LETTERS[side]) for _ in members]
    for index, member in enumerate(members):
        if cause := _why_laterality_must_stay(member):
            return Blocked(index, cause)
    return [_on_the_image(member) for member in members]


def arrange_in_archive(
    members: Sequence[Member], wanted: Attribute, *, whole: bool
) -> list[SideAttributes] | Blocked:
    """Arranges a series in an archive, which may keep one Laterality for it, as dcm4chee does.

    No store takes that away again, so an image is not sent merely to rid it of an empty one.
    """
    arranged = arrange_series(members, wanted, whole=whole)
    if isinstance(arranged, Blocked) or _has_laterality(members):
        return arranged
    return [
        new if member.cleared or member.attributes.image_laterality is None else member.attributes
        for member, new in zip(members, arranged, strict=True)
    ]


def _has_laterality(members: Sequence[Member]) -> bool:
    return any(member.attributes.laterality for member in members)


def _side_of_all(members: Sequence[Member], sides: set[Side]) -> Side | None:
    side, *others = sides
    if others or side is Side.BOTH:
        return None
    for member in members:
        recorded = member.attributes.laterality == LETTERS[side] and not member.disputed
        uses_own = member.attributes.image_laterality is not None or not member.takes_laterality
        if uses_own or not (member.cleared or recorded):
            return None
    return side


def _why_laterality_must_stay(member: Member) -> str | None:
    series, own = member.attributes.laterality, member.attributes.image_laterality
    if member.cleared or series is None:
        return None
    if series not in _STANDARD_VALUES:
        return "its Laterality is not a standard value, so a person must decide its side"
    if series and own and series != own:
        return "its Laterality and Image Laterality differ, so a person must decide its side"
    return member.obstacle


def _on_the_image(member: Member) -> SideAttributes:
    """Moves a side to Image Laterality. One that is not cleared keeps its value, even "unknown"."""
    if member.cleared:
        return SideAttributes(image_laterality=LETTERS[member.cleared])
    if member.attributes.laterality is None:
        return member.attributes
    kept = member.attributes.image_laterality or member.attributes.laterality
    return SideAttributes(image_laterality=kept)
