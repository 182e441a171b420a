"""The few things that a database records about itself."""

from enum import StrEnum

from sqlalchemy import Connection, select

from sidemark.store.schema import facts
from sidemark.store.sql import upsert


class Fact(StrEnum):
    RULES = "rules"
    """A digest of the code that made every finding that is not marked as stale."""
    HOLDS = "holds"
    """The last station event that those findings heed."""
    WEIGHED = "weighed"
    """Present once the findings have a status for every decision."""
    SIDE_FOLDER = "side_folder"
    """For a server, what lies beside an SQLite file."""


def read_fact(db: Connection, name: Fact) -> bytes | None:
    value: bytes | None = db.scalar(select(facts.c.value).where(facts.c.name == name))
    return value


def save_fact(db: Connection, name: Fact, value: bytes) -> None:
    upsert(db, facts, {"name": name, "value": value})
