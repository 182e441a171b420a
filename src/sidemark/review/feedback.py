"""Gives the rates of faults with their intervals, and says who or what stands out from the rest.

A technologist is known everywhere by a code. Names leave this module only where `with_names` is
given, which is for approvers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from sidemark.common.tables import csv_text
from sidemark.errors import SettingError
from sidemark.laterality.approval import CONFIDENCE, exceeds, wilson
from sidemark.store.database import Database
from sidemark.store.people import operator_code, people_key
from sidemark.store.rates import (
    Fault,
    RatedImage,
    Selection,
    Tally,
    operators,
    rated_images,
    tally_by,
)

FEWEST_STUDIES = 20
"""A group with fewer is never said to stand out, whatever its rate."""
BLAMED = (Fault.CONFLICT, Fault.MISSING, Fault.NO_MARKER)
"""A mirrored marker is usual on a PA view, so nobody stands out by that."""
FAULT_NAMES = {
    Fault.CONFLICT: "Conflicting",
    Fault.MISSING: "Side missing",
    Fault.NO_MARKER: "No marker",
    Fault.MIRRORED: "Mirrored",
}
FIELD_NAMES = dict(zip(Fault, ("conflicting", "missing", "unmarked", "mirrored"), strict=True))
"""The API and the CSV files call the faults by these."""
_KINDS = {"operator": "technologist", "station": "station", "body_part": "body_part"}
_PAGE = 1000


@dataclass(frozen=True)
class Group:
    """Holds the counts of one technologist, station, body part or month."""

    key: str  # for a technologist, the code
    tally: Tally
    name: str | None = field(default=None, repr=False)  # a technologist's, for approvers
    stands_out: tuple[Fault, ...] = ()

    @property
    def too_few(self) -> bool:
        return self.tally.studies < FEWEST_STUDIES

    def share(self, fault: Fault) -> float:
        return self.tally[fault] / (self.tally.checked or 1)

    def interval(self, fault: Fault) -> tuple[float, float]:
        """Gives Wilson's 95% interval on the number of studies: one slip spoils all their views."""
        trials = max(self.tally.studies, 1)
        return wilson(self.share(fault) * trials, trials)


@dataclass(frozen=True)
class Feedback:
    total: Group
    by: dict[str, list[Group]]
    """Holds the groups by "technologist", "station", "body_part" and "month"."""


def load_feedback(db: Connection, chosen: Selection, *, with_names: bool) -> Feedback:
    """Gives the months in order, and other groups with those that stand out first, then by size."""
    months = tally_by(db, "month", chosen)
    total = sum(months.values(), Tally())
    by = {kind: _compared(tally_by(db, key, chosen), total) for key, kind in _KINDS.items()}
    key = people_key(db)
    by["technologist"] = [
        replace(each, key=operator_code(key, each.key), name=each.key if with_names else None)
        for each in by["technologist"]
    ]
    for groups in by.values():  # only now, since an order by name would hint at the names
        groups.sort(key=lambda each: (not each.stands_out, -each.tally.checked, each.key))
    by["month"] = [Group(*month) for month in sorted(months.items())]
    return Feedback(Group("", total), by)


def technologists(db: Connection, *, with_names: bool) -> dict[str, str | None]:
    """Gives each technologist's code with the name, in the order of whichever is shown."""
    key = people_key(db)
    found = {operator_code(key, n): n if with_names else None for n in operators(db) if n}
    return dict(sorted(found.items(), key=lambda each: each[1] or each[0]))


def operator_with(db: Connection, code: str) -> str:
    """Gives the name that a code stands for, to select images by. It is not for showing."""
    if name := technologists(db, with_names=True).get(code.strip().upper()):
        return name
    raise SettingError("no technologist has that code")


def images_of(
    db: Connection,
    chosen: Selection,
    fault: Fault | None,
    after: tuple[str, int] | None,
    most: int,
    *,
    with_names: bool,
) -> list[tuple[str, RatedImage]]:
    """Gives a page of the images that a figure counts, each after its technologist's code."""
    key = people_key(db)
    return [
        (operator_code(key, each.operator), each if with_names else replace(each, operator=""))
        for each in rated_images(db, chosen, fault, after, most)
    ]


def interval_words(low: float, high: float) -> str:
    digits = 2 if high < 0.01 else 1 if high < 0.1 or high - low < 0.05 else 0
    return f"{100 * low:.{digits}f}\N{EN DASH}{high:.{digits}%}"


def rates_csv(feedback: Feedback) -> str:
    ends = ("", "_share", "_low", "_high")
    figures = (name + end for name in FIELD_NAMES.values() for end in ends)
    rows: list[Iterable[object]] = [
        ("by", "key", "name", "checked", "studies", *figures, "stands_out")
    ]
    for kind, groups in ({"total": [feedback.total]} | feedback.by).items():
        for each in groups:
            row: list[object] = [kind, each.key, each.name, each.tally.checked, each.tally.studies]
            for fault in Fault:
                shares = (each.share(fault), *each.interval(fault))
                row += [each.tally[fault], *(f"{share:.6f}" for share in shares)]
            rows.append([*row, " ".join(FIELD_NAMES[fault] for fault in each.stands_out)])
    return csv_text(rows, first=True)


def stream_images_csv(
    database: Database, chosen: Selection, fault: Fault | None, *, with_names: bool
) -> Iterator[str]:
    """Yields the text in pieces. No transaction stays open while the reader takes its time."""
    own = ("case_id", "study_date", "accession_number", "station", "body_part")
    yield csv_text([(*own, "technologist", "name", *FIELD_NAMES.values(), "verdict")], first=True)
    after = None
    while True:
        with database.reading() as db:
            page = images_of(db, chosen, fault, after, _PAGE, with_names=with_names)
        yield csv_text(
            (
                *(getattr(image, name) for name in own),
                *(code, image.operator),
                *(each in image.faults for each in Fault),
                image.verdict,
            )
            for code, image in page
        )
        if len(page) < _PAGE:
            return
        after = (page[-1][1].study_date, page[-1][1].id)


def _compared(tallies: dict[str, Tally], total: Tally) -> list[Group]:
    groups = [Group(*each) for each in tallies.items()]
    # Or with enough technologists, one would stand out by chance every month.
    chance = (1 - CONFIDENCE) / (len(BLAMED) * sum(not each.too_few for each in groups) or 1)
    return [
        replace(each, stands_out=tuple(f for f in BLAMED if _stands_out(each, total, f, chance)))
        for each in groups
    ]


def _stands_out(group: Group, total: Tally, fault: Fault, chance: float) -> bool:
    """Says whether so many faults would be this unlikely at the rate of all the other groups."""
    own = group.tally
    others = total.checked - own.checked
    if group.too_few or total.studies - own.studies < FEWEST_STUDIES:
        return False
    # One more fault and one more without, as the others' rate is never known to be nil.
    usual = (total[fault] - own[fault] + 1) / (others + 2)
    if group.interval(fault)[0] <= usual:
        return False
    # The others' rate is uncertain too, which matters where they are the smaller group.
    trials = round(1 / (1 / own.studies + 1 / (total.studies - own.studies)))
    return exceeds(int(group.share(fault) * trials), trials, usual, chance)
