import csv
import json
import os

import pytest
from samples import L, R, damaged, limb, mode, store

import sidemark
from sidemark.errors import OutputError, StoreError


def rows_of(db, tmp_path):
    sidemark.export_findings(db, csv=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def test_json_lines_hold_the_contracts_fields_and_nothing_else_is_on_stdout(cli, db, archive):
    store(db, archive, {"a": limb(R, recorded=L, sop_instance_uid="7"), "b": damaged(study=2)})
    conflict, unreadable = map(json.loads, cli("export", "--json").stdout.splitlines())
    expected = {
        "path": str(archive / "a"),
        "study_instance_uid": "1.1",
        "sop_instance_uid": "7",
        "recorded": "L",
        "described": None,
        "proposal": "R",
        "marker": "R",
        "study_side": "R",
        "verdict": "conflict",
        "automatic": False,
    }
    assert {key: conflict[key] for key in expected} == expected
    assert (unreadable["marker"], unreadable["study_side"]) == ("unknown", "unknown")


def test_the_table_has_a_row_for_each_file(db, archive, tmp_path):
    store(db, archive, {'a,"ü"': limb(L), os.fsdecode(b"b\xff\n"): limb(study=2)})
    first, second = rows_of(db, tmp_path)
    assert (first["path"], first["automatic"]) == (f'{archive}/a,"ü"', "true")
    assert (second["path"], second["proposal"]) == (rf"{archive}/b\udcff\n", "")


@pytest.mark.parametrize(
    ("text", "cell"),
    [("=1+1", "'=1+1"), ("@A", "'@A"), (" -1", "' -1"), ("\t=1", r"\t=1"), ("a;+1", "a;'+1")],
)
def test_header_text_is_never_a_formula(db, archive, tmp_path, text, cell):
    store(db, archive, {"a": limb(L, station=text)})
    assert rows_of(db, tmp_path)[0]["station"] == cell


def test_exports_are_private_even_in_place_of_public_files(db, archive, tmp_path, open_umask):
    store(db, archive, {"a": limb(L)})
    report, table = tmp_path / "report.html", tmp_path / "out.csv"
    report.touch(0o666)
    sidemark.export_findings(db, report=report, csv=table)
    assert (mode(report), mode(table)) == (0o600, 0o600)


@pytest.mark.parametrize(
    ("target", "message"),
    [("archive/r.html", "inside"), ("sidemark.db", "the database"), ("no/r.html", "is missing")],
)
def test_an_export_cannot_harm_the_source_or_the_database(db, archive, tmp_path, target, message):
    store(db, archive, {"a": limb(L)})
    with pytest.raises(OutputError, match=message):
        sidemark.export_findings(db, report=tmp_path / target)
    assert not any(archive.iterdir())
    assert len(list(sidemark.list_findings(db))) == 1


def test_a_folder_that_was_not_audited_is_not_reported_as_clean(db, archive, tmp_path):
    store(db, archive, {"a": limb(L)})
    with pytest.raises(StoreError, match="has not been audited"):
        sidemark.export_findings(db, source=tmp_path / "archive-2")


@pytest.fixture
def linked_image(db, archive, tmp_path):
    """Audited through a link to its folder, and through a link to itself."""
    image = tmp_path / "volume" / "IM1"
    image.parent.mkdir()
    image.write_bytes(bytes(128) + b"DICM")
    (archive / "march").symlink_to(image.parent)
    (archive / "IM2").symlink_to(image)
    store(db, archive, {"march/IM1": limb(L), "IM2": limb(L)})
    return image


@pytest.mark.parametrize(
    ("target", "message"),
    [("archive/march/new.csv", "inside"), ("archive/IM2", "inside"), ("volume/IM1", "an image")],
)
def test_an_export_cannot_harm_a_linked_source(db, tmp_path, linked_image, target, message):
    with pytest.raises(OutputError, match=message):
        sidemark.export_findings(db, csv=tmp_path / target)
    assert linked_image.read_bytes().endswith(b"DICM")


def test_an_export_replaces_an_earlier_one_but_no_other_database(db, archive, tmp_path):
    for each in (db, other := tmp_path / "other.db"):
        store(each, archive, {"a": limb(L)})
    assert rows_of(db, tmp_path) == rows_of(db, tmp_path)
    with pytest.raises(OutputError, match="a database"):
        sidemark.export_findings(db, csv=other)


def test_a_linked_part_of_an_archive_can_be_exported(db, archive, linked_image):
    (finding,) = sidemark.list_findings(db, source=archive / "march")
    assert finding.location == archive / "march" / "IM1"
