"""Sides written into received images: by the service on their way, and by `fix` afterwards."""

import threading

import pytest
from postgres import on_both_databases
from pydicom import dcmread, uid
from samples import L, limb, one_sided_station, sample_of, store
from service_samples import (
    causes,
    deliver,
    drained,
    finding,
    image,
    kept,
    other_object,
    parsed,
    send,
    serving,
    until,
)

import sidemark
from sidemark.dicom.comparison import same_object
from sidemark.errors import ModelError
from sidemark.repair.destination import Destination
from sidemark.review.labels import stream_labels
from sidemark.service import filling, retry_queue
from sidemark.service.notifications import Dispatcher
from sidemark.service.service import Service
from sidemark.service.settings import AlertSettings
from sidemark.store.alerts import list_alerts
from sidemark.store.cases import study_of
from sidemark.store.database import open_database
from sidemark.store.journal import batches_in_doubt, fills_in_doubt

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def arrive(monkeypatch):
    """Delivers objects as if within one wait, and returns once they are forwarded."""
    monkeypatch.setattr(filling, "_SECONDS_TO_JUDGE", 3600)  # or a slow machine would not fill
    quiet, judged_until = threading.Event(), Service._judged_until
    monkeypatch.setattr(Service, "_judged_until", lambda s: judged_until(s) * quiet.is_set())

    def within_the_wait(service, *objects):
        quiet.clear()
        deliver(service, *objects)
        quiet.set()
        drained(service)

    return within_the_wait


def filling_into(url, seconds=0):
    return {"to": url, "fill": True, "fill_wait_seconds": seconds}


def sides(contents):
    headers = map(parsed, contents)
    return {ds.InstanceNumber: ds.get("ImageLaterality") for ds in headers}


def outcomes(job, db, **options):
    told = []
    job(db, each=told.append, **options)
    return told


def test_nothing_is_filled_while_a_failed_sample_holds(db, archive, stand_in, arrive):
    store(db, archive, {"sampled": limb(L)})
    number = sample_of(db, archive / "sampled")
    with serving(db, forward=filling_into(stand_in.url)) as service:
        arrive(service, image("before", 1, "L"))
        sidemark.sign_off_sample(number, by="QA", veto=[1], db=db)
        arrive(service, image("after", 2, "L"))
    assert sides(stand_in.taken) == {1: "L", 2: None}


def test_only_automatic_proposals_are_filled_and_each_is_recorded(db, stand_in, arrive):
    with serving(db, forward=filling_into(stand_in.url)) as service:
        arrive(service, image("held", 0, "L", StationName="HELD", Laterality="L"))
        sidemark.hold_station("HELD", by="QA", db=db)
        arrive(
            service,
            image("safe", 1, "L"),
            image("safe", 2),
            image("mixed", 3, "L"),
            image("mixed", 4, "R"),
            image("conflict", 5, "L", Laterality="R"),
            image("held", 6, "L", StationName="HELD"),
            image("described", 7, StudyDescription="XR LOWER LEG LEFT"),
        )
        assert service.status().filled == 1
    assert sides(stand_in.taken) == dict.fromkeys(range(8)) | {1: "L"}
    (filled,) = (ds for ds in map(parsed, stand_in.taken) if "OriginalAttributesSequence" in ds)
    assert filled.OriginalAttributesSequence[0].ReasonForTheAttributeModification == "CORRECT"
    assert filled.PixelData == image("safe").PixelData
    assert [(run.written, run.as_json()["filled"]) for run in sidemark.list_runs(db)] == [(1, True)]


def test_an_image_sent_again_is_not_filled_against_the_archives_correction(db, pacs, arrive):
    pacs.add(image("a", 1, "L", Laterality="R"))
    sidemark.audit_archive(pacs.url(), db=db)
    with serving(db, forward=filling_into(pacs.url("c-get"))) as service:
        arrive(service, ds := image("a", 1, "L"))
    assert parsed(pacs.stored(ds.SOPInstanceUID)) == ds


def test_only_limbs_wait_for_their_study(db, stand_in):
    chest, scan = image("a", 2, BodyPartExamined="CHEST"), other_object(uid.CTImageStorage)
    chest.StudyDescription = "XR CHEST"
    with serving(db, forward=filling_into(stand_in.url, 3600)) as service:
        deliver(service, image("a", 1, "L"), chest, scan)
        until(lambda: service.status().to_forward == 1)
    assert set(stand_in.uids()) == {chest.SOPInstanceUID, scan.SOPInstanceUID}


def test_a_later_contradiction_raises_an_alert_and_a_later_agreement_none(db, stand_in, arrive):
    with serving(db, forward=filling_into(stand_in.url)) as service:
        arrive(service, image("a", 1, "L"))
        arrive(service, image("a", 2, "L"), image("a", 1, "L"))
        assert causes(service) == []
        arrive(service, image("a", 3, "R"))
        assert causes(service) == ["fill_contradicted"]
    assert sides(stand_in.taken) == {1: "L", 2: "L", 3: None}


def test_a_version_that_waited_does_not_replace_a_later_one_that_did_not(db, stand_in, arrive):
    chest = image("a", 1, BodyPartExamined="CHEST", StudyDescription="XR CHEST")
    with serving(db, forward=filling_into(stand_in.url)) as service:
        deliver(service, image("a", 1, "L"), chest)
        until(lambda: stand_in.taken)
        arrive(service, other_object(uid.CTImageStorage))
    versions = [ds for ds in map(parsed, stand_in.taken) if "BodyPartExamined" in ds]
    assert [ds.BodyPartExamined for ds in versions] == ["CHEST", "LEG", "CHEST"]


@pytest.mark.parametrize("by_hand", [False, True])
@on_both_databases
def test_a_hold_raises_an_alert_for_each_study_filled_since_the_last_clearing(
    db, archive, stand_in, arrive, by_hand
):
    def alerted():
        dispatcher.poll()
        with service.database.reading() as connection:
            alerts = [each for each in list_alerts(connection) if "on hold" in each.reason]
            studies = (study_of(connection, each.case_id) for each in alerts)
            return sorted(study[0].header.study_instance_uid for study in studies)

    filled = [image(study, 1, "L") for study in "ab"]
    store(db, archive, one_sided_station(L, 10, "ROOM 1"))
    with serving(db, forward=filling_into(stand_in.url)) as service:
        dispatcher = Dispatcher(service.database, AlertSettings(), "", service.monitor)
        arrive(service, image("checked", 1, "L"))
        if by_hand:
            sidemark.hold_station("ROOM 1", by="QA", db=db)
            sidemark.clear_station("ROOM 1", by="QA", db=db)
        else:
            filled.append(image("checked"))
        arrive(service, *filled[:2], image("b", 2, "L"), image("c", 1, "L", StationName="OTHER"))
        assert alerted() == []
        if by_hand:
            sidemark.hold_station("ROOM 1", by="QA", db=db)
        else:
            arrive(service, image("fourteenth", 1, "L"))
        assert alerted() == alerted() == sorted(ds.StudyInstanceUID for ds in filled)


def test_a_hung_model_holds_an_image_no_longer_than_its_wait(db, stand_in, no_model, monkeypatch):
    freed, read = threading.Event(), no_model.read
    monkeypatch.setattr(no_model, "read", lambda ds: freed.wait() and read(ds))
    monkeypatch.setattr(filling, "_SECONDS_TO_JUDGE", 0.1)
    with serving(db, forward=filling_into(stand_in.url)) as service:
        assert send(service.dicom_port, image("a", 1, "L")) == [0]
        until(lambda: not service.status().to_forward)
        freed.set()
        drained(service)
    assert (sides(stand_in.taken), sidemark.list_runs(db)) == ({1: None}, [])


def test_nothing_is_filled_while_an_earlier_image_cannot_be_judged(
    db, stand_in, no_model, monkeypatch
):
    def read_only_left(ds, read=no_model.read):
        if ds.DetectorDescription == "R":
            raise ModelError("the model is damaged")
        return read(ds)

    monkeypatch.setattr(no_model, "read", read_only_left)
    monkeypatch.setattr(filling, "_SECONDS_TO_JUDGE", 1)
    monkeypatch.setattr(retry_queue, "_LONGEST_BACK_OFF", 0.02)
    with serving(db, forward=filling_into(stand_in.url)) as service:
        assert send(service.dicom_port, image("a", 1, "R"), image("a", 2, "L")) == [0, 0]
        until(lambda: not service.status().to_forward)
    assert sides(stand_in.taken) == {1: None, 2: None}


def test_a_fill_that_was_cut_short_is_put_back_before_the_image_goes(db, stand_in, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(threading, "excepthook", lambda _: None)
        patch.setattr(Destination, "record_written", die)
        with serving(db, forward=filling_into(stand_in.url)) as service:
            deliver(service, image("a", 1, "L"))
            until(lambda: service.status().problems == ("filling has ended",))
    with open_database(db) as connection:
        assert (len(fills_in_doubt(connection)), batches_in_doubt(connection)) == (1, [])
    assert dcmread(kept(db)[0]).ImageLaterality == "L"
    with serving(db, forward={"to": stand_in.url}) as service:
        drained(service)
    assert (sides(stand_in.taken), sidemark.list_runs(db)) == ({1: None}, [])


@on_both_databases
def test_undo_takes_a_fill_back_in_the_archive_and_it_is_not_filled_again(db, pacs, arrive):
    ds = image("a", 1, "L")
    with serving(db, forward=filling_into(pacs.url("c-get"))) as service:
        arrive(service, ds)
        assert parsed(pacs.stored(ds.SOPInstanceUID)).ImageLaterality == "L"
        assert outcomes(sidemark.undo_fix, db, last=True) == []
        (undone,) = outcomes(sidemark.undo_fix, db, study=ds.StudyInstanceUID)
        assert (undone.result, "in the archive" in undone.reason) == ("restored", True)
        assert parsed(pacs.stored(ds.SOPInstanceUID)) == ds
        arrive(service, ds)
    assert parsed(pacs.stored(ds.SOPInstanceUID)) == ds


def test_fix_changes_only_sidemarks_copy_and_says_so(db, stand_in, tmp_path):
    ds = image("a", 1, "L", Laterality="R")
    stand_in.answer = lambda event: 0xA700
    with serving(db, forward={"to": stand_in.url}) as service:
        deliver(service, ds)
        before = kept(db)[0].read_bytes()
        sidemark.approve_proposals(ds.SOPInstanceUID, by="QA", reason="seen", db=db)
        (waiting,) = outcomes(sidemark.apply_fix, db, in_place=True)
        assert (waiting.result, "still to be" in waiting.reason) == ("left_alone", True)
        stand_in.answer = lambda event: 0
        drained(service)
        for way in ({"output": tmp_path / "out"}, {"in_place": True}):
            (fixed,) = outcomes(sidemark.apply_fix, db, **way)
            assert "no archive changes" in fixed.reason
            assert dcmread(fixed.output or fixed.path).ImageLaterality == "L"
        assert sidemark.undo_fix(db, last=True).counts == {"restored": 1}
    assert kept(db)[0].read_bytes() == before
    assert [same_object(each, before) for each in stand_in.taken] == [True]


def test_a_decision_reaches_the_archives_copy_after_the_pixels_have_expired(db, pacs):
    same, changed = (image(study, 1, "L", Laterality="R") for study in "ab")
    with serving(db, {"keep_days": 0}, forward={"to": pacs.url("c-get")}) as service:
        deliver(service, same, changed)
        drained(service)
        service.sweep()
        assert finding(db, same).verdict == "conflict"
        uids = (same.SOPInstanceUID, changed.SOPInstanceUID)
        sidemark.approve_proposals(*uids, by="QA", reason="seen", db=db)
        assert ["no longer kept" in each.reason for each in sidemark.plan_fix(db)] == [True, True]
        changed.DetectorDescription = ""  # another picture, on which no marker is read
        pacs.add(changed)
        sidemark.audit_archive(pacs.url(), db=db)
        (fixed,) = outcomes(sidemark.apply_fix, db, archive=pacs.url(), in_place=True)
    assert fixed.reason == "approved by QA"
    assert [parsed(pacs.stored(ds.SOPInstanceUID)).Laterality for ds in (same, changed)] == [
        "L",
        "R",
    ]


def test_an_approval_that_covers_two_copies_is_one_label(db, pacs):
    pacs.add(ds := image("a", 1, "L", Laterality="R"))
    with serving(db) as service:
        deliver(service, ds)
        sidemark.approve_proposals(ds.SOPInstanceUID, by="QA", reason="seen", db=db)
        sidemark.audit_archive(pacs.url(), db=db)
        assert [each.status for each in sidemark.list_proposals(db)] == ["approved"]
        _, *rows = "".join(stream_labels(service.database)).splitlines()
    assert [row.split(",")[0] for row in rows] == [str(kept(db)[0])]
