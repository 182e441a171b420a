"""Defines the columns of a data set's labels.csv, and ranks the labels that are contradicted."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath

from sidemark.labels import file_of

Row = dict[str, str]
"""A row has every one of `COLUMNS`, and any that a person has added. Empty means not known."""

LABELS = ("marker", "boxes", "side", "body_part", "view", "limbs", "fracture")
"""Each has a second column, `..._from`, that holds its `Origin`."""
PROPOSED = ("proposed_marker", "proposed_confidence", "proposed_boxes")
"""The model's readings are not labels, and neither `train` nor `evaluate` looks at them."""
REPORTED = ("report_says", "report_side", "report_sentence")
COLUMNS = (
    "file", "split", "group", "study", "accession_number", "source",
    *(column for label in LABELS for column in (label, f"{label}_from")),
    "recorded_side", "described_side", "flags", *REPORTED, *PROPOSED,
)  # fmt: skip


class Origin(StrEnum):
    HEADER = "header"
    DESCRIPTION = "description"
    REPORT = "report"
    REVIEW = "review"  # given or confirmed in the review site
    EDITED = "edited"  # changed in the table itself
    IMPORT = "import"
    PROPOSAL = "proposal"  # the model's own reading, which a person has accepted as it was


UNCHECKED = ("", Origin.HEADER, Origin.DESCRIPTION, Origin.REPORT)
"""The origins of a label that nobody has compared with the image."""


class Flag(StrEnum):
    HEADER_DISAGREES = "header-disagrees"
    COPIES_DISAGREE = "copies-disagree"
    SEVERAL_PATIENTS = "several-patients"
    NO_PATIENT = "no-patient"
    FIXED = "fixed-by-sidemark"


class ContradictionKind(StrEnum):
    """Says how a label is contradicted. The worst kind comes first."""

    OTHER_SIDE = "other-side"
    REPORT_SIDE = "report-side"
    OTHER_LETTERS = "other-letters"
    DISPUTED = "disputed"
    NO_MARKER = "no-marker"


@dataclass(frozen=True)
class Contradiction:
    row: Row
    kind: ContradictionKind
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


def image_id(row: Row) -> str:
    """Gives a row's image ID: letters and digits that stay the same in every later build."""
    return PurePosixPath(file_of(row)).stem


def set_label(row: Row, label: str, value: str, origin: Origin) -> None:
    """Sets a label and its origin. No later build changes one that has a person's origin."""
    row[label], row[f"{label}_from"] = value, origin


def sides_shown(row: Row) -> set[str]:
    """Gives every side that the labels or, until a person has looked, the reading give an image."""
    read = row["proposed_marker"] if row["marker_from"] in UNCHECKED else ""
    cells = {cell.lower() for cell in (row["side"], row["marker"], read)}
    if "both" in cells or row["limbs"].lower() == "both":
        return {"both"}
    return {cell.upper() for cell in cells} & {"L", "R"}


def differs_from_report(row: Row) -> bool:
    return {"L": "R", "R": "L"}.get(row["report_side"]) in sides_shown(row)


def contradictions(rows: Iterable[Row]) -> list[Contradiction]:
    """Ranks the contradicted labels that nobody has checked: a person's word ends the matter."""
    unchecked = (row for row in rows if row["marker_from"] in UNCHECKED)
    found = filter(None, map(_contradiction, unchecked))
    order = list(ContradictionKind)
    return sorted(found, key=lambda c: (order.index(c.kind), -c.confidence, c.row["file"]))


def _contradiction(row: Row) -> Contradiction | None:
    label, read = row["marker"].upper(), row["proposed_marker"].upper()
    claim = f"The {row['marker_from'] or 'label'} gives {label}"
    if not label and Flag.COPIES_DISAGREE in row["flags"]:
        kind, reason = ContradictionKind.DISPUTED, "Copies of this image give different sides."
    elif not label and Flag.HEADER_DISAGREES in row["flags"]:
        kind, reason = ContradictionKind.DISPUTED, "The header gives both sides for one image."
    elif {label, read} != {"L", "R"} and differs_from_report(row):
        witness = f"the marker reads {read}" if read in ("L", "R") else f"t{claim[1:]}"
        kind = ContradictionKind.REPORT_SIDE
        reason = f"The report names {row['report_side']}, but {witness}."
    elif label not in ("L", "R") or read in ("", label):
        return None
    elif read == "NONE":
        kind, reason = ContradictionKind.NO_MARKER, f"{claim}, but no marker was read."
    elif read == "BOTH":
        kind, reason = ContradictionKind.OTHER_LETTERS, f"{claim}, but both L and R were read."
    else:
        kind, reason = ContradictionKind.OTHER_SIDE, f"{claim}, but the marker reads {read}."
    return Contradiction(row, kind, _confidence(row), reason)


def _confidence(row: Row) -> float:
    # Only for the order, so a cell that a spreadsheet has spoilt stops nothing.
    try:
        return float(row["proposed_confidence"].replace(",", "."))
    except ValueError:
        return 0.0
