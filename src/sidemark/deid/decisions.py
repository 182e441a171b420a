"""Keeps, beside the key, what people have decided about images, reports, words and patients.

Decisions follow the content and not the file, so they hold in every later run with that key.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from sidemark.deid.doubts import Outline
from sidemark.deid.keys import Key, KeyFileError
from sidemark.deid.reports.cleaned import SiteWords

_FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE key (fingerprint TEXT NOT NULL);
CREATE TABLE decisions (content TEXT PRIMARY KEY, uid TEXT, release INTEGER, decision TEXT);
CREATE INDEX decisions_by_uid ON decisions (uid);
CREATE TABLE words (word TEXT PRIMARY KEY, keep INTEGER, person TEXT, at TEXT);
CREATE TABLE withdrawn (patient TEXT PRIMARY KEY, person TEXT, at TEXT);
CREATE TABLE placed (
    folder BLOB, name TEXT, content TEXT, uid TEXT, removed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE INDEX removed_by_content ON placed (content) WHERE removed;
CREATE INDEX removed_by_uid ON placed (uid) WHERE removed;
PRAGMA user_version = {_FORMAT};
"""

Place = tuple[int, ...]
"""A box in an image, or the start and end of a span in a report."""


def timestamp() -> str:
    return datetime.now(UTC).isoformat()


@dataclass(frozen=True)
class Decision:
    """Holds a person's decision on one image or report."""

    release: bool
    person: str
    removed: tuple[Place, ...] = ()  # of its doubts
    kept: tuple[Place, ...] = ()
    by_hand: tuple[Place, ...] = ()
    spared: tuple[Outline, ...] = ()  # side letters within what is `removed`
    at: str = field(default_factory=timestamp)


class Settled(NamedTuple):
    what: str  # a word, or a patient's pseudonym
    keep: bool
    person: str
    at: str


_DECISION = TypeAdapter(Decision)


class Decisions:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def of(self, content: str, uid: str = "") -> Decision | None:
        """Gives the decision on this content, or else the withholding of another copy's UID."""
        query = """SELECT decision FROM decisions WHERE content = ?1 OR (uid = ?2 AND NOT release)
            ORDER BY content != ?1"""
        row = self.database.execute(query, (content, uid or None)).fetchone()
        return _DECISION.validate_json(row[0]) if row else None

    def record(self, content: str, uid: str, decision: Decision) -> None:
        row = (content, uid, decision.release, json.dumps(vars(decision)))
        self.database.execute("INSERT OR REPLACE INTO decisions VALUES (?, ?, ?, ?)", row)

    def words(self) -> list[Settled]:
        rows = self.database.execute("SELECT * FROM words ORDER BY at DESC, word")
        return [Settled(word, bool(keep), *rest) for word, keep, *rest in rows]

    def site_words(self) -> SiteWords:
        words = self.words()
        return SiteWords(*(frozenset(w.what for w in words if w.keep is k) for k in (True, False)))

    def keeps(self, word: str) -> bool | None:
        """Tells whether a word is to be kept, or gives None if it is not settled."""
        row = self.database.execute("SELECT keep FROM words WHERE word = ?", (word,)).fetchone()
        return bool(row[0]) if row else None

    def settle(self, word: str, keep: bool, person: str) -> None:
        row = (word, keep, person, timestamp())
        self.database.execute("INSERT OR REPLACE INTO words VALUES (?, ?, ?, ?)", row)

    def withdrawn(self) -> list[Settled]:
        rows = self.database.execute("SELECT * FROM withdrawn ORDER BY at DESC")
        return [Settled(patient, False, *rest) for patient, *rest in rows]

    def is_withdrawn(self, patient: str) -> bool:
        query = "SELECT 1 FROM withdrawn WHERE patient = ?"
        return bool(self.database.execute(query, (patient,)).fetchone())

    def keeps_out(self, name: Path, sop_instance_uid: str) -> bool:
        """Tells whether a person has withheld this file of an output, or withdrawn its patient."""
        decision = self.of("", f"{name.parent}/{sop_instance_uid}")
        return self.is_withdrawn(name.parts[0]) or bool(decision and not decision.release)

    def withdraw(self, patient: str, person: str) -> None:
        row = (patient, person, timestamp())
        self.database.execute("INSERT OR IGNORE INTO withdrawn VALUES (?, ?, ?)", row)

    def reinstate(self, patient: str) -> None:
        self.database.execute("DELETE FROM withdrawn WHERE patient = ?", (patient,))


@contextmanager
def open_decisions(key: Key) -> Iterator[Decisions]:
    """Opens `KEY.decisions.db`, and saves it at the end. Hold the key's lock to change it."""
    path = key.beside("decisions.db")
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path)) as database:
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                raise KeyFileError(f"{path} was made by a later Sidemark")
            if not version:
                named = f"INSERT INTO key VALUES ('{key.fingerprint}');"
                database.executescript(f"{_TABLES} {named} COMMIT;")
            owner = database.execute("SELECT fingerprint FROM key").fetchone()
        except sqlite3.DatabaseError as error:
            raise KeyFileError(f"cannot use the decisions in {path}: {error}") from None
        if owner != (key.fingerprint,):
            raise KeyFileError(f"{path} belongs to another key: restore that key, or move it away")
        with database:
            yield Decisions(database)
