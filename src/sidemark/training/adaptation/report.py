"""Before against after, as text for the terminal and for a file."""

from collections.abc import Callable, Sequence

from sidemark.evaluation.shares import share
from sidemark.training.adaptation.comparison import SIDES, Outcome, Trial
from sidemark.vision.model import Calibration

_Test = Callable[[Outcome], bool]
_ROWS: dict[str, tuple[_Test, _Test]] = {
    "Read": (lambda o: bool(o.truth), lambda o: o.read),
    "  L": (lambda o: o.truth == {"L"}, lambda o: o.read),
    "  R": (lambda o: o.truth == {"R"}, lambda o: o.read),
    "Automatic": (lambda o: bool(o.truth), lambda o: o.automatic),
    "Wrong": (lambda o: bool(o.truth) and o.truth != SIDES, lambda o: o.error),
    "Invented": (lambda o: not o.truth, lambda o: o.error),
}
"""Which images each row is a share of, and which of those it counts."""


def report(
    real: Sequence[Trial],
    simulated: Sequence[Trial],
    thresholds: tuple[Calibration, Calibration],
    objection: str | None,
) -> str:
    patients = len({trial.patient for trial in real})
    lines = [
        f"Held out: {len(real)} images of {patients} patients, with 95% intervals",
        *_table(real),
        "",
        f"Simulated: {len(simulated)} hard markers and look-alikes, at the former thresholds",
        *_table(simulated),
        "",
        _line("Thresholds", "Before", "After"),
        _line("  report", *(f"{each.report:.4f}" for each in thresholds)),
        _line("  automatic", *(f"{each.automatic:.4f}" for each in thresholds)),
        "",
    ]
    if errors := [trial for trial in real if trial.new_error]:
        lines.append("New errors. Look at each, as its label may be what is wrong:")
        lines += [f"  {trial.name}: {_mistake(trial.after)}" for trial in errors]
        lines.append("")
    lines.append(f"Not adopted: {objection}." if objection else "Adopted.")
    return "\n".join(lines) + "\n"


def _table(trials: Sequence[Trial]) -> list[str]:
    lines = [_line("", "Before", "After")]
    for name, (among, counts) in _ROWS.items():
        chosen = [trial for trial in trials if among(trial.before)]
        before = _cell([(trial.patient, counts(trial.before)) for trial in chosen])
        after = _cell([(trial.patient, counts(trial.after)) for trial in chosen])
        lines.append(_line(name, before, after))
    return lines


def _cell(trials: list[tuple[str, bool]]) -> str:
    if not trials:
        return "no such image"
    s = share(trials)
    return f"{s.count}/{s.total}, {s.value:.1%} ({s.low:.1%} to {s.high:.1%})"


def _line(name: str, before: str, after: str) -> str:
    return f"{name:<13}{before:<37} {after}"


def _mistake(outcome: Outcome) -> str:
    found, truth = (" and ".join(sorted(each)) for each in (outcome.found, outcome.truth))
    return f"read as {found}, labelled {truth or 'as having no L or R'}"
