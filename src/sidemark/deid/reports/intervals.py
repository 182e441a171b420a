"""Stretches a table's intervals as its dates are, so that they agree and give no true gap away."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import permutations

from sidemark.deid.profile import listed
from sidemark.deid.reports.known import KnownIdentifiers
from sidemark.deid.reports.words import keys_of

_IN_DAYS = listed("delay interval wait waiting los stay duration time gap lag")
"""Without a unit, a heading with one of these words is taken to be in days."""
_FORWARD = listed("to until till after between bis hasta jusqu")
_BACKWARD = listed("since from before sedan seit desde depuis")
_PLAIN_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<whole>\d{1,6})(?:(?P<point>[.,])(?P<part>\d{1,9}))?"
)


def days_in_unit(words: Sequence[str], per_year: float | None) -> float | None:
    """Gives the length of an interval's unit, or None if the heading names no interval."""
    if per_year:
        return {12: 30.44, 52: 7, 365: 1, 8760: 1 / 24}.get(int(per_year))
    return None if _IN_DAYS.isdisjoint(words) else 1


def stretched(
    cell: str, words: Sequence[str], unit: float, days: dict[str, date], known: KnownIdentifiers
) -> str:
    """Adds what the time line adds between the interval's ends. `days` are the row's dates."""
    if not (number := _PLAIN_NUMBER.fullmatch(cell)):
        return cell
    value = float(f"{number['whole']}.{number['part'] or 0}")
    if not (ends := _ends(value * unit, words, unit, days, known)):
        return cell
    start, end = map(known.move, ends)
    if not start or not end:
        return ""
    if not (added := (end - start).days - (ends[1] - ends[0]).days):
        return cell
    longer = f"{value + added / unit:.{len(number['part'] or '')}f}"
    return number["sign"] + longer.replace(".", number["point"] or ".")


def _ends(
    length: float, words: Sequence[str], unit: float, days: dict[str, date], known: KnownIdentifiers
) -> tuple[date, date] | None:
    """Finds two dates that are this far apart, or else counts from the first exam."""
    between_events = not (_FORWARD | _BACKWARD).isdisjoint(words)
    exams = [("", day) for day in sorted(known.exam_days)] if between_events else []
    # Of several pairs that fit, days_to_surgery takes the one with surgery_date.
    named = sorted(days.items(), key=lambda each: set(keys_of(each[0])).isdisjoint(words))
    fitting = [
        (first, last)
        for (_, first), (_, last) in permutations([*named, *exams], 2)
        # A stay is often counted with both of its ends.
        if first < last and -max(unit, 1) < length - (last - first).days <= max(unit, 1)
    ]
    if fitting:
        return min(fitting, key=lambda pair: abs(length - (pair[1] - pair[0]).days))
    if not (days and exams and unit == 1 and length < 40_000):
        return None
    exam, span = exams[0][1], timedelta(length)
    return (exam, exam + span) if _BACKWARD.isdisjoint(words) else (exam - span, exam)
