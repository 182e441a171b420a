"""A corrected image that is sent again: the correction stands, or a person is told."""

import threading

import pytest
from postgres import on_both_databases
from pydicom import uid
from service_samples import deliver, drained, image, parsed, send, serving, until
from sqlalchemy import update

import sidemark
from sidemark.service import filling
from sidemark.store.alerts import Closure, close_alert, list_alerts
from sidemark.store.database import open_database, share_database
from sidemark.store.schema import journal

pytestmark = pytest.mark.usefixtures("no_model")
OLD = {"StudyDate": "20010101"}


@pytest.fixture(autouse=True)
def patient_filling(monkeypatch):
    monkeypatch.setattr(filling, "_SECONDS_TO_JUDGE", 3600)  # or a slow machine would not fill


def correct(db, pacs):
    sidemark.audit_archive(pacs.url(), db=db)
    sidemark.approve_proposals(image("a").SOPInstanceUID, by="QA", reason="seen", db=db)
    assert sidemark.apply_fix(db, archive=pacs.url(), in_place=True).counts["fixed"] == 1


def pass_on(db, url, *objects, dicom=(), **forward):
    """Gives the alerts so far for lost corrections, newest first."""
    with serving(db, dicom, forward={"to": url, "fill_wait_seconds": 0, **forward}) as service:
        for ds in objects:
            deliver(service, ds)
            drained(service)
        service.sweep()
    return told(db)


def told(db):
    with open_database(db) as connection:
        return [each for each in list_alerts(connection) if each.cause == "correction_lost"]


def side_in(pacs):
    ds = parsed(pacs.stored(image("a").SOPInstanceUID))
    return ds.get("ImageLaterality") or ds.get("Laterality")


@on_both_databases
def test_a_person_is_told_each_time_that_a_correction_is_overwritten(db, pacs):
    wrong, url = image("a", 1, "L", Laterality="R", **OLD), pacs.url("c-get")
    pacs.add(wrong)
    correct(db, pacs)
    assert pass_on(db, url, parsed(pacs.stored(wrong.SOPInstanceUID))) == []
    (alert,) = pass_on(db, url, wrong, wrong)
    assert alert.reason.startswith("Sidemark wrote left into this image, but it was sent again")
    correct(db, pacs)
    assert side_in(pacs) == "L"
    alert, _ = pass_on(db, url, wrong)
    with share_database(db) as database, database.writing() as connection:
        close_alert(connection, alert.id, Closure.ANNOTATED, "QA")
    assert [each.closed_as for each in pass_on(db, url, wrong)] == [None, "annotated", "decided"]


@pytest.mark.parametrize("change", [{"PixelData": bytes(48 * 64)}, {"StudyInstanceUID": "1.2.3"}])
def test_a_changed_image_goes_on_as_it_came_and_a_person_is_told(db, pacs, stand_in, change):
    pacs.add(image("a", 1, "L", Laterality="R"))
    correct(db, pacs)
    changed = image("a", 1, "L", Laterality="R")
    changed.update(change)
    assert len(pass_on(db, stand_in.url, changed, fill=True)) == 1
    assert list(map(parsed, stand_in.taken)) == [changed]


def test_a_person_is_told_when_sidemark_is_only_sent_a_copy(db, pacs):
    pacs.add(wrong := image("a", 1, "L", Laterality="R"))
    assert pass_on(db, None, wrong) == []
    correct(db, pacs)
    assert len(pass_on(db, None, wrong)) == 1


def test_an_undone_correction_raises_nothing_and_is_not_filled_in_again(db, pacs):
    pacs.add(bare := image("a", 1, "L"))
    correct(db, pacs)
    sidemark.undo_fix(db, last=True)
    assert (pass_on(db, pacs.url("c-get"), bare, fill=True), side_in(pacs)) == ([], None)


def test_a_fill_stands_while_it_can_be_made_again_and_else_a_person_is_told(db, pacs):
    bare, url, unkept = image("a", 1, "L", **OLD), pacs.url("c-get"), {"keep_days": 0}
    assert pass_on(db, url, bare, fill=True) == []
    assert (pass_on(db, url, bare), side_in(pacs)) == ([], "L")
    pass_on(db, url, dicom=unkept)
    assert (pass_on(db, url, bare, dicom=unkept, fill=True), side_in(pacs)) == ([], "L")
    assert (len(pass_on(db, url, bare)), side_in(pacs)) == (1, None)


def test_a_person_is_told_when_the_original_of_a_replaced_image_comes_again(db, pacs, stand_in):
    pacs.add(bare := image("a", 1, "L"))
    correct(db, pacs)
    copy = parsed(pacs.stored(bare.SOPInstanceUID))
    copy.SOPInstanceUID = uid.generate_uid()
    # As `--new-uid` records it, which Orthanc cannot take, since it heeds no rejection note.
    with share_database(db) as database, database.writing() as connection:
        location = f"{pacs.url()}/studies/1/series/1/instances/{copy.SOPInstanceUID}"
        connection.execute(update(journal).values(location=location.encode(), created=True))
    assert pass_on(db, stand_in.url, copy) == []
    (alert,) = pass_on(db, stand_in.url, bare, fill=True)
    assert "replaced this image with a corrected copy" in alert.reason


def test_a_person_is_told_whichever_of_judging_and_forwarding_is_late(
    db, pacs, stand_in, no_model, monkeypatch
):
    pacs.add(wrong := image("a", 1, "L", Laterality="R"))
    stand_in.answer = lambda event: 0xA700
    with serving(db, forward={"to": stand_in.url}) as service:
        deliver(service, wrong)
        correct(db, pacs)
        assert told(db) == []
        stand_in.answer = lambda event: 0
        (alert,) = until(lambda: told(db))
        with service.database.writing() as connection:
            close_alert(connection, alert.id, Closure.ANNOTATED, "QA")

        freed, read = threading.Event(), no_model.read
        monkeypatch.setattr(no_model, "read", lambda ds: freed.wait() and read(ds))
        assert send(service.dicom_port, image("a", 1, "L", Laterality="R", SeriesNumber=9)) == [0]
        until(lambda: len(stand_in.taken) == 2)
        freed.set()
        until(lambda: len(told(db)) == 2)
