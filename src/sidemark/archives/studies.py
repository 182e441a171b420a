"""Finding every study of a period, in an archive that may cap its answers without saying so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from sidemark.archives.errors import RefusedError
from sidemark.archives.protocol import Level, Row
from sidemark.archives.queries import UID, Matches, Queries
from sidemark.archives.splitting import (
    Split,
    StudyQuery,
    by_date,
    by_start_of,
    by_time,
    repeats_capitals,
)

_BY_NAME = (by_start_of("PatientID"), by_start_of("AccessionNumber"))
_BY_ANYTHING = (by_date, by_time, *reversed(_BY_NAME))


@dataclass(frozen=True)
class Gap:
    """A period that may hold studies which were not listed."""

    since: date
    until: date
    cause: str


def find_studies(queries: Queries, since: date, until: date) -> Iterator[Row | Gap]:
    """A study may come more than once."""
    query = StudyQuery.between(since, until)
    return _period(queries, query, queries.ask(Level.STUDY, query.match()))


def _period(queries: Queries, query: StudyQuery, matches: Matches) -> Iterator[Row | Gap]:
    # Days make up a period exactly. They do not make up the archive, where a date can be blank.
    parts = by_date(query, matches.rows.values()) if "StudyDate" in query.match() else []
    if matches.doubtful and not parts:
        yield from _cross_check(queries, query, matches)
        return
    yield from matches.rows.values()
    for part in parts if matches.doubtful else ():
        try:
            answer = queries.ask(Level.STUDY, part.match())
        except RefusedError as error:
            yield Gap(part.first_day, part.last_day, str(error))
        else:
            yield from _period(queries, part, answer)


def _cross_check(queries: Queries, query: StudyQuery, matches: Matches) -> Iterator[Row | Gap]:
    """A search by time misses a study with no time, and one by name a study with no ID: do both."""
    capped, thorough = matches.cut_short, {}
    for splits in (_BY_ANYTHING, _BY_NAME):
        thorough[splits] = True
        for row in _sweep(queries, query, matches, splits):
            if row is None:
                thorough[splits] = False
            else:
                capped |= row.get(UID[Level.STUDY], "") not in matches.rows
                yield row
    if thorough[_BY_NAME] or (thorough[_BY_ANYTHING] and not capped):
        return
    count = f"{len(matches.rows):,}"
    if thorough[_BY_ANYTHING]:
        cause = f"answers stop at {count} studies, so one with no date or time would be missed"
    else:
        stop = "stop" if capped else "may stop"
        cause = f"answers {stop} at {count} studies, and no narrower query tells them apart"
    yield Gap(query.first_day, query.last_day, cause)


def _sweep(
    queries: Queries, query: StudyQuery, matches: Matches, splits: Sequence[Split]
) -> Iterator[Row | None]:
    """Every study that splitting reaches, and None wherever some may remain."""
    if not matches.doubtful or repeats_capitals(query, matches.rows.values()):
        yield from matches.rows.values()
        return
    unaccounted = dict(matches.rows)
    parts = next(filter(None, (split(query, matches.rows.values()) for split in splits)), [])
    for part in parts:
        try:
            answer = queries.ask(Level.STUDY, part.match())
        except RefusedError:
            parts = []
            break
        for row in _sweep(queries, part, answer, splits):
            unaccounted.pop((row or {}).get(UID[Level.STUDY], ""), None)
            yield row
    # Parts that lose a study which the whole showed can lose others.
    if unaccounted or not parts:
        yield from unaccounted.values()
        yield None
