"""What the reviews of an image do to its row, and how the row was before."""

from contextlib import suppress

from sidemark.dataset.review.answers import COLUMNS, Labels
from sidemark.dataset.review.standing import Standing, State
from sidemark.dataset.table import Origin, Row, set_label

STATE, REVIEW_ID = "review", "review_id"
_KEPT = (*COLUMNS, *(f"{column}_from" for column in COLUMNS))


def as_it_was(row: Row) -> Row:
    """Before any review was written into it."""
    if not row.get(REVIEW_ID):
        return row
    return row | {name: row[f"original_{name}"] for name in _KEPT if f"original_{name}" in row}


def is_due(standing: Standing, written: str) -> bool:
    """`written` is the row's `review_id`. Each review is written once, so later edits stand."""
    if standing.latest is None or standing.latest.id == written:
        return False
    return standing.outcome is not None or (standing.state is State.DISPUTED and bool(written))


def corrected(row: Row, standing: Standing) -> Row:
    assert standing.latest
    original, new = as_it_was(row), dict(row)
    for column in COLUMNS:
        origin = f"{column}_from"
        if outcome := standing.outcome:
            _set(new, column, outcome)
        elif column in row and _holds(row, column, standing.answers[0].labels):
            # One answer was enough until a second contradicted it.
            new |= {name: original[name] for name in (column, origin) if name in row}
    kept = {f"original_{name}": original.get(name, "") for name in _KEPT if name in new}
    return new | {STATE: standing.state, REVIEW_ID: standing.latest.id} | kept


def _set(row: Row, column: str, outcome: Labels) -> None:
    same = _holds(row, column, outcome)
    if same and not row.get(column):
        return
    cell = row[column] if same else outcome.cells()[column]  # in the table's own spelling
    if f"{column}_from" not in row:
        row[column] = cell
        return
    proposed = {"boxes": row.get("proposed_boxes", "")}
    accepted = column == "boxes" and cell and _holds(proposed, column, outcome)
    set_label(row, column, cell, Origin.PROPOSAL if accepted else Origin.REVIEW)


def _holds(row: Row, column: str, labels: Labels) -> bool:
    with suppress(ValueError):
        held = Labels.of({column: row.get(column, "")})
        return bool(getattr(held, column) == getattr(labels, column))
    return False
