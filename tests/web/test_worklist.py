"""The lists: their order, their filters, and that they agree with the rules."""

import random
from dataclasses import replace

import pytest
from samples import BOTH, PROBABLY_ONE_HAND, L, R, damaged, limb, marker, store
from site_samples import decide
from sqlalchemy import event

import sidemark
from sidemark.laterality.findings import Tier
from sidemark.review import decisions
from sidemark.review.cases import open_study
from sidemark.review.worklist import Queue, stream_queue
from sidemark.store.decisions import Action
from sidemark.store.filters import Filters
from sidemark.store.worklist import stream_tier


def doubtful(side, **header):
    return limb(side, anatomy=PROBABLY_ONE_HAND, **header)


@pytest.fixture
def names(site, api, archive):
    """Gives the names in a worklist."""
    found = {
        "old conflict": limb(L, recorded=R, study=1, study_date="2020-01-31", station=""),
        "new conflict": limb(L, recorded=R, study=2, study_date="2024-01-01", body_part="KNEE"),
        "newest": doubtful(R, study=3, study_date="2025-06-01", accession_number="A 1%"),
        "undated": doubtful(L, study=4),
        "automatic": limb(marker(R, mirrored=True), study=5, study_date="2025-06-30"),
        "unmarked": limb(study=6),
        "unreadable": damaged(study=7),
        "ok": limb(L, recorded=L, study=1, study_date="2020-01-31", station=""),
    }
    store(site.db, archive, found)
    by_id = {case_id: name for name, case_id in site.ids().items()}

    def listed(**query):
        page = api.get("/api/cases", params=query).json()
        rest = listed(**query | {"after": page["next"]}) if page["next"] else []
        return [by_id[each["id"]] for each in page["cases"]] + rest

    return listed


@pytest.mark.parametrize("limit", [1, 3, 100])
def test_conflicts_come_first_and_then_the_newest(names, limit):
    assert names(limit=limit) == ["new conflict", "old conflict", "newest", "undated"]
    assert len(set(names(queue="all", limit=limit))) == 8


def test_filters_and_queues(names):
    assert names(station="(no name)") == ["old conflict"]
    assert names(body_part="knee", station="") == ["new conflict"]
    assert names(since="2024-01-01") == ["new conflict", "newest"]
    assert names(until="2024-01-01") == ["new conflict", "old conflict"]
    assert (names(accession=" a 1% "), names(accession="%")) == (["newest"], [])
    for queue in ("automatic", "unmarked", "unreadable"):
        assert names(queue=queue) == [queue]


def test_next_goes_down_the_queue_and_then_back_to_what_was_skipped(site, api, names):
    ids = site.ids()

    def after(name, **query):
        return api.get(f"/cases/{ids[name]}/next", params=query).headers["location"].split("?")[0]

    assert after("old conflict") == f"/cases/{ids['newest']}"
    assert after("undated") == f"/cases/{ids['new conflict']}"
    assert after("ok", origin=ids["old conflict"]) == f"/cases/{ids['old conflict']}"
    assert after("new conflict", body_part="KNEE") == "/"
    decide(api, ids["newest"], "leave_alone")
    assert after("old conflict") == f"/cases/{ids['undated']}"


def test_rates_are_shares_of_the_limb_images_that_were_checked(api, names):
    def counts(rate):
        return tuple(rate[n] for n in ("checked", "conflicting", "missing", "unmarked", "mirrored"))

    rates = api.get("/api/rates").json()
    assert counts(rates["total"]) == (7, 2, 3, 1, 1)
    assert counts(rates["by_station"][""]) == (2, 1, 0, 0, 0)
    assert counts(rates["by_body_part"]["KNEE"]) == (1, 1, 0, 0, 0)
    assert counts(rates["by_month"]["2025-06"]) == (2, 0, 2, 0, 1)
    narrowed = api.get("/api/rates", params={"since": "2020-01-31", "until": "2025-06-29"}).json()
    assert narrowed["total"]["checked"] == 4
    assert "28.6%" in api.get("/dashboard").text


@pytest.mark.parametrize("seed", range(4))
def test_the_worklist_holds_just_what_the_rules_call_pending(site, archive, seed):
    """Through random decisions, new readings, copies and holds."""
    rng = random.Random(seed)

    def image(number):
        make, sides = rng.choice([limb, limb, doubtful]), [(), (), (), L, R, (L, R)]
        study = rng.choice([{"study": number // 2}] * 5 + [{"study_instance_uid": ""}])
        each = make(rng.choice([L, R]), recorded=rng.choice(sides), **study)
        return each if rng.random() < 0.8 else reread(each)

    def reread(each):
        markers = rng.choice([(), (marker(L),), (marker(R),)])
        return replace(each, reading=replace(each.reading, markers=markers))

    found = {str(number): image(number) for number in range(24)}
    found |= {f"copy of {name}": found[name] for name in rng.sample(sorted(found), 4)}
    store(site.db, archive, found)
    for turn in range(4):
        with site.database.writing() as db:
            for case_id in rng.sample(sorted(site.ids().values()), 10):
                action = rng.choice([Action.APPROVE, *Action])
                options = {"by": "QA", "reason": "seen", "side": rng.choice([L, R, BOTH])}
                decisions.decide(db, [open_study(db, case_id).current], action, **options)
        found |= {name: reread(found[name]) for name in rng.sample(sorted(found), 6)}
        store(site.db, archive, found)
        if turn == 2:
            sidemark.hold_station("ROOM1", by="QA", db=site.db)
        with site.database.reading() as db:
            listed = [entry.image.id for entry in stream_queue(db, Queue.REVIEW, Filters())]
        pending = sidemark.list_proposals(site.db, status="pending")
        assert sorted(listed) == sorted(each.case.id for each in pending)


def test_a_decision_that_stands_is_passed_over_by_the_query_itself(site, api, names):
    for name, choice in (("new conflict", "L"), ("old conflict", "leave_alone")):
        decide(api, site.ids()[name], choice, confirmed=True, note="seen").raise_for_status()
    with site.database.reading() as db:
        assert list(stream_tier(db, Tier.CONFLICT, Filters(), None, with_settled=False)) == []


def test_no_page_reads_through_the_findings_without_an_index(site, api, names):
    asked = []

    def note(statement, parameters, **_):
        asked.append((statement, parameters))

    with site.database.reading() as db:
        event.listen(db.engine, "before_cursor_execute", note, named=True)
        narrowed = "?station=ROOM1&body_part=HAND&since=2020-01-01"
        for path in ("/", "/?queue=all", "/?accession=A", "/history", "/history?of=repairs"):
            api.get(path).raise_for_status()
        for path in (f"/{narrowed}", "/dashboard", f"/dashboard{narrowed}"):
            api.get(path).raise_for_status()
        event.remove(db.engine, "before_cursor_execute", note)
        plans = [
            step.detail
            for statement, parameters in asked
            if "findings" in statement or "rated" in statement
            for step in db.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        ]
    for index in ("worklist", "accession_key", "body_part"):
        assert any(f"ix_findings_{index} " in step for step in plans), index
    assert [
        step for step in plans if step.startswith(("SCAN findings", "SCAN files", "SCAN rated"))
    ] == []
