"""What the audit concludes about one image."""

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


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: str
    """One sentence."""
    proposal: Side | None = None
    automatic: bool = False
    """Whether the proposal may be written with no person looking."""


@dataclass(frozen=True)
class Finding:
    evidence: Evidence
    ruling: Ruling
    study_side: Side | None

    @property
    def mirrored(self) -> bool:
        """Only a note: PA views mirror their markers as a matter of course."""
        return any(marker.mirrored for marker in self.evidence.markers)
