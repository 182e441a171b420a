"""Narrows a fix, a review, a sample or a page to some of the images."""

from dataclasses import dataclass
from datetime import date
from typing import Self

from sqlalchemy import ColumnElement, func

from sidemark.common.text import period, printable
from sidemark.store.cases import Case
from sidemark.store.schema import ACCESSION_KEY, findings
from sidemark.store.stations import NO_NAME


@dataclass(frozen=True)
class Filters:
    """Says which images are meant. A field that is None lets all through."""

    station: str | None = None
    body_part: str | None = None
    since: str | None = None
    until: str | None = None
    """Both are study dates as YYYY-MM-DD, and included. An image with no date fits neither."""
    accession_number: str | None = None
    """In a query, letter case and leading zeros make no difference to it."""

    @classmethod
    def of(
        cls,
        since: date | str | None = None,
        until: date | str | None = None,
        station: str | None = None,
        body_part: str | None = None,
        accession_number: str | None = None,
    ) -> Self:
        """Makes filters from what a user typed. Raises `SettingError` for a wrong date."""
        first, last = period(since, until)
        days = (first.isoformat() if since else None, last.isoformat() if until else None)
        return cls(station, body_part and body_part.upper(), *days, accession_number)

    def conditions(self) -> list[ColumnElement[bool]]:
        """Gives the filters as conditions on `findings`."""
        day, names = findings.c.study_date, ("station", "body_part")
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        number = self.accession_number
        return [
            *(findings.c[name] == value for name, value in given.items()),
            *([] if number is None else [func.ltrim(func.upper(number), "0") == ACCESSION_KEY]),
            *([day >= self.since] if self.since else []),
            *([day > "", day <= self.until] if self.until else []),
        ]

    def matches(self, case: Case) -> bool:
        """Says whether an image fits. Here a station may also be as `stations list` shows it."""
        day, station = case.header.study_date, case.header.station
        return (
            day >= (self.since or "")
            and (self.until is None or "" < day <= self.until)
            and self.station in (None, station, printable(station or NO_NAME))
            and self.body_part in (None, case.body_part)
            and self.accession_number in (None, case.header.accession_number)
        )

    def covers(self, other: Self) -> bool:
        """Says whether every image that fits the other filters fits these too."""
        return (
            self.station in (None, other.station)
            and self.body_part in (None, other.body_part)
            and self.accession_number in (None, other.accession_number)
            and (self.since or "") <= (other.since or "")
            and (self.until is None or (other.until is not None and other.until <= self.until))
        )

    def as_request(self) -> dict[str, object]:
        """Gives the fields that a run of `fix` stores, by which an interrupted one is resumed."""
        return {name: getattr(self, name) for name in ("station", "body_part", "since", "until")}
