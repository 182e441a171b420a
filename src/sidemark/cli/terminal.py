"""Writes messages and progress to the terminal.

Names and header values are shown as text, never obeyed.
"""

import json
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol, TypeVar

from sidemark.common.text import counted, printable
from sidemark.common.workers import Progress

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_SECONDS_BETWEEN_LINES = 10
_SECONDS_TO_ESTIMATE = 600
"""The time left goes by the pace of this long, since a repeat begins with what needs no reading."""


class _HasJson(Protocol):
    def as_json(self) -> Mapping[str, object]: ...


_Item = TypeVar("_Item", bound=_HasJson)


def unless_json(items: Iterable[_Item], json: bool) -> Iterator[_Item]:
    """Prints each item as JSON if that was asked for, and else yields it to be put in words."""
    for item in items:
        if json:
            print_json(item.as_json())
        else:
            yield item


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(fields))


def say(line: str, *, aside: bool = False) -> None:
    """Prints a line, to standard error if it is an `aside` from the JSON."""
    print(printable(line), file=sys.stderr if aside else sys.stdout)


def complain(message: str) -> None:
    say(f"sidemark: {message}", aside=True)


@contextmanager
def showing_progress(*, resumable: bool = True) -> Iterator[Progress]:
    """Shows a job's progress as a bar in a terminal, and otherwise as lines.

    A job that is not `resumable` is mostly short, so a log hears only of a long one.
    """
    try:
        if sys.stderr.isatty():
            with _bar() as progress:
                yield progress
        else:
            yield _ProgressLines(quiet_seconds=0 if resumable else _SECONDS_BETWEEN_LINES)
    except KeyboardInterrupt:
        complain("stopped: run the same command again to carry on" if resumable else "stopped")
        raise


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = ("{task.description}", bars.BarColumn(), bars.MofNCompleteColumn())
    with bars.Progress(
        *columns,
        bars.TimeRemainingColumn(),
        speed_estimate_period=_SECONDS_TO_ESTIMATE,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # to print above the bar, if that is where it goes
    ) as display:
        steps: dict[str, bars.TaskID] = {}

        def show(step: str, done: int, total: int | None) -> None:
            if step not in steps:
                for earlier in display.task_ids:
                    display.remove_task(earlier)
                steps.clear()  # a step comes back after a wait
                steps[step] = display.add_task(step, total=total)
            display.update(steps[step], completed=done, total=total)

        yield show


class _ProgressLines:
    def __init__(self, quiet_seconds: float) -> None:
        self._shown: tuple[str, int, int | None] = ("", 0, None)
        self._first = self._due = time.monotonic() + quiet_seconds
        self._pace = deque[tuple[float, int]](maxlen=_SECONDS_TO_ESTIMATE // _SECONDS_BETWEEN_LINES)

    def __call__(self, step: str, done: int, total: int | None) -> None:
        now, is_new = time.monotonic(), step != self._shown[0]
        newly_counted = total and not self._shown[2]
        wanted = is_new or newly_counted or done == total or now >= self._due
        if total == 0 or now < self._first or not wanted or (step, done, total) == self._shown:
            return
        if is_new:
            self._pace.clear()
        self._pace.append((now, done))
        if total:
            print(f"{step}: {done:,} of {total:,}{self._time_left(total)}", file=sys.stderr)
        else:
            # A count of one, with no total beside it, would pass for the result.
            print(f"{step}: {done:,}" if done > 1 else step, file=sys.stderr)
        self._shown, self._due = (step, done, total), now + _SECONDS_BETWEEN_LINES

    def _time_left(self, total: int) -> str:
        (then, before), (now, done) = self._pace[0], self._pace[-1]
        if not before < done < total:
            return ""
        seconds = (total - done) * (now - then) / (done - before)
        unit, length = next((each for each in _UNITS if seconds >= 2 * each[1]), ("second", 1))
        return f", about {counted(max(round(seconds / length), 1), unit)} left"
