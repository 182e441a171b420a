"""What became of each file, and of a run."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from sidemark.laterality.reading import Box

if TYPE_CHECKING:
    from sidemark.deid.reports import Released


class Status(StrEnum):
    RELEASED = "released"
    DUPLICATE = "duplicate"
    """Of a file that this run released."""
    WITHHELD = "withheld"
    SKIPPED = "skipped"
    """Neither an image nor any other DICOM object."""


@dataclass(frozen=True)
class Outcome:
    path: str
    status: Status
    output: str | None = None
    """Within the output folder."""
    reason: str | None = None
    blanked: tuple[Box, ...] = ()
    kept: tuple[Box, ...] = ()

    def as_json(self) -> dict[str, object]:
        return vars(self) | ({"error": self.reason} if self.status is Status.WITHHELD else {})


@dataclass(frozen=True)
class DeidResult:
    counts: Counter[Status]
    summary: Path
    """The page for a person to check. It names patients."""
    reports: "Released | None"
    table: "Released | None"
