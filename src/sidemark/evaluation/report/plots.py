"""The report's plots, as SVG."""

import io
from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator
from scipy.special import ndtr, ndtri

from sidemark.evaluation.roc import Roc
from sidemark.evaluation.safety import Step

_WIDTHS = (4.4, 3.4, 2.5, 1.7, 1.0)  # so that curves that coincide all show
_COLOURS = ("#14539a", "#c26a00", "#2c7a43", "#7a3e9d", "#1b1f24")
_ALARM, _QUIET, _LINE = "#b3261e", "#535e6b", "#d5dae1"


def roc_plot(curves: Mapping[str, Roc], *, corner: bool = False) -> bytes:
    """Solid for the empirical curves and dashed for the binormal. `corner` enlarges the best.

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


def coverage_plot(steps: Sequence[Step]) -> bytes:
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
