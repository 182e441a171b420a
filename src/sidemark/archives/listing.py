"""Finds a period's studies, newest first, by splitting the queries that are capped or refused."""

import re
import string
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice, pairwise
from statistics import median_low

from sidemark.archives.protocol import Level, RefusedError, Row
from sidemark.archives.queries import UID, Matches, Queries

_ALL_SECONDS = range(24 * 60 * 60)
_CHARACTERS = string.digits + string.ascii_letters + "-_./:#"
_LONG_AGO, _FAR_OFF = date(1900, 1, 1), date(5000, 1, 1)
_EARLIEST = _LONG_AGO.toordinal()
_QUIET_SECOND = 3 * 3600 + 17 * 60 + 41
_RECENT_DAYS, _LONG_ANSWER = 7, 500
_NAMES = ("PatientID", "AccessionNumber")


@dataclass(frozen=True)
class Gap:
    """Names a period that may hold studies which were not listed."""

    since: date
    until: date
    cause: str


def find_studies(queries: Queries, since: date, until: date) -> Iterator[Row | Gap]:
    """Give each study of the period at least once, and a gap wherever some may be missing."""
    query = _Query.between(since, until)
    matches = _ask(queries, query)
    if matches.refusal and not _parts(queries, query, matches, _BY_ANYTHING):
        raise RefusedError(f"{matches.refusal} to a search for studies, however narrow")
    return _period(queries, query, matches)


def day_of(row: Row) -> date | None:
    found = re.fullmatch(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)", row.get("StudyDate", ""))
    try:
        return date(*map(int, found.groups())) if found else None
    except ValueError:
        return None


def moment_of(row: Row) -> str:
    """Give a text that sorts as the study's date and time do, and is empty if it has no date."""
    return f"{day} {row.get('StudyTime', '').replace(':', '')}" if (day := day_of(row)) else ""


def _newest_first(matches: Matches) -> list[Row]:
    return sorted(matches.rows.values(), key=moment_of, reverse=True)


@dataclass(frozen=True)
class _Query:
    days: range
    """The days are ordinals."""
    seconds: range = _ALL_SECONDS
    patterns: tuple[tuple[str, str], ...] = ()
    """Each keyword has a whole value, or its start and a star."""

    @classmethod
    def between(cls, first: date, last: date) -> "_Query":
        return cls(range(first.toordinal(), last.toordinal() + 1))

    @property
    def first_day(self) -> date:
        return date.fromordinal(self.days[0])

    @property
    def last_day(self) -> date:
        return date.fromordinal(self.days[-1])

    def match(self) -> dict[str, str]:
        first, last = (
            "" if day == open_end else day.isoformat().replace("-", "")
            for day, open_end in ((self.first_day, date.min), (self.last_day, date.max))
        )
        # Ranges of time overlap by an instant, so that no fraction of a second falls between.
        start, stop = (
            f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}" if second % 86400 else ""
            for second in (self.seconds.start, self.seconds.stop)
        )
        ranges = {"StudyDate": f"{first}-{last}", "StudyTime": f"{start}-{stop}"}
        return {key: text for key, text in ranges.items() if text != "-"} | dict(self.patterns)

    def with_pattern(self, keyword: str, pattern: str) -> "_Query":
        return replace(self, patterns=tuple((dict(self.patterns) | {keyword: pattern}).items()))

    def emptied_like(self, part: "_Query") -> "_Query":
        """Narrow this query by the same key as `part`, so far that next to nothing can match.

        An archive that refuses even that would refuse every part, however small.
        """
        if part.days != self.days:
            if self.days.stop <= _EARLIEST or self.days.start >= _tomorrow():
                # One that limits the length of a period would be asked for thousands of years.
                return replace(self, days=range(_FAR_OFF.toordinal(), date.max.toordinal() + 1))
            return replace(self, days=range(_EARLIEST + 1, _EARLIEST + 2))
        if part.seconds != self.seconds:
            return replace(self, seconds=range(_QUIET_SECOND, _QUIET_SECOND + 1))
        ((keyword, _),) = set(part.patterns) - set(self.patterns)
        start = dict(self.patterns).get(keyword, "").removesuffix("*")
        return self.with_pattern(keyword, f"{start}QZQ0*")


_Split = Callable[[_Query, Collection[Row] | None], list[_Query]]
"""Cuts a query by the rows of its answer, None if refused. It gives no parts if none would help."""


def _by_date(query: _Query, rows: Collection[Row] | None) -> list[_Query]:
    if rows is None:
        ends = [day for day in (_EARLIEST, _tomorrow()) if day in query.days[1:]]
        parts = _at(query.days, ends) if ends else _halves(query.days)
    else:
        parts = _cut(query.days, [day.toordinal() for day in map(day_of, rows) if day])
        # Long answers are slow, and halving thousands of years would take a dozen to reach today.
        recent = [day for day in (_tomorrow() - _RECENT_DAYS, _tomorrow()) if day in query.days[1:]]
        if parts and recent and len(rows) > _LONG_ANSWER:
            parts = _at(query.days, [*recent, *(part.start for part in parts)])
    return [replace(query, days=part) for part in reversed(parts)]


def _by_time(query: _Query, rows: Collection[Row] | None) -> list[_Query]:
    if rows is None:
        return [replace(query, seconds=part) for part in _halves(query.seconds)]
    times = (re.match(r"(\d\d):?(\d\d)?:?(\d\d)?", row.get("StudyTime", "")) for row in rows)
    seconds = (int(t[1]) * 3600 + int(t[2] or 0) * 60 + int(t[3] or 0) for t in times if t)
    within = [second for second in seconds if second < 86400 and second != query.seconds.stop]
    return [replace(query, seconds=part) for part in _cut(query.seconds, within)]


def _by_start_of(keyword: str) -> _Split:
    def split(query: _Query, rows: Collection[Row] | None) -> list[_Query]:
        patterns = dict(query.patterns)
        start = patterns.get(keyword, "*").removesuffix("*")
        values = {row[keyword] for row in rows or () if keyword in row}
        if rows is not None and len(values) < 2:
            return []
        if not all(value.upper().startswith(start.upper()) for value in values):
            return []
        if len(start) >= 64 or patterns.get(keyword) == start:
            return []
        # Orthanc searches its index for "_*" as for "*", and so calls even an empty answer capped.
        underscore = start or any(value.startswith("_") for value in values)
        longer = (f"{start}{each}*" for each in _CHARACTERS if each != "_" or underscore)
        return [query.with_pattern(keyword, each) for each in (start, *longer) if each]

    return split


_BY_NAME = tuple(map(_by_start_of, _NAMES))
_BY_ANYTHING = (_by_date, _by_time, *reversed(_BY_NAME))


def _ask(queries: Queries, query: _Query) -> Matches:
    return queries.ask(Level.STUDY, query.match())


def _parts(
    queries: Queries, query: _Query, matches: Matches, splits: Sequence[_Split]
) -> list[_Query]:
    """Cut the query by the first of the splits that can help."""
    for split in splits:
        parts = split(query, None if matches.refusal else matches.rows.values())
        if parts and not (matches.refusal and _ask(queries, query.emptied_like(parts[0])).refusal):
            return parts
    return []


def _period(queries: Queries, query: _Query, matches: Matches) -> Iterator[Row | Gap]:
    if not matches.doubtful:
        yield from _newest_first(matches)
        return
    # Days make up a period exactly. They do not make up the archive, where a date can be blank.
    dated = "StudyDate" in query.match()
    parts = _parts(queries, query, matches, [_by_date]) if dated or matches.refusal else []
    if not parts:
        yield from _cross_check(queries, query, matches)
        return
    for part in parts:
        answer = _ask(queries, part)
        yield from _period(queries, part, answer)
        lost = (day_of(row) for uid, row in matches.rows.items() if uid not in answer.rows)
        if not answer.doubtful and any(day and day.toordinal() in part.days for day in lost):
            cause = "the archive left out a study that it had just listed for a longer period"
            yield Gap(part.first_day, part.last_day, cause)
    yield from matches.rows.values()
    if not dated and not (yield from _all_of(_sweep(queries, query, matches, _BY_NAME))):
        cause = f"{matches.refusal}, so a study with no date would be missed"
        yield Gap(query.first_day, query.last_day, cause)


def _cross_check(queries: Queries, query: _Query, matches: Matches) -> Iterator[Row | Gap]:
    """Search both ways: by time misses a study with no time, and by name one with no ID."""
    capped, thorough, reached = matches.cut_short, {}, _Tally()
    for splits in (_BY_ANYTHING, _BY_NAME):
        thorough[splits] = True
        for row in _sweep(queries, query, matches, splits):
            if row is None:
                thorough[splits] = False
                continue
            capped |= row.get(UID[Level.STUDY], "") not in matches.rows
            if splits is _BY_ANYTHING:
                reached.add(row)
            yield row
    if thorough[_BY_NAME] or (thorough[_BY_ANYTHING] and not capped):
        return
    if _lacks_wildcards(queries, query, matches) and (
        yield from _page_through(queries, query, matches, reached.count)
    ):
        return
    stop = f"answers {'stop' if capped else 'may stop'} at {len(matches.rows):,} studies"
    if thorough[_BY_ANYTHING]:
        cause = f"{matches.refusal or stop}, so a study with no date or time would be missed"
    else:
        cause = f"{matches.refusal or stop}, and no narrower query lists them all"
    yield Gap(query.first_day, query.last_day, cause)


def _sweep(
    queries: Queries, query: _Query, matches: Matches, splits: Sequence[_Split]
) -> Iterator[Row | None]:
    """Give every study that splitting reaches, and None wherever some may remain."""
    if not matches.doubtful or _repeats_capitals(query, matches.rows.values()):
        yield from _newest_first(matches)
        return
    unaccounted, shown = dict(matches.rows), 0
    parts = _parts(queries, query, matches, splits)
    answers = queries.ask_each(Level.STUDY, [part.match() for part in parts])
    for number, (part, answer) in enumerate(zip(parts, answers, strict=True)):
        if answer.refusal and not number and _ask(queries, query.emptied_like(part)).refusal:
            parts = []  # it is the key that the archive refuses
            break
        if not number and _ignores_pattern(query, matches, part, answer):
            parts = []  # else every letter would be tried under every other key
            break
        for row in _sweep(queries, part, answer, splits):
            unaccounted.pop((row or {}).get(UID[Level.STUDY], ""), None)
            shown += 1
            yield row
    # Parts that lose a study which the whole showed can lose others. And a query that was refused
    # for its size has more studies than any that was answered.
    too_few = matches.refusal and shown < max(queries.longest[Level.STUDY], 1)
    if unaccounted or too_few or not parts:
        yield from unaccounted.values()
        yield None


def _all_of(sweep: Iterator[Row | None]) -> Generator[Row, None, bool]:
    """Pass on the studies of a sweep, and return whether it reached them all."""
    thorough = True
    for row in sweep:
        if row is None:
            thorough = False
        else:
            yield row
    return thorough


def _ignores_pattern(query: _Query, matches: Matches, part: _Query, answer: Matches) -> bool:
    """Say whether a new pattern left the answer as it was, although no study in it fits."""
    added = set(part.patterns) - set(query.patterns)
    unchanged = bool(answer.rows) and answer.rows.keys() == matches.rows.keys()
    return unchanged and any(
        not any(row.get(keyword, start).upper().startswith(start) for row in answer.rows.values())
        for keyword, start in ((key, text.removesuffix("*").upper()) for key, text in added)
    )


def _repeats_capitals(query: _Query, rows: Collection[Row]) -> bool:
    """Say whether the archive ignores case, so that the same query in capitals covers this one."""
    starts = ((keyword, pattern.removesuffix("*")) for keyword, pattern in query.patterns)
    return any(
        start != start.upper() and not value.startswith(start)
        for keyword, start in starts
        for row in rows
        if (value := row.get(keyword, "")).upper().startswith(start.upper())
    )


def _lacks_wildcards(queries: Queries, query: _Query, matches: Matches) -> bool:
    """Say whether the archive refuses or ignores a star, or takes it for a letter as Azure does."""
    for keyword in _NAMES:
        if value := next((row[keyword] for row in matches.rows.values() if keyword in row), None):
            rows = _ask(queries, query.with_pattern(keyword, f"{value}*")).rows.values()
            starts = (row.get(keyword, value).upper().startswith(value.upper()) for row in rows)
            return not (rows and all(starts))
    return False


def _page_through(
    queries: Queries, query: _Query, matches: Matches, reached: int
) -> Generator[Row, None, bool]:
    """List the studies page by page, and return whether nothing points to a cap.

    `reached` is how many dated studies narrower queries have shown.
    """
    listed, length, paged = _Tally(), 0, True
    try:
        for row in queries.page_through(query.match()):
            listed.add(row)
            length += 1
            yield row
    except RefusedError:
        length, paged = len(matches.rows), False
    if reached > (listed.count if paged else length) or (matches.cut_short and not paged):
        return False
    if "StudyDate" not in query.match():
        return paged
    # A longer answer shows that there is no cap at this length. If the archive has studies of
    # other dates and gives none, there is one.
    wider = _Query.between(min(query.first_day, _LONG_AGO), date.max)
    longer = _ask(queries, wider)
    if longer.refusal:  # if that is for its size, the archive does not cut answers short
        return not _ask(queries, _Query.between(_FAR_OFF, date.max)).refusal
    if len(longer.rows) > length or not paged:
        return len(longer.rows) > length
    with suppress(RefusedError):
        if any(islice(queries.page_through(wider.match()), length, length + 1)):
            return True
    others = range(wider.days.start, query.days.start), range(query.days.stop, wider.days.stop)
    answers = (_ask(queries, _Query(days)) for days in others if days)
    return not any(answer.rows or answer.refusal for answer in answers)


class _Tally:
    """Counts the studies that have a date. One that comes twice does so within its day."""

    def __init__(self) -> None:
        self.count = 0
        self._day: date | None = None
        self._of_the_day: set[str | None] = set()

    def add(self, row: Row) -> None:
        if (day := day_of(row)) is None:
            return
        if day != self._day:
            self._day, self._of_the_day = day, set()
        if (uid := row.get(UID[Level.STUDY])) not in self._of_the_day:
            self._of_the_day.add(uid)
            self.count += 1


def _tomorrow() -> int:
    return date.today().toordinal() + 1


def _cut(whole: range, seen: list[int]) -> list[range]:
    """Cut a range around the middle value, which is quick, and in half, which bounds the depth."""
    # A value from outside shows that the archive ignores this key.
    if len(whole) == 1 or not seen or any(value not in whole for value in seen):
        return []
    middle = median_low(seen)
    return _at(whole, [middle, middle + 1, whole[len(whole) // 2]])


def _halves(whole: range) -> list[range]:
    return _at(whole, [whole[len(whole) // 2]]) if len(whole) > 1 else []


def _at(whole: range, cuts: list[int]) -> list[range]:
    return [range(*ends) for ends in pairwise(sorted({whole.start, *cuts, whole.stop}))]
