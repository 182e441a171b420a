"""Runs `evaluate`: gives the figures, and writes the report and a table for manual review."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from sidemark.common.files import atomic_write, check_writable
from sidemark.common.tables import column_name
from sidemark.common.workers import Progress, unwatched
from sidemark.errors import OutputError, SettingError
from sidemark.evaluation import DEFAULT_BOUND, DEFAULT_PICTURES, DEFAULT_SAMPLE, DEFAULT_THRESHOLD
from sidemark.evaluation.cases import RowSelection, join
from sidemark.evaluation.labels import MARKER
from sidemark.evaluation.results import Evaluation, evaluation
from sidemark.evaluation.review import draw, revise, write_review_table
from sidemark.labels import SPLITS

_MIN_BOUND = 1e-9


def evaluate(
    labels: str | Path,
    predictions: str | Path,
    *,
    outcome: str = MARKER,
    truth: str | None = None,
    splits: Collection[str] = (),
    where: Mapping[str, str | Collection[str]] | None = None,
    skip_missing: bool = False,
    threshold: float = DEFAULT_THRESHOLD,
    bound: float = DEFAULT_BOUND,
    report: str | Path | None = None,
    summary_only: bool = False,
    pictures: int = DEFAULT_PICTURES,
    model: str | Path | None = None,
    draw_review: str | Path | None = None,
    sample: int = DEFAULT_SAMPLE,
    review: str | Path | None = None,
    workers: int | None = None,
    progress: Progress = unwatched,
) -> Evaluation:
    """Score the JSON Lines of `read` or `audit` against a label table.

    `truth` is the column of labels, if it is not named as the `outcome` is. `where` gives, for some
    columns, the value or values that a row must have.

    `model` is the folder that made the predictions, for the report's activation maps. `draw_review`
    is a sheet to write, with a page of its pictures beside it, and `review` is such a sheet once it
    has been filled in.

    Returns the figures that `evaluate --json` prints, as attributes.
    """
    table, source = Path(labels), Path(predictions)
    splits = list(dict.fromkeys([splits] if isinstance(splits, str) else splits))
    _check_settings(splits, threshold, bound, pictures, sample)
    to_review = Path(draw_review) if draw_review else None
    if to_review and to_review.exists():
        raise OutputError(f"cannot write {to_review}: it exists, and may hold someone's review")
    _check_outputs(
        [report, to_review, to_review and review_page_of(to_review)], [table, source, review]
    )

    choice = RowSelection(splits, _conditions(where or {}), skip_missing)
    progress("Matching", 0, None)
    joined = join(
        table, source, column_name(outcome), column_name(truth or outcome), choice, threshold
    )
    revised = revise(joined.cases, joined.outcome, Path(review)) if review else None
    progress("Scoring", 0, None)
    result = evaluation(joined, bound, revised)
    if report or to_review:
        # The figures alone need no plots or decoders.
        from sidemark.evaluation.report import full_page, review_page, summary_page

        if report:
            if summary_only:
                pieces = summary_page(result)
            else:
                folder = Path(model) if model else None
                pieces = full_page(result, joined, table, pictures, folder, workers, progress)
            _write(Path(report), pieces)
        if to_review:
            drawn = draw(joined.cases, sample)
            _write(
                review_page_of(to_review),
                review_page(joined, drawn, to_review, table, workers, progress),
            )
            write_review_table(to_review, drawn)
    return result


def review_page_of(to_review: Path) -> Path:
    return to_review.with_suffix(".html")


def _conditions(where: Mapping[str, str | Collection[str]]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for column, values in where.items():
        several = isinstance(values, Collection) and not isinstance(values, str)
        conditions.setdefault(column_name(column), []).extend(
            map(str, values if several else [values])
        )
    return conditions


def _check_settings(
    splits: Collection[str], threshold: float, bound: float, pictures: int, sample: int
) -> None:
    if not set(splits) <= set(SPLITS):
        raise SettingError(f"a split must be one of {', '.join(SPLITS)}")
    if not 0 <= threshold <= 1:
        raise SettingError("threshold must be from 0 to 1")
    if not _MIN_BOUND <= bound < 1:
        raise SettingError("bound must be a fraction above 0 and below 1, such as 0.001 for 0.1%")
    if pictures < 0 or sample < 1:
        raise SettingError("pictures must be 0 or more, and sample 1 or more")


def _check_outputs(
    outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]
) -> None:
    taken = {os.path.realpath(file) for file in inputs if file}
    for output in filter(None, outputs):
        if (real := os.path.realpath(output)) in taken:
            raise OutputError(f"cannot write {output}: it is an input or another output")
        check_writable(Path(output))
        taken.add(real)


def _write(file: Path, pieces: Iterable[str]) -> None:
    with atomic_write(file) as stream:
        stream.writelines(piece.encode() for piece in pieces)
