"""Showing what `fix` and `undo` do to each file."""

from typing import TYPE_CHECKING

from sidemark.cli.terminal import complain, print_json, say
from sidemark.repair.status import Result

if TYPE_CHECKING:
    from sidemark.repair.outcomes import Outcome

_VERBS = {Result.PLANNED: "would change", Result.FIXED: "changed", Result.RESTORED: "restored"}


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


def _value(value: str | None) -> str:
    return "absent" if value is None else value or "empty"
