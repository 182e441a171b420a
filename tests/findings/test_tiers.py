"""The worklist's queries and the counts agree with the statuses that Python works out."""

from collections import Counter

from postgres import on_both_databases
from samples import L, R, damaged, limb, marker, sample_of, store

import sidemark
from sidemark.laterality.findings import Status, Tier
from sidemark.laterality.witnesses import Source
from sidemark.review.cases import open_study
from sidemark.store.counts import load_totals
from sidemark.store.database import open_database
from sidemark.store.filters import Filters
from sidemark.store.worklist import stream_tier


@on_both_databases
def test_each_tier_lists_and_counts_the_images_that_python_puts_in_it(db, archive):
    images = {
        "conflict": limb(L, recorded=R, study="1"),
        "to_confirm": limb(described=L, study="2"),
        "automatic": limb(L, study="3"),
        "unmarked": limb(recorded=L, study="4"),
        "unreadable": damaged(study="5"),
        "ok": limb(L, recorded=L, study="6"),
        "not_applicable": limb(L, study="7", body_part="CHEST", paired=False),
        "rejected": limb(L, study="8"),
        "approved": limb(described=R, study="9"),
        "reopened": limb(R, study="10"),
        "overruled": limb(R, study="10"),
    }
    store(db, archive, images)
    sidemark.reject_proposals(archive / "rejected", by="QA", db=db)
    sidemark.approve_proposals(archive / "approved", by="QA", reason="seen", db=db)
    sidemark.approve_proposals(archive / "overruled", by="QA", reason="seen", side=L, db=db)
    with open_database(db) as connection:
        ruled, waiting, statuses = Counter(), set(), {}
        for tier in Tier:
            unsettled = set(stream_tier(connection, tier, Filters(), None, with_settled=False))
            listed = list(stream_tier(connection, tier, Filters(), None, with_settled=True))
            assert listed, tier
            for row in listed:
                image = open_study(connection, row.id).current
                statuses[row.id] = image.status
                if tier is not Tier.REOPENED:
                    ruled[tier] += 1
                    assert image.case.ruling.tier is tier
                    assert image.status == (row.status or tier.status)
                if row in unsettled and (tier is Tier.REOPENED or tier.status is Status.PENDING):
                    waiting.add(row.id)
        counts = vars(load_totals(connection, None).counts)
    assert ruled.total() == len(images)
    # The counts give the present state, in which decisions have moved some images.
    assert (counts["approved"], counts["rejected"]) == (2, 1)
    ruled[Tier.AUTOMATIC] -= 3  # rejected, overruled, and the one that this reopened
    assert waiting == {id_ for id_, status in statuses.items() if status is Status.PENDING}
    assert ruled == {tier: counts[tier.replace("conflict", "conflicts")] for tier in ruled}


@on_both_databases
def test_a_withheld_finding_keeps_the_grounds_of_its_own_reason(db, archive):
    sources = (Source.PIXELS, Source.OVERLAY, Source.PRESENTATION_STATE)
    images = {
        f"{side} {source}": limb(marker(side, source=source), study=f"{side} {source}")
        for side in (L, R)
        for source in sources
    }
    store(db, archive, images)
    before = [each.reason.partition("; ")[0] for each in sidemark.list_findings(db)]
    assert len(set(before)) == len(images)
    sample_of(db, archive / "L pixels")
    sidemark.reject_proposals(archive / "L pixels", by="QA", db=db)
    expected = [
        f"{its}; a person must approve it, because sample 1 failed its check." for its in before
    ]
    expected[1] = f"{before[1]}; a person has rejected it, so no side will be written."
    assert [each.reason for each in sidemark.list_findings(db)] == expected
