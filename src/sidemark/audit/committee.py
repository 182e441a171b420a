"""Words the self-test, and makes a safety committee's one page. Neither holds patient data."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection

from sidemark.audit.summary import gap_notices, hold_notice
from sidemark.common.files import atomic_write
from sidemark.common.templates import templates_of
from sidemark.common.text import counted, part_name, percentage
from sidemark.laterality.approval import error_bound
from sidemark.laterality.findings import Obstacle, Route
from sidemark.laterality.self_test import FEWEST_TO_LEARN_FROM, SelfTest
from sidemark.laterality.site import Dimension, Profile
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.counts import load_totals
from sidemark.store.database import open_database
from sidemark.store.profiles import has_more_to_learn, load_profile, profile_versions
from sidemark.store.routes import count_repairable, readers_used
from sidemark.store.samples import load_samples
from sidemark.store.scans import audited_roots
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
_LEARN, _REVIEW = "`sidemark learn`, or a reviewer", "A reviewer"
_OBSTACLES = {
    # What each is, and what would release its images.
    Obstacle.NO_MARKER: ("No marker was read", _LEARN),
    Obstacle.UNSURE_MARKER: ("The marker is unsure, and nothing confirms it", _LEARN),
    Obstacle.RIVAL_LETTER: ("Another mark may be the other side's letter", _LEARN),
    Obstacle.TWO_LIMBS: ("The image shows, or may show, two limbs", _REVIEW),
    Obstacle.OBJECTION: ("A text in the study objects", _REVIEW),
    Obstacle.CONFLICT: ("The image's witnesses disagree", _REVIEW),
    Obstacle.STUDY_CONFLICT: ("Another image of the study has a conflict", _REVIEW),
    Obstacle.STUDY_UNREADABLE: ("Part of the study cannot be read", "Exporting it again"),
    Obstacle.OTHER_SIDE: ("The study may also hold the other limb", _REVIEW),
    Obstacle.BODY_PART: ("The header's body part is not a limb", _REVIEW),
    Obstacle.NO_BODY_PART: ("The header names no body part", "The site rule `no-body-part`"),
    Obstacle.RECORDED_UNPAIRED: ("It is recorded as unpaired", "The site rule `default-unpaired`"),
    Obstacle.UIDS: ("A UID is missing or used twice", _REVIEW),
    Obstacle.STATION_HOLD: (
        "The station is on hold",
        "Checking it, then `sidemark stations clear`",
    ),
    Obstacle.SELF_TEST: ("The self-test failed", "Deciding on the conflicts, then a new audit"),
    Obstacle.FAILED_SAMPLE: (
        "A sample failed its check",
        "Its cause, and a new sample that passes",
    ),
    Obstacle.DECISION: ("A person decided otherwise in the study", _REVIEW),
    Obstacle.OUTDATED: ("The audit is unfinished, or an earlier release's", "A complete audit"),
}
_RELEASED_BY_A_RULE = (Obstacle.NO_BODY_PART, Obstacle.RECORDED_UNPAIRED)
_WORTH_A_RULE = 5
_MOST_ROWS = 12


def self_test(db: str | Path = DEFAULT_DATABASE) -> SelfTest:
    """Count how the rules did on the images that record a side, with that side hidden.

    It has the fields that `self-test --json` prints, and takes in decisions made since the audit.
    """
    with open_database(db) as connection:
        return count_self_test(connection)


def write_committee_page(report: str | Path, db: str | Path = DEFAULT_DATABASE) -> None:
    """Write one page that says what would be written, on what proof, and how to undo it."""
    from sidemark.audit.exports import Exports

    with open_database(db) as connection:
        exports = Exports(report, summary_only=True, pictures=0, table=None)
        exports.check(db, audited_roots(connection))
        page = _committee_page(connection)
    with atomic_write(Path(report)) as stream:
        stream.write(page.encode())


def closing_lines(db: str | Path) -> tuple[list[str], bool]:
    """Words the self-test for the end of an audit, and says whether `learn` would help."""
    with open_database(db) as connection:
        test, waiting = count_self_test(connection), count_repairable(connection).waiting
        held = sum(waiting[each] for each in _RELEASED_BY_A_RULE)
        possible = test.recorded_studies >= FEWEST_TO_LEARN_FROM or held >= _WORTH_A_RULE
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
    for station in test.constant_stations:
        yield f"  {_constant(station)}"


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
    yield from map(_constant, test.constant_stations)
    if test.written_by_sidemark:
        images = counted(test.written_by_sidemark, "image is", "images are")
        yield f"{images} left out, because Sidemark itself wrote the side."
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


def _constant(station: str) -> str:
    return (
        f"Station {station or NO_NAME} records the same side in nearly every study, so its headers "
        "test nothing."
    )


def _committee_page(db: Connection) -> str:
    environment = templates_of("sidemark.audit")
    environment.filters.update(share_of=percentage)
    repairable, versions = count_repairable(db), profile_versions(db)
    samples = [each for each in load_samples(db).values() if each.checked_by or each.holds]
    sample, totals = samples[-1] if samples else None, load_totals(db, None)
    return environment.get_template("committee.html").render(
        repairable=repairable,
        routes=ROUTES,
        obstacles=[(count, *_OBSTACLES[each]) for each, count in repairable.waiting.most_common()],
        self_test=self_test_view(count_self_test(db)),
        sample=sample,
        sample_bound=sample and bound(error_bound(sample.wrong, sample.size)),
        profile=versions[-1] if versions else None,
        rules=[(rule, name or NO_NAME) for rule, name in (load_profile(db) or Profile()).rules],
        readers=readers_used(db),
        totals=totals,
        notices=[*gap_notices(totals, most=3), *map(hold_notice, totals.held)],
    )
