"""An administrator's first run, with the shipped model."""

import json
import os
import pty
import subprocess
import sys

from samples import L, R, limb, radiograph, store, write
from typer.testing import CliRunner

import sidemark
from sidemark.cli import app
from sidemark.demo.archive import left_leg, right_leg, trimmed


def test_audit_sample_fix_verify_and_undo(archive, db, monkeypatch):
    def run(*words, status=0):
        done = CliRunner().invoke(app, [*map(str, words), "--db", str(db)])
        assert done.exit_code == status, done.output
        assert "SECRET" not in done.output
        return done.stdout

    def lines(*words, status=0):
        return [json.loads(line) for line in run(*words, "--json", status=status).splitlines()]

    monkeypatch.chdir(archive.parent)
    missing = write(radiograph(trimmed(left_leg()), "missing"), archive / "missing")
    wrong = write(radiograph(right_leg(), "wrong", Laterality="L"), archive / "wrong")
    before = [missing.read_bytes(), wrong.read_bytes()]
    run("audit", "archive", "--workers", 1)
    assert {line["path"]: line["status"] for line in lines("review")} == {
        "archive/missing": "automatic",
        "archive/wrong": "pending",
    }
    assert "1. archive/missing: left" in run("review", "--sample", 5, "--workers", 1)
    assert "at most 95.01% of future proposals" in run("review", "sign-off", 1, "--by", "QA")

    assert "archive/missing: would change ImageLaterality from absent to L" in run("fix")
    assert "undo --run 1" in run("fix", "--apply", "--in-place", "--limit", 1)
    run("review", "approve", "archive/wrong", "--by", "QA", status=1)
    run("review", "approve", "archive/wrong", "--by", "QA", "--reason", "as requested")
    assert "approve R, by QA: as requested" in run("review")
    (fixed,) = lines("fix", "--apply", "--in-place")
    assert (fixed["result"], fixed["changes"]) == (
        "fixed",
        {"Laterality": {"from": "L", "to": "R"}},
    )
    assert [line["verdict"] for line in lines("audit", "archive", "--workers", 1)] == ["ok", "ok"]
    assert [line["written"] for line in lines("undo", "--list")] == [1, 1]

    ours = wrong.read_bytes()
    wrong.write_bytes(ours + b"\0\0")
    assert "someone else" in lines("undo", "--last", status=1)[0]["error"]
    wrong.write_bytes(ours)
    for _ in range(2):
        assert "1 file restored" in run("undo", "--last")
    assert [missing.read_bytes(), wrong.read_bytes()] == before


def test_approving_by_filter_shows_what_it_will_do_and_asks_at_a_terminal(archive, db):
    found = {"described": limb(described=[R], study="1"), "wrong": limb(L, recorded=[R], study="2")}
    store(db, archive, found)
    words = ["review", "approve", "--all", "--by", "QA", "--reason", "checked", "--db", str(db)]
    plan = f"{archive}/described: to be approved as right\n"
    plan += "This will approve 1 image (1 as right), and leave 1 pending.\n"

    tried = CliRunner().invoke(app, [*words, "--dry-run"])
    assert (tried.exit_code, tried.stdout.startswith(plan)) == (0, True)
    assert "wrong: it is a conflict" in tried.stderr
    person, terminal = pty.openpty()
    os.write(person, b"n\n")
    subprocess.run([sys.executable, "-m", "sidemark.cli", *words], stdin=terminal, stdout=terminal)
    os.close(terminal)
    with os.fdopen(person, "rb") as screen:
        assert b"Approve them?" in screen.read1()
    assert not list(sidemark.list_proposals(db, status="approved"))

    assert CliRunner().invoke(app, words).stdout == f"{plan}1 image approved, 1 refused.\n"
    assert [each.side for each in sidemark.list_proposals(db, status="approved")] == [R]


def test_the_help_warns_of_a_pacs_storage_folder_and_a_bad_date_is_a_wrong_call(cli):
    assert "through the PACS" in " ".join(CliRunner().invoke(app, "fix --help").stdout.split())
    assert "since" in cli("fix", "--since", "March", status=2).stderr
