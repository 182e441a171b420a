"""Makes the evaluation's HTML report and its plots."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TypeVar

import numpy as np
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator
from scipy.special import ndtr, ndtri

from sidemark.common.templates import templates_of
from sidemark.common.workers import Progress, Workers
from sidemark.evaluation import wording
from sidemark.evaluation.cases import Joined, ScoredImage
from sidemark.evaluation.labels import FAILED, MARKER, UNSURE, YES, in_order
from sidemark.evaluation.marker_scores import CoverageStep
from sidemark.evaluation.pictures import Subject, draw, draw_map, head_behind, mapped, places_of
from sidemark.evaluation.results import Evaluation, worst_first
from sidemark.evaluation.roc import Roc

_WIDTHS = (4.4, 3.4, 2.5, 1.7, 1.0)  # so that curves that coincide all show
_COLOURS = ("#14539a", "#c26a00", "#2c7a43", "#7a3e9d", "#1b1f24")
_ALARM, _QUIET, _LINE = "#b3261e", "#535e6b", "#d5dae1"

_Item = TypeVar("_Item")

_LISTED = 500  # the most rows in one list
_GALLERY_SIZE, _REVIEW_SIZE = 520, 1100
_PAIRWISE = "L_against_R"


def summary_page(result: Evaluation) -> Iterator[str]:
    return _figures("figures.html", result)


def full_page(
    result: Evaluation,
    joined: Joined,
    table: Path,
    pictures: int,
    model: Path | None,
    workers: int | None,
    progress: Progress,
) -> Iterator[str]:
    errors, head = worst_first(joined), head_behind(joined, model)
    shown, sides = errors[:pictures], result.outcome == MARKER
    subjects = [
        Subject(places_of(case, table), _GALLERY_SIZE, case.prediction.markers, case.row.boxes)
        if sides
        else Subject(places_of(case, table), _GALLERY_SIZE)
        for case in shown
    ]
    examples = mapped(joined.cases, errors, pictures) if head else []
    places = [places_of(case, table) for case in examples]
    maps = (
        _drawn(partial(draw_map, head), places, workers, progress, "Drawing maps") if head else ()
    )
    return _figures(
        "errors.html",
        result,
        cards=zip(shown, _drawn(draw, subjects, workers, progress), strict=True),
        pictured=len(shown),
        maps=list(zip(examples, maps, strict=True)),
        needs_model=not head and not model and any(c.chances for c in joined.cases),
    )


def review_page(
    joined: Joined,
    drawn: Mapping[str, ScoredImage],
    review_table: Path,
    table: Path,
    workers: int | None,
    progress: Progress,
) -> Iterator[str]:
    """Renders the pictures for a manual review, with neither labels nor predictions."""
    subjects = [Subject(places_of(case, table), _REVIEW_SIZE) for case in drawn.values()]
    names = {name for case in joined.cases for name in (case.truth, case.predicted)} - {FAILED}
    classes = (joined.outcome.words or {}).values() or names
    return _render(
        "review.html",
        outcome=joined.outcome.column,
        words=[*in_order(classes), UNSURE],
        review_table=review_table.name,
        count=len(drawn),
        cards=zip(drawn.values(), _drawn(draw, subjects, workers, progress), strict=True),
    )


def _roc_plot(curves: Mapping[str, Roc], *, corner: bool = False) -> bytes:
    """Plots empirical curves solid and binormal ones dashed. `corner` enlarges the best.

    Among many curves the dashed ones are left out, since they would hide the rest.
    """
    figure, axes = _axes("False-positive rate", "True-positive rate", (4.6, 4.2))
    smooth = ndtr(np.linspace(-5, 5, 200))
    many = len(curves) > len(_COLOURS)
    widths = repeat(1.5) if many else _WIDTHS[-len(curves) :] if len(curves) > 1 else [2.0]
    colours = color_sequences["tab20"] if many else _COLOURS
    for (name, curve), colour, width in zip(curves.items(), colours, widths, strict=False):
        points = [
            (0.0, 0.0),
            *((p.false_positive_rate, p.true_positive_rate) for p in curve.points),
        ]
        label = name.removesuffix(" against all else").replace("$", r"\$")  # or it is a formula
        axes.plot(*zip(*points, strict=True), color=colour, label=label, linewidth=width)
        if not many and (fit := curve.binormal):
            axes.plot(smooth, ndtr(fit.a + fit.b * ndtri(smooth)), "--", color=colour, linewidth=1)
    if not many and any(curve.binormal for curve in curves.values()):
        axes.plot([], [], "--", color=_QUIET, linewidth=1, label="Binormal fit")
    span = 0.2 if corner else 1.0
    axes.plot((0, 1), (0, 1), ":", color=_LINE)
    axes.set(xlim=(-span / 50, span), ylim=(1 - span, 1 + span / 50))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MultipleLocator(span / 4))
    axes.legend(loc="lower right", frameon=False, ncols=1 + many, fontsize="small")
    return _svg(figure)


def _coverage_plot(steps: Sequence[CoverageStep]) -> bytes:
    figure, axes = _axes("Marked images given a side", "Share of the answers", (6.4, 3.0))
    covered = [step.coverage for step in steps]
    lines = (
        ("Not as labelled", _COLOURS[0], 2.5, [step.error for step in steps]),
        ("L and R swapped", _ALARM, 1.2, [step.swapped / step.answered for step in steps]),
    )
    for name, colour, width, shares in lines:
        axes.plot(covered, shares, "o-", markevery=[-1], color=colour, linewidth=width, label=name)
    top = 1.15 * max(0.01, *(step.error for step in steps))
    axes.set(xlim=(0, 1.01), ylim=(-top / 30, top))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return _svg(figure)


def _axes(across: str, up: str, inches: tuple[float, float]) -> tuple[Figure, Axes]:
    figure = Figure(inches, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_QUIET)
    axes.grid(color=_LINE, linewidth=0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 4):g}%"))
    return figure, axes


def _svg(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="svg")
    return buffer.getvalue()


def _drawn(
    artist: Callable[[_Item], object],
    subjects: Sequence[_Item],
    workers: int | None,
    progress: Progress,
    step: str = "Drawing",
) -> Iterator[object]:
    """Yields each subject's pictures, or the `Failure` that says why it has none."""
    with Workers(workers) as pool:
        for done, (_, pictures) in enumerate(pool.map(artist, subjects, ahead=2), 1):
            progress(step, done, len(subjects))
            yield pictures


def _figures(template: str, result: Evaluation, **details: object) -> Iterator[str]:
    compared = _compared(result)
    curves = compared | {
        f"{side} against all else": result.roc[side] for side in "LR" if result.outcome == MARKER
    }
    plotted = {name: curve for name, curve in compared.items() if curve}
    return _render(
        template,
        result=result,
        sides=result.outcome == MARKER,
        curves=curves,
        roc_plot=plotted and _roc_plot(plotted),
        corner_plot=any(c.auc > 0.9 for c in plotted.values()) and _roc_plot(plotted, corner=True),
        coverage_plot=result.coverage and _coverage_plot(result.coverage),
        **details,
    )


def _compared(result: Evaluation) -> dict[str, Roc | None]:
    if result.threshold is None and result.outcome != MARKER:
        return {f"{name} against all else": curve for name, curve in result.roc.items()}
    name = _PAIRWISE if result.threshold is None else YES
    curves = {"Images": result.roc[name]}
    for rule, scores in result.studies.items():
        curves[f"Studies, by {wording.RULES[rule].lower()}"] = scores.roc[name]
    if result.baseline:
        curves["Recorded header"] = result.baseline.header.roc[_PAIRWISE]
    return curves


def _render(template: str, **details: object) -> Iterator[str]:
    environment = templates_of("sidemark.evaluation", "sidemark.audit")
    environment.filters.update(percent=wording.percent, area=wording.area, at_most=wording.at_most)
    environment.globals.update(wording=wording)
    return environment.get_template(template).generate(details, listed=_LISTED)
