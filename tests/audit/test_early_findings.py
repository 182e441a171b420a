"""Whole studies have findings, and can be reviewed and fixed, while the audit reads the rest."""

from contextlib import suppress

import pytest
from in_process import examined, without_a_model
from postgres import on_both_databases
from pydicom import dcmread, uid
from repair_samples import evidence_of, fix, image
from samples import L, R, write

import sidemark
from sidemark.audit.reading_order import _turn_of
from sidemark.errors import StoreError
from sidemark.laterality.study import Tally


@pytest.fixture(autouse=True)
def quick_and_eager(monkeypatch):
    """No model and no worker process, and findings after every file."""
    monkeypatch.setattr("sidemark.audit.folder._SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("sidemark.audit.interim._LONGEST_PAUSE", 0)
    with without_a_model():
        yield


def put(root, path, name, side, day, **more):
    return write(image(name, side, StudyDate=f"202403{day:02}", **more), root / path)


def audit(root, db, steps=None):
    """Calls each of the `steps` once that many files have been read."""

    def progress(step, done, total):
        if step == "Reading" and done in (steps or {}):
            steps.pop(done)()

    result = sidemark.audit_folder(root, db=db, progress=progress)
    assert not steps
    return result


def stopped(root, db, after):
    def stop():
        raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        audit(root, db, {after: stop})


def automatic(db):
    return {each.location.name: each.automatic for each in sidemark.list_findings(db)}


@on_both_databases
def test_the_newest_study_comes_first_and_only_whole_however_it_is_spread(db, archive, tmp_path):
    put(archive, "a/old", "old/1", L, 1)
    put(archive, "a/new left", "new/1", L, 9)
    put(archive, "m/middle", "middle/1", L, 5)
    put(archive, "z/deep/new right", "new/2", R, 9, series=2)
    seen = []
    audit(archive, db, dict.fromkeys((1, 2), lambda: seen.append(automatic(db))))
    assert seen == [{}, {"new left": False, "new right": False}]

    stopped(archive, other := tmp_path / "other.db", after=3)
    sidemark.export_findings(other, report=tmp_path / "report.html", summary_only=True)
    page = (tmp_path / "report.html").read_text()
    assert "3 of 4 files, from the newest back to 2024-03-05" in page
    result = audit(archive, other)
    assert (result.examined, result.totals.under_way, automatic(other)) == (1, (), automatic(db))


@on_both_databases
def test_a_station_waits_until_its_count_rules_out_a_fixed_letter(db, archive):
    for day in range(1, 21):
        put(archive, f"sound {day}", f"sound{day}/1", (L, R)[day % 2], day, StationName="SOUND")
        put(archive, f"stuck {day}", f"stuck{day}/1", R, day, StationName="STUCK")
    put(archive, "rare", "rare/1", L, 28, StationName="RARE")

    def early():
        assert not any(automatic(db).values())
        assert all("has not finished" in each.reason for each in sidemark.list_findings(db))
        assert fix(db) == {}

    def later():
        assert {name[:5] for name, safe in automatic(db).items() if safe} == {"sound"}
        assert len(fix(db)) == 18

    result = audit(archive, db, {21: early, 37: later})
    assert [station.name for station in result.totals.held] == ["STUCK"]
    assert {name for name, safe in automatic(db).items() if safe} == {"rare", "sound 1", "sound 2"}


def test_both_sides_are_shown_by_16_even_studies_and_by_no_count_that_leans_far():
    counts = [*range(40), 5_000, 100_000]
    proven = [
        t for left in counts for right in counts if (t := Tally(left, right)).shows_both_sides
    ]
    assert (proven[0].left, min(t.left + t.right for t in proven)) == (8, 16)
    assert all(3 * min(t.left, t.right) > max(t.left, t.right) for t in proven)
    assert Tally(100_000, 100_000) in proven


@on_both_databases
def test_jobs_run_beside_an_audit_but_no_second_audit_and_no_purge(db, archive):
    wrong = put(archive, "wrong", "a/1", L, 9, Laterality="R")
    put(archive, "old", "b/1", L, 1)

    def meanwhile():
        sidemark.approve_proposals(wrong, by="QA", reason="priors", db=db)
        assert len(fix(db)) == 1
        assert [claim.side for claim in evidence_of(wrong).header.recorded] == [L]
        for job in (
            lambda: audit(archive, db),
            lambda: sidemark.purge(db, patient="P", apply=True),
        ):
            with pytest.raises(StoreError, match="in use by another"):
                job()

    audit(archive, db, {1: meanwhile})
    assert sidemark.undo_fix(db, last=True).counts == {"restored": 1}
    assert dcmread(wrong).Laterality == "R"


def test_a_uid_that_an_unread_file_shares_is_not_automatic_early(db, archive):
    first = put(archive, "first", "a/1", L, 9)
    audit(archive, db)
    sidemark.hold_station(station := dcmread(first).StationName, by="QA", db=db)
    sidemark.clear_station(station, by="QA", db=db)
    put(archive, "namesake", "b/1", R, 1, SOPInstanceUID=dcmread(first).SOPInstanceUID)
    put(archive, "sound", "c/1", L, 8)
    stopped(archive, db, after=1)
    assert automatic(db) == {"first": False, "sound": True}


def test_a_repeat_holds_back_only_the_studies_that_gained_changed_or_lost_a_file(db, archive):
    for name in ("kept", "grown", "changed", "shrunk"):
        put(archive, name, f"{name}/1", L, 1)
    lost = put(archive, "lost", "shrunk/2", L, 1)
    audit(archive, db)
    lost.unlink()
    put(archive, "other limb", "grown/2", R, 1, series=2)
    put(archive, "changed", "changed/1", R, 1)
    stopped(archive, db, after=0)
    assert automatic(db).keys() == {"kept"}
    assert audit(archive, db).totals.counts.files == 5


def test_a_study_is_not_written_while_another_folder_has_unread_files_of_it(db, tmp_path):
    left = put(tmp_path / "one", "left", "a/1", L, 1)
    audit(tmp_path / "one", db)
    sidemark.approve_proposals(left, by="QA", db=db)
    put(tmp_path / "two", "right", "a/2", R, 1, series=2)
    stopped(tmp_path / "two", db, after=0)
    assert automatic(db) == {"left": False}
    assert [each.result for each in fix(db).values()] == ["left_alone"]


def test_a_reading_of_a_file_that_was_fixed_meanwhile_is_dropped(db, archive, monkeypatch):
    path = put(archive, "hand", "a/1", L, 1)
    audit(archive, db)
    sidemark.approve_proposals(path, by="QA", db=db)

    def read_and_then_fixed(*arguments):
        return [examined(*arguments), fix(db)][0]

    monkeypatch.setattr("sidemark.findings.examine._REVISION", "another")
    with monkeypatch.context() as patch:  # or it would end last, and put the fixture's patch back
        patch.setattr("sidemark.audit.distribution.examine_together", read_and_then_fixed)
        audit(archive, db)
    assert [each.recorded for each in sidemark.list_findings(db)] == ["L"]


def test_an_odd_file_gets_its_studys_turn_and_what_may_bear_on_any_study_comes_first(archive):
    deflated, padded = (image(f"a/{n}", L, StudyDate="20240301") for n in (2, 3))
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    padded.add_new(0x00091001, "OB", bytes(100_000))
    usual = _turn_of(put(archive, "usual", "a/1", L, 1))
    assert {_turn_of(write(ds, archive / "odd")).place for ds in (deflated, padded)} == {
        usual.place
    }
    state = put(
        archive, "state", "b/1", L, 1, SOPClassUID=uid.ColorSoftcopyPresentationStateStorage
    )
    (archive / "text").write_text("Not DICOM")
    assert all(_turn_of(path).place > "9999" for path in (state, archive / "text"))
