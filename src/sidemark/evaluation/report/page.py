"""The figures to a page, in the look of the audit's report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from sidemark.audit.progress import Progress
from sidemark.audit.report.templating import templates_of
from sidemark.audit.workers import Workers
from sidemark.evaluation import wording
from sidemark.evaluation.cases import Case, Joined
from sidemark.evaluation.outcomes import FAILED, MARKER, UNSURE, YES, in_order
from sidemark.evaluation.report.maps import draw_map, head_behind, mapped
from sidemark.evaluation.report.pictures import Subject, draw, places_of
from sidemark.evaluation.report.plots import coverage_plot, roc_plot
from sidemark.evaluation.results import Evaluation, worst_first
from sidemark.evaluation.roc import Roc

Item = TypeVar("Item")

LISTED = 500
"""The most rows in one list."""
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
    drawn: Mapping[str, Case],
    sheet: Path,
    table: Path,
    workers: int | None,
    progress: Progress,
) -> Iterator[str]:
    """Shows neither labels nor predictions."""
    subjects = [Subject(places_of(case, table), _REVIEW_SIZE) for case in drawn.values()]
    names = {name for case in joined.cases for name in (case.truth, case.predicted)} - {FAILED}
    classes = (joined.outcome.words or {}).values() or names
    return _render(
        "review.html",
        outcome=joined.outcome.column,
        words=[*in_order(classes), UNSURE],
        sheet=sheet.name,
        count=len(drawn),
        cards=zip(drawn.values(), _drawn(draw, subjects, workers, progress), strict=True),
    )


def _drawn(
    artist: Callable[[Item], object],
    subjects: Sequence[Item],
    workers: int | None,
    progress: Progress,
    step: str = "Drawing",
) -> Iterator[object]:
    """Each subject's pictures, or the `Failure` that says why it has none."""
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
        roc_plot=plotted and roc_plot(plotted),
        corner_plot=any(c.auc > 0.9 for c in plotted.values()) and roc_plot(plotted, corner=True),
        coverage_plot=result.coverage and coverage_plot(result.coverage),
        **details,
    )


def _compared(result: Evaluation) -> dict[str, Roc | None]:
    if result.threshold is not None:
        return {"Images": result.roc[YES]}
    if result.outcome != MARKER:
        return {f"{name} against all else": curve for name, curve in result.roc.items()}
    curves = {"Images": result.roc[_PAIRWISE]}
    for rule, scores in result.studies.items():
        curves[f"Studies, by {wording.RULES[rule].lower()}"] = scores.roc[_PAIRWISE]
    if result.baseline:
        curves["Recorded header"] = result.baseline.header.roc[_PAIRWISE]
    return curves


def _render(template: str, **details: object) -> Iterator[str]:
    environment = templates_of("sidemark.evaluation.report", "sidemark.audit.report")
    environment.filters.update(
        percent=wording.percent,
        area=wording.area,
        at_most=wording.at_most,
    )
    environment.globals.update(wording=wording)
    return environment.get_template(template).generate(
        details,
        listed=LISTED,
    )
