"""Runs and times commands for the parts of `speed.py`, and defines the figures that they give.

A part is a function that takes a `Bench` and yields `Figure`s.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from full_size import SYNTAXES, write_files

SIDEMARK = (sys.executable, "-m", "sidemark.cli")
FEW = 2  # images in the small input, which shows a job's start-up


@dataclass(frozen=True)
class Cost:
    elapsed: float
    cpu: float  # seconds, of the command and its workers together
    megabytes: float = 0  # the peak of the command itself
    worker_megabytes: float = 0  # the highest peak among its workers


@dataclass(frozen=True)
class Figure:
    """Holds one row of a table. Its ratio is `seconds` to `beside_seconds`, of the same run."""

    job: str
    count: int
    things: str  # what `count` counts, such as "uncompressed images"
    seconds: float  # CPU time, or elapsed time where the job waits for a network or a disk
    cost: Cost | None = None  # for its memory
    beside: str = ""
    beside_seconds: float = 0
    at_most: float | None = None  # the target for the ratio: 1 / 15 is "15 times faster"
    start_up: float = 0  # where `seconds` is without it
    limit: float | None = None  # a target in seconds


@dataclass(frozen=True)
class Timed:
    """Holds a job's costs on a few images and on many, whose difference is its throughput."""

    few: Cost
    many: Cost
    count: int
    stored_as: str

    @property
    def each(self):
        return (self.many.cpu - self.few.cpu) / (self.count - FEW)

    def figure(self, job, beside=None, at_most=None):
        """`beside` is another job's name and its `Timed`."""
        name, theirs = (beside[0], beside[1].each) if beside else ("", 0)
        things, start_up = f"{self.stored_as} images", self.few.cpu - FEW * self.each
        seconds, others = self.each * self.count, theirs * self.count
        return Figure(job, self.count, things, seconds, self.many, name, others, at_most, start_up)


@dataclass(frozen=True)
class Bench:
    scratch: Path  # inputs stay here, and a later run uses them again
    pictures: list[Path]
    quick: bool
    sides: dict[Path, str] = field(default_factory=dict)  # of the pictures
    postgres: str | None = None
    _timed: dict = field(default_factory=dict)

    def size(self, quick, full):
        return quick if self.quick else full

    def files(self, count, stored_as="uncompressed"):
        """Gives a folder of full-size limbs, two to a study. Nothing may change them."""
        folder = self.scratch / f"{stored_as} {count}".replace(" ", "-")
        write_files(self.pictures, folder, count, SYNTAXES[stored_as])
        return folder

    def timed(self, job, count, stored_as="uncompressed"):
        """Times `job(folder, an_empty_folder)` on full-size files, once for all parts."""
        if (key := (job, count, stored_as)) not in self._timed:
            costs = []
            for size in (FEW, count):
                folder = self.files(size, stored_as)
                for file in folder.iterdir():  # a virtual machine soon drops them from its cache
                    file.read_bytes()
                with self.temporary() as place:
                    costs.append(job(folder, place))
            self._timed[key] = Timed(*costs, count, stored_as)
        return self._timed[key]

    @contextmanager
    def temporary(self):
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            yield Path(name)


def run(*command, cores=1, output=os.devnull, statuses=(0,)):
    """Runs a command on so many cores, and stops the benchmark unless it ends as expected."""
    allowed, peaks = sorted(os.sched_getaffinity(0))[-cores:], {}
    with tempfile.TemporaryFile("w+") as errors, Path(output).open("w") as stdout:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command)],
            stdout=stdout,
            stderr=errors,
            env=environment(),
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peaks |= peak_megabytes(process.pid)
            time.sleep(min(0.1, (time.perf_counter() - began) / 50))
        elapsed, (_, status, usage) = time.perf_counter() - began, ended
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            errors.seek(0)
            sys.exit(f"{' '.join(process.args)} failed:\n{errors.read()}")
    own = peaks.pop(process.pid, 0)
    return Cost(elapsed, usage.ru_utime + usage.ru_stime, own, max(peaks.values(), default=0))


def sidemark(*words, **options):
    return run(*SIDEMARK, *words, **options)


def environment():
    """Leaves out a site's own settings, so that no benchmark touches its database."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SIDEMARK_")}


def peak_megabytes(pid):
    """Gives the peak memory so far of a process and of each of its children, by their IDs."""
    peaks = {}
    with suppress(OSError, IndexError):  # one has just ended
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        for each in (pid, *(int(child) for file in lists for child in file.read_text().split())):
            status = Path(f"/proc/{each}/status").read_text()
            peaks[each] = int(status.split("VmHWM:")[1].split()[0]) / 1000
    return peaks
