"""Removes all that Sidemark keeps of a patient or of some studies, and never touches a source.

The database holds no Patient ID, so files are asked too.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.spool import Task, is_queued, remove_unless_queued, ticket
from sidemark.common.workers import Progress, unwatched
from sidemark.dicom.attributes import first
from sidemark.dicom.files import read_header
from sidemark.errors import SettingError, UnreadableError
from sidemark.repair.originals import Originals
from sidemark.store import DEFAULT_DATABASE, purging
from sidemark.store.arrivals import storage_folder, studies_noted_for
from sidemark.store.connections import originals_folder, take_write_lock
from sidemark.store.database import ALONE, open_database
from sidemark.store.journal import WriteState
from sidemark.store.orders import purge_orders_without_images
from sidemark.store.purging import Study
from sidemark.store.rated import forget_deleted_images
from sidemark.store.scans import in_archive
from sidemark.store.sql import now

_AT_ONCE = 100
_MOST_DAYS = 36_500
_REMOVED = (
    "studies",
    "overruled",
    "images",
    "received_files",
    "originals",
    "repairs",
    "decisions",
    "alerts",
    "orders",
)
_KEPT = ("queued", "in_repair", "overruled")


@dataclass
class Purge:
    applied: bool
    unchecked: int
    """It counts images whose patient could not be told."""
    removed: Counter[str] = field(default_factory=Counter)
    """It counts what was removed, or would be. `repairs` are those that can no longer be undone."""
    kept: Counter[str] = field(default_factory=Counter)
    """It counts the studies that were kept, by the reason."""
    scrubbed: bool = False
    """It is true if no old copy of a removed row is left in the database's files."""

    @property
    def unfinished(self) -> bool:
        """Say whether running it again later would remove more."""
        return self.applied and bool(
            self.kept["queued"] or self.kept["in_repair"] or not self.scrubbed
        )

    def as_json(self) -> dict[str, object]:
        return vars(self) | {
            "removed": {name: self.removed[name] for name in _REMOVED},
            "kept": {name: self.kept[name] for name in _KEPT},
        }


def purge(
    db: str | Path = DEFAULT_DATABASE,
    *,
    patient: str | None = None,
    accessions: str | Iterable[str] = (),
    studies: str | Iterable[str] = (),
    older_than: float | None = None,
    apply: bool = False,
    progress: Progress = unwatched,
) -> Purge:
    """Remove what is kept of whole studies, or without `apply` only count it.

    They are those of a Patient ID and those named, or else those idle for `older_than` days.

    Returns the counts `removed` and `kept`, as `purge --json` prints them.
    """
    wanted = _Request(
        None if patient is None else _given(patient, "patient ID"),
        _each_given(accessions, "accession number"),
        _each_given(studies, "study UID"),
    )
    if bool(wanted.patient or wanted.accessions or wanted.studies) == (older_than is not None):
        raise SettingError("purge takes a patient, accession numbers or studies, or else an age")
    if older_than is not None and not 0 <= older_than <= _MOST_DAYS:
        raise SettingError(f"older_than must be from 0 to {_MOST_DAYS:,} days")

    with open_database(db, write=apply, roles=ALONE) as connection:
        originals = originals_folder(connection)
        if older_than is None:
            found = _find_studies(connection, wanted, originals, progress)
        else:
            idle = purging.idle_studies(connection, now() - timedelta(older_than))
            found = _Matches(set(idle), set(), 0)
        result = Purge(apply, found.unchecked, kept=Counter(queued=len(found.unjudged)))
        chosen = list(found.studies - found.unjudged)
        for start in range(0, len(chosen), _AT_ONCE):
            batch = set(chosen[start : start + _AT_ONCE])
            _purge_batch(
                connection, batch, Originals(originals), result, by_age=older_than is not None
            )
            progress("Purging" if apply else "Counting", start + len(batch), len(chosen))
        since = None if older_than is None else now() - timedelta(older_than)
        result.removed["orders"] += purge_orders_without_images(
            connection, wanted.patient, wanted.accessions, since, apply=apply
        )
        if apply:
            if older_than is not None:
                forget_deleted_images(connection, f"{now() - timedelta(older_than):%Y-%m-%d}")
            purging.delete_empty_audits(connection)
            connection.commit()
            result.scrubbed = purging.scrub(connection)
    return result


@dataclass(frozen=True)
class _Request:
    """Names what to purge. A study needs to fit only one of the fields."""

    patient: str | None
    accessions: frozenset[str]
    studies: frozenset[str]


@dataclass(frozen=True)
class _Matches:
    studies: set[Study]
    unjudged: set[Study]
    """These among them have an object that has arrived, and has no row yet."""
    unchecked: int
    """It counts images whose patient cannot be told: they are in an archive, gone or unreadable."""


@dataclass(frozen=True)
class _Identity:
    study: Study
    patient: str
    accession: str


def _find_studies(
    db: Connection, wanted: _Request, originals: Path, progress: Progress
) -> _Matches:
    # First, so that an object that is judged meanwhile is found by its row.
    unjudged = {study for path in _unjudged(db) if (study := _if_wanted(path, wanted))}
    studies = unjudged | purging.known_studies(db, wanted.studies)
    if wanted.accessions:
        studies |= purging.studies_with_accession(db, wanted.accessions)
    if wanted.patient is None:
        return _Matches(studies, unjudged, 0)

    studies |= studies_noted_for(db, wanted.patient)
    studies |= {study for path in originals.glob("*/*.dcm") if (study := _if_wanted(path, wanted))}
    unchecked = 0
    for done, (study, location) in enumerate(purging.places_without_patient(db)):
        progress("Reading the headers of audited files", done, None)
        if study in studies:
            continue
        whose = None if in_archive(location) else _identify(Path(location))
        # The path may have been given to another patient's file since the audit.
        if whose is None or whose.study != study:
            unchecked += 1
        elif whose.patient == wanted.patient:
            studies.add(study)
    return _Matches(studies, unjudged, unchecked)


def _identify(path: Path) -> _Identity | None:
    try:
        ds = read_header(path)
    except UnreadableError:
        return None
    study = first(ds, "StudyInstanceUID") or os.fsencode(path)
    return _Identity(study, first(ds, "PatientID"), first(ds, "AccessionNumber"))


def _if_wanted(path: Path, wanted: _Request) -> Study | None:
    whose = _identify(path)
    fits = whose and (
        whose.patient == wanted.patient
        or whose.accession in wanted.accessions
        or whose.study in wanted.studies
    )
    return whose.study if whose and fits else None


def _unjudged(db: Connection) -> Iterator[Path]:
    if storage := storage_folder(db):
        kept = storage.glob("objects/*/*.dcm")
        yield from (path for path in kept if ticket(path, Task.JUDGE).exists())


def _purge_batch(
    db: Connection, studies: set[Study], originals: Originals, result: Purge, *, by_age: bool
) -> None:
    """Remove files before rows, so that a purge that is cut short can find the rest again."""
    if result.applied:
        take_write_lock(db)
    received = purging.received_files(db, studies)
    overruled = purging.overruled(db, studies)
    obstacles = {
        "queued": {study for study, path in received if is_queued(path)},
        "in_repair": purging.in_mid_repair(db, studies),
        "overruled": overruled if by_age else set(),
    }
    for reason, kept in obstacles.items():
        result.kept[reason] += len(kept & studies)
        studies -= kept

    for study, path in received:
        if study in studies and path.exists():
            if result.applied and not remove_unless_queued(path):  # it has just come again
                result.kept["queued"] += 1
                studies.remove(study)
            else:
                result.removed["received_files"] += 1
    entries = purging.journal_entries(db, studies)
    kept_originals = {path for entry in entries if (path := originals.path(entry)).exists()}
    result.removed.update(
        purging.count_rows(db, studies),
        studies=len(studies),
        overruled=len(overruled & studies),
        originals=len(kept_originals),
        orders=purging.purge_orders(db, studies, apply=result.applied),
        repairs=sum(entry.state is WriteState.WRITTEN for entry in entries),
    )
    if result.applied:
        for path in kept_originals:
            path.unlink()
        if not by_age:
            purging.forget_views(db, studies)
        purging.delete_rows(db, studies)
        db.commit()


def _each_given(values: str | Iterable[str], what: str) -> frozenset[str]:
    return frozenset(
        _given(each, what) for each in ([values] if isinstance(values, str) else values)
    )


def _given(value: str, what: str) -> str:
    """Refuse an empty value, as from an unset shell variable: it fits any image that lacks one."""
    if not value.strip() or not value.isprintable():
        raise SettingError(f"the {what} is empty, or holds a character that cannot be printed")
    return value.strip()
