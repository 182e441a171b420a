"""Whole runs. Searching an image for text is slow, so one export serves most of them."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from deid_samples import (
    GLOW,
    SHARED_DATA,
    errors_of,
    exam,
    needs_shared,
    needs_validator,
    state_of,
)
from PIL import Image, ImageDraw, ImageFont
from pydicom import dcmread, uid
from samples import mode, write

import sidemark
from sidemark.deid.keys import NOTE
from sidemark.deid.output import DRAFT
from sidemark.demo.archive import right_leg, unmarked_leg
from sidemark.errors import SidemarkError

TRACES = [
    "quixley",
    "orsolya",
    "77120345",
    "550981",
    "vanterpool",
    "wendreda",
    "20210304",
    "ignatz",
]


def with_overlay(ds):
    plane = Image.new("1", (ds.Columns, ds.Rows))
    ImageDraw.Draw(plane).text((90, 120), "L", 1, ImageFont.load_default(70))
    ImageDraw.Draw(plane).text((90, 760), "QUIXLEY ORSOLYA", 1, ImageFont.load_default(28))
    packed = np.packbits(np.array(plane), bitorder="little").tobytes()
    for element, vr, value in [
        (0x0010, "US", ds.Rows),
        (0x0011, "US", ds.Columns),
        (0x0022, "LO", "QUIXLEY"),
        (0x0040, "CS", "G"),
        (0x0050, "SS", [1, 1]),
        (0x0100, "US", 1),
        (0x0102, "US", 0),
        (0x3000, "OW", packed + bytes(len(packed) % 2)),
    ]:
        ds.add_new((0x6002, element), vr, value)
    return ds


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def command(*arguments):
    return [sys.executable, "-m", "sidemark.cli", "deid", *map(str, arguments), "--workers", "1"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("deid")
    source = root / "export"
    folder = source / "Quixley <b>77120345"
    wrong = exam(right_leg(), "injury", StudyDescription="Lower leg left, Mrs Quixley")
    later = {"StudyDate": "20210305", "StudyTime": "0005", "AccessionNumber": "ACC550982"}
    plain = exam(study="follow-up", **later)
    shutil.copy(write(wrong, folder / "a.dcm"), folder / "b-copy.dcm")
    write(with_overlay(exam(unmarked_leg(), "overlay", AccessionNumber="")), folder / "c.dcm")
    write(plain, folder / "d.dcm")
    write(state_of(plain, "R", "QUIXLEY"), folder / "e-state.dcm")
    form = exam(study="form", SOPClassUID=uid.EncapsulatedPDFStorage, AccessionNumber="ACC3")
    write(form, folder / "f-form.dcm")
    (folder / "g-cut.dcm").write_bytes((folder / "a.dcm").read_bytes()[:5000])
    write(exam(SOPClassUID=uid.MediaStorageDirectoryStorage), source / "DICOMDIR")
    (source / "Quixley.txt").write_text("Orsolya Quixley")
    (root / "reports.csv").write_text(
        "accession_number,text\nACC550981,Orsolya Quixley: fracture of the right tibia.\n"
        "ACC3,Consent.\nACC4,Normal.\n"
    )
    before = contents(source)
    arguments = [source, root / "out", "--key-file", root / "key", "--json"]
    done = subprocess.run(
        command(*arguments, "--reports", root / "reports.csv"), capture_output=True, text=True
    )
    lines = {os.path.split(o["path"])[1]: o for o in map(json.loads, done.stdout.splitlines())}
    out = {name: root / "out" / o["output"] for name, o in lines.items() if o["output"]}
    return SimpleNamespace(**locals())


def test_each_file_is_accounted_for_and_the_source_is_unchanged(run):
    assert {name: line["status"] for name, line in run.lines.items()} == {
        **dict.fromkeys(["a.dcm", "c.dcm", "d.dcm", "e-state.dcm"], "released"),
        **dict.fromkeys(["f-form.dcm", "g-cut.dcm"], "withheld"),
        **dict.fromkeys(["DICOMDIR", "Quixley.txt"], "skipped"),
        "b-copy.dcm": "duplicate",
    }
    assert "a document" in run.lines["f-form.dcm"]["error"]
    assert (run.done.returncode, "Made a new key" in run.done.stderr) == (1, True)
    assert contents(run.source) == run.before


def test_no_byte_or_name_of_the_output_holds_an_identifier(run):
    found = contents(run.root / "out")
    assert len(found) == len([NOTE, "reports.csv", *set(run.out.values())]) == 6
    everything = b"".join(name.encode() + content for name, content in found.items()).lower()
    uids = [run.wrong.SOPInstanceUID, run.wrong.StudyInstanceUID, run.plain.SeriesInstanceUID]
    assert [trace for trace in TRACES + uids if trace.encode() in everything] == []
    assert not dcmread(run.out["c.dcm"]).overlay_array(0x6000)[700:].any()


def test_the_log_gives_reasons_and_names_nobody(run):
    assert "1 file withheld: it is a document" in run.done.stderr
    assert "2 rows withheld from reports.csv: no image has" in run.done.stderr
    assert [trace for trace in TRACES if trace in run.done.stderr.lower()] == []


def test_a_follow_up_and_a_report_stay_with_their_injury(run):
    injury, follow_up = dcmread(run.out["a.dcm"]), dcmread(run.out["d.dcm"])
    assert injury.PatientID == follow_up.PatientID
    assert injury.StudyDate < follow_up.StudyDate
    assert np.array_equal(follow_up.pixel_array, GLOW)
    (report,) = csv.DictReader((run.root / "out" / "reports.csv").read_text().splitlines())
    assert report["accession_number"] == injury.AccessionNumber
    assert "fracture of the right tibia" in report["text"]


def test_an_audit_of_the_output_gives_the_verdicts_of_the_input(run, tmp_path):
    for name, path in run.out.items():
        if name != "b-copy.dcm":
            for side, file in (("in", run.folder / name), ("out", path)):
                (tmp_path / "both" / side).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, tmp_path / "both" / side / name)
    sidemark.audit_folder(tmp_path / "both", db=tmp_path / "db", workers=1)
    fields = ("verdict", "marker", "described", "proposal", "automatic", "reason")
    found = [
        [each.as_json()[f] for f in fields] for each in sidemark.list_findings(tmp_path / "db")
    ]
    assert found[:4] == found[4:]
    assert [each[1] for each in found[:3]] == ["R", "L", "R"]
    assert found[0][0] == "conflict"


@needs_validator
def test_the_validator_finds_no_new_error(run):
    for name, path in run.out.items():
        assert errors_of(path) <= errors_of(run.folder / name), name


def test_the_summary_is_private_and_lists_what_was_withheld(run):
    (page,) = run.root.glob("key.summaries/*/index.html")
    html = page.read_text()
    assert html.count("<img") == len(list(page.parent.rglob("*.jpg"))) == 3
    assert all(part in html for part in ("f-form.dcm", "reports.csv, line 4", "&lt;b&gt;"))
    assert {mode(path) for path in page.parent.rglob("*") if path.is_file()} == {0o600}


def test_a_killed_run_resumes_and_a_later_batch_links_up(run, tmp_path):
    source, dest = tmp_path / "export", tmp_path / "out"
    write(run.plain, source / "1.dcm")
    last = exam(study="last", StudyDate="20210401")
    last.add_new(0x6000_3000, "OW", b"QUIXLEY!")  # an overlay without a size costs no image
    write(last, source / "2.dcm")
    options = {"key_file": run.root / "key", "summary": tmp_path / "summary", "workers": 1}
    arguments = ["--key-file", run.root / "key", "--summary", tmp_path / "summary", "--json"]
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command(source, dest, *arguments), stdout=subprocess.PIPE, env=unbuffered
    ) as process:
        first = dest / json.loads(process.stdout.readline())["output"]
        process.send_signal(signal.SIGKILL)
    (dest / DRAFT).write_bytes(first.read_bytes()[:200])
    written = first.stat().st_ino, first.stat().st_mtime_ns

    result = sidemark.deidentify(source, dest, **options)
    assert result.counts == {"released": 2}
    assert (first.stat().st_ino, first.stat().st_mtime_ns) == written
    assert first.read_bytes() == run.out["d.dcm"].read_bytes()
    (second,) = set(dest.rglob("*.dcm")) - {first}
    assert len(contents(dest)) == 3
    assert b"QUIXLEY" not in second.read_bytes()
    assert dcmread(first).PatientID == dcmread(second).PatientID
    assert dcmread(first).StudyDate < dcmread(second).StudyDate


def test_a_corrected_file_replaces_what_it_was_released_as(tmp_path):
    for side in "LR":
        write(state_of(exam(), side), tmp_path / "export" / "1.dcm")
        sidemark.deidentify(tmp_path / "export", tmp_path / "out", key_file=tmp_path / "key")
    (state,) = map(dcmread, (tmp_path / "out").rglob("*.dcm"))
    assert state.GraphicAnnotationSequence[0].TextObjectSequence[0].UnformattedTextValue == "R"


def test_a_study_is_released_under_one_patient_and_date_or_not_at_all(tmp_path):
    merged, stranger = {"PatientID": "990001"}, {"PatientID": "5001", "PatientName": "OTHER^ANN"}
    files = [("one", merged), ("two", {}), ("one", {}), ("two", stranger)]
    for number, (study, patient) in enumerate(files):
        state = state_of(exam(study=study, instance=number, **patient), "L")
        write(state, tmp_path / "export" / f"{number}.dcm")
    found = []
    sidemark.deidentify(
        tmp_path / "export", tmp_path / "out", key_file=tmp_path / "k", workers=1, each=found.append
    )
    reason = "the files of its study name different patients"
    assert [outcome.reason for outcome in found] == [None, reason, None, reason]
    first, second = map(dcmread, (tmp_path / "out").rglob("*.dcm"))
    assert (first.PatientID, first.StudyDate) == (second.PatientID, second.StudyDate)


@pytest.mark.parametrize(
    ("places", "message"),
    [
        ({"source": "nowhere"}, "no such file"),
        ({"dest": "export/out"}, "never writes into its source"),
        ({"key_file": "export/key"}, "never writes into its source"),
        ({"key_file": "out/key"}, "give the patients away"),
        ({"summary": "out/summary"}, "give the patients away"),
        ({"dest": "."}, "give the patients away"),
        ({"dest": "used"}, "did not de-identify"),
        ({"summary": "used"}, "holds other files"),
        ({"dest": "keyed"}, "made with another key"),
        ({"reports": "used/notes.txt"}, "accession_number"),
    ],
)
def test_an_unsafe_call_is_refused_before_anything_is_written(tmp_path, places, message):
    for folder in ("export", "used", "keyed"):
        (tmp_path / folder).mkdir()
    (tmp_path / "used" / "notes.txt").write_text("notes")
    (tmp_path / "keyed" / NOTE).write_text('{"format": 1, "key": "0"}')
    before = set(tmp_path.rglob("*"))
    names = {"source": "export", "dest": "out", "key_file": "key"} | places
    with pytest.raises(SidemarkError, match=message):
        sidemark.deidentify(**{option: tmp_path / name for option, name in names.items()})
    assert set(tmp_path.rglob("*")) == before


@needs_shared
def test_a_real_chest_loses_its_names_and_dates_and_still_reads_left(tmp_path):
    source = SHARED_DATA / "dicom" / "pseudo-phi-chest.dcm"
    outcomes = []
    sidemark.deidentify(source, tmp_path / "out", key_file=tmp_path / "key", each=outcomes.append)
    (path,) = (tmp_path / "out").rglob("*.dcm")
    traces = [b"davidson", b"douglas", b"hughes", b"292821506", b"2013071", b"19760616", b"scott"]
    assert [trace for trace in traces if trace in path.read_bytes().lower()] == []
    assert outcomes[0].blanked
    (image,) = sidemark.read_images(path, workers=1)
    assert image.reading.side == "L"
