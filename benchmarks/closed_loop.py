"""Run the whole loop with `serve` killed at each step, an outage, a re-send and a nightly audit.

    python benchmarks/closed_loop.py [PICTURE] [--part WRIST] [--through WAY] [--pictures FOLDER]

PICTURE shows one limb with an R marker, and is ordered as left. It needs what the tests need:
Orthanc, DCMTK and Chromium. Every kill is SIGKILL.
"""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from sidemark.demo.archive import right_leg
from sidemark.dicom.comparison import same_object
from sidemark.dicom.pictures import load_radiograph

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from hospital import Hospital, until
from orthanc import Orthanc

KILLED_AT_A_STORE = """
import os, signal
from sidemark.archives.remote import Archive
store = Archive.store
def fatal(archive, content):
    if {after}:
        store(archive, content)
    os.kill(os.getpid(), signal.SIGKILL)
Archive.store = fatal
"""


def run(hospital, pixels, part, pictures):
    def restart(step, **options):
        hospital.kill()
        print(f"killed {step}", flush=True)
        hospital.start(**options)

    def dies_at_its_store(step, **options):
        assert hospital.service.wait(120) == -signal.SIGKILL
        restart(step, **options)

    def shows(state, name):
        hospital.phone.reload()
        print(f"  the page says: {hospital.shows(state).splitlines()[0]}", flush=True)
        if pictures:
            hospital.phone.screenshot(path=pictures / f"{name}.png", full_page=True)

    def send():
        hospital.send(pixels, Laterality="L", BodyPartExamined=part, StudyDescription=f"XR {part}")

    before, after = (KILLED_AT_A_STORE.format(after=each) for each in (False, True))
    hospital.start()
    hospital.order(f"XR {part} LEFT")
    restart("once the order was acknowledged")
    send()
    restart("once the image was acknowledged")
    alert, original = hospital.pager.next(), hospital.stored()
    hospital.open(alert)
    restart("once the alert had gone out")

    hospital.phone.reload()
    hospital.decide("Right")
    hospital.pacs.kill()
    restart("once the side was decided, and the PACS with it", before=before)
    until(lambda: "writing to the PACS has stopped" in hospital.health()["problems"])
    shows("waiting", "outage")
    hospital.pacs.start()
    dies_at_its_store("between the journal and the store", before=after)
    dies_at_its_store("between the store and its reading back")
    shows("written", "written")
    assert hospital.side() == "R"

    send()
    restart("once the original was sent again")
    until(lambda: hospital.log.count("wrote a side into") == 2)
    restart("once it was written again", nightly=True, before=after)
    until(lambda: "caught up with the PACS" in hospital.log)
    shows("written", "again")
    assert (hospital.side(), hospital.counts()) == ("R", (1, 1, 1))

    hospital.undo()
    dies_at_its_store("in the middle of the undo")
    shows("undone", "undone")
    assert same_object(hospital.stored(), original)
    assert (hospital.counts(), hospital.pager.drain()) == ((1, 1, 1), [])
    assert until(lambda: hospital.health()["healthy"])
    print("The PACS holds the original. There was one alert, and the image counts once.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path)
    parser.add_argument("--part", default="LEG", help="what the picture shows")
    parser.add_argument("--through", choices=("dicomweb", "c-get"), default="dicomweb")
    parser.add_argument("--pictures", type=Path, help="save the phone's screens in this folder")
    options = parser.parse_args()
    pixels = load_radiograph(options.picture).pixels if options.picture else right_leg()
    with (
        tempfile.TemporaryDirectory() as folder,
        Orthanc(Path(folder, "pacs"), OverwriteInstances=True) as pacs,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with Hospital(Path(folder), pacs, browser, options.through, delay=3) as hospital:
            try:
                run(hospital, pixels, options.part, options.pictures)
            except BaseException:
                print(hospital.log, file=sys.stderr)
                raise


if __name__ == "__main__":
    main()
