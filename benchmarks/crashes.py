"""Kill `fix` and `undo` at random moments, and check that no image is harmed.

    python benchmarks/crashes.py FOLDER [--kills 100] [--seed 0]

Works on a temporary copy of FOLDER, in which every proposal is approved. Each job runs in a fork of
this process, so that the kills fall in its work and not in Python's start-up.
"""

import argparse
import hashlib
import os
import random
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import sidemark

TIME_OF_CORRECTION = re.compile(rb"\d{14}\.\d{6}[+-]\d{4}")
HEADER_BYTES = 1 << 16


def digests(folder):
    """Of each file, apart from the time in its record of the correction."""
    found = {}
    for file in folder.rglob("*"):
        if file.is_file():
            content = file.read_bytes()
            header = TIME_OF_CORRECTION.sub(b"", content[:HEADER_BYTES])
            found[file] = hashlib.sha256(header + content[HEADER_BYTES:]).digest()
    return found


def timed(job):
    started = time.monotonic()
    assert not job().failed
    return time.monotonic() - started


def killed(job, seconds):
    """False if the job ended first."""
    child = os.fork()
    if not child:
        try:
            os._exit(job().failed)
        finally:
            os._exit(1)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def crash(archive, db, kills, chance):
    sidemark.audit_folder(archive, db=db, workers=1)
    sidemark.approve_proposals(everything=True, by="benchmark", reason="a trial", db=db)
    jobs = {
        "fix": partial(sidemark.apply_fix, db, in_place=True),
        "undo": partial(sidemark.undo_fix, db, last=True),
    }
    seconds, after = {}, {}
    original = digests(archive)
    for name, job in jobs.items():
        seconds[name], after[name] = timed(job), digests(archive)
    assert after["undo"] == original
    print(f"{sum(after['fix'][file] != original[file] for file in original)} files to change")

    done = Counter()
    while done["fix"] + done["undo"] < kills:
        for name, job in jobs.items():
            delay = chance.uniform(0, seconds[name])
            if killed(job, delay):
                done[name] += 1
                now = digests(archive)
                assert all(now[file] in (original[file], after["fix"][file]) for file in original)
                done["with some old and some new"] += now not in after.values()
                done["with a draft left"] += len(now) > len(original)
            else:
                seconds[name] = delay
            assert not job().failed
            assert digests(archive) == after[name]
    print("Kills:", ", ".join(f"{count} {what}" for what, count in done.items()))
    print("Every file was wholly old or wholly new, and each next run finished the job.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        archive = Path(shutil.copytree(arguments.folder, Path(place, "archive")))
        crash(archive, Path(place, "sidemark.db"), arguments.kills, random.Random(arguments.seed))


if __name__ == "__main__":
    main()
