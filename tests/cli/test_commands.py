"""The commands as a user calls them, with the shipped model."""

import json

import pytest
from PIL import Image
from samples import mode, radiograph, write

import sidemark
from sidemark.demo.archive import left_leg, mirrored_right_leg, unmarked_leg
from sidemark.errors import OutputError


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_demo_finds_the_faults_that_it_made(cli, tmp_path):
    report = tmp_path / "sidemark-demo" / "report.html"
    printed = cli("demo").stdout
    assert f"Next: open {report}" in printed and "Self-test: " in printed
    assert report.read_text().count("<article>") == 2
    found = sidemark.list_findings(report.with_name("sidemark.db"))
    assert {each.location.parent.name: (each.verdict, each.proposal) for each in found} == {
        "agrees-left": ("ok", None),
        "agrees-right": ("ok", None),
        "chest": ("not_applicable", None),
        "missing-left": ("missing", "L"),
        "missing-right": ("missing", "R"),
        "only-described": ("missing", "L"),
        "room-3": ("unmarked", None),
        "truncated": ("unreadable", None),
        "unmarked": ("unmarked", None),
        "wrong-description": ("conflict", "L"),
        "wrong-side": ("conflict", "R"),
    }
    found = sidemark.list_findings(report.with_name("sidemark.db"))
    assert sorted(each.proposal for each in found if each.automatic) == ["L", "R"]


def test_the_demo_keeps_out_of_a_folder_in_use(archive):
    (archive / "report.html").write_text("mine")
    with pytest.raises(OutputError, match="holds other files"):
        sidemark.run_demo(archive)
    assert (archive / "report.html").read_text() == "mine"


def test_audit_prints_json_alone_and_succeeds_whatever_it_found(cli, archive):
    write(radiograph(left_leg(), Laterality="R"), archive / "a" / "IM1")
    done = cli("audit", "./archive/", "--json")
    assert [(line["path"], line["verdict"]) for line in lines(done)] == [
        ("./archive/a/IM1", "conflict")
    ]
    assert "Reading: 1 of 1" in done.stderr
    assert done.stderr.endswith("sidemark export ./archive/ --report report.html\n")
    assert "SECRET" not in done.stdout + done.stderr


def test_read_goes_on_past_a_bad_file_and_draws_private_overlays(cli, archive, open_umask):
    write(radiograph(mirrored_right_leg()), archive / "a" / "IM1")
    Image.fromarray(left_leg()).save(archive / "b.png")
    Image.fromarray(unmarked_leg()).save(archive / "c.tiff")
    (archive / "notes.txt").write_text("Passed over.")
    del (report := radiograph(left_leg(), Modality="SR")).PixelData
    write(report, archive / "report.dcm")
    (archive / "0.png").write_bytes((archive / "b.png").read_bytes()[:500])
    done = cli("read", "absent.png", "archive", "--json", "--overlay", "out", status=1)
    absent, cut, *read = lines(done)
    assert set(absent) == set(cut) == {"path", "error"}
    assert "absent.png" in done.stderr
    assert [(line["path"], line["side"]) for line in read] == [
        ("archive/a/IM1", "R"),
        ("archive/b.png", "L"),
        ("archive/c.tiff", "unknown"),
    ]
    (lead,) = read[0]["markers"]
    x0, y0, x1, y1 = lead["box"]
    assert x0 < 592 < x1
    assert y0 < 715 < y1
    assert lead["mirrored"]
    overlays = archive.with_name("out")
    assert [mode(path) for path in (overlays, *overlays.iterdir())] == [0o700, *[0o600] * 3]


def test_an_overlay_is_named_and_says_below_the_image_that_nothing_was_read(cli, archive):
    Image.fromarray(unmarked_leg()).save(archive / "leg.png")
    said = cli("read", "archive", "--overlay", "out", "--workers", 1).stdout
    (overlay,) = archive.with_name("out").iterdir()
    assert said.endswith(f"  picture: out/{overlay.name}\n")
    with Image.open(overlay) as picture:
        assert picture.crop((0, picture.width, *picture.size)).getbbox()


def test_the_alphabet_is_a_site_setting(cli, archive, monkeypatch):
    Image.fromarray(left_leg()).save(archive / "leg.png")
    monkeypatch.setenv("SIDEMARK_ALPHABET", "d/g")
    assert cli("read", "archive/leg.png").stdout.startswith("archive/leg.png: unknown")


def test_work_that_cannot_run_exits_with_1_and_says_why(cli):
    assert cli("audit", "absent", status=1).stderr == (
        "sidemark: cannot audit absent: No such file or directory\n"
    )
