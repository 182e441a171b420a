"""Defines what is particular to one site: what it has taught, turned on and put on hold."""

from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from zlib import crc32

from sidemark.laterality.sides import Alphabet, Choice, Side

FOLDS = 8


class SiteRule(Choice):
    DEFAULT_UNPAIRED = "default-unpaired"
    """The station records "unpaired" on limbs only because nobody chose a side."""
    NO_BODY_PART = "no-body-part"
    """Where the station's headers name no body part, the pixels decide that it is a limb."""


class Dimension(StrEnum):
    """Says how the self-test groups the images."""

    ROUTE = "route"
    STATION = "station"
    BODY_PART = "body_part"
    MONTH = "month"


@dataclass(frozen=True)
class Site:
    """Holds what bears on whether a side is automatic, beyond the evidence of its study."""

    held_stations: Container[str] = ()
    failed: frozenset[tuple[Dimension, str]] = frozenset()  # the groups that fail the self-test
    rules: frozenset[tuple[SiteRule, str]] = frozenset()  # each with its station


@dataclass(frozen=True)
class MarkerLayer:
    """Holds a linear layer on a mark's features, which is added to its odds of left and right.

    There is one for each fold of the studies, fitted without that fold. So no image is ever read by
    weights that have seen its header, and the self-test stays a fair one.
    """

    weights: tuple[tuple[tuple[float, ...], tuple[float, ...]], ...]
    typical: tuple[tuple[float, ...], ...]  # the mean features of each kind of marker
    least_likeness: float
    """A mark that is less like all of those is made no likelier, or bone could become a letter."""
    one_sided_stations: tuple[str, ...] = ()
    """It is not used there, since it cannot tell such a room's logo from its marker."""

    def __hash__(self) -> int:
        return hash(self.least_likeness)  # it is looked up for each mark, and weights hash slowly


@dataclass(frozen=True)
class TrustedView:
    """Says how a station hangs a view of a body part, and how far its bones can be trusted."""

    station: str
    body_part: str
    view: str
    mirrored: bool  # whether it is hung the other way round than is usual
    objects_from: float | None
    """The log odds from which the bones may go against a marker. None if they never may."""
    sure_from: float | None  # likewise, from which they may stand in for one


@dataclass(frozen=True)
class Phrase:
    """Holds a procedure code or a description that means one side at this site."""

    key: str  # as in `HeaderFacts.phrases`
    side: Side
    studies: int


@dataclass(frozen=True)
class ProposedRule:
    rule: SiteRule
    station: str
    evidence: str  # in a sentence


@dataclass(frozen=True)
class Profile:
    """Holds what `learn` adopted and what people turned on. It holds no pixels and no text."""

    model: str = ""  # the fingerprint of the model for whose features it holds
    alphabets: tuple[Alphabet, ...] = ()  # beside that with which each image was audited
    alphabet_exceptions: tuple[str, ...] = ()
    """These stations keep to the audit's alphabet, so there an E may be anyone's initial."""
    layer: MarkerLayer | None = None
    staff_codes: bool = False
    """Says whether the first of three letters, as in LJB, is the side and not an initial."""
    corner_stations: tuple[str, ...] = ()  # at which a faint letter in a corner is a real marker
    views: tuple[TrustedView, ...] = ()
    phrases: tuple[Phrase, ...] = ()
    rules: tuple[tuple[SiteRule, str], ...] = ()

    def alphabets_at(self, station: str, audited_with: Alphabet) -> tuple[Alphabet, ...]:
        return (audited_with, *(() if station in self.alphabet_exceptions else self.alphabets))

    @cached_property
    def view_at(self) -> dict[tuple[str, str, str], TrustedView]:
        return {(each.station, each.body_part, each.view): each for each in self.views}

    @cached_property
    def side_of_phrase(self) -> dict[str, Side]:
        return {each.key: each.side for each in self.phrases}


def fold_of(study_instance_uid: str) -> int:
    return crc32(study_instance_uid.encode(errors="replace")) % FOLDS
