"""Runs long jobs in worker processes, each of which can crash or hang at the cost of one file.

The standard process pools fail every pending task when one worker dies, cannot stop a task that
hangs, and import the caller's main module again.
"""

import ctypes
import faulthandler
import fcntl
import os
import pickle
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from queue import LifoQueue
from typing import Any, Self, TypeVar

from sidemark.errors import SettingError, SidemarkError, UnreadableError, WorkerError

Progress = Callable[[str, int, int | None], None]
"""A job calls it with a step's name, how much of it is done, and how much there is, if known."""


def unwatched(step: str, done: int, total: int | None) -> None:
    """Do nothing, for a caller that shows no progress."""


Item = TypeVar("Item")
Result = TypeVar("Result")

SECONDS_PER_FILE = 120
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # options of glibc's `mallopt`
_PIPE_BYTES = 2**20
"""A retrieved image goes through the pipe, and each filling costs a switch of process."""
_GONE = (EOFError, BrokenPipeError, pickle.UnpicklingError)


@dataclass(frozen=True)
class Failure:
    cause: str


def available_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def keep_freed_memory(megabytes: int = 32) -> None:
    """Keep glibc from giving back buffers up to this size, which are slow to fetch again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 4 * megabytes * 2**20)
        mallopt(_M_MMAP_THRESHOLD, megabytes * 2**20)
        mallopt(_M_ARENA_MAX, 1)


class Workers:
    """Runs picklable functions. A process starts only when there is work for it."""

    def __init__(self, count: int | None = None, seconds: float = SECONDS_PER_FILE) -> None:
        if count is not None and count < 1:
            raise SettingError("workers must be at least 1")
        self._all = [_Worker(seconds) for _ in range(count or available_cores())]
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._all:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(self._all))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._all:
            worker.dismiss()
        self._threads.shutdown()
        for worker in self._all:
            worker.stop()

    def call(self, function: Callable[[Item], Result], item: Item) -> Result | Failure:
        worker = self._idle.get()
        try:
            return worker.run(partial(function, item))
        finally:
            self._idle.put(worker)

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 8
    ) -> Iterator[tuple[Item, Result | Failure]]:
        """Give each item with its outcome, in order, taking only `ahead` items for each worker."""
        queued: deque[tuple[Item, Future[Result | Failure]]] = deque()
        for item in items:
            queued.append((item, self._threads.submit(self.call, function, item)))
            if len(queued) >= ahead * len(self._all):
                oldest, future = queued.popleft()
                yield oldest, future.result()
        for item, future in queued:
            yield item, future.result()

    def map_together(
        self, function: Callable[[list[Item]], list[Result]], items: Iterable[Item], most: int
    ) -> Iterator[tuple[Item, Result | Failure]]:
        """Do as `map`, with a function of several items. Those of a failed call are tried alone."""
        rest = iter(items)
        for page, results in self.map(function, iter(lambda: list(islice(rest, most)), []), 3):
            if not isinstance(results, Failure):
                yield from zip(page, results, strict=True)
            elif len(page) == 1:
                yield page[0], results
            else:
                yield from self.map_together(function, page, 1)


class _Worker:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._dismissed = False

    def run(self, task: Callable[[], Result]) -> Result | Failure:
        # A second try in a fresh process clears a file of a death that it did not cause.
        for _ in range(2):
            if self._dismissed:
                break
            self._hand_over(task)
            started = time.monotonic()
            try:
                outcome: Result | Failure | SidemarkError = self._receive()
            except _GONE:
                self.stop()
                if time.monotonic() - started >= 0.9 * self._seconds:
                    return Failure(f"decoding did not end within {self._seconds:g} seconds")
                continue
            if isinstance(outcome, SidemarkError):
                raise outcome
            return outcome
        if self._dismissed:  # which says nothing about the file
            raise WorkerError("the worker processes have been stopped")
        return Failure("the decoder crashed on this file")

    def dismiss(self) -> None:
        self._dismissed = True
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()
            process.wait()

    def _hand_over(self, task: Callable[[], object]) -> None:
        for _ in range(2):
            self._process = self._process or _start()
            assert self._process.stdin
            try:
                pickle.dump((task, self._seconds), self._process.stdin)
                self._process.stdin.flush()
                self._receive()
            except _GONE:
                self.stop()
                if self._dismissed:
                    break
            else:
                return
        raise WorkerError("a worker process cannot start: check free memory and the installation")

    def _receive(self) -> Any:
        assert self._process and self._process.stdout
        return pickle.load(self._process.stdout)


def _start() -> subprocess.Popen[bytes]:
    one_thread = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
    )
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # libraries quote header values in their warnings
        env=dict(os.environ) | one_thread | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C must not look like a crash
    )
    if sys.platform == "linux" and process.stdin:
        with suppress(OSError):  # a user's pipes have a quota, at which `pipesize` would raise
            fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process


def serve() -> None:
    """Run tasks in a worker until its input ends, so that it cannot outlive a killed parent."""
    keep_freed_memory()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a decoder prints stays out of the replies

    def reply(message: object) -> None:
        replies.write(pickle.dumps(message))
        replies.flush()

    while True:
        task, seconds = pickle.load(sys.stdin.buffer)
        reply("accepted")
        # This watchdog needs no GIL, so it also ends a loop inside a C decoder.
        faulthandler.dump_traceback_later(seconds, exit=True)
        outcome = _outcome(task)
        faulthandler.cancel_dump_traceback_later()
        reply(outcome)


def _outcome(task: Callable[[], object]) -> object:
    try:
        return task()
    except UnreadableError as error:
        return Failure(str(error))
    except SidemarkError as error:
        return error
    except ImportError as error:
        return WorkerError(f"a worker process cannot load its libraries: {error}")
    except Exception as error:
        # Only the type: another library's message can quote the header.
        return Failure(f"reading it failed unexpectedly with {type(error).__name__}")
