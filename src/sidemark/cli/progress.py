"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sidemark.audit.progress import Progress
from sidemark.cli.terminal import complain

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing_progress() -> Iterator[Progress]:
    try:
        if sys.stderr.isatty():
            with _bar() as progress:
                yield progress
        else:
            yield _Lines()
    except KeyboardInterrupt:
        complain("stopped: run the same command again to carry on")
        raise


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = ("{task.description}", bars.BarColumn(), bars.MofNCompleteColumn())
    console = Console(stderr=True)
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=console, transient=True
    ) as display:
        steps: dict[str, bars.TaskID] = {}

        def show(step: str, done: int, total: int | None) -> None:
            if step not in steps:
                for earlier in display.task_ids:
                    display.remove_task(earlier)
                steps.clear()  # a step comes back after a wait
                steps[step] = display.add_task(step, total=total)
            display.update(steps[step], completed=done)

        yield show


class _Lines:
    def __init__(self) -> None:
        self._step, self._due = "", 0.0

    def __call__(self, step: str, done: int, total: int | None) -> None:
        if step != self._step or done == total or time.monotonic() >= self._due:
            self._step, self._due = step, time.monotonic() + _SECONDS_BETWEEN_LINES
            count = f": {done:,} of {total:,}" if total else f": {done:,}" if done else ""
            if total != 0:
                print(step + count, file=sys.stderr)
