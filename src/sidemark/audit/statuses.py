"""Keeping each finding's stored status in step with the decisions on its study."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from sidemark.audit.proposals import weigh_study
from sidemark.laterality.status import Status
from sidemark.store.cases import Case, study_of
from sidemark.store.connections import take_write_lock
from sidemark.store.evidence import Which, study_pages
from sidemark.store.facts import Fact, read_fact, save_fact
from sidemark.store.stations import load_stations
from sidemark.store.statuses import decided_among, has_decisions, save_statuses


def weigh_again(db: Connection, studies: Iterable[Sequence[Case]]) -> None:
    """After a change to their decisions, files or findings, in the same transaction."""
    stations, statuses = load_stations(db), {}
    for each in (each for study in studies for each in weigh_study(db, study, stations)):
        usual = Status.undecided(each.case.ruling.verdict, each.case.ruling.automatic)
        statuses[each.case.id] = None if each.status is usual else each.status
    save_statuses(db, statuses)


def weigh_decided(db: Connection, which: Which) -> None:
    """Those of these studies that have a decision."""
    if decided := decided_among(db, which):
        weigh_again(db, (study_of(db, file_id) for file_id in decided))


def weigh_upgraded(db: Connection) -> None:
    """Once, for decisions from before statuses were stored. Commits as it goes."""
    if read_fact(db, Fact.WEIGHED) is None:
        for page in study_pages(db, has_decisions()):
            take_write_lock(db)
            weigh_decided(db, page)
            db.commit()
        save_fact(db, Fact.WEIGHED, b"")
        db.commit()
