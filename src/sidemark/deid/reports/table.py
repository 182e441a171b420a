"""Releases the safe columns of a clinical table, with its patients' pseudonyms and dates."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from itertools import count
from pathlib import Path

from sidemark.common.tables import Table, read_table
from sidemark.common.text import counted, printable
from sidemark.deid.identifiers import KnownPatient, PatientIndex
from sidemark.deid.profile import listed
from sidemark.deid.reports.ages import OLDEST_EVER, AgeHeading, revealing, unit_of_own_age
from sidemark.deid.reports.cleaned import SiteWords, WithheldError
from sidemark.deid.reports.dates import ORDERS, WrittenDate, find_dates, orders_shown
from sidemark.deid.reports.files import (
    ReleasedRows,
    add_rows,
    check_patient,
    has_columns,
    patient_of,
    study_of,
)
from sidemark.deid.reports.known import KnownIdentifiers
from sidemark.deid.reports.sources import ACCESSION, ALIASES, PATIENT
from sidemark.deid.reports.text import identifier_left, is_birth_date, moved, redact
from sidemark.deid.reports.vocabulary import EPONYMS, SURE_EPONYMS, TITLES
from sidemark.deid.reports.words import WordKind, Words, fold, tidy
from sidemark.deid.timeline import OLDEST

_IDENTIFYING = listed("""
    name names surname forename firstname lastname fullname initials dob birthdate birthday born yob
    address street city town village county zip zipcode postcode postal plz latitude longitude gps
    lon lng phone telephone tel mobile fax email ssn mrn nhs id uid identifier pin passport serial
    surgeon doctor physician consultant radiologist nurse gp provider operator author hospital
    institution employer occupation school kin contact bed room
""")
_NUMBERED = listed("number no nr num")
_CALENDAR = listed("date year month day weekday week quarter yr timestamp datetime birth")
_MEASURES = listed("days g grams kg mg ml mm minutes count cost weight volume dose steps score")
_AXES = listed("x y lat long")
_LONGEST_CELL = 300
_MISSING = frozenset({"", "na", "n/a", "nan", "none", "null", "unknown", "missing", "nd"})
_NUMBER = re.compile(
    r"[<>≤≥=~$€£]{0,2} ?[-+]?(?P<whole>\d{1,3}(?:[ ']\d{3}|,\d{3}(?=[.,])|\.\d{3}(?=[.,]))++"
    r"(?:[.,]\d{3}$)?|\d*+)(?P<part>[.,]\d++)?(?<=\d)(?:[eE](?P<power>[-+]?\d\d?))? ?[%+€]?"
)
_TYPED_NUMBER = re.compile(r"[ -~≤≥€£\u2212\u2013\u2019\u00a0\u2009\u202f]+")
_LONG = re.compile(r"\d{4}|\d(?:[ ,/-]?\d){5}")
_CLOCK = re.compile(r"(?:[ T,]{1,2}\d\d?:\d\d[\d:.]{0,10} ?(?:[AP]M|Z|UTC|[+-][\d:]{2,5})?)?", re.I)


def check_table(source: Path) -> None:
    """Reads all of the table now, so that a bad file does not fail after hours of images."""
    deque(_table(source), maxlen=0)


def release_table(
    source: Path,
    dest: Path,
    patients: PatientIndex,
    site: SiteWords | None = None,
    *,
    columns: SiteWords | None = None,
) -> ReleasedRows:
    """Adds the rows that have images, and the columns shown to be safe, to `dest/table.csv`.

    A table with other columns than an earlier one goes to `table-2.csv`, and so on.
    """
    table, released = _table(source), ReleasedRows(dest / "table.csv")
    safe = _safe_columns(table, patients, released)
    if not released.count:
        return released
    keys = [PATIENT, ACCESSION] if ACCESSION in table.columns else [PATIENT]
    headings = keys + [column.heading for column in safe.values()]
    paths = (dest / ("table.csv" if n == 1 else f"table-{n}.csv") for n in count(1))
    released.path = next(p for p in paths if not p.exists() or has_columns(p, headings))

    def rows() -> Iterator[list[str]]:
        for _, row in table:
            try:
                patient, accession = _match(row, patients)
            except WithheldError:
                continue
            cells = _released_row(safe, row, KnownIdentifiers(patient))
            yield [patient.pseudonym, accession][: len(keys)] + cells

    add_rows(released.path, headings, rows(), repeats=True)
    for column in safe.values():
        for verb, number, why in [
            ("Blanked", column.blanked, "holding no date, an impossible one or a date of birth"),
            ("Capped", column.capped, "holding an age over 89"),
            ("Blanked", column.revealed, "adding up to an age over 89 with other values"),
        ]:
            if number:
                where = f"{counted(number, 'cell')} in the column '{printable(column.heading)}'"
                released.notes.append(f"{verb} {where}, for {why}.")
    return released


class _Column:
    """Judges one column. Let it `see` every cell, then ask for the `danger`, then release."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        self._orders = ORDERS
        self.blanked = self.capped = self.revealed = 0
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
        self._words = [word.key for word in Words(spaced).all]
        self._seen: Counter[str] = Counter()
        self._unsafe = self._heading_danger()
        self._ambiguous_at = 0
        self.measure = AgeHeading.of(heading, self._words)

    def see(self, cell: str, line: int, known: KnownIdentifiers) -> None:
        if _is_missing(cell):
            return
        self._seen["all"] += 1
        if len(cell) > _LONGEST_CELL:
            self._unsafe = self._unsafe or f"line {line} has over {_LONGEST_CELL} characters"
        elif fold(cell) in known.codes and len(fold(cell)) > 3:
            self._unsafe = self._unsafe or f"line {line} holds one of the patient's numbers"
        elif written := _date(cell):
            self._seen["dates"] += 1
            self._seen["births"] += is_birth_date(written, known)
            self._orders &= orders_shown([written])
            if len(set(written.readings.values())) > 1 and not written.meaning((), known.exam_days):
                self._ambiguous_at = self._ambiguous_at or line
                self._seen["short"] += "ymd" in written.readings
        elif number := _NUMBER.fullmatch(cell):
            self._see_number(number, known)
        elif not self._unsafe and not self._seen["text"] and not _is_safe(cell, known):
            self._seen["text"] = line

    def danger(self) -> str | None:
        seen = self._seen
        if self._unsafe:
            return self._unsafe
        if self.holds_dates:
            if 2 * seen["births"] > seen["dates"] or "birth" in self._words:
                return "it holds dates of birth"
            if self._ambiguous_at and (len(self._orders) != 1 or seen["short"]):
                return (
                    f"the date on line {self._ambiguous_at} can be read day first or month first: "
                    "write dates as 2021-03-04"
                )
            return None
        if seen["text"] or seen["dates"]:
            where = f"line {seen['text']}" if seen["text"] else "it"
            return f"{where} holds text that may be a name, a place, a date or a number"
        if seen["numbers"] and self._is_calendar():
            return "it may hold years or other parts of dates: write whole dates, as 2021-03-04"
        if seen["old"] and seen["ages"] > 0.8 * seen["all"] and not self.measure.is_age:
            return "it seems to hold ages over 89: call it 'age' to have them capped"
        if seen["not years"] and seen["old without unit"]:
            return "it may hold ages over 89: put their unit in its heading, as in 'age_months'"
        if seen["long"]:
            return "it holds long numbers, which may be record numbers, postcodes, years or dates"
        return None

    @property
    def is_padding(self) -> bool:
        return not self.heading and not self._seen["all"]

    @property
    def holds_dates(self) -> bool:
        return 0 < self._seen["all"] <= 2 * self._seen["dates"]

    def years(self, cell: str, known: KnownIdentifiers) -> float | None:
        """Gives an age or an interval in years."""
        if self.holds_dates or (value := self._amount(cell, known)) is None:
            return None
        if self.measure.is_interval:
            return value / (self.measure.per_year or 1)
        if not self.measure.is_age:
            return None
        if per_year := self.measure.unit(value, cell, known):
            return None if _is_code(value, per_year) else value / per_year
        return value if value <= OLDEST_EVER else None

    def day(self, cell: str, known: KnownIdentifiers) -> date | None:
        written = _date(cell) if self.holds_dates else None
        return written.meaning(self._orders, known.exam_days) if written else None

    def release(self, typed: str, known: KnownIdentifiers) -> str:
        cell = tidy(typed)
        if self.holds_dates:
            written = _date(cell)
            day = written and moved(written, self._orders, known)
            self.blanked += not day and not _is_missing(cell)
            return day.isoformat() if day else ""
        if self.measure.is_age and (years := self.years(cell, known) or 0) >= OLDEST:
            value = self._amount(cell, known) or 0
            # A cell's own unit is dropped, so the cap is in the column's.
            per_year = self.measure.per_year or (value / years if _NUMBER.fullmatch(cell) else 1)
            cap = f"{'-' * cell.startswith('-')}{OLDEST * per_year:.0f}"
            if cell.strip("<>≥=+ ") != cap:
                self.capped += 1
                return cap
        # Tidying would change a number's minus sign or its narrow spaces.
        return typed if _NUMBER.fullmatch(cell) and _TYPED_NUMBER.fullmatch(typed) else cell

    def _amount(self, cell: str, known: KnownIdentifiers) -> float | None:
        if number := _NUMBER.search(cell):
            return self._value(number, known)
        return OLDEST if re.search("ninet[iy]|hundred", cell, re.IGNORECASE) else None

    def _value(self, number: re.Match[str], known: KnownIdentifiers) -> float:
        """Gives a number without its sign. 33,945 is thousands where that makes it an age."""
        whole, part = fold(number["whole"]), fold(number["part"] or "")
        value = float(f"0{whole}.{part}e{number['power'] or 0}")
        if len(part) != 3 or len(whole) > 3 or number["power"]:
            return value
        thousands, per_year = float(whole + part), self.measure.is_age and self.measure.per_year
        if unit_of_own_age(value, known) == (per_year or 1):
            return value
        possible = per_year and thousands / per_year <= OLDEST_EVER and value >= 1
        return (
            thousands if possible or unit_of_own_age(thousands, known) in (12, 52, 365) else value
        )

    def _see_number(self, number: re.Match[str], known: KnownIdentifiers) -> None:
        value = self._value(number, known)
        measured = self.measure.names_age or not _MEASURES.isdisjoint(self._words)
        digits = len(fold(number["whole"])) + max(int(number["power"] or 0), 0)
        self._seen["numbers"] += 1
        self._seen["long"] += digits > (5 if measured else 3)
        if per_year := unit_of_own_age(value, known):
            self._seen["ages"] += 1
            self._seen["old"] += value >= OLDEST * per_year
        if self.measure.is_age and not self.measure.per_year and not _is_code(value, 1):
            self._seen["not years"] += value > OLDEST_EVER or per_year not in (None, 1)
            old = OLDEST <= value <= OLDEST_EVER or value >= 12 * OLDEST
            self._seen["old without unit"] += old and not per_year
        if _AXES.issuperset(self._words) and len(number["part"] or "") > 3:
            self._unsafe = self._unsafe or "it may hold map coordinates"

    def _heading_danger(self) -> str | None:
        if not self._words:
            return "it has no heading in words"
        identifying = not _IDENTIFYING.isdisjoint(self._words) or self._words[-1] in _NUMBERED
        if identifying or self._words[0] in TITLES or find_dates(self.heading):
            return "its heading suggests an identifier"
        return None

    def _is_calendar(self) -> bool:
        """Tells headings like surgery_month and day_of_injury, but not pain_1_year."""
        if self.measure.names_age or re.search(r"\d", self.heading):
            return False
        words = set(self._words)
        return bool(words & _CALENDAR) and _MEASURES.isdisjoint(words)


def _released_row(
    columns: dict[str, _Column], row: dict[str, str], known: KnownIdentifiers
) -> list[str]:
    """Gives each safe column's cell, less those that would add up to an age over 89."""
    cells = {name: tidy(row[name]) for name in columns}
    ages, days, intervals, ahead = {}, {}, set(), {}
    for name, column in columns.items():
        if day := column.day(cells[name], known):
            days[name] = day
        elif (years := column.years(cells[name], known)) is None:
            continue
        elif column.measure.is_age:
            ages[name] = years
        else:
            intervals.add(name)
            if column.measure.is_ahead:
                ahead[name] = years
    hidden = revealing(ages, days, intervals, ahead, known)
    for name in hidden:
        columns[name].revealed += 1
    return [
        "" if name in hidden else column.release(row[name], known)
        for name, column in columns.items()
    ]


def _is_missing(cell: str) -> bool:
    return cell.lower().strip(" .?#-") in _MISSING


@lru_cache(maxsize=10_000)
def _date(cell: str) -> WrittenDate | None:
    """Gives the cell's date, if it holds nothing else but a time of day."""
    found = find_dates(cell) if len(cell) < 60 and not cell.isalpha() else []
    if found and not found[0].start and _CLOCK.fullmatch(cell, found[0].end):
        return found[0]
    return None


def _is_code(value: float, per_year: float) -> bool:
    """Tells whether it is 999 or its like, which stand for a missing age."""
    return value / per_year > OLDEST_EVER and set(f"{value:.0f}") == {"9"}


def _is_safe(cell: str, known: KnownIdentifiers) -> bool:
    """Judges a cell more strictly than a report, since no sentence shows what a word is."""
    if _LONG.search(cell) or redact(cell, known).edits or identifier_left(cell, known):
        return False
    words = Words(cell).all
    return all(
        word.kind is WordKind.PLAIN
        or (word.kind is WordKind.ORDINARY and len(word.key) > 2)
        or word.key in SURE_EPONYMS
        or (len(words) > 1 and word.key in EPONYMS)
        or (len(words) > 1 and word.kind is WordKind.EITHER and word.text.islower())
        for word in words
    )


def _table(source: Path) -> Table:
    table = read_table(source, [PATIENT, ACCESSION, "mrn"], aliases=ALIASES, strict=True)
    if PATIENT in table.columns:
        return table
    return read_table(source, [PATIENT, ACCESSION], aliases=ALIASES | {"mrn": PATIENT}, strict=True)


def _safe_columns(
    table: Table, patients: PatientIndex, released: ReleasedRows
) -> dict[str, _Column]:
    columns = {
        name: _Column(tidy(heading))
        for name, heading in zip(table.columns, table.headings, strict=True)
        if name not in (PATIENT, ACCESSION)
    }
    for line, row in table:
        try:
            known = KnownIdentifiers(_match(row, patients)[0])
        except WithheldError as error:
            released.withhold(f"{table.path}, line {line}", str(error))
            continue
        released.count += 1
        for name, column in columns.items():
            column.see(tidy(row[name]), line, known)
    safe = {}
    for name, column in columns.items():
        if column.is_padding:
            continue
        if danger := column.danger():
            released.notes.append(f"Left out the column '{printable(column.heading)}': {danger}.")
        else:
            safe[name] = column
    return safe


def _match(row: dict[str, str], patients: PatientIndex) -> tuple[KnownPatient, str]:
    if PATIENT in row and not row.get(ACCESSION):
        return patient_of(row[PATIENT], patients), ""
    study = study_of(row[ACCESSION], patients)
    check_patient(row.get(PATIENT, ""), study, patients)
    return study.patient, study.accession
