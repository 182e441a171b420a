"""All the stored evidence to findings, one study at a time."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from sqlalchemy import Connection

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Finding
from sidemark.laterality.header import HeaderFacts
from sidemark.laterality.sides import Side
from sidemark.laterality.stations import Tally, station_votes
from sidemark.laterality.study import judge_study
from sidemark.store.evidence import StoredImage, stream_studies, studies_with_gaps
from sidemark.store.findings import replace_findings
from sidemark.store.stations import load_stations, record_event, replace_tallies

_UNLISTED = Evidence(HeaderFacts(), error="the archive did not list it")
"""Stands in a study for whatever is missing from it, as a file that cannot be read."""


def judge_all(db: Connection) -> None:
    """Holds come first, because they decide what is automatic. The caller commits."""
    _place_holds(db)
    held = {name for name, station in load_stations(db).items() if station.held}
    partial = studies_with_gaps(db)
    judged = (each for study in stream_studies(db) for each in _judge(study, held, partial))
    replace_findings(db, judged)


def _place_holds(db: Connection) -> None:
    counts: dict[str, Counter[Side | None]] = defaultdict(Counter)
    for study in stream_studies(db):
        images = [image.evidence for image in study if image.evidence.in_scope]
        votes = station_votes(images)
        for name in {image.header.station for image in images}:
            counts[name][votes.get(name)] += 1
    replace_tallies(db, {name: Tally(n[Side.LEFT], n[Side.RIGHT]) for name, n in counts.items()})
    for station in load_stations(db).values():
        cleared = station.history[-1].side if station.history else None
        if not station.held and station.tally.calls_for_hold(cleared):
            record_event(db, station, held=True)


def _judge(
    study: list[StoredImage], held: Container[str], partial: Container[str]
) -> Iterator[tuple[int, Finding]]:
    """A study may be split over audited folders, and one folder may be a copy of another.

    So each folder's images are judged with those of the others, less the copies of its own.
    An interrupted audit's images are witnesses only: the rest of their study may be unread.
    """
    unlisted = [_UNLISTED] * any(i.evidence.header.study_instance_uid in partial for i in study)
    for scan_id in {image.scan_id for image in study if image.scan_finished}:
        own = [image for image in study if image.scan_id == scan_id]
        uids = {image.evidence.header.sop_instance_uid for image in own} - {""}
        others = [
            image
            for image in study
            if image.scan_id != scan_id and image.evidence.header.sop_instance_uid not in uids
        ]
        findings = judge_study([image.evidence for image in (*own, *others)] + unlisted, held)
        yield from zip((image.file_id for image in own), findings, strict=False)
