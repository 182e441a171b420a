"""Joins labels to predictions, with an account of every row that is not scored."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sidemark.common.tables import TableError
from sidemark.evaluation.labels import (
    FAILED,
    HELD_OUT,
    MARKER,
    MAX_CLASSES,
    LabelRow,
    OutcomeColumn,
    Where,
    load_rows,
)
from sidemark.evaluation.predictions import (
    Prediction,
    PredictionError,
    base_name,
    match,
    read_predictions,
)
from sidemark.labels import errors_at
from sidemark.laterality.findings import Verdict

_NAMED = 5


@dataclass(frozen=True, slots=True)
class ScoredAnswer:
    """Holds an answer beside the truth, for an image or a study."""

    patient: Hashable
    truth: str
    predicted: str
    score: float  # the answer's confidence, or the probability of yes
    chances: Mapping[str, float] | None = field(default=None, kw_only=True)
    """Every class has one, where the predictions give them."""

    @property
    def right(self) -> bool:
        return self.truth == self.predicted


@dataclass(frozen=True, slots=True)
class ScoredImage(ScoredAnswer):
    """Holds one image's answer. Its `truth` is empty where its label cannot be scored."""

    row: LabelRow
    prediction: Prediction
    study: Hashable | None


@dataclass(frozen=True)
class LeftOut:
    """Names or counts the rows and predictions that are not scored."""

    no_prediction: list[str]
    not_applicable: list[str]
    no_label: int
    other_splits: int
    filtered: int
    repeated_rows: int
    other_predictions: int  # lines that repeat another or are of no row


@dataclass(frozen=True)
class Joined:
    outcome: OutcomeColumn
    truth: str
    splits: list[str]
    where: Where
    cases: list[ScoredImage]
    unlabelled: list[ScoredImage]
    """They are not scored, but vote in their studies as they would in use."""
    left_out: LeftOut
    namesakes: int  # patients' names that are in two splits, but under different sources


@dataclass(frozen=True)
class RowSelection:
    """Says which rows to score."""

    splits: Collection[str]
    where: Where
    skip_missing: bool


def join(
    table: Path, source: Path, column: str, labelled: str, choice: RowSelection, threshold: float
) -> Joined:
    """Joins the table's column `labelled` to the predictions of the outcome `column`."""
    rows, repeats = load_rows(table, labelled, choice.where)
    splits = choice.splits or (HELD_OUT if rows[0].split else ())
    in_splits = [row for row in rows if not splits or row.split in splits]
    chosen = [row for row in in_splits if row.wanted]
    if splits and not rows[0].split:
        raise TableError(f"{table}: no column 'split', so no split can be chosen")
    if in_splits and not chosen:
        among = f" in the split {' or '.join(splits)}" if splits else ""
        raise TableError(f"{table}: no row{among} has the values that --where asks for")
    found, surplus = _predictions(rows, table, source, column)
    answered = [found[row.file] for row in chosen if row.file in found]
    if not answered:
        raise PredictionError(
            "no predicted image is among the rows that --where chooses"
            if choice.where and chosen
            else f"no predicted image is in the split {' or '.join(splits)}; "
            "name another with --split"
        )
    if all(each.answer is None and not each.error for each in answered):
        name = "side" if column == MARKER else column
        hint = "; make them with 'read --fracture --json'" if column == "fracture" else ""
        if not hint and column != MARKER:
            hint = f"; to score another field against that column, give --truth {column}"
        raise PredictionError(f"{source}: no line gives '{name}'{hint}")
    outcome = OutcomeColumn.of(column, answered, threshold)

    cases, missing, out_of_scope, no_label = [], list[str](), list[str](), 0
    for row in chosen:
        with errors_at(table, row.line):
            truth = outcome.truth(row.label, labelled)
        prediction = found.get(row.file)
        no_label += not truth
        if prediction and prediction.verdict != Verdict.NOT_APPLICABLE:
            cases.append(_case(row, truth or "", prediction, outcome, source))
        elif truth:
            (out_of_scope if prediction else missing).append(row.file)
    scored = [case for case in cases if case.truth]
    _check_classes(scored, outcome, labelled, table)
    if not choice.skip_missing:
        _refuse_missing(table, missing, scored)
    return Joined(
        outcome,
        labelled,
        [split for split in splits if any(case.row.split == split for case in scored)],
        choice.where,
        scored,
        [case for case in cases if not case.truth],
        LeftOut(
            missing,
            out_of_scope,
            no_label,
            len(rows) - len(in_splits),
            len(in_splits) - len(chosen),
            repeats,
            surplus,
        ),
        _namesakes(rows),
    )


def some_of(files: Sequence[str]) -> str:
    more = f", and {len(files) - _NAMED:,} more" if len(files) > _NAMED else ""
    return ", ".join(files[:_NAMED]) + more


def _refuse_missing(table: Path, unpredicted: Sequence[str], cases: Sequence[ScoredImage]) -> None:
    # An image that was read need not be here. One that failed must be, if the others are.

    def here(file: str) -> bool:
        return os.path.exists(table.parent / file)  # noqa: PTH110 (no error for a name too long)

    failed = [case.row.file for case in cases if case.prediction.error]
    if failed and not any(here(case.row.file) for case in cases):
        failed = []
    if absent := [file for file in (*unpredicted, *failed) if not here(file)]:
        raise TableError(
            f"{table}: labelled, but neither there nor read: {some_of(absent)}; "
            "mend the table, or give --skip-missing"
        )


def _namesakes(rows: Iterable[LabelRow]) -> int:
    splits: dict[str, set[str | None]] = defaultdict(set)
    for row in rows:
        if row.patient:
            splits[row.patient.name].add(row.split)
    return sum(len(each) > 1 for each in splits.values())


def _predictions(
    rows: Sequence[LabelRow], table: Path, source: Path, column: str
) -> tuple[dict[str, Prediction], int]:
    """Gives each row's prediction by its file, and the number of lines left over."""
    names = {base_name(row.file) for row in rows}
    relevant, lines = [], 0
    for prediction in read_predictions(source, column, lambda path: base_name(path) in names):
        lines += 1
        if prediction:
            relevant.append(prediction)
    found: dict[str, Prediction] = {}
    for index, file in sorted(match([row.file for row in rows], table, relevant, source).items()):
        first, again = found.setdefault(file, relevant[index]), relevant[index]
        if first.error:  # read again after it had failed
            found[file] = again
        elif first != again and not again.error:
            raise PredictionError(
                f"{source}, lines {first.line} and {again.line}: "
                f"{file} is predicted twice, differently"
            )
    if not found:
        example = f", such as {relevant[0].path}," if relevant else ""
        raise PredictionError(
            f"none of the {lines:,} paths in {source}{example} "
            f"is a file of {table}, such as {rows[0].file}"
        )
    return found, lines - len(found)


def _case(
    row: LabelRow, truth: str, prediction: Prediction, outcome: OutcomeColumn, source: Path
) -> ScoredImage:
    try:
        predicted, chances = outcome.predicted(prediction), outcome.chances(prediction)
    except ValueError as error:
        raise PredictionError(f"{source}, line {prediction.line}: {error}") from None
    name = row.study or prediction.study
    study = (row.source, row.patient, name) if name else None
    if outcome.threshold is None:
        score = (chances or {}).get(predicted, prediction.confidence)
    else:
        score = float(prediction.answer or 0)
    patient = row.patient or study or row.file
    return ScoredImage(patient, truth, predicted, score, row, prediction, study, chances=chances)


def _check_classes(
    cases: Sequence[ScoredImage], outcome: OutcomeColumn, labelled: str, table: Path
) -> None:
    if not cases:
        raise TableError(f"{table}: no predicted image has a '{labelled}' that can be scored")
    truths = Counter(case.truth for case in cases)
    answers = Counter(case.predicted for case in cases if case.predicted != FAILED)
    if len(truths | answers) > MAX_CLASSES:
        raise TableError(f"{table}: '{labelled}' has more than {MAX_CLASSES} classes")
    if outcome.words is None and answers and not truths & answers:
        raise TableError(
            f"{table}: '{labelled}' is labelled in words such as '{min(truths)}', "
            f"but predicted in others, such as '{min(answers)}'"
        )
