"""Makes the HTML report from totals and findings, bounded in size however large the archive."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice

from sqlalchemy import Connection

from sidemark.archives.remote import Archive
from sidemark.audit.previews import (
    fetch_images,
    render_cards,
)
from sidemark.audit.self_test import self_test_view
from sidemark.audit.summary import changes_notice, gap_notices, hold_notice, omissions, outcomes_of
from sidemark.common.templates import templates_of
from sidemark.common.text import part_name, percentage
from sidemark.common.workers import Progress, Workers
from sidemark.laterality.findings import Status, Verdict
from sidemark.laterality.self_test import SelfTest
from sidemark.laterality.wording import SIDE_WORDS
from sidemark.store.counts import Counts, Totals, unlisted_places
from sidemark.store.findings import stream_findings
from sidemark.store.scans import Root
from sidemark.store.self_test import count_self_test

LISTED = 500  # the most rows in one list of images
_MOST_COMPARED = 200  # the most rows in one table of rates


def summary_page(totals: Totals, test: SelfTest) -> Iterator[str]:
    """Makes the summary. It is given only counts, so it cannot show patient data."""
    return _render("summary.html", totals, test)


def full_page(
    db: Connection,
    root: Root | None,
    totals: Totals,
    pool: Workers,
    pictures: int,
    progress: Progress,
    archive: Archive | None = None,
) -> Iterator[str]:
    findings = partial(stream_findings, db, root)
    conflicts = findings(Verdict.CONFLICT, limit=pictures + LISTED)
    pictured = min(pictures, totals.counts.conflicts)
    return _render(
        "full.html",
        totals,
        count_self_test(db),
        pictured=pictured,
        cards=render_cards(
            fetch_images(islice(conflicts, pictured), archive), pictured, pool, progress
        ),
        other_conflicts=conflicts,
        lists={
            "to_confirm": findings(Verdict.MISSING, Status.PENDING, limit=LISTED),
            "automatic": findings(Verdict.MISSING, Status.AUTOMATIC, limit=LISTED),
            "approved": findings(Verdict.MISSING, Status.APPROVED, limit=LISTED),
            "rejected": findings(Verdict.MISSING, Status.REJECTED, limit=LISTED),
            "unmarked": findings(Verdict.UNMARKED, limit=LISTED),
            "unreadable": findings(Verdict.UNREADABLE, limit=LISTED),
        },
        unlisted=unlisted_places(db, root, LISTED),
    )


def _render(template: str, totals: Totals, test: SelfTest, **details: object) -> Iterator[str]:
    environment = templates_of("sidemark.audit")
    environment.filters.update(
        share_of=percentage,
        side=_side,
        part=part_name,
        hold_notice=hold_notice,
    )
    return environment.get_template(template).generate(
        details,
        totals=totals,
        counts=totals.counts,
        self_test=self_test_view(test),
        outcomes=outcomes_of(totals.counts),
        changes=changes_notice(totals),
        omissions=omissions(totals),
        gaps=gap_notices(totals, _MOST_COMPARED),
        stations=_worst_first(totals.by_station),
        body_parts=_worst_first(totals.by_body_part),
        listed=LISTED,
        compared=_MOST_COMPARED,
    )


def _side(side: str | None, absent: str) -> str:
    return SIDE_WORDS.get(side or "", absent).capitalize()


def _worst_first(groups: Mapping[str, Counts]) -> list[tuple[str, Counts]]:
    rows = [(name, counts) for name, counts in groups.items() if counts.checked]
    return sorted(rows, key=lambda row: (-row[1].conflicts, -row[1].checked, row[0]))
