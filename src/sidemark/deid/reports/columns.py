"""Whether a column of a clinical table is safe, judged by its heading and by every cell."""

import re
from collections import Counter
from functools import lru_cache

from sidemark.deid.moments import OLDEST
from sidemark.deid.profile import listed
from sidemark.deid.reports.dates import ORDERS, Written, find_dates, orders_shown
from sidemark.deid.reports.known import Known
from sidemark.deid.reports.terms import EPONYMS, SURE_EPONYMS, TITLES
from sidemark.deid.reports.text import identifier_left, is_birth_date, moved, redact
from sidemark.deid.reports.words import Kind, Words, fold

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
_AGE = listed("age alder alter edad eta idade leeftijd")
_AXES = listed("x y lat long")
_LONGEST_CELL = 300
_PER_YEAR = {"months": 12, "weeks": 52, "days": 365}
_MISSING = frozenset({"", "na", "n/a", "nan", "none", "null", "unknown", "missing", "nd"})
_NUMBER = re.compile(
    r"[<>≤≥=~$€£]{0,2} ?[-+]?(?P<whole>\d{1,3}(?:[ ']\d{3}|,\d{3}(?=[.,])|\.\d{3}(?=[.,]))++"
    r"(?:[.,]\d{3}$)?|\d*+)(?P<part>[.,]\d++)?(?<=\d)(?:[eE](?P<power>[-+]?\d\d?))? ?[%+€]?"
)
_LONG = re.compile(r"\d{4}|\d(?:[ ,/-]?\d){5}")
_CLOCK = re.compile(r"(?:[ T,]{1,2}\d\d?:\d\d[\d:.]{0,10} ?(?:[AP]M|Z|UTC|[+-][\d:]{2,5})?)?", re.I)


class Column:
    """`see` every cell, ask for the `danger`, and then `release` every cell."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        self._orders = ORDERS
        self.blanked = 0
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
        self._words = [word.key for word in Words(spaced).all]
        self._seen: Counter[str] = Counter()
        self._unsafe = self._heading_danger()
        self._ambiguous_at = 0
        self._is_age = not _AGE.isdisjoint(self._words)
        self._per_year = next((n for unit, n in _PER_YEAR.items() if unit in self._words), 1)

    def see(self, cell: str, line: int, known: Known) -> None:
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
        if seen["old"] and seen["ages"] > 0.8 * seen["all"] and not self._is_age:
            return "it seems to hold ages over 89: put 'age' in its heading to have them capped"
        if seen["long"]:
            return "it holds long numbers, which may be record numbers, postcodes, years or dates"
        return None

    @property
    def is_padding(self) -> bool:
        return not self.heading and not self._seen["all"]

    @property
    def holds_dates(self) -> bool:
        return 0 < self._seen["all"] <= 2 * self._seen["dates"]

    def release(self, cell: str, known: Known) -> str:
        if self.holds_dates:
            written = _date(cell)
            day = written and moved(written, self._orders, known)
            self.blanked += not day and not _is_missing(cell)
            return day.isoformat() if day else ""
        cap = OLDEST * self._per_year
        return str(cap) if self._is_age and _age(cell) >= cap else cell

    def _see_number(self, number: re.Match[str], known: Known) -> None:
        whole = _whole(number)
        measured = self._is_age or not _MEASURES.isdisjoint(self._words)
        digits = max(len(fold(number["whole"])), len(f"{whole:.0f}"))
        self._seen["numbers"] += 1
        self._seen["long"] += digits > (5 if measured else 3)
        if any(abs(whole - age) <= 2 for age in known.ages()):
            self._seen["ages"] += 1
            self._seen["old"] += whole >= OLDEST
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
        """As in surgery_month and day_of_injury, but not pain_1_year or operating_time."""
        if self._is_age or re.search(r"\d", self.heading):
            return False
        words = set(self._words)
        return bool(words & _CALENDAR) and _MEASURES.isdisjoint(words)


def _is_missing(cell: str) -> bool:
    return cell.lower().strip(" .?#-") in _MISSING


@lru_cache(maxsize=10_000)
def _date(cell: str) -> Written | None:
    """The cell's date, if it holds nothing else but a time of day."""
    found = find_dates(cell) if len(cell) < 60 and not cell.isalpha() else []
    if found and not found[0].start and _CLOCK.fullmatch(cell, found[0].end):
        return found[0]
    return None


def _whole(number: re.Match[str]) -> float:
    value = f"0{fold(number['whole'])}.{fold(number['part'] or '')}e{number['power'] or 0}"
    return float(value) // 1


def _age(cell: str) -> float:
    if number := _NUMBER.search(cell):
        return _whole(number)
    return OLDEST if re.search("ninet[iy]|hundred", cell, re.IGNORECASE) else 0


def _is_safe(cell: str, known: Known) -> bool:
    """Stricter than for a report, since a cell has no sentence to show what a word is."""
    if _LONG.search(cell) or redact(cell, known).edits or identifier_left(cell, known):
        return False
    words = Words(cell).all
    return all(
        word.kind is Kind.PLAIN
        or (word.kind is Kind.ORDINARY and len(word.key) > 2)
        or word.key in SURE_EPONYMS
        or (len(words) > 1 and word.key in EPONYMS)
        or (len(words) > 1 and word.kind is Kind.EITHER and word.text.islower())
        for word in words
    )
