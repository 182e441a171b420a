"""What `fix` writes, and what it leaves."""

import json
import os
import shutil
import subprocess
import sys

import pydicom
import pytest
from pydicom import Dataset
from repair_samples import (
    DX,
    audit,
    complaints,
    contents,
    fix,
    needs_validators,
    put,
    results,
    sides,
    undo,
)
from samples import BOTH, L, R, mode

import sidemark
from sidemark.errors import OutputError, SettingError
from sidemark.store.database import open_database
from sidemark.store.scans import Scan

EMPTY = {"Laterality": ""}
SERIES = {
    # What each image shows and holds, and then its Laterality and Image Laterality.
    "one side": [(L, {}, None, "L"), (L, {}, None, "L")],
    "one side, empty": [(R, EMPTY, None, "R"), (R, EMPTY, None, "R")],
    "one already right": [(L, {"Laterality": "L"}, "L", None), (L, {}, "L", None)],
    "DX": [(R, DX | {"ImageLaterality": ""}, None, "R")],
    "DX with the wrong attribute": [(R, DX | EMPTY, None, "R")],
    "CR that uses its own": [(L, {"ImageLaterality": ""}, None, "L"), (L, {}, None, "L")],
    "one unmarked": [(L, {}, None, "L"), ("", {}, None, None)],
    "one unmarked, empty": [(L, EMPTY, None, "L"), ("", EMPTY, None, "")],
    "two sides": [
        (side, EMPTY | {"StudyDescription": "XR LEGS BILATERAL"}, None, side) for side in (L, R)
    ],
}


@needs_validators
@pytest.mark.parametrize("case", SERIES)
def test_each_kind_of_series_is_written_as_the_standard_asks_and_undone(db, archive, case):
    for number, (shows, attributes, *_) in enumerate(SERIES[case]):
        put(archive, f"a/{number}", shows, **attributes)
    before, errors = contents(archive), complaints(archive)
    audit(db, archive)
    planned = {each.path: each.changes for each in sidemark.plan_fix(db)}
    assert contents(archive) == before

    assert {each.path: each.changes for each in fix(db).values()} == planned
    assert sides(archive) == {f"a/{n}": image[2:] for n, image in enumerate(SERIES[case])}
    assert complaints(archive) <= {(name, line) for name, line in errors if name}
    assert fix(db) == {}
    audit(db, archive)
    assert {f.verdict for f in sidemark.list_findings(db) if f.marker != "unknown"} == {"ok"}
    assert fix(db) == {}

    undo(db)
    assert contents(archive) == before
    assert {each.path: each.changes for each in fix(db).values()} == planned


@needs_validators
def test_overwriting_one_image_moves_the_series_side_onto_the_others(db, archive):
    for number, shows in enumerate((L, R, BOTH, "")):
        put(archive, f"a/{number}", shows, Laterality="L")
    errors = complaints(archive)
    audit(db, archive)
    sidemark.approve_proposals(archive / "a/1", archive / "a/2", by="QA", reason="seen", db=db)
    assert [outcome.side for outcome in fix(db).values()] == [None, R, BOTH, None]
    assert sides(archive) == {f"a/{n}": (None, letter) for n, letter in enumerate("LRBL")}
    assert complaints(archive) <= errors


def test_the_findings_follow_a_fix_and_a_repeat_finds_nothing_newly_automatic(db, archive):
    put(archive, "a/1", R, Laterality="L")
    put(archive, "a/2", R, series=2)
    audit(db, archive)
    sidemark.approve_proposals(archive / "a/1", by="QA", reason="seen", db=db)
    assert results(fix(db)) == {"a/1": "fixed"}
    assert [(f.verdict, f.recorded) for f in sidemark.list_findings(db)] == [
        ("ok", "R"),
        ("missing", None),
    ]
    assert fix(db) == {}


def test_an_unknown_value_is_overwritten_only_by_a_person_with_a_reason(db, archive):
    path = put(archive, "a/1", L, Laterality="X")
    audit(db, archive)
    assert "with a reason" in fix(db)["a/1"].reason
    sidemark.approve_proposals(path, by="QA", db=db)
    assert results(fix(db)) == {"a/1": "left_alone"}
    sidemark.approve_proposals(path, by="QA", reason="X is a typing error", db=db)
    assert fix(db)["a/1"].reason == "approved by QA"
    assert sides(archive) == {"a/1": ("L", None)}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"DigitalSignaturesSequence": [Dataset()]} | EMPTY, "signed"),
        ({"Laterality": "X"}, "value"),
    ],
)
def test_a_series_stays_whole_when_one_image_cannot_change(db, archive, other, cause):
    put(archive, "a/1", L, **EMPTY)
    put(archive, "a/2", L, **other)
    before = contents(archive)
    audit(db, archive)
    outcomes = fix(db)
    assert results(outcomes) == {"a/1": "left_alone", "a/2": "left_alone"}
    assert all(cause in outcome.reason for outcome in outcomes.values())
    assert contents(archive) == before


def test_a_neighbours_spelt_out_side_is_changed_only_once_confirmed(db, archive):
    put(archive, "a/1", L, **EMPTY)
    spelt = put(archive, "a/2", Laterality="LEFT")
    audit(db, archive)
    assert results(fix(db)) == {"a/1": "left_alone"}
    sidemark.approve_proposals(spelt, side="L", by="QA", db=db)
    fix(db)
    assert sides(archive) == {"a/1": ("L", None), "a/2": ("L", None)}


@pytest.mark.parametrize("change", ["itself", "neighbour", "arrival", "other audit"])
def test_a_study_that_changed_since_the_audit_is_left_alone(db, archive, tmp_path, change):
    put(archive, "a/1", L)
    put(archive, "a/2", L, series=2)
    put(archive, "b/1", R)
    if change == "other audit":
        put(tmp_path / "more", "a/3", R)
        with open_database(db, write=True, create=True) as connection:
            Scan(connection, tmp_path / "more", "more", "killed")
            connection.commit()
    audit(db, archive)
    if change == "arrival":
        put(archive / "late", "a/3", R)
    elif change != "other audit":
        put(archive, "a/1" if change == "itself" else "a/2", R)
    outcomes = fix(db)
    assert results(outcomes) == {"a/1": "left_alone", "a/2": "left_alone", "b/1": "fixed"}
    assert "since the audit" in outcomes["a/1"].reason


@pytest.mark.parametrize("doubt", ["vanished", "empty file", "audited alone", "filtered out"])
def test_a_series_that_may_have_other_images_gets_no_series_side(db, archive, doubt):
    path = put(archive, "a/1", L)
    other = put(archive, "a/2", L, StationName="ROOM 2")
    if doubt == "empty file":
        other.write_bytes(b"")
    audit(db, path if doubt == "audited alone" else archive)
    if doubt == "vanished":
        other.unlink()
    outcomes = fix(db, station="ROOM 1" if doubt == "filtered out" else None)
    assert outcomes["a/1"].changes == {"ImageLaterality": {"from": None, "to": "L"}}


def test_nothing_is_planned_during_a_hold_even_while_an_audit_is_unfinished(db, archive):
    put(archive, "a/1", L)
    audit(db, archive)
    sidemark.hold_station("ROOM 1", by="QA", db=db)
    assert fix(db) == {}
    with open_database(db, write=True) as connection:
        Scan(connection, archive, "archive", "killed")
        connection.commit()
    assert fix(db) == {}


@pytest.mark.parametrize(
    ("options", "studies"),
    [
        ({"since": "2024-02-01"}, "bc"),
        ({"until": "2024-02-01"}, "ab"),
        ({"station": "ROOM 2"}, "c"),
        ({"station": "(no name)"}, "d"),
        ({"body_part": "hand"}, "b"),
    ],
)
def test_filters(db, archive, options, studies):
    put(archive, "a/1", L, StudyDate="20240131")
    put(archive, "b/1", R, StudyDate="20240201", BodyPartExamined="HAND", StudyDescription="")
    put(archive, "c/1", L, StudyDate="20240202", StationName="ROOM 2")
    put(archive, "d/1", L, StationName="")
    audit(db, archive)
    assert sorted(fix(db, **options)) == [f"{study}/1" for study in studies]


def test_a_limit_takes_whole_studies_and_counts_only_those_with_work(db, archive):
    for study in "abc":
        for number in (1, 2):
            put(archive, f"{study}/{number}", L, series=number)
    for study in "defg":
        put(archive, f"{study}/1", L, Laterality="X")
    audit(db, archive)
    for expected in (4, 2, 0):
        fixed = [name for name, result in results(fix(db, limit=2)).items() if result == "fixed"]
        assert (len(fixed), len({name[0] for name in fixed})) == (expected, expected // 2)


def test_an_image_without_a_study_is_written_once_approved(db, archive):
    path = put(archive, "a/1", L, StudyInstanceUID="")
    audit(db, archive)
    assert fix(db) == {}
    sidemark.approve_proposals(path, by="QA", db=db)
    fix(db)
    assert sides(archive) == {"a/1": (None, "L")}


def test_copies_of_one_image_are_all_written(db, archive):
    shutil.copy(put(archive, "a/1", L), archive / "a" / "copy")
    audit(db, archive)
    fix(db)
    assert sides(archive) == {"a/1": (None, "L"), "a/copy": (None, "L")}


def test_links_are_never_broken_or_written_through(db, archive, tmp_path):
    os.link(put(archive, "hard/1", L), tmp_path / "backup")
    (archive / "outside").symlink_to(put(tmp_path / "elsewhere", "outside/1", L).parent)
    put(archive, "inside/1", L).with_name("alias").symlink_to("1")
    audit(db, archive)
    expected = {"hard/1": "left_alone", "outside/1": "left_alone"}
    assert results(fix(db)) == expected | {"inside/1": "fixed"}
    assert results(fix(db)) == expected
    assert (archive / "inside/alias").is_symlink()
    assert results(fix(db, output=tmp_path / "out")) == dict.fromkeys(expected, "fixed")


def test_json_reaches_a_pipe_while_a_terminal_shows_the_bar(db, archive):
    put(archive, "a/1", L)
    audit(db, archive)
    ours, terminal = os.openpty()
    command = [sys.executable, "-m", "sidemark.cli", "fix", "--json", "--db", db]
    printed = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(ours)
    os.close(terminal)
    assert json.loads(printed)["result"] == "planned"


def test_permissions_owner_and_odd_names_are_kept(db, archive, open_umask):
    path = put(archive, "a/1", L).rename(archive / "a" / os.fsdecode(b"\xff" + b"n" * 254))
    path.chmod(0o440)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    audit(db, archive)
    for job, result in ((fix, "fixed"), (undo, "restored")):
        assert list(results(job(db)).values()) == [result]
        after = path.stat()
        assert (mode(path), after.st_uid, after.st_gid) == (0o440, before.st_uid, before.st_gid)
    assert after.st_mtime_ns == before.st_mtime_ns


def test_the_database_holds_no_pixels_and_no_name(db, archive):
    pixels = pydicom.dcmread(put(archive, "a/1", L)).PixelData[:32]
    audit(db, archive)
    fix(db)
    stored = b"".join(file.read_bytes() for file in db.parent.glob("sidemark.db*"))
    for secret in (pixels, b"SECRET"):
        assert secret not in stored
        assert secret.hex().encode() not in stored


def test_copies_leave_the_source_and_are_carried_on_from(db, archive, tmp_path, open_umask):
    out = tmp_path / "out"
    put(archive, "a/1", L, **EMPTY).chmod(0o640)
    unmarked = put(archive, "a/2", **EMPTY)
    put(archive, "b/1")
    before = contents(archive)
    audit(db, archive)
    assert fix(db, output=out)["a/1"].output == str(out / "a/1")
    assert sides(out) == {"a/1": (None, "L"), "a/2": (None, "")}
    assert [mode(out / name) for name in ("", "a", "a/1")] == [0o700, 0o700, 0o640]
    first = contents(out)
    assert fix(db, output=out) == {}

    audit(db, out)
    sidemark.approve_proposals(unmarked, by="QA", db=db)
    assert results(fix(db, output=out)) == {"a/2": "fixed"}
    assert sides(out)["a/2"] == (None, "L")
    undo(db)
    assert contents(out) == first
    undo(db)
    assert (contents(archive), list(out.iterdir())) == (before, [])


def test_a_copy_never_replaces_another_file_or_lands_in_the_source(db, archive, tmp_path):
    put(archive, "a/1", L)
    audit(db, archive)
    theirs = put(tmp_path / "out", "a/1", R).read_bytes()
    assert "already" in fix(db, output=tmp_path / "out")["a/1"].reason
    assert contents(tmp_path / "out") == {"a/1": theirs}
    for output in (archive / "fixed", tmp_path, db):
        with pytest.raises(OutputError):
            fix(db, output=output)


def test_copies_from_two_folders_keep_apart(db, archive, tmp_path):
    for root, study in ((archive / "2023", "a"), (archive / "2024", "b")):
        put(root, f"{study}/1", L).rename(root / "IM1")
        audit(db, root)
    fix(db, output=tmp_path / "out")
    assert sorted(contents(tmp_path / "out")) == ["2023/IM1", "2024/IM1"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"in_place": True, "output": "out"},
        {"output": ""},
        {"in_place": True, "limit": 0},
        {"in_place": True, "since": "March"},
    ],
)
def test_a_wrong_call_is_refused(db, options):
    with pytest.raises(SettingError):
        sidemark.apply_fix(db, **options)
