"""Lets a person list the stations, clear a hold, and put one back."""

from pathlib import Path

from sidemark.common.text import printable
from sidemark.errors import StoreError
from sidemark.findings.judging import judge_all
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.database import open_database
from sidemark.store.stations import Station, find_station, load_stations, record_event


def list_stations(db: str | Path = DEFAULT_DATABASE) -> list[Station]:
    """List the stations, with their counts of sides and their holds.

    Each has a `name`, a `tally`, `held` and a `history`.
    """
    with open_database(db) as connection:
        return list(load_stations(connection).values())


def clear_station(
    name: str, *, by: str, note: str = "", db: str | Path = DEFAULT_DATABASE
) -> Station:
    """Lift a station's hold, as `by` has checked its markers, and judge its images again.

    Returns the station.
    """
    return _decide(db, name, by, note, held=False)


def hold_station(
    name: str, *, by: str, note: str = "", db: str | Path = DEFAULT_DATABASE
) -> Station:
    """Stop automatic proposals from a station until it is cleared.

    Returns the station.
    """
    return _decide(db, name, by, note, held=True)


def _decide(db: str | Path, name: str, person: str, note: str, *, held: bool) -> Station:
    if not person.strip():
        raise StoreError("a decision on a station needs the name of the person who made it")
    with open_database(db, write=True) as connection:
        station = find_station(connection, name)
        if station.held == held:
            raise StoreError(f"'{station.label}' is {'already' if held else 'not'} on hold")
        record_event(connection, station, held=held, person=printable(person), note=printable(note))
        judge_all(connection)
        return load_stations(connection)[station.name]
