"""Decisions reach a real Orthanc by themselves, and are undone there."""

import shutil
import threading
from datetime import date, datetime, timedelta
from functools import partial
from itertools import count

import httpx
import pytest
from in_process import InProcessWorkers
from iocm_archive import iocm_archive
from orthanc import Orthanc
from repair_samples import killed
from service_samples import deliver, drained, image, parsed, serving, until
from sqlalchemy import Connection

import sidemark
from sidemark.archives.remote import Archive
from sidemark.archives.settings import Hours
from sidemark.dicom.comparison import same_object
from sidemark.errors import SettingError
from sidemark.laterality.sides import Side
from sidemark.repair import archive as repair_archive
from sidemark.review.decisions import decide, find_by_name
from sidemark.review.story import CannotUndoError, ask_undo, state_in_pacs, story_of
from sidemark.service import filling, write_back
from sidemark.service.catch_up import CatchUp, is_due
from sidemark.service.settings import Settings
from sidemark.service.status import Monitor
from sidemark.service.write_back import WriteBackWorker
from sidemark.store.alerts import list_alerts
from sidemark.store.database import open_database, share_database
from sidemark.store.decisions import Action
from sidemark.store.write_backs import WriteBackTarget, retry_failed, set_write_back_target
from sidemark.web.app import serve_site

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(write_back, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(write_back, "_LONGEST_PAUSE", 0.1)
    monkeypatch.setattr(write_back, "_SECONDS_TO_FORWARD", 0.1)
    monkeypatch.setattr(repair_archive, "_PAUSES", ())
    monkeypatch.setattr(filling, "_SECONDS_TO_JUDGE", 3600)


def wrong(number=1, study="a", **more):
    return image(study, number, "L", Laterality="R", **more)


def writing(db, url, forward=(), **more):
    pacs = {"url": url, "write_back": True, "delay_seconds": 0, "catch_up": False} | more
    return serving(db, pacs=pacs, forward=dict(forward))


def case(db, ds):
    (found,) = find_by_name(db, [ds.SOPInstanceUID])[ds.SOPInstanceUID]
    return found


def answer(service, *images, action=Action.APPROVE):
    side = Side.LEFT if action is Action.APPROVE else None
    with service.database.writing() as db:
        decide(db, [case(db, ds) for ds in images], action, by="QA", reason="seen", side=side)


def undo(service, ds):
    with service.database.writing() as db:
        ask_undo(db, case(db, ds), "QA")


def state(service, ds):
    with service.database.reading() as db:
        found = find_by_name(db, [ds.SOPInstanceUID])[ds.SOPInstanceUID]
        return state_in_pacs(db, found[0]) if found else None


def reaches(service, ds, wanted):
    return until(lambda: (now := state(service, ds)) and now.state == wanted and now)


def side_in(pacs, ds):
    stored = parsed(pacs.stored(ds.SOPInstanceUID))
    return stored.get("Laterality"), stored.get("ImageLaterality")


@pytest.mark.parametrize(
    ("db", "way"),
    [("sqlite", "c-get"), ("sqlite", "c-move"), ("postgres", "dicomweb")],
    indirect=["db"],
)
def test_a_decision_is_written_survives_a_resend_and_is_undone(db, pacs, way):
    moving = {"move_port": pacs.move_port} if way == "c-move" else {}
    with writing(db, pacs.url(way), {"to": pacs.url("c-get")}, **moving) as service:
        deliver(service, ds := wrong(), automatic := image("b", 1, "L"))
        drained(service)
        before = pacs.stored(ds.SOPInstanceUID)
        answer(service, ds)
        assert reaches(service, ds, "written").can_undo
        assert (side_in(pacs, ds), side_in(pacs, automatic)) == (("L", None), (None, None))

        deliver(service, ds)
        until(lambda: service.status().written == 2)
        reaches(service, ds, "written")
        assert side_in(pacs, ds) == ("L", None)

        undo(service, ds)
        reaches(service, ds, "undone")
        assert same_object(pacs.stored(ds.SOPInstanceUID), before)
        with pytest.raises(CannotUndoError):
            undo(service, ds)
        with service.database.reading() as connection:
            assert [each.cause for each in list_alerts(connection)] == ["conflict"]
            assert case(connection, ds).status == "pending"
            told = [each.text for each in story_of(connection, case(connection, ds).case)]
        assert "Sidemark wrote left to the PACS, in run 1." in told
        assert service.status().healthy
    assert len(list(sidemark.list_findings(db))) == 2


def test_a_slip_that_is_taken_back_in_time_is_never_written(db, pacs):
    pacs.add(slip := wrong(study="a"), meant := wrong(study="b"))
    with writing(db, pacs.url(), delay_seconds=1) as service:
        deliver(service, slip, meant)
        with service.database.writing() as connection:  # as one, so no slow machine can be late
            decide(connection, [case(connection, slip)], Action.APPROVE, by="QA", reason="slip")
            assert state_in_pacs(connection, case(connection, slip)).state == "waiting"
            decide(connection, [case(connection, slip)], Action.WITHDRAW, by="QA")
        answer(service, meant)
        waiting = state(service, meant)
        assert reaches(service, meant, "written").at >= waiting.at
    assert side_in(pacs, slip) == ("R", None)


def test_earlier_approvals_go_once_it_is_on_and_an_undo_by_command_stays(db, pacs):
    pacs.add(ds := wrong(), other := wrong(study="b"))
    sidemark.audit_archive(pacs.url(), db=db)
    sidemark.approve_proposals(ds.SOPInstanceUID, by="QA", reason="seen", db=db)
    with writing(db, pacs.url()) as service:
        reaches(service, ds, "written")
    assert sidemark.undo_fix(db, last=True).counts == {}
    assert sidemark.undo_fix(db, study=ds.StudyInstanceUID).counts == {"restored": 1}
    with writing(db, pacs.url()) as service:
        answer(service, other)
        reaches(service, other, "written")
        assert (state(service, ds).state, side_in(pacs, ds)) == ("undone", ("R", None))
        answer(service, ds)
        reaches(service, ds, "written")


def test_undoing_one_image_of_a_series_leaves_the_other_its_side(db, pacs):
    pacs.add(first := wrong(1), second := wrong(2))
    with writing(db, pacs.url()) as service:
        deliver(service, first, second)
        answer(service, first, second)
        reaches(service, second, "written")
        assert (side_in(pacs, first), side_in(pacs, second)) == (("L", None), ("L", None))
        answer(service, first, action=Action.WITHDRAW)
        assert "keeps that side" in state(service, first).text
        undo(service, first)
        until(lambda: service.status().written == 3)
        assert [state(service, ds).state for ds in (first, second)] == ["undone", "written"]
    assert (side_in(pacs, first), side_in(pacs, second)) == ((None, "R"), (None, "L"))


@pytest.mark.parametrize("recorded", [{}, {"Laterality": "R"}])
def test_an_undo_reaches_past_a_later_runs_write_to_the_same_series(db, pacs, recorded):
    first, second = (image("a", number, "L", **recorded) for number in (1, 2))
    pacs.add(first, second)
    sidemark.audit_archive(pacs.url(), db=db)
    sidemark.reject_proposals(second.SOPInstanceUID, by="QA", db=db)
    sidemark.approve_proposals(first.SOPInstanceUID, by="QA", reason="seen", db=db)
    sidemark.apply_fix(db, archive=pacs.url(), in_place=True)
    with writing(db, pacs.url()) as service:
        answer(service, second)
        reaches(service, second, "written")
        undo(service, first)
        reaches(service, first, "undone")
        until(lambda: service.status().written == 1 + bool(recorded))
    assert (side_in(pacs, first), side_in(pacs, second)) == (
        (None, recorded.get("Laterality")),
        (None, "L"),
    )


def test_a_fill_is_undone_from_the_page_and_rejected(db, pacs):
    forward = {"to": pacs.url("c-get"), "fill": True, "fill_wait_seconds": 0}
    with writing(db, pacs.url(), forward) as service:
        deliver(service, ds := image("a", 1, "L"))
        assert reaches(service, ds, "written").text.startswith("Forwarded to the PACS with left")
        undo(service, ds)
        reaches(service, ds, "undone")
    assert side_in(pacs, ds) == (None, None)
    assert [each.status for each in sidemark.list_proposals(db)] == ["rejected"]


def test_an_outage_and_a_failure_show_in_health_and_on_the_page_and_are_retried(db, tmp_path):
    with Orthanc(tmp_path / "pacs") as pacs, writing(db, pacs.url()) as service:
        pacs.add(ds := wrong())
        deliver(service, ds, late := wrong(study="b"))
        pacs.kill()
        answer(service, ds, late)
        until(lambda: service.status().problems == ("writing to the PACS has stopped",))
        until(lambda: "It is held up, because" in state(service, ds).text)
        sidemark.hold_station("ROOM 1", by="QA", db=db)  # an outage keeps no command out
        sidemark.clear_station("ROOM 1", by="QA", db=db)

        pacs.start()
        assert "kept the one that it had" in reaches(service, ds, "failed").text
        assert "does not list the image" in reaches(service, late, "failed").text
        until(lambda: service.status().problems == ("2 images could not be changed in the PACS",))
        with serve_site(Settings(db=db, web={"port": 0}), service.database, service.status) as port:
            sidemark.add_account("viewer", password=None, db=db)
            token = sidemark.issue_token("viewer", db=db)
            url, signed = (
                f"http://127.0.0.1:{port}/history?of=queued",
                {"Authorization": f"Bearer {token}"},
            )
            listed = httpx.get(url, headers=signed, trust_env=False).text
        assert (listed.count(">Failed<"), listed.count("does not list the image")) == (2, 1)

        pacs.restart(OverwriteInstances=True)
        pacs.add(late)
        with service.database.writing() as connection:
            retry_failed(connection)
        for each in (ds, late):
            reaches(service, each, "written")
            assert side_in(pacs, each) == ("L", None)
        until(lambda: service.status().healthy)


def test_it_waits_for_a_command_and_for_the_image_to_be_forwarded(db, pacs, stand_in):
    pacs.add(ds := wrong())
    stand_in.answer = lambda event: 0xA700
    with writing(db, pacs.url(), {"to": stand_in.url}) as service:
        deliver(service, ds)
        answer(service, ds)
        until(lambda: "still being forwarded" in state(service, ds).text)
        with open_database(db, write=True):
            stand_in.answer = lambda event: 0
            until(lambda: "a command such as fix" in state(service, ds).text)
        reaches(service, ds, "written")


def test_a_picture_that_the_person_did_not_see_is_not_written(db, pacs):
    pacs.add(other := image("a", 1, "R", Laterality="R"))
    with writing(db, pacs.url()) as service:
        deliver(service, ds := wrong())
        answer(service, ds)
        assert "another copy" in reaches(service, ds, "not_written").text
    assert side_in(pacs, other) == ("R", None)


def test_what_someone_changed_in_the_study_meanwhile_is_read_first(db, pacs):
    pacs.add(ds := wrong())
    sidemark.audit_archive(pacs.url(), db=db)
    pacs.add(image("a", 2, "L", Laterality="L", SeriesInstanceUID="1.2.3"))
    with writing(db, pacs.url()) as service:
        answer(service, ds)
        reaches(service, ds, "written")


def test_under_a_new_uid_it_is_still_one_case(db):
    with iocm_archive() as server, writing(db, server.url(), new_uid=True) as service:
        server.add(ds := wrong())
        deliver(service, ds)
        answer(service, ds)
        until(lambda: service.status().written and not service.status().to_write)
        sidemark.audit_archive(server.url(), db=db)
        (copy,) = map(parsed, server.shown.values())
        written = state(service, copy)
    assert (copy.Laterality, written.state, written.can_undo) == ("L", "written", False)
    assert [each.verdict for each in sidemark.list_findings(db)] == ["ok"]


def test_a_pacs_that_ignores_rejection_notes_is_sent_one_copy_and_no_more(db, pacs):
    pacs.add(first := wrong(), second := wrong(study="b"))
    with writing(db, pacs.url(), new_uid=True) as service:
        deliver(service, first, second)
        answer(service, first)
        reaches(service, first, "failed")
        answer(service, second)
        until(lambda: "held up, because the archive does not honour" in state(service, second).text)
    assert len(pacs.objects()) == 4  # with the copy and its note


def test_a_pacs_that_passes_each_store_on_to_the_service_causes_no_second_case_or_alert(db):
    with iocm_archive() as server, writing(db, server.url()) as service:
        server.add(ds := wrong(StudyDescription="XR LEG RIGHT"))
        deliver(service, ds)
        take = server.take
        server.take = lambda content: (take(content), deliver(service, parsed(content)))[0]
        answer(service, ds)
        reaches(service, ds, "written")
        undo(service, ds)
        reaches(service, ds, "undone")
        with service.database.reading() as connection:
            assert len(list_alerts(connection)) == 1
        assert (service.status().received, service.status().failed_to_write) == (3, 0)
    assert [each.recorded for each in sidemark.list_findings(db)] == ["R"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("undoing", [False, True])
def test_a_turn_that_is_killed_at_any_step_is_finished_by_the_next(tmp_path, undoing):
    def work_off():
        with share_database(db) as database:
            settings = Settings(db=db, pacs={"url": server.url(), "write_back": True})
            worker = WriteBackWorker(settings, database, InProcessWorkers(), Monitor())
            while worker._work(threading.Event()):
                pass

    def sides():
        return [parsed(server.shown[ds.SOPInstanceUID]).Laterality for ds in images]

    images, db, saved = [wrong(1), wrong(2)], tmp_path / "sidemark.db", tmp_path / "saved"
    with iocm_archive() as server:
        server.add(images[0])
        sidemark.audit_archive(server.url(), db=db)
        server.add(images[1])  # so that the study must be read again
        with serving(db) as service:
            deliver(service, images[1])
            with service.database.writing() as connection:
                set_write_back_target(connection, WriteBackTarget(server.url(), 0))
            answer(service, *images)
            if undoing:
                work_off()
                for ds in images:
                    undo(service, ds)
        shutil.copy(db, saved)
        shown, steps = dict(server.shown), ((Archive, "store"), (Connection, "commit"))
        for step in count(0, 3):
            server.shown = dict(shown)
            for file in tmp_path.glob("sidemark.db-[sw][ha][ml]"):
                file.unlink()
            shutil.copy(saved, db)
            cut_short = killed(work_off, step, steps)
            work_off()
            assert sides() == (["R", "R"] if undoing else ["L", "L"])
            with open_database(db) as connection:
                states = {state_in_pacs(connection, case(connection, ds)).state for ds in images}
            assert states == {"undone" if undoing else "written"}
            if not cut_short:
                break
    assert step > 6


def test_the_catch_up_finds_new_and_imported_studies_and_closes_what_was_corrected(db, pacs):
    def dated(study, days):
        return wrong(study=study, StudyDate=f"{date.today() - timedelta(days):%Y%m%d}")

    def audited():
        return {each.sop_instance_uid for each in sidemark.list_findings(db) if each.url}

    pacs.add(dated("past", 400), alerted := dated("today", 0))
    night = datetime.now().astimezone().replace(hour=2)
    with serving(db) as service:
        settings = Settings(db=db, pacs={"url": pacs.url()})
        poll = partial(
            CatchUp(settings, service.database, Monitor()).poll, stopping=threading.Event()
        )
        deliver(service, alerted)
        poll(night)
        assert audited() == {alerted.SOPInstanceUID}
        pacs.add(imported := dated("imported", 900), image("today", 1, "L", Laterality="L"))
        poll(night + timedelta(hours=1))
        assert audited() == {alerted.SOPInstanceUID}
        poll(night + timedelta(1))
        assert audited() == {alerted.SOPInstanceUID, imported.SOPInstanceUID}
        with service.database.reading() as connection:
            assert [each.closed_as for each in list_alerts(connection)] == ["corrected"]


@pytest.mark.parametrize(
    ("now", "last", "due"),
    [(23, None, True), (12, None, False), (26, 23, False), (47, 26, True), (29, -1, False)],
)
def test_a_catch_up_is_due_once_within_its_hours(now, last, due):
    def at(hour):
        return None if hour is None else datetime(2027, 1, 4) + timedelta(hours=hour)

    assert is_due(Hours.parse("22:00-04:00"), at(now), at(last)) == due


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[pacs]\nwrite_back = true", "pacs: it needs the key 'url'"),
        ("[pacs]\nurl = 'https://u:SECRET@pacs/web'", "pacs.url: an archive's address is stored"),
        ("[pacs]\nurl = 'http://pacs'\ncatch_up_hours = '2'", "such as 22:00-06:00"),
        ("attribute = 'side'", "it must be ImageLaterality or Laterality"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (file := tmp_path / "site.toml").write_text(text)
    with pytest.raises(SettingError, match=cause) as refusal:
        sidemark.load_settings(file)
    assert "SECRET" not in str(refusal.value)
