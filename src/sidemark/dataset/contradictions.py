"""The labels that the model's reading of the marker contradicts, worst first."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from sidemark.dataset.table import UNCHECKED, Flag, Row


class Kind(StrEnum):
    """Worst first."""

    OTHER_SIDE = "other-side"
    OTHER_LETTERS = "other-letters"
    DISPUTED = "disputed"
    NO_MARKER = "no-marker"


@dataclass(frozen=True)
class Contradiction:
    row: Row
    kind: Kind
    confidence: float
    reason: str

    def as_json(self) -> dict[str, object]:
        return {
            "file": self.row["file"],
            "split": self.row["split"],
            "kind": self.kind,
            "marker": self.row["marker"],
            "marker_from": self.row["marker_from"],
            "proposed_marker": self.row["proposed_marker"],
            "confidence": self.confidence,
            "reason": self.reason,
        }


def contradictions(rows: Iterable[Row]) -> list[Contradiction]:
    """Among the labels that nobody has checked: a person's word ends the matter."""
    unchecked = (row for row in rows if row["marker_from"] in UNCHECKED)
    found = filter(None, map(_contradiction, unchecked))
    order = list(Kind)
    return sorted(found, key=lambda c: (order.index(c.kind), -c.confidence, c.row["file"]))


def _contradiction(row: Row) -> Contradiction | None:
    label, read = row["marker"].upper(), row["proposed_marker"].upper()
    claim = f"The {row['marker_from'] or 'label'} gives {label}"
    if not label and Flag.COPIES_DISAGREE in row["flags"]:
        kind, reason = Kind.DISPUTED, "Copies of this image give different sides."
    elif not label and Flag.HEADER_DISAGREES in row["flags"]:
        kind, reason = Kind.DISPUTED, "The header gives both sides for one image."
    elif label not in ("L", "R") or read in ("", label):
        return None
    elif read == "NONE":
        kind, reason = Kind.NO_MARKER, f"{claim}, but no marker was read."
    elif read == "BOTH":
        kind, reason = Kind.OTHER_LETTERS, f"{claim}, but both L and R were read."
    else:
        kind, reason = Kind.OTHER_SIDE, f"{claim}, but the marker reads {read}."
    return Contradiction(row, kind, _confidence(row), reason)


def _confidence(row: Row) -> float:
    """Only for the order, so a cell that a spreadsheet has spoilt stops nothing."""
    try:
        return float(row["proposed_confidence"].replace(",", "."))
    except ValueError:
        return 0.0
