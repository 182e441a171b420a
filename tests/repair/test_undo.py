"""Taking a fix back."""

import shutil

import pytest
from postgres import on_both_databases
from repair_samples import audit, contents, fix, put, results, undo
from samples import L, R

import sidemark
from sidemark.errors import SettingError, StoreError


def test_last_passes_over_runs_that_changed_nothing_and_then_goes_further_back(db, archive):
    put(archive, "a/1", L)
    put(archive, "b/1", R)
    audit(db, archive)
    versions = []
    for _ in range(2):
        versions.append(contents(archive))
        fix(db, limit=1)
    assert sidemark.apply_fix(db, in_place=True).run is None
    for version in reversed(versions):
        assert len(undo(db)) == 1
        assert contents(archive) == version
    assert undo(db) == {}
    assert [(run.written, run.undone) for run in sidemark.list_runs(db)] == [(0, 1), (0, 1)]


@on_both_databases
def test_a_study_is_restored_through_every_run_and_runs_only_in_order(db, archive):
    put(archive, "a/1", L, Laterality="")
    unmarked = put(archive, "a/2", Laterality="")
    put(archive, "b/1", R)
    before = contents(archive)
    audit(db, archive)
    first = fix(db)["a/1"]
    sidemark.approve_proposals(unmarked, by="QA", db=db)
    second = fix(db)["a/2"]
    study = first.study_instance_uid
    assert f"run {second.run} has" in undo(db, run=first.run, study=study)["a/1"].reason
    assert results(undo(db, study=study)) == {"a/1": "restored", "a/2": "restored"}
    assert [name for name, now in contents(archive).items() if now != before[name]] == ["b/1"]


def test_someone_elses_change_is_refused_with_its_series_and_the_rest_goes_on(db, archive):
    for name in ("a/1", "a/2", "b/1"):
        put(archive, name, L)
    before = contents(archive)
    audit(db, archive)
    fix(db, attribute="Laterality")
    fixed = contents(archive)
    theirs = fixed["a/2"][:-1] + b"?"
    (archive / "a/2").write_bytes(theirs)
    assert results(undo(db)) == {"a/1": "failed", "a/2": "failed", "b/1": "restored"}
    assert contents(archive) == fixed | {"a/2": theirs, "b/1": before["b/1"]}
    (archive / "a/2").write_bytes(before["a/2"])
    assert results(undo(db)) == {"a/1": "restored", "a/2": "restored"}
    assert contents(archive) == before


def test_the_journal_outlives_an_audit_that_missed_the_file(db, archive, tmp_path):
    put(archive, "a/1", L)
    before = contents(archive)
    audit(db, archive)
    fix(db)
    shutil.move(archive / "a", tmp_path / "away")
    audit(db, archive)
    assert undo(db)["a/1"].reason.startswith("it is no longer there; if its folder has moved")
    shutil.move(tmp_path / "away", archive / "a")
    undo(db)
    assert contents(archive) == before


def test_a_copy_whose_original_is_gone_is_restored_and_not_removed(db, archive, tmp_path):
    path = put(archive, "a/1", L)
    before = contents(archive)
    audit(db, archive)
    fix(db, output=tmp_path / "out")
    path.unlink()
    undo(db)
    assert contents(tmp_path / "out") == before


def test_what_does_not_exist_is_refused(db, archive):
    audit(db, archive)
    with pytest.raises(SettingError):
        sidemark.undo_fix(db)
    for options in ({"run": 7}, {"study": "1.2.3"}):
        with pytest.raises(StoreError):
            undo(db, **options)
