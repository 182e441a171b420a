"""Words the self-test, the same in the terminal, the report and the committee's page."""

from collections.abc import Iterator
from pathlib import Path

from sidemark.common.text import counted, part_name
from sidemark.laterality.findings import Obstacle, Route
from sidemark.laterality.self_test import FEWEST_HELD_FOR_A_RULE, FEWEST_TO_LEARN_FROM, SelfTest
from sidemark.laterality.site import Dimension
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.database import open_database
from sidemark.store.profiles import has_more_to_learn
from sidemark.store.routes import count_repairable
from sidemark.store.self_test import count_self_test
from sidemark.store.stations import NO_NAME

ROUTES = {
    Route.SURE_MARKER: ("Sure marker", "Its own marker was read beyond the strict threshold."),
    Route.CONFIRMED_MARKER: (
        "Confirmed marker",
        "Its marker was read less surely, and the order, another image or the bones agree.",
    ),
    Route.UNMARKED_VIEW: (
        "Unmarked view",
        "Its bones show the side, and the order or another image agrees.",
    ),
}
_RELEASED_BY_A_RULE = (Obstacle.NO_BODY_PART, Obstacle.RECORDED_UNPAIRED)
_MOST_ROWS = 12


def self_test(db: str | Path = DEFAULT_DATABASE) -> SelfTest:
    """Count how the rules did on the images that record a side, with that side hidden.

    It has the fields that `self-test --json` prints, and takes in decisions made since the audit.
    """
    with open_database(db) as connection:
        return count_self_test(connection)


def closing_lines(db: str | Path) -> tuple[list[str], bool]:
    """Words the self-test for the end of an audit, and says whether `learn` would help."""
    with open_database(db) as connection:
        test, waiting = count_self_test(connection), count_repairable(connection).waiting
        held = sum(waiting[each] for each in _RELEASED_BY_A_RULE)
        possible = test.recorded_studies >= FEWEST_TO_LEARN_FROM or held >= FEWEST_HELD_FOR_A_RULE
        return list(self_test_lines(test)), possible and has_more_to_learn(connection)


def self_test_lines(test: SelfTest) -> Iterator[str]:
    overall = test.overall
    if overall.studies:
        yield (
            f"Self-test: with the recorded side hidden, {overall.agreeing:,} of "
            f"{counted(overall.studies, 'study', 'studies')} would have got it back. At most "
            f"{bound(overall.bound)} would get a wrong side, with 95% confidence."
        )
    elif test.recorded and not test.failed:
        yield "Self-test: no image with its own side would have been filled in, so none is tested."
    if overall.undecided:
        yield (
            f"  {counted(overall.undecided, 'study disagrees', 'studies disagree')}, and the "
            "header may be what is wrong. Deciding on the conflicts tightens the bound."
        )
    yield from (f"  {line}" for line in failures(test))
    yield from (f"  {line}" for line in _not_covered(test))


def failures(test: SelfTest) -> Iterator[str]:
    for dimension, name in test.failed:
        group = test.by[dimension][name]
        lately = "" if group.fails else ", too many of them in the latest three months"
        yield (
            f"The {dimension.replace('_', ' ')} {group_name(dimension, name)} fails: "
            f"{group.studies - group.agreeing:,} of its {group.studies:,} studies "
            f"disagree{lately}. Nothing of it is automatic, unless reviewers find that the headers "
            "are what is wrong."
        )


def caveats(test: SelfTest) -> Iterator[str]:
    """Says where the header is no independent check."""
    yield from _not_covered(test)
    if test.written_by_sidemark:
        images = counted(test.written_by_sidemark, "image is", "images are")
        yield f"{images} left out, because Sidemark itself wrote the side."
    if Route.UNMARKED_VIEW in test.by[Dimension.ROUTE]:
        yield (
            "Learning set the bones' thresholds on studies that are tested here, so the figure for "
            "unmarked views is on the hopeful side."
        )
    if typed := test.overall.studies - test.untyped.studies:
        rest = (
            f"The other {test.untyped.studies:,} bound the error at {bound(test.untyped.bound)}."
            if test.untyped.studies
            else "So the test shows that letters are read rightly, and not that they were right."
        )
        yield (
            f"In {counted(typed, 'study', 'studies')} the letter looks typed, and may come from "
            f"the same button as the header. {rest}"
        )


def group_name(dimension: Dimension, name: str) -> str:
    if dimension is Dimension.ROUTE:
        return ROUTES[Route(name)][0]
    return part_name(name) if dimension is Dimension.BODY_PART else name or NO_NAME


def bound(share: float | None) -> str:
    """Rounds up, as a limit must."""
    if share is None:
        return "unknown"
    return f"{share * 100 + 0.004999:.2f}%" if share < 0.01 else f"{share * 100 + 0.04999:.1f}%"


def self_test_view(test: SelfTest) -> dict[str, object]:
    """Gives what the template `self_test.html` shows. Each table has its worst groups first."""
    tables = {}
    for dimension, groups in test.by.items():
        rows = [
            (group_name(dimension, name), group, (dimension, name) in test.failed)
            for name, group in groups.items()
        ]
        if dimension is not Dimension.MONTH:
            rows.sort(key=lambda row: (-row[2], row[1].agreeing - row[1].studies, -row[1].studies))
        tables[dimension.replace("_", " ")] = (rows[:_MOST_ROWS], len(rows[_MOST_ROWS:]))
    notes = {"failures": list(failures(test)), "caveats": list(caveats(test))}
    return {"test": test, "tables": tables, "bound": bound, **notes}


def _not_covered(test: SelfTest) -> Iterator[str]:
    for station in test.constant_stations:
        yield (
            f"Station {station or NO_NAME} records the same side in nearly every study, so its "
            "headers test nothing."
        )
    if test.untested and test.overall.studies:
        yield (
            f"The bound does not cover {counted(test.untested, 'automatic image')}, from stations "
            "at which no study is tested."
        )
