"""Kills, full disks, read-only folders and rivals: each image is wholly old or wholly new."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from postgres import on_both_databases
from repair_samples import audit, contents, fix, killed, put, results, sides, undo
from samples import L

from sidemark.errors import StoreError
from sidemark.repair import folder
from sidemark.store.database import open_database

FIXED = {"a/1": (None, "L"), "a/2": (None, "L"), "b/1": (None, "R")}
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def before(db, archive):
    for name, (_, side) in FIXED.items():
        put(archive, name, side, Laterality="")
    audit(db, archive)
    return contents(archive)


def assert_old_or_new(root, before):
    for name, old in before.items():
        if (root / name).exists() and (now := (root / name).read_bytes()) != old:
            assert b"CORRECT" in now
            assert now.endswith(old[-48 * 64 :])


@pytest.mark.parametrize("then", ["fix", "audit and fix", "undo", "copy"])
def test_a_fix_killed_at_any_step_is_finished_or_undone(db, archive, tmp_path, before, then):
    options = {"output": tmp_path / "out"} if then == "copy" else {}
    written = options.get("output", archive)
    for step in count(0, 1 if then == "fix" else 3):
        if not killed(lambda: fix(db, **options), step):
            break
        assert_old_or_new(written, before)
        if then == "audit and fix":
            audit(db, archive)
        if then != "undo":
            assert "failed" not in results(fix(db, **options)).values()
            assert sides(written) == FIXED
        changed = {name for name, old in before.items() if contents(archive)[name] != old}
        assert changed <= undo(db).keys()
        assert contents(archive) == before
        assert contents(tmp_path / "out") == {}
    assert step > 10


def test_an_undo_killed_at_any_step_is_finished_and_goes_no_further(db, archive, before):
    put(archive, "earlier/1", L, StationName="ROOM 2")
    audit(db, archive)
    fix(db, station="ROOM 2")
    before = contents(archive)
    for step in count():
        assert results(fix(db)) == dict.fromkeys(FIXED, "fixed")
        if not killed(lambda: undo(db), step):
            break
        assert_old_or_new(archive, before)
        assert "failed" not in results(undo(db)).values()
        assert contents(archive) == before
    assert step > 10


@on_both_databases
def test_a_killed_fix_keeps_to_its_limit(db, archive, before):
    for step in count(0, 2):
        if not killed(lambda: fix(db, limit=1), step):
            break
        fix(db, limit=1)
        assert len({name[0] for name, now in contents(archive).items() if now != before[name]}) == 1
        undo(db)
    assert step > 4


@pytest.mark.parametrize("job", [fix, undo])
def test_a_rename_that_fails_within_a_series_is_made_good(db, archive, before, job, monkeypatch):
    if job is undo:
        fix(db)
    rename, failures = Path.replace, [OSError(errno.EIO, "Input/output error")]

    def failing(draft, target):
        if target.name == "2" and failures:
            raise failures.pop()
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", failing)
    assert results(job(db))["a/1"] == "failed"
    if job is fix:
        assert {name: contents(archive)[name] for name in ("a/1", "a/2")}.items() < before.items()
    job(db)
    assert sides(archive) == FIXED if job is fix else contents(archive) == before


def test_a_draft_that_reads_back_wrong_replaces_nothing(db, archive, before, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.pwrite(descriptor, b"rot", 2000))
    assert results(fix(db)) == dict.fromkeys(FIXED, "failed")
    assert contents(archive) == before


def test_a_draft_that_something_sweeps_away_costs_no_image(db, archive, before, monkeypatch):
    fix(db)
    fixed, write_draft = contents(archive), folder._write_draft

    def swept_away(draft, *arguments, **options):
        write_draft(draft, *arguments, **options)
        draft.unlink()

    with monkeypatch.context() as patched:
        patched.setattr(folder, "_write_draft", swept_away)
        outcomes = undo(db)
    assert contents(archive) == fixed
    assert results(outcomes) == dict.fromkeys(FIXED, "failed")
    undo(db)
    assert contents(archive) == before


def test_a_second_run_on_the_database_is_refused(db, before):
    with open_database(db, write=True):
        for job in (fix, undo):
            with pytest.raises(StoreError, match="in use"):
                job(db)


def test_a_run_with_another_database_cannot_be_overwritten(db, archive, before, monkeypatch):
    audit(other := db.with_name("other.db"), archive)
    renaming_in = folder.renaming_in

    def overtaken(*folders):
        monkeypatch.undo()
        assert results(fix(other)) == dict.fromkeys(FIXED, "fixed")
        return renaming_in(*folders)

    monkeypatch.setattr(folder, "renaming_in", overtaken)
    assert "fixed" not in results(fix(db)).values()
    assert undo(db) == {}
    assert sides(archive) == FIXED
    undo(other)
    assert contents(archive) == before


def can_mount():
    with suppress(FileNotFoundError):
        return subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode == 0
    return False


@pytest.mark.skipif(not can_mount(), reason="`unshare` of util-linux cannot make a mount namespace")
def test_a_full_disk_and_a_read_only_folder_cost_nothing(archive, db):
    """On a small file system that only the child process sees."""
    path = os.pathsep.join(sys.path)
    command = ["unshare", "-rm", sys.executable, __file__, archive, db]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def on_a_small_disk(archive, db):
    def mount(*options):
        subprocess.run(["mount", *options, archive], check=True)

    def fill():
        (archive / "filler").write_bytes(b"x" * (shutil.disk_usage(archive).free - 4096))

    mount("-t", "tmpfs", "-o", "size=128k", "none")
    put(archive, "a/1", L, Laterality="")
    put(archive, "a/2", L, Laterality="")
    audit(db, archive)
    original = contents(archive)
    for job in (fix, undo):
        before = contents(archive)
        for harm, mend, cause in (
            (fill, (archive / "filler").unlink, "No space"),
            (
                lambda: mount("-o", "remount,bind,ro"),
                lambda: mount("-o", "remount,bind,rw"),
                "Read-",
            ),
        ):
            harm()
            assert [cause in outcome.reason for outcome in job(db).values()] == [True, True]
            mend()
            assert contents(archive) == before
        assert "failed" not in results(job(db)).values()
        assert contents(archive) != before
    assert contents(archive) == original


if __name__ == "__main__":
    on_a_small_disk(*map(Path, sys.argv[1:]))
