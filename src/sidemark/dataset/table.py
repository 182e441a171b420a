"""The columns of a data set's labels.csv, and where each label came from."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import PurePosixPath

from sidemark.labels import file_of
from sidemark.laterality.reading import Box

Row = dict[str, str]
"""Has every one of `COLUMNS`, and any that a person has added. Empty means not known."""

LABELS = ("marker", "boxes", "side", "body_part", "view", "limbs")
"""Each has a second column, `..._from`, that holds its `Origin`."""
PROPOSED = ("proposed_marker", "proposed_confidence", "proposed_boxes")
"""What the model read. These are not labels, and neither `train` nor `evaluate` looks at them."""
COLUMNS = (
    "file", "split", "group", "study", "accession_number", "source",
    *(column for label in LABELS for column in (label, f"{label}_from")),
    "recorded_side", "described_side", "flags", *PROPOSED,
)  # fmt: skip


class Origin(StrEnum):
    HEADER = "header"
    DESCRIPTION = "description"
    REVIEW = "review"
    """Given or confirmed in the review site."""
    EDITED = "edited"
    """Changed in the table itself."""
    IMPORT = "import"
    PROPOSAL = "proposal"
    """The model's own reading, which a person has accepted as it was."""


UNCHECKED = ("", Origin.HEADER, Origin.DESCRIPTION)
"""The origins of a label that nobody has compared with the image."""


class Flag(StrEnum):
    HEADER_DISAGREES = "header-disagrees"
    COPIES_DISAGREE = "copies-disagree"
    SEVERAL_PATIENTS = "several-patients"
    NO_PATIENT = "no-patient"
    FIXED = "fixed-by-sidemark"


def image_id(row: Row) -> str:
    """Letters and digits. It stays the same through every later build."""
    return PurePosixPath(file_of(row)).stem


def set_label(row: Row, label: str, value: str, origin: Origin) -> None:
    """No later build changes a label that was set with a person's origin."""
    row[label], row[f"{label}_from"] = value, origin


def boxes_cell(boxes: Iterable[tuple[str, Box]]) -> str:
    """The inverse of `sidemark.labels.boxes_of`."""
    return ";".join(f"{letter} {x0} {y0} {x1} {y1}" for letter, (x0, y0, x1, y1) in boxes)
