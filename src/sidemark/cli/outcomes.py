"""Showing what `fix` and `undo` do to each file."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from sidemark.audit.progress import Progress
from sidemark.cli.options import DATABASE
from sidemark.cli.terminal import complain, print_json, say
from sidemark.repair.status import Result
from sidemark.store.address import db_option

if TYPE_CHECKING:
    from sidemark.repair.outcomes import Outcome

_VERBS = {Result.PLANNED: "would change", Result.FIXED: "changed", Result.RESTORED: "restored"}


@contextmanager
def progress_beside_outcomes() -> Iterator[Progress]:
    """The bar takes over standard output, which is right only if that is the terminal too."""
    from sidemark.cli.progress import showing_progress

    stdout = sys.stdout
    with showing_progress() as progress, redirect_stdout(sys.stdout if stdout.isatty() else stdout):
        yield progress


def show(outcome: "Outcome", *, json: bool) -> None:
    if json:
        print_json(outcome.as_json())
    if outcome.result is Result.FAILED:
        complain(f"{outcome.path}: {outcome.reason}")
    elif json:
        return
    elif outcome.result is Result.LEFT_ALONE:
        say(f"{outcome.path}: left alone: {outcome.reason}")
    else:
        changes = ", ".join(
            f"{keyword} from {_value(change['from'])} to {_value(change['to'])}"
            for keyword, change in outcome.changes.items()
        )
        where = f" in the copy {outcome.output}" if outcome.output else ""
        what = f"{_VERBS[outcome.result]} {changes or 'the coded side'}{where}"
        say(f"{outcome.path}: {what} ({outcome.reason})")


def command(db: str, *words: object) -> str:
    """As it can be pasted into a shell."""
    return shlex.join(["sidemark", *map(str, words), *(db_option(db) if db != DATABASE else [])])


def _value(value: str | None) -> str:
    return "absent" if value is None else value or "empty"
