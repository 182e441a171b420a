"""Stores the versions of a site's profile. None is ever changed: the latest one is in use."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, func, select

from sidemark.laterality.site import Profile, ProposedRule, SiteRule
from sidemark.store.schema import Fact, features, files, profiles, read_fact, save_fact, trials
from sidemark.store.sql import add_row, is_id, now

LATEST_VERSION = select(func.max(profiles.c.id)).scalar_subquery()


@dataclass(frozen=True)
class ProfileVersion:
    number: int
    at: datetime
    person: str | None  # None for one that `learn` adopted
    change: str  # in a sentence

    def as_json(self) -> dict[str, object]:
        at = self.at.isoformat()
        return {"version": self.number, "at": at, "by": self.person, "change": self.change}


def latest_version(db: Connection) -> int:
    """Gives 0 while Sidemark is as shipped."""
    return db.scalar(select(LATEST_VERSION)) or 0


def load_profile(db: Connection, version: int | None = None) -> Profile | None:
    """Gives a version, or else the one in use. Gives None if there is none."""
    which = profiles.c.id == LATEST_VERSION if version is None else is_id(profiles.c.id, version)
    content = db.scalar(select(profiles.c.content).where(which))
    return _decoded(content) if content else None


def save_profile(db: Connection, profile: Profile, change: str, person: str | None = None) -> int:
    content = json.dumps(asdict(profile), separators=(",", ":"))
    row = {"content": content, "change": change, "person": person, "at": now()}
    return add_row(db, profiles, row | {"id": latest_version(db) + 1})


def profile_versions(db: Connection) -> list[ProfileVersion]:
    rows = db.execute(select(*profiles.c["id", "at", "person", "change"]).order_by(profiles.c.id))
    return [ProfileVersion(id_, at.replace(tzinfo=UTC), by, change) for id_, at, by, change in rows]


def note_learning(db: Connection, proposed: Iterable[ProposedRule]) -> None:
    """Keeps the rules that `learn` proposes, and what it had to learn from."""
    note = {"proposed": list(map(vars, proposed)), **_material(db)}
    save_fact(db, Fact.LEARNING, json.dumps(note).encode())


def load_proposed(db: Connection) -> list[ProposedRule]:
    stored = json.loads(read_fact(db, Fact.LEARNING) or "{}").get("proposed", [])
    return [ProposedRule(**each | {"rule": SiteRule(each["rule"])}) for each in stored]


def has_more_to_learn(db: Connection) -> bool:
    """Says whether `learn` has never run, or would now have another model or far more images."""
    if not (stored := read_fact(db, Fact.LEARNING)):
        return True
    then, material = json.loads(stored), _material(db)
    return bool(material["reader"] != then["reader"] or material["images"] > 1.5 * then["images"])


def _material(db: Connection) -> dict[str, Any]:
    read = select(files.c.examined_with).join(features).where(files.c.examined_with.is_not(None))
    return {
        "reader": db.scalar(read.order_by(features.c.file_id.desc()).limit(1)),
        "images": db.scalar(select(func.count()).select_from(trials).where(~trials.c.written)),
    }


@lru_cache(2)
def _decoded(content: str) -> Profile:
    from pydantic import TypeAdapter  # slow to load, and of no use to a site without a profile

    return TypeAdapter(Profile).validate_python(json.loads(content))
