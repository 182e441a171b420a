"""Stores each station's count of sides, and the record of its holds."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from sidemark.common.text import printable
from sidemark.errors import StoreError
from sidemark.laterality.sides import Side
from sidemark.laterality.study import Tally
from sidemark.store.evidence import FileFilter
from sidemark.store.schema import Fact, files, read_fact, station_events, stations, votes
from sidemark.store.sql import now, upsert

NO_NAME = "(no name)"
"""Stands for the station of images that name none."""


@dataclass(frozen=True)
class StationEvent:
    held: bool  # True for a hold and False for its clearing
    side: Side | None
    person: str | None  # None when the audit itself placed the hold
    note: str
    at: datetime


@dataclass(frozen=True)
class Station:
    name: str  # empty for images that name no station
    tally: Tally
    history: tuple[StationEvent, ...]

    @property
    def held(self) -> bool:
        return bool(self.history) and self.history[-1].held

    @property
    def proven(self) -> bool:
        """Says whether its count so far, or a person who cleared it, rules out a fixed letter."""
        return self.tally.shows_both_sides or (bool(self.history) and not self.held)

    @property
    def label(self) -> str:
        return self.name or NO_NAME

    def as_json(self) -> dict[str, object]:
        return {
            "station": self.name,
            "left_studies": self.tally.left,
            "right_studies": self.tally.right,
            "held": self.held,
            "history": [vars(event) | {"at": event.at.isoformat()} for event in self.history],
        }


def load_stations(db: Connection) -> dict[str, Station]:
    tallies = {
        row.name: Tally(row.left_studies, row.right_studies) for row in db.execute(select(stations))
    }
    histories: dict[str, list[StationEvent]] = {name: [] for name in tallies}
    for row in db.execute(select(station_events).order_by(station_events.c.id)):
        side, at = Side(row.side) if row.side else None, row.at.replace(tzinfo=UTC)
        event = StationEvent(row.held, side, row.person, row.note, at)
        histories.setdefault(row.station, []).append(event)
    return {
        name: Station(name, tallies.get(name, Tally()), tuple(history))
        for name, history in sorted(histories.items())
    }


def latest_event(db: Connection) -> int | None:
    """Gives a number that changes with each hold and each clearing, whichever process makes it."""
    event: int | None = db.scalar(select(func.max(station_events.c.id)))
    return event


def replace_votes(
    db: Connection, which: FileFilter, cast: Iterable[tuple[int, str, Side | None]]
) -> None:
    """Replaces these files' votes. Each is a file's id, its station, and its study's side there."""
    db.execute(votes.delete().where(votes.c.file_id.in_(select(files.c.id).where(which))))
    if rows := [dict(zip(votes.c.keys(), vote, strict=True)) for vote in cast]:
        db.execute(votes.insert(), rows)


def tally_votes(db: Connection) -> None:
    sides = (func.count().filter(votes.c.side == side) for side in (Side.LEFT, Side.RIGHT))
    tallies = select(votes.c.station, *sides).group_by(votes.c.station)
    db.execute(stations.delete())
    db.execute(stations.insert().from_select(stations.c.keys(), tallies))


def save_tally(db: Connection, name: str, tally: Tally) -> None:
    upsert(db, stations, {"name": name, "left_studies": tally.left, "right_studies": tally.right})


def record_event(
    db: Connection, station: Station, *, held: bool, person: str | None = None, note: str = ""
) -> None:
    side = station.tally.implausible_side
    row = {"station": station.name, "held": held, "side": side, "person": person, "note": note}
    db.execute(station_events.insert(), row | {"at": now()})


def proven_stations(db: Connection) -> set[str]:
    """Gives the stations that were proven when all were last counted."""
    return set(json.loads(read_fact(db, Fact.PROVEN) or "[]"))


def held_stations(db: Connection) -> set[str]:
    return {name for name, station in load_stations(db).items() if station.held}


def find_station(db: Connection, name: str) -> Station:
    known = load_stations(db)
    # A name that holds control characters can only be typed as it is shown.
    shown = {printable(station.label): station for station in known.values()}
    if (station := known.get(name) or shown.get(name)) is None:
        raise StoreError(f"no station is called '{name}': see `sidemark stations list`")
    return station
