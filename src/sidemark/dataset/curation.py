"""Builds a data set's label table and assigns its splits, undoing nothing that a person did."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from sidemark.dataset.folder import DataSet, image_file, write_table
from sidemark.dataset.header_labels import NOT_KNOWN, Label
from sidemark.dataset.intake import SourceCopy
from sidemark.dataset.released import Released, carried_over
from sidemark.dataset.table import COLUMNS, LABELS, PROPOSED, REPORTED, UNCHECKED, Flag, Origin, Row
from sidemark.errors import SettingError
from sidemark.labels import SPLITS, choice, errors_at

_FACTS = (
    "file", "group", "study", "accession_number", "source", "recorded_side", "described_side",
    "flags",
)  # fmt: skip

Shares = tuple[int, int, int]  # per cent of the patients, for training, validation and test

DEFAULT_SHARES: Shares = (70, 20, 10)


@dataclass(frozen=True)
class Curated:
    rows: dict[str, Row]
    added: int
    removed: int  # images whose rows a person has deleted
    moved: int  # images that changed their split
    withdrawn: int


def curate(
    data: DataSet,
    copies: Mapping[str, Collection[SourceCopy]],
    proposed: Mapping[str, Row],
    released: Released,
    withdrawn: Collection[str],
) -> Curated:
    """Updates the table. A cell that differs from the last build's is a person's, and stays."""
    groups = _linked_patients(copies.values())
    built = {
        name: _row(name, list(each), groups) | proposed.get(name, {})
        for name, each in copies.items()
    }
    with data.locked():
        has_table = data.labels.exists()
        rows = data.rows() if has_table else {}
        before = data.as_built()
        for name in withdrawn:
            rows.pop(name, None)
            before.pop(name, None)
        deleted = before.keys() - rows.keys() if has_table else set()
        _add_released(built, rows, before, released)
        for name, row in built.items():
            if name in rows:
                rows[name] = _merged(rows[name], before.get(name, row), row)
            elif name not in deleted:
                rows[name] = dict(row)
        external = {groups.of(c.patient) for c, *_ in copies.values() if c.external}
        moved = _assign_splits(data, rows, built, before, external)
        data.save(rows.values())
        write_table(data.last_built, COLUMNS, list(built.values()))
    return Curated(rows, len(built.keys() - before.keys()), len(deleted), moved, len(withdrawn))


def parse_shares(given: str | Sequence[int]) -> Shares:
    text = given if isinstance(given, str) else "/".join(map(str, given))
    if found := re.fullmatch(r"([0-9]{1,3})[/,:]([0-9]{1,3})[/,:]([0-9]{1,3})", text.strip()):
        train, validation, test = map(int, found.groups())
        if train + validation + test == 100:
            return train, validation, test
    raise SettingError("split is three whole numbers that add up to 100, such as 70/20/10")


def random_draw(seed: int, purpose: str, name: str) -> float:
    """Draws from 0 to 1 by these alone, so that a larger data set draws the same for a name."""
    digest = hashlib.sha256(f"{seed} {purpose} {name}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def drawn_split(patient: str, seed: int, shares: Shares) -> str:
    drawn = 100 * random_draw(seed, "split", patient)
    return SPLITS[sum(drawn >= end for end in accumulate(shares))]


class _PatientGroups:
    """Joins patients who must stay together. A group has the name of its earliest member."""

    def __init__(self) -> None:
        self._leader: dict[str, str] = {}
        self._order: dict[str, int] = {}

    def of(self, name: str) -> str:
        self._order.setdefault(name, len(self._order))
        while (leader := self._leader.setdefault(name, name)) != name:
            self._leader[name] = self._leader[leader]
            name = leader
        return name

    def join(self, one: str, other: str) -> None:
        first, last = sorted((self.of(one), self.of(other)), key=self._order.__getitem__)
        self._leader[last] = first


def _linked_patients(images: Iterable[Collection[SourceCopy]]) -> _PatientGroups:
    # One image or study under two patients: they may be one person, so they stay together.
    groups, by_study = _PatientGroups(), dict[str, str]()
    for first, *others in images:
        for other in (first, *others):
            groups.join(first.patient, other.patient)
            if other.study:
                groups.join(by_study.setdefault(other.study, other.patient), other.patient)
    return groups


def _row(name: str, copies: list[SourceCopy], groups: _PatientGroups) -> Row:
    first, claims = copies[0], [copy.claims for copy in copies]
    flags = {flag for each in claims for flag in each.flags}
    if len({copy.patient for copy in copies}) > 1:
        flags.add(Flag.SEVERAL_PATIENTS)
    row = dict.fromkeys(COLUMNS, "")
    for label in first.claims.labels:
        row[label], row[f"{label}_from"] = _agreed([each.labels[label] for each in claims])
    if not row["side"] and any(each.labels["side"][0] for each in claims):
        flags.add(Flag.COPIES_DISAGREE)
        row["marker"], row["marker_from"] = NOT_KNOWN
    return row | {
        "file": image_file(name),
        "group": groups.of(first.patient),
        "study": first.study,
        "accession_number": first.accession,
        "source": first.source,
        "recorded_side": _only(each.recorded_side for each in claims),
        "described_side": _only(each.described_side for each in claims),
        "flags": " ".join(sorted(flags)),
    }


def _agreed(labels: list[Label]) -> Label:
    """Gives what the copies' headers agree on, or else their descriptions."""
    for origin in (Origin.HEADER, Origin.DESCRIPTION):
        if values := {value for value, source in labels if source == origin}:
            return (values.pop(), origin) if len(values) == 1 else NOT_KNOWN
    return NOT_KNOWN


def _only(values: Iterable[str]) -> str:
    given = set(filter(None, values))
    return given.pop() if len(given) == 1 else ""


def _add_released(
    built: Mapping[str, Row], rows: Mapping[str, Row], before: Mapping[str, Row], released: Released
) -> None:
    """Adds the cells from reports and tables, by each image's side and part as corrected."""
    current, parts = dict[str, Row](), defaultdict[str, set[str]](set)
    for name in released.images:
        row = built[name]
        current[name] = row = (
            _merged(rows[name], before.get(name, row), row) if name in rows else row
        )
        parts[row["study"]] |= {row["body_part"]} - {""}
    for name, row in built.items():
        if name in current:
            row |= released.cells(name, current[name], parts[current[name]["study"]])
        elif name in before:
            row |= carried_over(before[name])
        elif name in rows and rows[name]["fracture_from"] == Origin.REPORT:
            row |= carried_over({column: rows[name][column] for column in COLUMNS})


def _merged(row: Row, before: Row, built: Row) -> Row:
    merged = row | {column: built[column] for column in (*PROPOSED, *REPORTED)}
    for column in (*_FACTS, *(each for each in before | built if each not in COLUMNS)):
        if row.get(column, "") == before.get(column, "") or column not in row:
            merged[column] = built.get(column, "")
    for label in LABELS:
        origin = f"{label}_from"
        if row[origin] not in UNCHECKED:
            continue
        # It may be the new value already, if the last build was stopped between its two tables.
        is_new = (row[label], row[origin]) == (built[label], built[origin])
        if is_new or row[label] == before[label]:
            merged[label], merged[origin] = built[label], built[origin]
        else:
            merged[origin] = Origin.EDITED
    return merged


def _assign_splits(
    data: DataSet,
    rows: Mapping[str, Row],
    built: Mapping[str, Row],
    before: Mapping[str, Row],
    external: Collection[str],
) -> int:
    """Keeps each patient in the split that the table gives, and counts the images that moved."""
    together = _PatientGroups()
    for name, row in rows.items():
        row["group"] = row["group"] or built.get(name, row)["group"] or name
        together.join(built.get(name, row)["group"], row["group"])
    had: dict[str, set[str]] = defaultdict(set)
    for name, row in {**before, **rows}.items():
        # A deleted row counts: a model may have learnt from it.
        group = together.of(built.get(name, row)["group"])
        with errors_at(data.labels, row["file"]):
            if split := choice(row, "split", SPLITS):
                had[group].add(split)

    def split_of(row: Row) -> str:
        if (group := together.of(row["group"])) in had:
            # A patient whom a model may have learnt from can never move into its test.
            return min(had[group], key=SPLITS.index)
        seed, shares = data.manifest["seed"], data.manifest["split"]
        return "external" if group in external else drawn_split(group, seed, shares)

    moved = sum(row["split"].lower() not in ("", split_of(row)) for row in rows.values())
    for row in (*rows.values(), *built.values()):
        row["split"] = split_of(row)
    return moved
