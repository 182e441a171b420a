"""Times an alert, for `speed.py`: from starting DCMTK's storescu until a local webhook has it.

The service has its default settings. Each conflict is a new study, from a station of its own
so that none is held for a digest.
"""

import math
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from threading import Thread

import cv2
import numpy as np
from pydicom import uid
from timing import SIDEMARK, Cost, Figure, environment, peak_megabytes

from sidemark.demo.archive import cr_image, left_leg, right_leg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from orthanc import Orthanc
from webhook import Webhook

LIMIT_SECONDS = 2
SIZE = 2500
SLICE_SIZE = 256
STORESCU = "/usr/bin/storescu"  # pynetdicom installs a namesake


@contextmanager
def service(folder, notify, archive):
    """Gives its DICOM port and its process's ID."""
    command = [*SIDEMARK, "serve", "--db", folder / "sidemark.db"]
    command += ["--dicom-port", "0", "--http-port", "0", "--notify", notify]
    clean = environment()
    if archive:
        clean["SIDEMARK_FORWARD_TO"] = archive
    with subprocess.Popen(command, env=clean, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if found := re.search(r"receiving as .* port (\d+)", line):
                    break
            else:
                sys.exit("the service did not start")
            Thread(target=process.stderr.read, daemon=True).start()
            yield found[1], process.pid
        finally:
            process.terminate()
            process.wait()


def exam(path, pixels, side, station):
    """Uncompressed, with 12 bits in 16, as a detector sends it."""
    image = cr_image(pixels, station, 1)
    image.set_pixel_data(pixels.astype(np.uint16) * 16, "MONOCHROME2", 12)
    image.Laterality, image.StationName = side, station
    image.StudyDate, image.StudyTime = f"{datetime.now():%Y%m%d %H%M%S}".split()
    image.save_as(path, enforce_file_format=True)
    return path


def send(port, path, *options):
    command = [STORESCU, *options, "-aec", "SIDEMARK", "127.0.0.1", port, path]
    subprocess.run(command, check=True, env=os.environ | {"TCP_NODELAY": "1"})


def send_ct(port, path, slices):
    """One study of one series, for which storescu invents the UIDs."""
    image = cr_image(np.zeros((8, 8), np.uint8), "CT", 1)
    image.set_pixel_data(np.zeros((SLICE_SIZE, SLICE_SIZE), np.uint16), "MONOCHROME2", 12)
    image.SOPClassUID, image.Modality = uid.CTImageStorage, "CT"
    image.StudyID = image.SeriesNumber = "1"  # which storescu counts on from
    image.save_as(path, enforce_file_format=True)
    send(port, path, "--repeat", str(slices), "+II", "+IR", str(slices))


def measure(bench):
    conflicts, slices = bench.size(10, 100), bench.size(300, 5000)
    seconds, cost = alerts(bench, conflicts)
    things = f"{conflicts} conflicts of 12.5 MB"
    yield Figure("An alert, the median", 1, things, seconds[len(seconds) // 2], cost)
    high = seconds[math.ceil(0.95 * len(seconds)) - 1]
    yield Figure("Its 95th percentile", 1, things, high, cost, limit=LIMIT_SECONDS)
    for forward in bench.size([False], [False, True]):
        seconds, cost = alerts(bench, 10, slices, forward)
        things = f"10 conflicts behind {slices:,} CT slices" + ", forwarded" * forward
        yield Figure("The slowest alert", 1, things, seconds[-1], cost, limit=LIMIT_SECONDS)


def alerts(bench, conflicts, slices=0, forward=False):
    """Gives each conflict's delay, the shortest first, and the service's memory."""
    left, right = (cv2.resize(leg(), (SIZE, SIZE)) for leg in (left_leg, right_leg))
    seconds = []
    with bench.temporary() as folder, Webhook() as hook, ExitStack() as stack:
        file, archive = folder / "image", None
        if forward:
            (folder / "orthanc").mkdir()
            archive = stack.enter_context(Orthanc(folder / "orthanc")).url("c-get")
        with service(folder, hook.url, archive) as (port, pid):
            if slices:
                send_ct(port, file, slices)
            for number in range(conflicts):
                pixels, wrong = (left, "R") if number % 2 else (right, "L")
                exam(file, pixels, wrong, f"ROOM {number}")
                started = time.monotonic()
                send(port, file)
                alert = hook.next()
                assert alert["title"] == f"Side conflict at ROOM {number}", alert["title"]
                seconds.append(alert["at"] - started)
            peaks = peak_megabytes(pid)
    return sorted(seconds), Cost(0, 0, peaks.pop(pid), max(peaks.values()))
