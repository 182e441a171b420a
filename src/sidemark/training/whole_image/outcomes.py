"""The outcomes that a head can learn, and each one's label in a row."""

from collections.abc import Sequence

from sidemark.labels import BODY_PARTS, VIEWS
from sidemark.training.labels import Example

UNKNOWN = "unknown"
CLASSES = {
    "side": (UNKNOWN, "L", "R"),
    "fracture": ("0", "1"),
    "body_part": BODY_PARTS,
    "view": VIEWS,
}
UNLABELLED = -100
"""What PyTorch's cross entropy passes over."""
_SIDES = {"L": "L", "R": "R", "none": UNKNOWN, "unsure": UNKNOWN, "other": UNKNOWN}


def label_of(example: Example, outcome: str) -> str | None:
    if outcome == "side":
        return _SIDES.get(example.marker or "")
    if outcome == "fracture":
        return None if example.fracture is None else str(int(example.fracture))
    return example.body_part if outcome == "body_part" else example.view


def targets_of(example: Example, outcomes: Sequence[str]) -> list[int]:
    labels = ((CLASSES[outcome], label_of(example, outcome)) for outcome in outcomes)
    return [UNLABELLED if label is None else names.index(label) for names, label in labels]
