"""Times the jobs on a folder, for `speed.py`: read, audit, learn, fix and undo."""

import json
import shutil
import sys
from itertools import cycle

from full_size import SYNTAXES, VIEWS
from timing import FEW, Figure, run, sidemark

from sidemark.demo.archive import cr_image
from sidemark.dicom.pictures import load_radiograph
from sidemark.vision.inputs import scaled

DECODE = """
import sys, pathlib, pydicom
for file in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    pydicom.dcmread(file).pixel_array
"""
OCR = """
import sys, pathlib, pydicom, rapidocr
threads = "EngineConfig.onnxruntime.intra_op_num_threads"
ocr = rapidocr.RapidOCR(params={"Global.max_side_len": 1024, threads: 1})
for file in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    ocr((pydicom.dcmread(file).pixel_array >> 4).astype("uint8"))
"""
SMALL = 600  # pixels on the longer side


def audited(folder, place, *options, **how):
    return sidemark("audit", folder, "--db", place / "db", *options, **how)


def ocr(folder, _):
    return run(sys.executable, "-c", OCR, folder)


def decoded(folder, _):
    return run(sys.executable, "-c", DECODE, folder)


def read(bench):
    def job(folder, _):
        return sidemark("read", folder, "--json")

    count = bench.size(40, 200)
    yield Figure("`--help`", 1, "", min(sidemark("--help").cpu for _ in range(3)))
    one = sidemark("read", min(bench.files(FEW).iterdir()))
    yield Figure("`read`", 1, "One uncompressed image, with start-up", one.cpu, one)
    yield bench.timed(job, count).figure("`read`", beside=("`audit`", bench.timed(audited, count)))


def audit(bench):
    count, few = bench.size(40, 200), bench.size(10, 50)
    ours = bench.timed(audited, count)
    yield ours.figure(
        "`audit`", beside=("RapidOCR", bench.timed(ocr, bench.size(16, count))), at_most=1 / 15
    )
    for stored_as in list(SYNTAXES)[1:]:
        ours = bench.timed(audited, few, stored_as)
        target = 1 / 3 if stored_as == "JPEG 2000" else None
        # pydicom decodes lossless JPEG only with a plugin that Sidemark does not need.
        beside = ("pydicom's decoding", bench.timed(decoded, few, stored_as)) if target else None
        yield ours.figure("`audit`", beside=beside, at_most=target)
    if not bench.quick:
        with bench.temporary() as first, bench.temporary() as second:
            one, two = (
                audited(bench.files(count), first),
                audited(bench.files(count), second, cores=2),
            )
        things = "uncompressed images, elapsed and with start-up"
        yield Figure("`audit` on two cores", count, things, two.elapsed, two, "on one", one.elapsed)


def growth(bench):
    for count in bench.size([200], [2000, 10_000]):
        folder = small_files(bench, count)
        with bench.temporary() as place:
            first = audited(folder, place)
            yield Figure("A first `audit`", count, "small images", first.cpu, first)
            for job, options in (("A repeat", ()), ("A repeat with `--json`", ("--json",))):
                again = audited(folder, place, *options)
                yield Figure(job, count, "small images", again.cpu, again, "the first", first.cpu)


def learn(bench):
    for count in bench.size([200], [200, 2000]):
        with bench.temporary() as place:
            first = audited(small_files(bench, count), place)
            cost = sidemark("learn", "--db", place / "db")
        yield Figure("`learn`", count, "small images", cost.cpu, cost, "their audit", first.cpu)


def fix_and_undo(bench):
    """Gives elapsed time, since the disk is what these wait for."""
    for source, things in (
        (bench.files(bench.size(40, 200)), "uncompressed images"),
        (small_files(bench, bench.size(200, 2000)), "small images"),
    ):
        with bench.temporary() as place:
            folder, db = shutil.copytree(source, place / "images"), ("--db", place / "db")
            audited(folder, place, cores=2)
            run("sync", "--file-system", place)
            fix = sidemark("fix", *db, "--apply", "--in-place", cores=2)
            sidemark("undo", *db, "--list", "--json", output=place / "runs")
            count = json.loads((place / "runs").read_text())["written"]
            undo = sidemark("undo", *db, "--last", cores=2)
            bare = run(sys.executable, "-c", REWRITE, folder, count)
        for job, cost in (("`fix`", fix), ("`undo`", undo)):
            yield Figure(job, count, things, cost.elapsed, cost, "a synced copy", bare.elapsed)


REWRITE = """
import os, pathlib, sys
for file in sorted(pathlib.Path(sys.argv[1]).rglob("*.dcm"))[: int(sys.argv[2])]:
    with file.with_suffix(".new").open("wb") as copy:
        copy.write(file.read_bytes())
        copy.flush()
        os.fsync(copy.fileno())
    os.replace(copy.name, file)
    os.fsync(folder := os.open(file.parent, os.O_RDONLY))
    os.close(folder)
"""


def small_files(bench, count):
    """Gives a folder for each study, of which every second records its side."""
    folder = bench.scratch / f"small-{count}"
    for number, picture in zip(range(count), cycle(bench.pictures)):
        study, view = divmod(number, VIEWS)
        if not (file := folder / str(study) / f"{view}.dcm").exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            image = cr_image(scaled(load_radiograph(picture).pixels, SMALL), str(study), view + 1)
            image.PatientID, image.StudyDate = str(study), "20240301"
            image.Laterality = bench.sides[picture] if study % 2 else ""
            image.save_as(file, enforce_file_format=True)
    return folder
