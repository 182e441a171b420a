"""Stores random samples of automatic proposals: who checked them, and what a failure holds back.

A failure reaches the stored findings in the transaction that records it, and each new finding as it
is saved. So whatever reads findings need not know of samples.
"""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, func, select, true

from sidemark.laterality import wording
from sidemark.laterality.findings import Verdict
from sidemark.laterality.sides import Side
from sidemark.store.filters import Filters
from sidemark.store.schema import findings, sample_events, sampled, samples
from sidemark.store.sql import add_row, now


class SampleState(StrEnum):
    DRAWN = "drawn"
    PASSED = "passed"
    """It was signed off, and none of its images has been found wrong."""
    FAILED = "failed"
    EXPLAINED = "explained"
    """The cause of its failure is on record, and a new check has yet to show that it is gone."""
    LIFTED = "lifted"
    """It failed, and holds nothing back any more."""


@dataclass(frozen=True)
class SampleEvent:
    state: SampleState
    person: str
    note: str
    at: datetime


@dataclass(frozen=True)
class Sampled:
    location: str
    study_instance_uid: str
    sop_instance_uid: str
    side: Side
    wrong: bool = False
    """It is true once it was found wrong. Withdrawing that decision does not change this."""
    shown: bool | None = None
    """Says whether the site had a picture of it. It is None until it is checked there."""

    @property
    def purged(self) -> bool:
        """Says whether `purge` has erased which image it was. Only those have no study."""
        return not self.study_instance_uid


@dataclass(frozen=True)
class StoredSample:
    id: int
    population: int
    size: int  # less those of which the site had no picture
    wrong: int
    filters: Filters
    """It stands for every automatic proposal that fits these, whenever that was audited."""
    drawn_at: datetime
    checked_by: str | None
    checked_at: datetime | None
    history: tuple[SampleEvent, ...]

    @property
    def state(self) -> SampleState:
        if self.history:
            return self.history[-1].state
        return SampleState.PASSED if self.checked_by else SampleState.DRAWN

    @property
    def holds(self) -> bool:
        """Says whether it keeps what it stands for from being automatic."""
        return self.state in (SampleState.FAILED, SampleState.EXPLAINED)

    def as_json(self) -> dict[str, object]:
        return {
            "sample": self.id,
            "state": self.state,
            "population": self.population,
            "size": self.size,
            "wrong": self.wrong,
            "filters": {name: v for name, v in vars(self.filters).items() if v is not None},
            "drawn_at": self.drawn_at.isoformat(),
            "checked_by": self.checked_by,
            "history": [vars(event) | {"at": event.at.isoformat()} for event in self.history],
        }


def save_sample(
    db: Connection, population: int, filters: Filters, images: Sequence[Sampled]
) -> int:
    row = {"population": population, "filters": json.dumps(vars(filters)), "drawn_at": now()}
    sample_id = add_row(db, samples, row)
    for number, image in enumerate(images, 1):
        place = {"sample_id": sample_id, "number": number, "location": os.fsencode(image.location)}
        db.execute(sampled.insert(), vars(image) | place)
    return sample_id


def load_samples(db: Connection, which: ColumnElement[bool] = true()) -> dict[int, StoredSample]:  # noqa: B008
    """Gives the samples by their numbers, oldest first."""
    size = func.count().filter(func.coalesce(sampled.c.shown, true()) | sampled.c.wrong)
    counts = (size.label("size"), func.count().filter(sampled.c.wrong).label("wrong"))
    query = select(samples, *counts).join(sampled).where(which).group_by(samples.c.id)
    rows = db.execute(query.order_by(samples.c.id)).all()
    histories = defaultdict(list)
    for event in db.execute(select(sample_events).order_by(sample_events.c.id)) if rows else ():
        state, at = SampleState(event.state), event.at.replace(tzinfo=UTC)
        histories[event.sample_id].append(SampleEvent(state, event.person, event.note, at))
    return {
        row.id: StoredSample(
            id=row.id,
            population=row.population,
            size=row.size,
            wrong=row.wrong,
            filters=Filters(**json.loads(row.filters or "{}")),
            drawn_at=row.drawn_at.replace(tzinfo=UTC),
            checked_by=row.checked_by,
            checked_at=row.checked_at and row.checked_at.replace(tzinfo=UTC),
            history=tuple(histories[row.id]),
        )
        for row in rows
    }


def holding_samples(db: Connection) -> list[StoredSample]:
    """Gives the failed samples whose cause has not been dealt with."""
    latest = select(func.max(sample_events.c.id)).group_by(sample_events.c.sample_id)
    open_ = (sample_events.c.id.in_(latest), sample_events.c.state != SampleState.LIFTED)
    ids = db.scalars(select(sample_events.c.sample_id).where(*open_)).all()
    return list(load_samples(db, samples.c.id.in_(ids)).values()) if ids else []


def sampled_images(db: Connection, sample_id: int) -> list[Sampled]:
    """Gives a sample's images in the order in which they are numbered, from 1."""
    query = select(sampled).where(sampled.c.sample_id == sample_id).order_by(sampled.c.number)
    return [
        Sampled(
            os.fsdecode(row.location),
            row.study_instance_uid,
            row.sop_instance_uid,
            Side(row.side),
            row.wrong,
            row.shown,
        )
        for row in db.execute(query)
    ]


def automatic_ids(db: Connection, filters: Filters) -> Sequence[int]:
    """Gives the cases that are automatic, or would be but for a failed sample."""
    automatic = findings.c.automatic | findings.c.failed_sample.is_not(None)
    undecided = (findings.c.verdict == Verdict.MISSING, findings.c.status.is_(None))
    query = select(findings.c.file_id).where(automatic, *undecided, *filters.conditions())
    return db.scalars(query).all()


def record_shown(db: Connection, sample_id: int, number: int, *, shown: bool) -> None:
    its = (sampled.c.sample_id == sample_id, sampled.c.number == number)
    db.execute(sampled.update().where(*its).values(shown=shown))


def record_check(db: Connection, sample_id: int, person: str) -> None:
    checked = samples.update().where(samples.c.id == sample_id)
    db.execute(checked.values(checked_by=person, checked_at=now()))


def record_state(
    db: Connection, sample_id: int, state: SampleState, person: str, note: str
) -> None:
    row = {"sample_id": sample_id, "state": state, "person": person, "note": note, "at": now()}
    db.execute(sample_events.insert(), row)


def fail_samples(db: Connection, given: Mapping[str, Side | None], person: str) -> list[int]:
    """Fails each sample in which these decisions newly find an image wrong, and gives its number.

    `given` holds the side that a person gave each SOP Instance UID, or None for a rejection.
    """
    failed = set()
    for row in db.execute(select(sampled).where(~sampled.c.wrong)).all():
        if given.get(row.sop_instance_uid, row.side) != row.side:
            its = (sampled.c.sample_id == row.sample_id, sampled.c.number == row.number)
            db.execute(sampled.update().where(*its).values(wrong=True))
            failed.add(row.sample_id)
    for sample in load_samples(db, samples.c.id.in_(failed)).values():
        if sample.state is not SampleState.FAILED:
            record_state(db, sample.id, SampleState.FAILED, person, "")
    if failed:
        withhold(db, true())
    return sorted(failed)


def clear_wrong(db: Connection, sample_id: int) -> None:
    """Counts none of a sample's images as wrong, so that a later rejection fails it anew."""
    db.execute(sampled.update().where(sampled.c.sample_id == sample_id).values(wrong=False))


def withhold(db: Connection, among: ColumnElement[bool]) -> None:
    """Leaves to a person those of these automatic findings that a failed sample stands for."""
    for sample in holding_samples(db):
        its = (findings.c.automatic, among, *sample.filters.conditions())
        # They have only a few reasons between them, so one update for each is enough.
        for reason in db.scalars(select(findings.c.reason).where(*its).distinct()).all():
            new = wording.withheld(reason, f"sample {sample.id} failed its check")
            same = findings.update().where(*its, findings.c.reason == reason)
            db.execute(same.values(automatic=False, failed_sample=sample.id, reason=new))
