"""Defines what an audit concludes about an image, and where the image stands in review."""

from dataclasses import dataclass
from enum import StrEnum

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.sides import Side


class Verdict(StrEnum):
    NOT_APPLICABLE = "not_applicable"
    UNREADABLE = "unreadable"
    CONFLICT = "conflict"
    MISSING = "missing"
    UNMARKED = "unmarked"
    OK = "ok"


OPEN_VERDICTS = (Verdict.CONFLICT, Verdict.MISSING)
"""These verdicts leave something to decide."""


class Route(StrEnum):
    """Says which witnesses make a missing side automatic."""

    SURE_MARKER = "sure_marker"
    CONFIRMED_MARKER = "confirmed_marker"
    UNMARKED_VIEW = "unmarked_view"


class Obstacle(StrEnum):
    """Says what keeps a missing side from being automatic."""

    NO_MARKER = "no_marker"
    UNSURE_MARKER = "unsure_marker"
    RIVAL_LETTER = "rival_letter"
    BOTH_LIMBS = "both_limbs"
    TWO_LIMBS = "maybe_two_limbs"
    OBJECTION = "objection"
    CONFLICT = "conflict"
    STUDY_CONFLICT = "study_conflict"
    STUDY_UNREADABLE = "study_unreadable"
    OTHER_SIDE = "other_side"
    BODY_PART = "body_part"
    NO_BODY_PART = "no_body_part"
    RECORDED_UNPAIRED = "recorded_unpaired"
    UIDS = "uids"
    STATION_HOLD = "station_hold"
    SELF_TEST = "self_test"
    FAILED_SAMPLE = "failed_sample"
    DECISION = "decision"
    OUTDATED = "outdated"


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: str
    proposal: Side | None = None
    automatic: bool = False  # whether the proposal may be written with no person looking
    route: Route | None = None  # by which the rules make it so
    obstacle: Obstacle | None = None

    @property
    def tier(self) -> "Tier":
        return Tier.of(self.verdict, self.automatic)


@dataclass(frozen=True)
class Trial:
    """Holds what would have been written into an image, had its study recorded no side."""

    recorded: Side
    route: Route | None
    side: Side | None
    typed: bool  # whether that would rest only on letters that look typed
    written: bool  # whether Sidemark itself wrote the recorded side


@dataclass(frozen=True)
class Finding:
    evidence: Evidence
    ruling: Ruling
    study_side: Side | None
    trial: Trial | None = None

    @property
    def mirrored(self) -> bool:
        """Notes a mirrored marker. It is no fault: PA views mirror theirs as a matter of course."""
        return any(marker.mirrored for marker in self.evidence.markers)


class Status(StrEnum):
    AUTOMATIC = "automatic"
    PENDING = "pending"
    """It waits for a person."""
    APPROVED = "approved"
    REJECTED = "rejected"
    RECORDED = "recorded"
    """The header holds the side that a person approved."""


class Tier(StrEnum):
    """Ranks findings by urgency. The worklist's queries and the counts are derived from it."""

    CONFLICT = "conflict"
    TO_CONFIRM = "to_confirm"
    REOPENED = "reopened"
    """It would need nobody, but for what a person once approved in its study."""
    AUTOMATIC = "automatic"
    UNMARKED = "unmarked"
    UNREADABLE = "unreadable"
    OK = "ok"
    NOT_APPLICABLE = "not_applicable"

    @classmethod
    def of(cls, verdict: str, automatic: bool) -> "Tier":
        """Gives a ruling's tier. That is never `REOPENED`, which only a decision can cause."""
        if verdict != Verdict.MISSING:
            return cls(verdict)
        return cls.AUTOMATIC if automatic else cls.TO_CONFIRM

    @property
    def verdict(self) -> Verdict:
        return Verdict.MISSING if self in (Tier.TO_CONFIRM, Tier.AUTOMATIC) else Verdict(self)

    @property
    def status(self) -> Status | None:
        """Gives the status of its findings in a study on which nobody has decided."""
        if self is Tier.AUTOMATIC:
            return Status.AUTOMATIC
        return Status.PENDING if self.verdict in OPEN_VERDICTS else None
