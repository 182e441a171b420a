"""Keeps the studies that an archive has listed and its audit has yet to take, newest first."""

import json
import sqlite3
from collections.abc import Container
from time import monotonic

from sidemark.archives.listing import moment_of
from sidemark.archives.remote import Study
from sidemark.errors import OutputError

_FRESH_SECONDS = 600


class Backlog:
    """Holds millions in SQLite's own temporary file, which has no name and is its owner's alone."""

    def __init__(self) -> None:
        self.total = 0
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(
            """CREATE TABLE studies (uid TEXT PRIMARY KEY, moment, listed, at, taken DEFAULT 0);
            CREATE INDEX waiting ON studies (taken, moment);
            PRAGMA journal_mode = OFF"""
        )

    def add(self, study: Study | str) -> None:
        """Adds a listed study, or one known by its UID alone, unless it has been added."""
        uid, row = (study, None) if isinstance(study, str) else (study.uid, study.listed)
        values = uid, moment_of(row or {}), json.dumps(row), monotonic()
        adding = "INSERT OR IGNORE INTO studies VALUES (?, ?, ?, ?, 0)"
        self.total += self._execute(adding, *values).rowcount

    def take(self, unless: Container[str]) -> tuple[str, Study | str, str] | None:
        """Gives the newest study's UID, the study as `Archive.contents` takes it, and its day."""
        newest = "SELECT * FROM studies WHERE taken = 0 ORDER BY moment DESC LIMIT 1"
        if not (found := self._execute(newest).fetchone()) or found[0] in unless:
            return None
        uid, moment, listed, at, _ = found
        self._execute("UPDATE studies SET taken = 1 WHERE uid = ?", uid)
        row, stale = json.loads(listed), monotonic() - at > _FRESH_SECONDS
        return uid, Study(uid, row, stale) if row else uid, moment[:10]

    def start_again(self) -> int:
        """Puts back all that were taken, and gives how many."""
        return self._execute("UPDATE studies SET taken = 0 WHERE taken = 1").rowcount

    def close(self) -> None:
        self._db.close()

    def _execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._db.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise OutputError(f"cannot keep a temporary list of the studies: {error}") from None
