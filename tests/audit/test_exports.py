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
