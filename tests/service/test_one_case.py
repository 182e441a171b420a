"""An image is one case, however many times it is received and audited."""

from datetime import timedelta

import pytest
from postgres import on_both_databases
from pydicom import dcmread, uid
from samples import sample_of, write
from service_samples import deliver, drained, finding, image, parsed, serving
from sqlalchemy import func, select

import sidemark
from sidemark.review.cases import open_study
from sidemark.review.story import state_in_pacs, story_of
from sidemark.store import alerts as stored_alerts
from sidemark.store.alerts import AlertClosedError, Closure, close_alert, list_alerts
from sidemark.store.counts import load_totals
from sidemark.store.database import open_database, share_database
from sidemark.store.decisions import past_decisions
from sidemark.store.schema import alerts, rated, sampled

pytestmark = pytest.mark.usefixtures("no_model")
MADE = {"AcquisitionTime": "101502", "KVP": 55}


def wrong(number=1, **more):
    return image("a", number, "L", **{"Laterality": "R"} | more)


def right(number=1, **more):
    return image("a", number, "L", Laterality="L", **more)


def verdicts(db):
    return sorted(each.verdict for each in sidemark.list_findings(db))


def closures(db):
    """Oldest first."""
    with open_database(db) as connection:
        return [each.closed_as for each in reversed(list_alerts(connection))]


def close(db, closure, by="QA", **options):
    with share_database(db) as database, database.writing() as connection:
        return close_alert(connection, list_alerts(connection)[0].id, closure, by, **options)


def opened(db, case_id=1):
    with open_database(db) as connection:
        current = open_study(connection, case_id).current
        told = [event.text for event in story_of(connection, current.case)]
        return current, state_in_pacs(connection, current), told


@pytest.mark.parametrize(
    ("db", "source", "audited_first"),
    [
        ("sqlite", "archive", True),
        ("sqlite", "folder", False),
        ("postgres", "archive", False),
        ("postgres", "folder", True),
    ],
    indirect=["db"],
)
def test_received_and_audited_is_one_case_and_counts_once(db, pacs, archive, source, audited_first):
    objects = [wrong(), image("b", 1, "L")]
    pacs.add(*objects)
    for number, ds in enumerate(objects):
        write(ds, archive / str(number))

    def audit():
        job = sidemark.audit_folder if source == "folder" else sidemark.audit_archive
        job(archive if source == "folder" else pacs.url(), db=db)

    if audited_first:
        audit()
    with serving(db) as service:
        for _ in range(2):
            deliver(service, *objects)
            audit()
    assert verdicts(db) == ["conflict", "missing"]
    assert [each.tally.left for each in sidemark.list_stations(db)] == [2]
    with open_database(db) as connection:
        (alert,) = list_alerts(connection)
        assert load_totals(connection, None).counts.files == 2
        assert connection.scalar(select(func.count()).select_from(rated)) == 2
    assert not opened(db, alert.case_id)[0].case.received


def test_an_approval_and_an_old_link_follow_the_image_to_its_audited_copy(db, archive):
    with serving(db) as service:
        deliver(service, wrong())
    sidemark.approve_proposals(wrong().SOPInstanceUID, by="QA", reason="seen", db=db)
    file = write(wrong(), archive / "image")
    sidemark.audit_folder(archive, db=db)
    current, _, _ = opened(db, case_id=1)
    assert (current.case.location, current.status) == (str(file), "approved")
    sidemark.apply_fix(db, in_place=True)
    assert dcmread(file).Laterality == "L"
    _, state, told = opened(db)
    assert state.text == "Written to the file, which holds left."
    assert [text.split()[0] for text in told] == ["Arrived", "An", "Approved", "The", "Sidemark"]


def test_a_sample_and_the_history_follow_an_image_too(db, pacs):
    pacs.add(drawn := image("a", 1, "L"), rejected := image("b", 1, "L"))
    with serving(db) as service:
        deliver(service, drawn, rejected)
    number = sample_of(db, drawn.SOPInstanceUID)
    sidemark.reject_proposals(rejected.SOPInstanceUID, by="QA", db=db)
    sidemark.audit_archive(pacs.url(), db=db)
    with open_database(db) as connection:
        place = connection.scalar(select(sampled.c.location).filter_by(sample_id=number))
        (past,) = past_decisions(connection, None, 10)
    assert place.decode() == finding(db, drawn).url
    assert opened(db, past.case_id)[0].status == "rejected"


def test_fixing_only_the_received_copy_is_not_called_written_and_fix_says_what_to_do(db, pacs):
    sidemark.audit_archive(pacs.url(), db=db)
    with serving(db, forward={"to": pacs.url("c-get")}) as service:
        deliver(service, ds := wrong())
        drained(service)
    sidemark.approve_proposals(ds.SOPInstanceUID, by="QA", reason="seen", db=db)
    (skipped,) = sidemark.plan_fix(db, archive=pacs.url())
    assert f"sidemark audit {pacs.url()} --since" in skipped.reason
    assert sidemark.apply_fix(db, in_place=True).counts == {"fixed": 1}
    assert opened(db)[1].state == "not_written"
    (skipped,) = sidemark.plan_fix(db, archive=pacs.url())
    assert f"sidemark audit {pacs.url()} --since" in skipped.reason

    sidemark.audit_archive(pacs.url(), db=db)
    assert opened(db)[1].state == "not_written"
    sidemark.apply_fix(db, archive=pacs.url(), in_place=True)
    assert parsed(pacs.stored(ds.SOPInstanceUID)).Laterality == "L"
    _, state, told = opened(db)
    assert (state.state, told[0]) == ("written", "Arrived from ROOM 1, recorded as right.")


def test_an_approval_does_not_pass_to_another_picture_under_the_same_uid(db):
    with serving(db) as service:
        deliver(service, ds := wrong())
        sidemark.approve_proposals(ds.SOPInstanceUID, by="QA", reason="seen", db=db)
        deliver(service, wrong(PixelData=bytes(48 * 64)))
    assert [each.status for each in sidemark.list_proposals(db)] == ["pending"]


def resent(ds, **changes):
    ds.update(
        {"SOPInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()} | changes
    )
    return ds


BURNT_IN = {"PixelData": bytes(48 * 64), "InstanceNumber": 7}
CORRECTIONS = {
    "the header": (wrong(), right()),
    "the header, under new UIDs": (wrong(), resent(right())),
    "the marker": (image("a", 1, "", Laterality="L"), right(**BURNT_IN)),
    "the marker, under new UIDs": (
        image("a", 1, "", Laterality="L", **MADE),
        resent(right(**MADE), **BURNT_IN),
    ),
}


@pytest.mark.parametrize("how", CORRECTIONS)
def test_the_console_corrects_and_sends_again(db, how):
    first, second = CORRECTIONS[how]
    with serving(db) as service:
        deliver(service, first)
        with service.database.writing() as connection:  # as the missing marker's wait would
            connection.execute(alerts.update().values(raised_at=alerts.c.seen_at))
        deliver(service, second)
    assert (verdicts(db), closures(db)) == (["ok"], ["corrected"])
    assert opened(db, case_id=1)[0].case.header.sop_instance_uid == second.SOPInstanceUID
    with open_database(db) as connection:
        counted = connection.execute(select(rated.c.file_id, rated.c.conflicts)).all()
    assert counted == [(2, "header" in how)]


def test_another_exposure_corrects_nothing(db):
    later = MADE | {"AcquisitionTime": "101630"}
    with serving(db) as service:
        deliver(service, wrong(**MADE), right(2, **later), right(**later, **BURNT_IN))
    assert (verdicts(db), closures(db)) == (["conflict", "ok", "ok"], [None])


def test_an_alert_stays_until_every_image_is_corrected_and_returns_with_the_fault(db):
    with serving(db) as service:
        deliver(service, wrong(1), wrong(2), right(1))
        assert closures(db) == [None]
        deliver(service, right(2))
        assert closures(db) == ["corrected"]
        deliver(service, wrong(1))
    assert (verdicts(db), closures(db)) == (["conflict", "ok"], ["corrected", None])


@pytest.mark.parametrize("pacs_takes_it", [True, False])
def test_a_version_that_comes_after_an_audit_stands_until_the_next(db, pacs, pacs_takes_it):
    pacs.add(ds := wrong())
    sidemark.audit_archive(pacs.url(), db=db)
    with serving(db) as service:
        deliver(service, right())
    assert verdicts(db) == ["ok"]
    if pacs_takes_it:
        pacs.add(right())
    sidemark.audit_archive(pacs.url(), db=db)
    assert (verdicts(db), bool(finding(db, ds).url)) == (
        ["ok" if pacs_takes_it else "conflict"],
        True,
    )


def test_a_side_that_was_corrected_in_the_pacs_is_not_filled_over(db, pacs, stand_in):
    pacs.add(wrong())
    sidemark.audit_archive(pacs.url(), db=db)
    with serving(db, forward={"to": stand_in.url, "fill": True, "fill_wait_seconds": 0}) as service:
        deliver(service, bare := image("a", 1, "L"))
        drained(service)
    assert list(map(parsed, stand_in.taken)) == [bare]


@pytest.mark.parametrize("closure", [Closure.REPEATED, Closure.ANNOTATED])
def test_a_wrong_repeat_alerts_again_and_a_right_or_known_one_does_not(db, closure):
    with serving(db) as service:
        deliver(service, wrong(1))
        close(db, closure)
        deliver(service, wrong(1), right(2))
        assert closures(db) == [closure]
        deliver(service, wrong(3), wrong(4))
    assert closures(db) == [closure, None]


@pytest.mark.parametrize("soonest", [0, 60])
def test_a_wrong_repeat_that_came_first_alerts_when_the_alert_is_closed(db, monkeypatch, soonest):
    monkeypatch.setattr(stored_alerts, "_SOONEST_REPEAT", timedelta(seconds=soonest))
    with serving(db) as service:
        deliver(service, wrong(1))
        deliver(service, wrong(2))
    close(db, Closure.REPEATED)
    with open_database(db) as connection:
        waiting = connection.scalars(select(alerts.c.file_id).where(alerts.c.raised_at.is_(None)))
        assert waiting.all() == ([] if soonest else [2])


@on_both_databases
def test_the_second_to_close_an_alert_is_shown_the_first_answer(db):
    with serving(db) as service:
        deliver(service, wrong())
    close(db, Closure.FALSE_ALARM, "first")
    for replacing in (None, Closure.ANNOTATED):
        with pytest.raises(AlertClosedError, match=r"first has already closed .* as false alarm"):
            close(db, Closure.REPEATED, "second", replacing=replacing)
    assert closures(db) == ["false_alarm"]
    assert (
        close(db, Closure.REPEATED, "second", replacing=Closure.FALSE_ALARM).closed_by == "second"
    )
