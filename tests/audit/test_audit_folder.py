"""Audits of DICOM files with the shipped model."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from crashing_jobs import examine_or_crash
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, uid
from samples import radiograph, write

import sidemark
from sidemark.archives.folder import walk
from sidemark.demo.archive import left_leg, right_leg, unmarked_leg
from sidemark.errors import ModelError, OutputError, SourceError
from sidemark.findings.examine import ReaderSettings, examine, examine_together


def findings(db):
    return {finding.location.name: finding for finding in sidemark.list_findings(db)}


def audit(archive, db, **options):
    return sidemark.audit_folder(archive, db=db, workers=1, **options)


def with_overlay(ds, letter):
    plane = Image.new("1", (ds.Columns, ds.Rows))
    ImageDraw.Draw(plane).text((260, 120), letter, 1, ImageFont.load_default(56))
    bits = np.packbits(np.asarray(plane), bitorder="little").tobytes()
    for element, vr, value in [
        (0x0010, "US", ds.Rows),
        (0x0011, "US", ds.Columns),
        (0x0050, "SS", [1, 1]),
        (0x0100, "US", 1),
        (0x3000, "OW", bits),
    ]:
        ds.add_new((0x6000, element), vr, value)
    return ds


def presentation_state(image, words):
    state = radiograph(unmarked_leg(), StudyInstanceUID=image.StudyInstanceUID, Modality="PR")
    del state.PixelData
    state.SOPClassUID = uid.GrayscaleSoftcopyPresentationStateStorage
    annotation, text, reference = Dataset(), Dataset(), Dataset()
    text.UnformattedTextValue = words
    reference.ReferencedSOPInstanceUID = image.SOPInstanceUID
    annotation.TextObjectSequence, annotation.ReferencedImageSequence = [text], [reference]
    state.GraphicAnnotationSequence = [annotation]
    return state


@pytest.mark.parametrize("most_pixels", [1, 10**9])
def test_files_that_are_examined_together_give_what_each_gives_alone(
    archive, monkeypatch, most_pixels
):
    monkeypatch.setattr("sidemark.findings.examine._MOST_PIXELS", most_pixels)
    cut = radiograph(left_leg(), "cut")
    cut.PixelData = cut.PixelData[:1000]
    chest = radiograph(left_leg(), BodyPartExamined="CHEST", StudyDescription="XR CHEST")
    objects = [
        radiograph(left_leg()),
        chest,
        cut,
        with_overlay(radiograph(unmarked_leg()), "R"),
        radiograph(right_leg()),
    ]
    paths = [write(ds, archive / str(number)) for number, ds in enumerate(objects)]
    (archive / "notes").write_text("No image")
    files = list(enumerate([*paths, archive / "notes"]))
    settings = ReaderSettings.of(None, "L/R", None)
    together = examine_together(settings, files)
    assert together == [examine(settings, file) for file in files]
    read = [each.evidence and each.evidence.reading for each in together]
    assert [reading and reading.side for reading in read] == ["L", None, None, "R", "R", None]


def test_a_marker_is_found_wherever_it_lives(db, archive):
    annotated = radiograph(unmarked_leg(), "annotated")
    for name, ds in {
        "windowed": radiograph(right_leg(), "windowed", WindowCenter=1, WindowWidth=2),
        "overlay": with_overlay(radiograph(unmarked_leg(), "overlay"), "L"),
        "overlay-differs": with_overlay(radiograph(right_leg(), "differs"), "L"),
        "annotated": annotated,
        "elsewhere/state": presentation_state(annotated, "LEFT"),
    }.items():
        write(ds, archive / name)
    audit(archive, db)
    assert {name: (each.verdict, each.marker) for name, each in findings(db).items()} == {
        "windowed": ("missing", "R"),
        "overlay": ("missing", "L"),
        "overlay-differs": ("conflict", "both"),
        "annotated": ("missing", "L"),
        "state": ("not_applicable", "unknown"),
    }


def test_bad_input_is_named_and_the_run_goes_on(db, archive, monkeypatch):
    monkeypatch.setattr("sidemark.audit.distribution.examine_together", examine_or_crash)
    good = write(radiograph(right_leg(), Laterality="R"), archive / os.fsdecode(b"good\xff"))
    (archive / "truncated").write_bytes(good.read_bytes()[:5000])
    (archive / "empty").touch()
    (archive / "notes.txt").write_text("Not DICOM.")
    (archive / "broken").symlink_to("nowhere")
    (archive / "loop").symlink_to(archive)
    crash = radiograph(left_leg(), "crash")
    write(crash, archive / "crash")
    write(radiograph(left_leg(), "huge", Rows=65535, Columns=65535), archive / "huge")
    write(radiograph(left_leg(), "ct", Modality="CT"), archive / "ct")
    del (pixelless := radiograph(left_leg(), "pixelless")).PixelData
    write(pixelless, archive / "pixelless")
    before = list(walk(archive))

    totals = audit(archive, db).totals

    found = findings(db)
    assert {name: each.verdict for name, each in found.items()} == {
        good.name: "ok",
        "ct": "not_applicable",
        **dict.fromkeys(["truncated", "empty", "crash", "huge", "pixelless"], "unreadable"),
    }
    for name, cause in {"empty": "is empty", "crash": "crashed", "huge": "65535"}.items():
        assert cause in found[name].reason
    assert found["crash"].study_instance_uid == crash.StudyInstanceUID
    assert (totals.strays, totals.unlisted) == (1, 1)
    assert list(walk(archive)) == before
    assert b"SECRET" not in db.read_bytes()


def test_a_second_run_opens_only_what_changed(db, archive):
    for name in ("kept", "edited", "removed"):
        write(radiograph(right_leg(), name, Laterality="R"), archive / name)
    assert audit(archive, db).examined == 3
    assert audit(archive, db).examined == 0
    write(radiograph(right_leg(), "edited", Laterality="L"), archive / "edited")
    (archive / "removed").unlink()
    assert audit(archive, db).examined == 1
    assert {name: each.verdict for name, each in findings(db).items()} == {
        "kept": "ok",
        "edited": "conflict",
    }


def test_another_alphabet_reads_everything_again(db, archive):
    image = radiograph(unmarked_leg(), "annotated")
    write(image, archive / "annotated")
    write(presentation_state(image, "IZQ"), archive / "state")
    write(radiograph(right_leg(), "latin"), archive / "latin")
    for alphabet, sides in {"L/R": ("unknown", "R"), "D/I": ("L", "unknown")}.items():
        assert audit(archive, db, alphabet=alphabet).examined == 3
        assert (findings(db)["annotated"].marker, findings(db)["latin"].marker) == sides


KILLED_AFTER_TWO = """
import os, signal, sys, sidemark.audit.folder
sidemark.audit.folder._SECONDS_BETWEEN_SAVES = 0
def progress(step, done, total):
    if (step, done) == ("Reading", 2):
        os.kill(os.getpid(), signal.SIGKILL)
sidemark.audit_folder(sys.argv[1], db=sys.argv[2], workers=1, progress=progress)
"""


def test_a_killed_audit_gives_no_findings_to_a_half_read_study_and_then_carries_on(db, archive):
    for number, leg in enumerate([left_leg, left_leg, right_leg], 1):
        write(radiograph(leg(), instance=number), archive / f"IM{number}")
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_TWO, archive, db])
    assert killed.returncode == -signal.SIGKILL
    assert (findings(db), sidemark.export_findings(db).unfinished) == ({}, 3)
    assert audit(archive, db).examined == 1
    assert [(each.marker, each.automatic) for each in findings(db).values()] == [
        ("L", False),
        ("L", False),
        ("R", False),
    ]


def test_a_call_that_cannot_work_writes_nothing(db, archive, tmp_path):
    with pytest.raises(SourceError, match="No such file"):
        audit(tmp_path / "absent", db)
    with pytest.raises(ModelError, match="not a model folder"):
        audit(archive, db, model=archive)
    with pytest.raises(OutputError, match="give --db a place outside"):
        audit(archive, archive / "findings.db")
    with pytest.raises(OutputError, match="give --report a place outside"):
        audit(archive, db, report=archive / "report.html")
    assert list(tmp_path.rglob("*")) == [archive]
