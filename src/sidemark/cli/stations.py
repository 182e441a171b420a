"""`sidemark stations`."""

from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.cli.options import DATABASE, Database, Json, Person
from sidemark.cli.terminal import print_json, say

if TYPE_CHECKING:
    from sidemark.store.stations import Station

app = typer.Typer(no_args_is_help=True, help="See, clear or place holds on X-ray stations.")

Name = Annotated[str, typer.Argument(metavar="STATION", help="As `stations list` shows it.")]
Note = Annotated[str, typer.Option("--note", metavar="TEXT", help="Why, for the record.")]


@app.command("list")
def list_(db: Database = DATABASE, json: Json = False) -> None:
    """Show each station's count of sides, and its holds."""
    stations = sidemark.list_stations(db)
    for station in stations:
        if json:
            print_json(station.as_json())
        else:
            _describe(station)
    if not stations:
        say("No limb images have been audited into this database.", aside=json)


@app.command()
def clear(name: Name, by: Person, note: Note = "", db: Database = DATABASE) -> None:
    """Lift a hold, once you have seen that the station's letters are real markers."""
    _describe(sidemark.clear_station(name, by=by, note=note, db=db))


@app.command()
def hold(name: Name, by: Person, note: Note = "", db: Database = DATABASE) -> None:
    """Make nothing from a station automatic until it is cleared."""
    _describe(sidemark.hold_station(name, by=by, note=note, db=db))


def _describe(station: "Station") -> None:
    state = "ON HOLD" if station.held else "not on hold"
    tally = station.tally
    say(f"{station.label}: {state}; studies that read left {tally.left:,}, right {tally.right:,}")
    for event in station.history:
        what = f"{'held' if event.held else 'cleared'} by {event.person or 'the audit'}"
        say(f"  {event.at:%Y-%m-%d %H:%M} UTC  {what}" + (f": {event.note}" if event.note else ""))
