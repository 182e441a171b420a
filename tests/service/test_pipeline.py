"""Arrivals are judged at once, by the audit's rules, whatever else uses the database."""

import random
import sqlite3
from contextlib import closing

import pytest
from postgres import on_both_databases
from samples import L, limb, one_sided_station, store
from service_samples import causes, deliver, finding, image, kept, send, serving, state_on, until

import sidemark
from sidemark.common.workers import Failure
from sidemark.errors import ModelError
from sidemark.findings import judging
from sidemark.service import pipeline
from sidemark.store import staleness
from sidemark.store.arrivals import studies_noted_for
from sidemark.store.database import open_database
from sidemark.store.scans import Scan

pytestmark = pytest.mark.usefixtures("no_model")


@on_both_databases
def test_late_images_and_presentation_states_revise_the_study(db):
    first = image("a")
    with serving(db) as service:
        deliver(service, first)
        assert finding(db, first).verdict == "unmarked"
        deliver(service, state_on(first, "L"))
        assert (finding(db, first).proposal, finding(db, first).automatic) == ("L", True)
        deliver(service, image("a", 2, "R"))
        assert (finding(db, first).proposal, finding(db, first).automatic) == ("L", False)
        with service.database.reading() as connection:
            assert studies_noted_for(connection, "SECRET-ID") == {first.StudyInstanceUID}


def test_a_received_state_is_doubted_on_an_audited_copy_unless_it_is_there_too(db, tmp_path):
    def audited():
        sidemark.audit_folder(export, db=db, workers=1)
        [found] = (each for each in sidemark.list_findings(db) if each.path.endswith("image"))
        return found.proposal, "did not find the presentation state" in found.reason

    (export := tmp_path / "export").mkdir()
    (first := image("a")).save_as(export / "image", enforce_file_format=True)
    with serving(db) as service:
        deliver(service, first, state := state_on(first, "L"))
    assert audited() == ("L", True)
    state.save_as(export / "state", enforce_file_format=True)
    assert audited() == ("L", False)


def test_a_repeat_is_the_same_case_and_other_content_under_its_uid_is_not_automatic(db):
    with serving(db) as service:
        deliver(service, *[image("a", 1, "L", Laterality="R")] * 2, first := image("b", 1, "L"))
        assert (len(kept(db)), causes(service)) == (2, ["conflict"])
        assert finding(db, first).automatic
        deliver(service, image("b", 1, "L", StationName="ROOM 2"))
    later = finding(db, first)
    assert (later.station, "same SOP Instance UID" in later.reason) == ("ROOM 2", True)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_gives_what_an_audit_would(db, seed):
    def everything():
        limbs = (each for each in sidemark.list_findings(db) if each.verdict != "not_applicable")
        return list(limbs), [(each.name, each.tally) for each in sidemark.list_stations(db)]

    choose = random.Random(seed)
    objects = [
        image(
            choose.choice("abc"),
            number,
            choose.choice(["L", "L", "R", ""]),
            Laterality=choose.choice(["", "", "L"]),
            StationName=choose.choice("AB"),
        )
        for number in range(10)
    ]
    objects += [state_on(each, choose.choice("LR")) for each in objects[:3]]
    objects += choose.sample(objects, 2)
    choose.shuffle(objects)
    with serving(db) as service:
        deliver(service, *objects)
    as_received = everything()
    with open_database(db, write=True) as connection:
        judging.judge_all(connection)
    assert everything() == as_received


def test_an_arrival_can_put_its_station_on_hold(db, archive):
    store(db, archive, one_sided_station(L, 13, "ROOM 1"))
    assert all(each.automatic for each in sidemark.list_findings(db))
    with serving(db) as service:
        deliver(service, image("a", 1, "L"))
        until(lambda: not any(each.automatic for each in sidemark.list_findings(db)))
        sidemark.clear_station("ROOM 1", by="QA", db=db)
        deliver(service, image("b", 1, "L"))
    assert [each.automatic for each in sidemark.list_findings(db)] == [True] * 15


def test_a_file_that_brings_a_worker_down_is_unreadable_in_its_study(db, monkeypatch):
    monkeypatch.setattr(pipeline, "_examine", lambda *_: Failure("the decoder crashed"))
    with serving(db) as service:
        deliver(service, ds := image("a", 1, "L"))
    assert finding(db, ds).verdict == "unreadable"
    assert finding(db, ds).study_instance_uid == ds.StudyInstanceUID


@pytest.mark.parametrize("error", [ModelError("the model is damaged"), RuntimeError()])
def test_what_a_failing_model_left_is_judged_at_the_next_start(db, no_model, monkeypatch, error):
    def fail(_):
        raise error

    with monkeypatch.context() as patch, serving(db, {"keep_days": 0}) as service:
        patch.setattr(no_model, "read", fail)
        assert send(service.dicom_port, ds := image("a", 1, "L")) == [0]
        until(lambda: service.status().problems == ("judging has stopped",))
        service.sweep()
    with serving(db) as service:
        until(lambda: not service.status().to_judge)
    assert finding(db, ds).proposal == "L"


def test_a_model_that_always_fails_shows_before_any_image_comes(db, no_model):
    no_model.read = lambda _: 1 / 0
    with serving(db) as service:
        until(lambda: service.status().problems == ("judging has stopped",))


def test_a_model_that_fails_on_one_image_leaves_only_that_unreadable(db, no_model):
    no_model.read = lambda ds, read=no_model.read: (
        1 / 0 if ds.DetectorDescription == "R" else read(ds)
    )
    with serving(db) as service:
        deliver(service, ds := image("a", 1, "R"))
        assert service.status().healthy
    assert finding(db, ds).verdict == "unreadable"


def test_a_locked_database_stops_neither_receiving_nor_forwarding(db, stand_in):
    with serving(db, forward={"to": stand_in.url}) as service:
        with closing(sqlite3.connect(db)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert send(service.dicom_port, ds := image("a", 1, "L")) == [0]
            until(lambda: stand_in.taken)
            assert service.status().to_judge == 1
        until(lambda: not service.status().to_judge)
    assert finding(db, ds).proposal == "L"


def test_arrivals_are_judged_at_every_step_of_an_audit(db, archive, monkeypatch):
    def arrive(*_):
        deliver(service, image(f"study {len(kept(db))}", 1, "LR"[len(kept(db)) % 2]))

    def pages_between_arrivals(connection):
        arrive()
        yield from pages(connection)

    pages = staleness.stale_pages
    monkeypatch.setattr(staleness, "stale_pages", pages_between_arrivals)
    for name in "ab":
        (archive / name).write_text("Not DICOM")
    with serving(db) as service:
        sidemark.audit_folder(archive, db=db, workers=1, progress=arrive)
    assert len(list(sidemark.list_findings(db))) == len(kept(db)) > 6


def test_an_arrival_does_not_hide_that_an_audit_was_interrupted(db, archive):
    store(db, archive, {"a": limb(L)})
    with open_database(db, write=True) as connection:
        Scan(connection, archive, str(archive), "by hand")
        connection.commit()
    with serving(db) as service:
        deliver(service, image("a"))
    assert len(sidemark.export_findings(db).under_way) == 1


def test_a_uid_that_comes_again_in_another_study_casts_doubt_on_both(db):
    first = image("a", 1, "L")
    with serving(db) as service:
        deliver(service, first)
        deliver(service, image("b", 1, "R", SOPInstanceUID=first.SOPInstanceUID))
    assert [each.automatic for each in sidemark.list_findings(db)] == [False, False]
