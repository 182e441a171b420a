"""Makes the one page for a safety committee, which holds no patient data."""

from pathlib import Path

from sqlalchemy import Connection

from sidemark.audit.exports import Exports
from sidemark.audit.self_test import ROUTES, bound, self_test_view
from sidemark.audit.summary import gap_notices, hold_notice
from sidemark.common.files import atomic_write
from sidemark.common.templates import templates_of
from sidemark.common.text import percentage
from sidemark.findings.judging import judge_all
from sidemark.laterality.approval import error_bound
from sidemark.laterality.findings import Obstacle
from sidemark.laterality.site import Profile
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.counts import load_totals
from sidemark.store.database import open_database
from sidemark.store.profiles import load_profile, profile_versions
from sidemark.store.routes import count_repairable, readers_used
from sidemark.store.samples import load_samples
from sidemark.store.scans import audited_roots
from sidemark.store.self_test import count_self_test
from sidemark.store.stations import NO_NAME

_LEARN, _REVIEW = "`sidemark learn`, or a reviewer", "A reviewer"
_OBSTACLES = {
    # What each is, and what would release its images.
    Obstacle.NO_MARKER: ("No marker was read", _LEARN),
    Obstacle.UNSURE_MARKER: ("The marker is unsure, and nothing confirms it", _LEARN),
    Obstacle.RIVAL_LETTER: ("Another mark may be the other side's letter", _LEARN),
    Obstacle.BOTH_LIMBS: ("The image shows both limbs", _REVIEW),
    Obstacle.TWO_LIMBS: ("The image may show a second limb", _LEARN),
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


def write_committee_page(report: str | Path, db: str | Path = DEFAULT_DATABASE) -> None:
    """Write one page that says what would be written, on what proof, and how to undo it."""
    with open_database(db, write=True) as connection:
        exports = Exports(report, summary_only=True, pictures=0, table=None)
        exports.check(db, audited_roots(connection))
        judge_all(connection)  # decisions may have failed a station, or `learn` been stopped
        page = _committee_page(connection)
    with atomic_write(Path(report)) as stream:
        stream.write(page.encode())


def _committee_page(db: Connection) -> str:
    environment = templates_of("sidemark.audit")
    environment.filters.update(share_of=percentage)
    repairable, versions = count_repairable(db), profile_versions(db)
    samples = [each for each in load_samples(db).values() if each.checked_by or each.holds]
    samples.sort(key=lambda each: bool(each.holds))  # a later pass must not hide a failure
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
