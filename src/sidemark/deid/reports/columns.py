"""Judges a clinical table's column by its heading and by every cell, and releases its cells."""

import re
from collections import Counter
from datetime import date
from functools import lru_cache

from sidemark.common.tables import column_name
from sidemark.common.text import counted, printable
from sidemark.deid.identifiers import KnownPatient
from sidemark.deid.profile import listed
from sidemark.deid.reports.ages import OLDEST_EVER, AgeHeading, unit_of_own_age
from sidemark.deid.reports.cleaned import SiteWords
from sidemark.deid.reports.dates import ORDERS, WrittenDate, find_dates, orders_shown
from sidemark.deid.reports.intervals import days_in_unit, stretched
from sidemark.deid.reports.known import KnownIdentifiers, site_names, skeleton
from sidemark.deid.reports.languages import likeliest_language
from sidemark.deid.reports.lexicon import Kind, fold, languages_with, look_up, vocabulary_of
from sidemark.deid.reports.text import clean_cell, is_birth_date, moved
from sidemark.deid.reports.words import Words, keys_of, tidy
from sidemark.deid.timeline import OLDEST, Timeline

_IDENTIFYING = listed("""
    surname forename firstname lastname fullname initials dob birthdate birthday born yob address
    street city town village county district municipality tract lsoa msoa zip zipcode postcode
    postal latitude longitude lon lng northing easting north east coordinate coordinates coord
    coords gps utm geo geocode phone telephone tel fax email ssn mrn nhs id uid identifier passport
    serial kin namn efternamn fornamn personnummer pnr adress postnummer kommun telefon vorname
    nachname anschrift adresse wohnort plz geburtsdatum geburtsjahr apellido apellidos direccion
    domicilio municipio telefono dni nhc nom prenom ville commune ipp
""")
_SUBJECTS = listed("""
    name names pin mobile surgeon doctor physician consultant radiologist nurse gp provider operator
    author hospital institution employer occupation school contact bed room home residence lakare
    kirurg sjukhus arzt operateur krankenhaus beruf medico cirujano medecin chirurgien hopital
""")
"""These name an identifier only at a heading's end: hospital, but not hospital_stay_days."""
_HOMES = listed("home house residence dwelling bostad hem wohnung domicile")
_KINDS = re.compile(
    r"fra[ck]tur|^fx$|typ[eo]?$|^tipo$|[ck]lass?ifi|implant|prost?h?es|device|plate|nail|stem|screw"
    r"|diagnos|procedure|approach|technique|method|treatment|fixation|injury|^view$|deformity"
)
"""Under such a heading, Smith is a finding."""
_YES_OR_NO = listed("0 1 y n yes no true false ja nej nein si oui non")
_OUTCOMES = listed("good fair normal long short small early fall ward gut bien bueno")
"""Many have these as names, but alone in a cell they are a grade or an event."""
_NOBODY = KnownPatient("", Timeline(b"", 0), None, frozenset())
_NUMBERED = listed("number no nr num")
_CALENDAR = listed("date year month day weekday week quarter yr timestamp datetime birth")
_MEASURES = listed("days g grams kg mg ml mm minutes count cost weight volume dose steps score")
_AXES = listed("x y lat long position pos location")
_LONGEST_CELL = 300
_MISSING = frozenset({"", "na", "n/a", "nan", "none", "null", "unknown", "missing", "nd"})
_NUMBER = re.compile(
    r"[<>≤≥=~$€£]{0,2} ?[-+]?(?P<whole>\d{1,3}(?:[ ']\d{3}|,\d{3}(?=[.,])|\.\d{3}(?=[.,]))++"
    r"(?:[.,]\d{3}$)?|\d*+)(?P<part>[.,]\d++)?(?<=\d)(?:[eE](?P<power>[-+]?\d\d?))? ?[%+€]?"
)
_TYPED_NUMBER = re.compile(r"[ -~≤≥€£\u2212\u2013\u2019\u00a0\u2009\u202f]+")
_LONG = re.compile(r"\d{4}|\d(?:[ ,/-]?\d){5}")
_CLOCK = re.compile(r"(?:[ T,]{1,2}\d\d?:\d\d[\d:.]{0,10} ?(?:[AP]M|Z|UTC|[+-][\d:]{2,5})?)?", re.I)


class Column:
    """Judges one column. Let it `see` every cell, then ask for the `danger`, then release."""

    def __init__(self, heading: str, site: SiteWords, columns: SiteWords) -> None:
        self.heading, self._site = heading, site
        self.unwanted = column_name(heading) in columns.remove
        self._vouched = column_name(heading) in columns.keep
        self._orders = ORDERS
        self._changes: Counter[tuple[str, str]] = Counter()
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
        self._words = keys_of(spaced)
        self._of_kinds = any(_KINDS.search(word) for word in self._words)
        self._seen: Counter[str] = Counter()
        self._unsafe = None if self._vouched else self._heading_danger()
        self._ambiguous_at = 0
        self._text_at = 0
        self.measure = AgeHeading.of(heading, self._words)
        exempt = self._vouched or self.measure.names_age
        self._unit = None if exempt else days_in_unit(self._words, self.measure.per_year)

    def see(self, cell: str, line: int, known: KnownIdentifiers) -> None:
        if _is_missing(cell):
            return
        self._seen["all"] += 1
        self._seen["yes or no"] += fold(cell) in _YES_OR_NO
        if len(cell) > _LONGEST_CELL and not self._vouched:
            self._unsafe = self._unsafe or f"line {line} has over {_LONGEST_CELL} characters"
        elif fold(cell) in known.codes and len(fold(cell)) > 3:
            self._unsafe = self._unsafe or f"line {line} holds one of the patient's numbers"
        elif written := _date(cell):
            self._seen["dates"] += 1
            self._text_at = self._text_at or line
            self._seen["births"] += is_birth_date(written, known)
            self._orders &= orders_shown([written])
            if len(set(written.readings.values())) > 1 and not written.meaning((), known.exam_days):
                self._ambiguous_at = self._ambiguous_at or line
                self._seen["short"] += "ymd" in written.readings
        elif number := _NUMBER.fullmatch(cell):
            self._see_number(number, known)
        elif not self._unsafe and not self._is_safe(cell, known):
            self._seen["text"] += 1
            self._text_at = self._text_at or line

    def danger(self) -> str | None:
        seen = self._seen
        if self._unsafe:
            return self._unsafe
        if self._is_about_someone() and not self._vouched:
            return "its heading suggests an identifier"
        if self.holds_dates:
            if 2 * seen["births"] > seen["dates"] or "birth" in self._words:
                return "it holds dates of birth"
            if self._ambiguous_at and (len(self._orders) != 1 or seen["short"]):
                return (
                    f"the date on line {self._ambiguous_at} can be read day first or month first: "
                    "write dates as 2021-03-04"
                )
            return None
        if self._vouched:
            return None
        # A few such cells are blanked. With more, the others are likely to be names too.
        if (seen["text"] + seen["dates"]) * (2 if self._of_kinds else 4) > seen["all"]:
            return (
                f"line {self._text_at} holds text that may be a name, a place, a date or a number"
            )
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

    def hide(self) -> str:
        """Gives the cell for one that would add up to an age over 89."""
        self._changes["Blanked", "adding up to an age over 89 with other values"] += 1
        return ""

    def release(self, typed: str, days: dict[str, date], known: KnownIdentifiers) -> str:
        """Gives a cell as it may be released. `days` are its row's dates, by column."""
        cell = tidy(typed)
        if _is_missing(cell):
            return "" if self.holds_dates else cell
        if self.holds_dates:
            written = _date(cell)
            day = written and moved(written, self._orders, known)
            why = "holding no date, an impossible one or a date of birth"
            self._changes["Blanked", why] += not day
            return day.isoformat() if day else ""
        if self.measure.is_age and (years := self.years(cell, known) or 0) >= OLDEST:
            value = self._amount(cell, known) or 0
            # A cell's own unit is dropped, so the cap is in the column's.
            per_year = self.measure.per_year or (value / years if _NUMBER.fullmatch(cell) else 1)
            cap = f"{'-' * cell.startswith('-')}{OLDEST * per_year:.0f}"
            if cell.strip("<>≥=+ ") != cap:
                self._changes["Capped", "holding an age over 89"] += 1
                return cap
        if not _NUMBER.fullmatch(cell):
            if not _date(cell) and self._is_safe(cell, known):
                return cell
            why = f"holding what may identify someone, as on line {self._text_at}"
            self._changes["Blanked", why] += 1
            return ""
        if self._unit and (longer := stretched(cell, self._words, self._unit, days, known)) != cell:
            self._changes["Stretched", "agreement with the moved dates"] += 1
            return longer
        # Tidying would change a number's minus sign or its narrow spaces.
        return typed if _TYPED_NUMBER.fullmatch(typed) else cell

    def notes(self) -> list[str]:
        """Tells the user of the cells that were changed."""
        column = f"the column '{printable(self.heading)}'"
        return [
            f"{verb} {counted(number, 'cell')} in {column}, for {why}."
            for (verb, why), number in self._changes.items()
            if number
        ]

    def _is_safe(self, cell: str, known: KnownIdentifiers) -> bool:
        """Even in a column that the site keeps, the patient's own name does not stay."""
        theirs = known.names.intersection(keys_of(cell))
        if len(theirs) > 1 or not all(_is_a_term(key, self._of_kinds) for key in theirs):
            return False
        plain = fold(cell)
        if any(len(code) > 4 and code in plain for code in known.codes):
            return False
        if self.measure.is_age and re.fullmatch(r"ninety[- ]?[a-z]{0,5}", cell, re.IGNORECASE):
            return True  # it is capped
        return self._vouched or _names_nobody(cell, self._site, self._of_kinds)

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
        if len(number["part"] or "") > 3 and not (measured or self._vouched or self._is_clinical()):
            self._unsafe = self._unsafe or "it may hold map coordinates"

    def _is_clinical(self) -> bool:
        return any(
            len(word) > 2 and word not in _AXES and _is_a_term(word, False) for word in self._words
        )

    def _is_about_someone(self) -> bool:
        """Tells headings like surgeon and home_x, unless the cells only say yes or no."""
        last = self._words[-1] if self._words else ""
        named_thing = self._of_kinds and last in ("name", "pin")
        located = not _HOMES.isdisjoint(self._words) and self._seen["numbers"]
        located = located and _MEASURES.isdisjoint(self._words)
        plain = self._seen["yes or no"] == self._seen["all"]
        return not plain and bool(located or (last in _SUBJECTS and not named_thing))

    def _heading_danger(self) -> str | None:
        if not self._words:
            return "it has no heading in words"
        identifying = not _IDENTIFYING.isdisjoint(self._words) or self._words[-1] in _NUMBERED
        if (
            identifying
            or self._words[0] in vocabulary_of("en")["titles"] - _SUBJECTS
            or find_dates(self.heading)
        ):
            return "its heading suggests an identifier"
        return None

    def _is_calendar(self) -> bool:
        """Tells headings like surgery_month and day_of_injury, but not pain_1_year."""
        if self.measure.names_age or re.search(r"\d", self.heading):
            return False
        words = set(self._words)
        return bool(words & _CALENDAR) and _MEASURES.isdisjoint(words)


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


@lru_cache(maxsize=10_000)
def _names_nobody(cell: str, site: SiteWords, of_kinds: bool) -> bool:
    """Judges a cell more strictly than a report, since no sentence shows what a word is."""
    if _LONG.search(cell) and cell not in site.keep:
        return False
    if of_kinds and all(len(key) < 2 or _is_a_term(key, True) for key in keys_of(cell)):
        return not find_dates(cell)
    cleaned = clean_cell(cell, KnownIdentifiers(_NOBODY), site)
    if cleaned.replacements:
        return False
    words = Words(cell, likeliest_language(cell)).all
    kept = site_names(site.keep)
    names = [
        word.entry.common and word.text[0].isupper() and skeleton(word.key) not in kept
        for word in words
    ]
    graded = len(words) < len(cell.split()) or any(word.entry.vital for word in words)
    outcome = all(word.key in _OUTCOMES for word in words)
    return not cleaned.doubts and (graded or outcome or not all(names))


def _is_a_term(key: str, of_kinds: bool) -> bool:
    entries = [look_up(key, language) for language in languages_with(key) or ["en"]]
    return any(entry.kind is Kind.CLINICAL or (of_kinds and entry.eponym) for entry in entries)
