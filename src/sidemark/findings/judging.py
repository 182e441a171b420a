"""Turns stored evidence into findings, one study at a time, and only where something changed."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import resources

from sqlalchemy import Connection

from sidemark.findings.statuses import update_decided_statuses
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Finding, Obstacle
from sidemark.laterality.self_test import trials_of
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Profile, Site
from sidemark.laterality.study import StudyRule, judge_study, station_votes
from sidemark.laterality.verdicts import rule_on
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.laterality.wording import withheld
from sidemark.store import staleness
from sidemark.store.cases import Case, case_at, save_ruling
from sidemark.store.connections import after_changing
from sidemark.store.copies import settle_copies
from sidemark.store.evidence import (
    FileFilter,
    StoredImage,
    keep_study_rule,
    load_studies,
    studies_with_gaps,
    unread_files,
)
from sidemark.store.features import load_features
from sidemark.store.findings import replace_findings
from sidemark.store.profiles import load_profile
from sidemark.store.schema import files
from sidemark.store.self_test import load_failures, replace_trials
from sidemark.store.stations import (
    Station,
    held_stations,
    load_stations,
    proven_stations,
    record_event,
    replace_votes,
    tally_votes,
)

_UNLISTED = Evidence(HeaderFacts(), error="the archive did not list it")
"""Stands in a study for whatever is missing from it, as a file that cannot be read."""
_UNPROVEN = (
    "the audit has not finished, and has yet to read enough studies of each side from its station "
    "to rule out a fixed letter"
)
Votes = defaultdict[str, Counter[Side | None]]
"""Maps each station to how many of its studies read each side."""


def digest_of(*packages: str) -> bytes:
    """Hashes the packages' source, whatever their files are called. A missing one is an error."""
    sources = (each for package in packages for each in resources.files(package).iterdir())
    contents = sorted(each.read_bytes() for each in sources if each.name.endswith(".py"))
    return hashlib.sha256(b"".join(contents)).digest()


_RULES_DIGEST = digest_of("sidemark.laterality", "sidemark.findings", "sidemark.store")
"""It covers the code that turns evidence into findings, since that can change within a version. It
is read on import, because an upgrade may replace the files during an audit."""


def judge_all(db: Connection, finishing: int | None = None, rule: StudyRule | None = None) -> None:
    """Brings every finding up to date. Commits as it goes, so that the service is not kept waiting.

    `finishing` is the scan that the caller will then mark as finished, and `rule` is for its
    studies. Other studies keep theirs. A study with an unread file gets no findings.
    """
    db.commit()
    if finishing:
        keep_study_rule(db, files.c.scan_id == finishing, rule)
    staleness.mark_for_rules(db, _RULES_DIGEST)
    staleness.mark_for_profile(db)
    db.commit()
    staleness.spread_changes(db)
    _judge_stale(db, finishing)
    staleness.mark_for_self_test(db)
    tally_votes(db)
    place_holds(db, load_stations(db).values())
    staleness.mark_for_counts(db, finishing)
    _judge_stale(db, finishing)  # a new hold decides what is automatic


def judge_studies(db: Connection, which: FileFilter) -> list[tuple[int, Finding]]:
    """Replaces the findings of whole studies, and gives them by file. The caller commits.

    An audit may be half way through their files, so the next one judges them again.
    """
    staleness.mark_stale(db, which)
    return _judge_studies(db, which, None)


def judged_afresh(db: Connection, study: Sequence[Case]) -> list[Case]:
    """Judges a study by this code's rules, on today's evidence and holds. It stores nothing."""
    uid = study[0].study_instance_uid
    which = files.c.study_instance_uid == uid if uid else files.c.id == study[0].id
    now = dict(_findings(db, which, _studies(db, which), None))
    return [
        replace(case, evidence=now[case.id].evidence, ruling=now[case.id].ruling)
        for case in study
        if case.id in now
    ]


def site_now(db: Connection) -> Site:
    rules = (load_profile(db) or Profile()).rules
    return Site(held_stations(db), load_failures(db), frozenset(rules))


def count_votes(studies: Iterable[list[StoredImage]]) -> Votes:
    counts: Votes = defaultdict(Counter)
    for _, station, side in _votes(studies):
        counts[station][side] += 1
    return counts


def place_holds(db: Connection, stations: Iterable[Station]) -> list[Station]:
    """Puts on hold those of these stations whose tally calls for it, and gives them."""
    placed = []
    for station in stations:
        cleared = station.history[-1].side if station.history else None
        if not station.held and station.tally.calls_for_hold(cleared):
            record_event(db, station, held=True)
            placed.append(station)
    return placed


def judge_written(db: Connection, location: str) -> None:
    """Judges by itself an image into which a side has just been written.

    The rest of its study is left, or a repeated fix could find more that is automatic.
    """
    if case := case_at(db, location):
        save_ruling(db, case, rule_on(case.evidence, frozenset()))


def _judge_stale(db: Connection, finishing: int | None) -> None:
    staleness.mark_for_holds(db)
    db.commit()
    judged = 0
    for page in staleness.stale_pages(db):
        judged += len(_judge_studies(db, page, finishing))
        staleness.unmark_stale(db, page)
        db.commit()
    db.commit()
    after_changing(db, judged)


def _judge_studies(
    db: Connection, which: FileFilter, finishing: int | None
) -> list[tuple[int, Finding]]:
    """Replaces the findings, votes and statuses of whole studies, under the write lock."""
    settle_copies(db, which)
    studies = _studies(db, which)
    judged = _findings(db, which, studies, finishing)
    replace_findings(db, which, judged)
    replace_trials(db, which, judged)
    replace_votes(db, which, _votes(studies))
    update_decided_statuses(db, which)
    return judged


def _studies(db: Connection, which: FileFilter) -> list[list[StoredImage]]:
    """Loads whole studies, as the site's profile reads them."""
    studies = load_studies(db, which)
    if (profile := load_profile(db)) is None:
        return studies
    from sidemark.findings.profile import with_profile  # loads NumPy

    features = load_features(db, which)
    return [
        [replace(i, evidence=with_profile(i.evidence, features.get(i.file_id), profile)) for i in s]
        for s in studies
    ]


def _findings(
    db: Connection, which: FileFilter, studies: Iterable[list[StoredImage]], finishing: int | None
) -> list[tuple[int, Finding]]:
    site, proven = site_now(db), proven_stations(db)
    partial, unread, judged = studies_with_gaps(db, which), unread_files(db, which), []
    for study in studies:
        uid = study[0].study_uid
        for image, finding in _judge(study, site, uid in partial, unread.get(uid, ())):
            counted = image.scan_finished or image.scan_id == finishing
            waits = finding.ruling.automatic and not counted
            waits = waits and image.evidence.header.station not in proven
            judged.append((image.file_id, _awaiting_count(finding) if waits else finding))
    return judged


def _votes(studies: Iterable[list[StoredImage]]) -> Iterator[tuple[int, str, Side | None]]:
    """Yields for each study and station: one of its files there, the station, and the side."""
    for study in studies:
        images = [image for image in study if image.evidence.in_scope]
        sides = station_votes(image.evidence for image in images)
        at = {image.evidence.header.station: image.file_id for image in images}
        yield from ((file_id, station, sides.get(station)) for station, file_id in at.items())


def _judge(
    study: list[StoredImage],
    site: Site,
    has_gap: bool,
    unread: Collection[tuple[str, bytes]],
) -> Iterator[tuple[StoredImage, Finding]]:
    """Judges each source's images with those of the others, less the copies of its own.

    A study may be split over folders, and one folder may be a copy of another. The images of a
    source that has `unread` files in the study are witnesses only.
    """
    for source in {image.source for image in study} - {source for _, source in unread}:
        own = [image for image in study if image.source == source]
        uids = {image.evidence.header.sop_instance_uid for image in own} - {""}
        others = [
            image
            for image in study
            if image.source != source and image.evidence.header.sop_instance_uid not in uids
        ]
        unlisted = [_UNLISTED] * (has_gap or any(uid not in uids for uid, _ in unread))
        rule = next((image.study_rule for image in own if image.study_rule), None)
        images = [image.evidence for image in (*own, *others)] + unlisted
        findings, trials = judge_study(images, site, rule), trials_of(images, site, rule)
        for image, finding, trial in zip(own, findings, trials, strict=False):
            yield image, replace(finding, trial=trial)


def _awaiting_count(finding: Finding) -> Finding:
    """Leaves an automatic finding to a person, since the rest of its audit may bring a hold."""
    reason = withheld(finding.ruling.reason, _UNPROVEN)
    ruling = replace(finding.ruling, automatic=False, reason=reason, obstacle=Obstacle.OUTDATED)
    return replace(finding, ruling=ruling)
