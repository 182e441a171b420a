"""Finds the dates in a text in any spelling, with every day that each can mean."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from sidemark.deid.reports.lexicon import fold

#: After a number, shows that it is a measurement.
UNIT = (
    r" ?(?:[°º%]|(?:[mc]m[23²³]?|mmhg|mg|mcg|kg|g|lbs?|ml|cc|i[ue]|units|kvp?|mas|[mcduµ]?gy\w{0,3}"
    r"|[muµ]sv|hu|bpm|(?:mill?i|[cz]enti)m[eèé]t\w{2,3}|deg|degr[eé]e?s?|grad(?:ers?|os)?|mins?"
    r"|minut\w{1,2}|hours?|days?|weeks?|months?|dag(?:ars?)?|dygn|veck(?:a|ors?)|månad(?:ers?)?"
    r"|tagen?|wochen?|monaten?|d[ií]as?|semanas?|mes(?:es)?|jours?|semaines?|mois)\b)"
)

_MONTHS = (
    "january jan januar januari jänner janvier janv enero ene",
    "february feb februar februari février fevrier févr fév febrero",
    "march mar märz marz maerz mrz mars marzo",
    "april apr avril avr abril abr",
    "may mai maj mayo",
    "june jun juni juin junio",
    "july jul juli juillet juil julio",
    "august aug augusti août aout agosto ago",
    "september sep sept septembre septiembre setiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre decembre déc diciembre dic",
)
_ORDINALS = """
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
""".split()  # noqa: SIM905
_ORDINALS += [*(f"twenty-{unit}" for unit in _ORDINALS[:9]), "thirtieth", "thirty-first"]
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_NUMBERS = {
    fold(name): number
    for spellings in (_MONTHS, _ORDINALS, _ROMAN)
    for number, names in enumerate(spellings, 1)
    for name in names.split()
}

_MONTH_NAMES = " ".join(_MONTHS).split()
_SHORT = ("janv", "févr", "juil", "sept", "march")
MONTH = rf"(?<![^\W\d_])(?:{'|'.join(_MONTH_NAMES)})(?![^\W\d_])"
#: These are months even when they stand alone.
WHOLE_MONTH = f"(?:mai|maj|{'|'.join(m for m in _MONTH_NAMES if len(m) > 3 and m not in _SHORT)})"
_ORDINAL = "|".join(_ORDINALS).replace("-", "[- ]")
DAY = rf"(?:(?<!\d)[0-3]?\d(?:st|nd|rd|th|er|:[ae]|º)?|\b(?:{_ORDINAL}))"
YEAR = r"(?:19|20)\d\d"
GAP = r"(?:[\s,./_-]{1,4}(?:(?:day )?(?:of|del?|the)\s)?)?"
#: The number in "L1 March 2019" or "grade 2 March 2019" is no day.
UNGRADED = r"(?<!\b[CTLS])(?<!\b[CTLS]1)(?<!\d\.)(?<!grade |stage )(?<!type |zone )"
_END = rf"(?!\d|[.:]\d\d?(?!\d)|{UNIT})"
# Not inside a longer number, nor a run of vertebrae (C5/6/7) or ribs.
_START = r"(?<!\d)(?<!\b[CTLS])(?<!\d[./])(?<!ribs )"
_MARK = r"(?: ?[-/] ?|\. ?|[_\\])"
_CLOCK = r"(?:T?(?:[01]\d|2[0-3])[0-5]\d(?:[0-5]\d(?:\.\d{1,6})?)?)?"
_ANY_YEAR = rf"(?P<year>{YEAR}|'?\d\d(?![ -]?(?:y/?o|y(?:ea)?rs?|[ap]m)\b))"
_NAMED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<!\d)(?P<year>{YEAR}){GAP}(?P<month>{MONTH}){GAP}(?P<day>{DAY})(?!\w|[:/]\d)",
        rf"{UNGRADED}(?P<day>{DAY})(?!\.?,){GAP}(?P<month>{MONTH}){GAP}{_ANY_YEAR}{_END}",
        rf"(?P<month>{MONTH}){GAP}(?P<day>{DAY})(?!\d){GAP}{_ANY_YEAR}{_END}",
        rf"(?P<day>{DAY})[ ./-]{{1,2}}(?P<month>[ivx]{{1,4}})[ ./-]{{1,2}}(?P<year>{YEAR}){_END}",
        rf"(?P<day>{DAY})(?P<mark>[./-])(?P<month>[ivx]{{1,4}})(?P=mark)(?P<year>\d\d){_END}",
        rf"(?<!\d)(?P<year>{YEAR})(?:{_MARK}|[ 年])(?P<month>\d\d?)(?:{_MARK}|[ 月])"
        rf"(?P<day>\d\d?)(?!\d|{UNIT})日?",
    )
]
_NUMERIC = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_START}(?P<a>\d\d?)(?P<mark>{_MARK}| )(?P<b>\d\d?)(?:{_MARK}| )(?P<c>{YEAR})(?!\d)",
        rf"{_START}(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d\d)"
        rf"(?!/\d|th\b| ribs\b){_END}",
        rf"{_START}(?P<a>\d\d?)(?P<mark>/)(?P<b>\d\d?) ?-(?P<c>\d\d){_END}",
    )
]
_PACKED = re.compile(rf"(?<![\w#.-])(\d{{8}}){_CLOCK}(?!\w|[-+/.]\d)")
_LABELLED_NUMBER = re.compile(r"(?:\b(?:mrn|id|no|number|acc\w*|tel|phone|ref)|#)\W*$", re.I)
_COUNT = re.compile(r"\s\d\d (?!(?:and|at|by|for|in|is|to|was|with)\b)[a-z]", re.IGNORECASE)

ORDERS = frozenset({"dmy", "mdy"})


@dataclass(frozen=True)
class WrittenDate:
    start: int
    end: int
    readings: dict[str, date]
    """Each is under the order of its parts, or under "" where the spelling leaves no choice."""
    doubtful: bool = False  # its year may be a count, as in "4 March, 12 screws"

    def meaning(self, orders: Collection[str], exam_days: Collection[date]) -> date | None:
        """Gives the one day that this can be, by the writer's `orders` and the exams."""
        days = set(self.readings.values())
        examined = {day for day in days if day in exam_days}
        if len(days) > 1 and len(orders) == 1 and "ymd" not in self.readings:
            days = {day for order, day in self.readings.items() if order in orders}
            # A template and its user may write dates differently.
            days = days & examined if examined else days
        elif len(days) > 1 or self.doubtful:
            days = examined
        return days.pop() if len(days) == 1 else None


def find_dates(text: str) -> list[WrittenDate]:
    """Finds dates, in order and never overlapping. An impossible date has no readings."""
    found: list[WrittenDate] = []
    for written in sorted(_candidates(text), key=lambda written: (written.start, -written.end)):
        if not found or written.start >= found[-1].end:
            found.append(written)
    return found


def orders_shown(dates: Iterable[WrittenDate]) -> frozenset[str]:
    """Tells day first from month first by dates like 25/03/2021, or neither if they disagree."""
    orders = ORDERS
    for written in dates:
        if len(written.readings) == 1 and written.readings.keys() < ORDERS:
            orders = orders.intersection(written.readings)
    return orders


def _candidates(text: str) -> Iterator[WrittenDate]:
    for pattern in _NAMED:
        for match in pattern.finditer(text):
            written = _written(match, {"": (match["year"], match["month"], match["day"])})
            counted = _COUNT.match(text, match.start("year") - 1)
            yield replace(written, doubtful=bool(counted))
    for pattern in _NUMERIC:
        for match in pattern.finditer(text):
            a, b, c = match.group("a", "b", "c")
            parts = {"dmy": (c, b, a), "mdy": (c, a, b)}
            if match["mark"] == "-" and len(a) == len(b) == len(c):
                parts["ymd"] = (a, b, c)
            yield _written(match, parts)
    for match in _PACKED.finditer(text):
        digits, before = match[1], text[max(0, match.start() - 15) : match.start()]
        if re.match(YEAR, digits) and not _LABELLED_NUMBER.search(before):
            written = _written(match, {"": (digits[:4], digits[4:6], digits[6:])})
            if written.readings:
                yield written


def _written(match: re.Match[str], parts: dict[str, tuple[str, str, str]]) -> WrittenDate:
    readings = {}
    for order, (year, month, day) in parts.items():
        with suppress(ValueError):
            readings[order] = date(_year(_number(year)), _number(month), _number(day))
    return WrittenDate(*match.span(), readings)


def _number(text: str) -> int:
    key = fold(text)
    return _NUMBERS.get(key) or int(key.rstrip("stndrheao"))


def _year(number: int) -> int:
    if number >= 100:
        return number
    return number + (2000 if 2000 + number <= date.today().year + 1 else 1900)
