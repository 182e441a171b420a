"""All the stored evidence to findings, one study at a time."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator

from sqlalchemy import Connection

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Finding
from sidemark.laterality.header import HeaderFacts
from sidemark.laterality.sides import Side
from sidemark.laterality.stations import Tally, station_votes
from sidemark.laterality.study import judge_study
from sidemark.laterality.votes import StudyRule
from sidemark.store.connections import take_write_lock
from sidemark.store.evidence import (
    StoredImage,
    Which,
    keep_study_rule,
    load_studies,
    studies_with_gaps,
    study_pages,
)
from sidemark.store.findings import replace_findings
from sidemark.store.stations import Station, load_stations, record_event, replace_tallies

_UNLISTED = Evidence(HeaderFacts(), error="the archive did not list it")
"""Stands in a study for whatever is missing from it, as a file that cannot be read."""
Votes = defaultdict[str, Counter[Side | None]]
"""For each station, how many of its studies read each side."""


def judge_all(db: Connection, finishing: int | None = None, rule: StudyRule | None = None) -> None:
    """Commits as it goes, so that the service is never kept waiting.

    `finishing` is the scan that the caller will then mark as finished, and `rule` is for its
    studies. Other studies keep theirs.
    """
    db.commit()
    votes = count_votes(study for page in study_pages(db) for study in load_studies(db, page))
    replace_tallies(db, {name: Tally(n[Side.LEFT], n[Side.RIGHT]) for name, n in votes.items()})
    place_holds(db, load_stations(db).values())  # first, because they decide what is automatic
    db.commit()
    for page in study_pages(db):
        if finishing:
            keep_study_rule(db, page, finishing, rule)
        judge_studies(db, page, finishing)
        db.commit()


def judge_studies(db: Connection, which: Which, finishing: int | None) -> list[tuple[int, Finding]]:
    """Replace the findings of whole studies, and give them by file. The caller commits."""
    take_write_lock(db)
    held = {name for name, station in load_stations(db).items() if station.held}
    partial = studies_with_gaps(db, which)
    studies = load_studies(db, which)
    judged = [each for study in studies for each in _judge(study, held, partial, finishing)]
    replace_findings(db, which, judged)
    return judged


def count_votes(studies: Iterable[list[StoredImage]]) -> Votes:
    counts: Votes = defaultdict(Counter)
    for study in studies:
        images = [image.evidence for image in study if image.evidence.in_scope]
        votes = station_votes(images)
        for name in {image.header.station for image in images}:
            counts[name][votes.get(name)] += 1
    return counts


def place_holds(db: Connection, stations: Iterable[Station]) -> list[Station]:
    """Gives those of them that it put on hold."""
    placed = []
    for station in stations:
        cleared = station.history[-1].side if station.history else None
        if not station.held and station.tally.calls_for_hold(cleared):
            record_event(db, station, held=True)
            placed.append(station)
    return placed


def _judge(
    study: list[StoredImage], held: Container[str], partial: Container[str], finishing: int | None
) -> Iterator[tuple[int, Finding]]:
    """A study may be split over audited folders, and one folder may be a copy of another.

    So each folder's images are judged with those of the others, less the copies of its own.
    An interrupted audit's images are witnesses only: the rest of their study may be unread.
    """
    unlisted = [_UNLISTED] * any(i.evidence.header.study_instance_uid in partial for i in study)
    for scan_id in {
        image.scan_id for image in study if image.scan_finished or image.scan_id == finishing
    }:
        own = [image for image in study if image.scan_id == scan_id]
        uids = {image.evidence.header.sop_instance_uid for image in own} - {""}
        others = [
            image
            for image in study
            if image.scan_id != scan_id and image.evidence.header.sop_instance_uid not in uids
        ]
        rule = next((image.study_rule for image in own if image.study_rule), None)
        findings = judge_study([image.evidence for image in (*own, *others)] + unlisted, held, rule)
        yield from zip((image.file_id for image in own), findings, strict=False)
