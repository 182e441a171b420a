"""Audits a folder: lists it, examines and judges what is new from the newest down, and exports."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from time import monotonic

from sqlalchemy import Connection

from sidemark.archives.folder import walk
from sidemark.audit import DEFAULT_PICTURES
from sidemark.audit.distribution import cluster_at, examine_files
from sidemark.audit.exports import Exports
from sidemark.audit.interim import InterimFindings
from sidemark.audit.moves import MoveFinder, absent_folders, refuse_unmounted
from sidemark.audit.order_table import OrdersRead, check_order_table
from sidemark.audit.reading_order import sort_files
from sidemark.common.workers import Progress, Workers, unwatched
from sidemark.dicom.guards import refuse_container
from sidemark.errors import SourceError
from sidemark.findings.examine import ReaderSettings
from sidemark.findings.judging import judge_all
from sidemark.findings.ordered_limbs import read_ordered_limbs
from sidemark.laterality.evidence import FileEvidence
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.study import StudyRule
from sidemark.laterality.witnesses import Method
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.arrivals import storage_folder
from sidemark.store.connections import commit_without_syncing
from sidemark.store.counts import Totals
from sidemark.store.database import AUDIT, open_database, refuse_database_inside
from sidemark.store.evidence import keep_study_rule, save_evidence
from sidemark.store.moves import record_move
from sidemark.store.scans import Extent, ListedFile, Scan, audited_roots, recorded_side_folder
from sidemark.store.schema import files

_SECONDS_BETWEEN_SAVES = 0.5


@dataclass(frozen=True)
class AuditResult:
    totals: Totals
    examined: int  # Files opened in this run. The rest were unchanged.
    absent: tuple[Path, ...] = ()
    """Holds folders that were audited earlier and are not there now. Their findings are kept."""
    orders: OrdersRead | None = None  # if a table of orders was given
    with_sides: int = 0  # an archive's studies that were left out, since none lacks a side


def audit_folder(
    source: str | Path,
    *,
    db: str | Path = DEFAULT_DATABASE,
    report: str | Path | None = None,
    summary_only: bool = False,
    pictures: int = DEFAULT_PICTURES,
    csv: str | Path | None = None,
    orders: str | Path | None = None,
    model: str | Path | None = None,
    alphabet: Alphabet | str = Alphabet.L_R,
    method: Method | str | None = None,
    study_rule: StudyRule | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = unwatched,
) -> AuditResult:
    """Give every DICOM file under `source` a verdict, and keep the findings in `db`.

    The source is only ever read, and each study has its findings as soon as it is read whole. After
    an interruption, the same call carries on. With a Dask `scheduler`, its workers examine the
    files, and must see them at the same paths.

    `orders` is a CSV table from the RIS, whose orders stay in the database.

    Returns the `totals`, how many files were `examined`, and the earlier folders that are `absent`.
    """
    root = _readable_root(source)
    settings = ReaderSettings.of(model, alphabet, method)
    rule = None if study_rule is None else StudyRule(study_rule)
    reader_fingerprint = settings.identity()
    exports = Exports(report, summary_only, pictures, csv)
    listed = None if orders is None else check_order_table(orders)
    refuse_database_inside(db, root)
    exports.check(db, [root])
    with (
        cluster_at(scheduler, settings, progress) as cluster,
        open_database(db, write=True, create=True, roles=AUDIT) as connection,
        Workers(workers) as pool,
    ):
        exports.check(db, audited_roots(connection))
        _refuse_own_folders(connection, root, source)
        refuse_unmounted(connection, root, source)
        commit_without_syncing(connection)
        if listed:
            listed.store(connection, progress)
        scan = Scan(connection, root, str(source), reader_fingerprint)
        connection.commit()
        moves = MoveFinder(connection, root, str(source), scan.id)
        _list_files(connection, scan, root, progress)

        unsorted = scan.count_pending(unsorted=True)
        sort_files(scan, pool, lambda done: progress("Finding the studies", done, unsorted))
        found = examine_files(scan.pending(), settings, pool, cluster)
        total = _read(connection, scan, found, rule, moves, progress)
        moves.finish()
        scan.forget_unseen()

        progress("Judging", 0, None)
        judge_all(connection, scan.id, rule)
        if list(read_ordered_limbs(connection, files.c.scan_id + 0 == scan.id, pool, settings)):
            judge_all(connection, scan.id, rule)
        scan.finish()
        connection.commit()
        totals = exports.write(connection, root, pool, progress)
        matched = listed.matched(connection, root) if listed else None
        return AuditResult(totals, total, tuple(absent_folders(connection)), matched)


def _read(
    db: Connection,
    scan: Scan,
    found: Iterable[tuple[int, FileEvidence]],
    rule: StudyRule | None,
    moves: MoveFinder,
    progress: Progress,
) -> int:
    """Saves evidence in batches, gathered outside a transaction so the service need not wait.

    Returns how many files there were to read.
    """
    total, interim = scan.count_pending(), InterimFindings(db, scan.id)
    batch: list[tuple[int, FileEvidence]] = []

    def write() -> None:
        moved = moves.among(batch)
        unchanged = scan.unchanged([file_id for file_id, _ in batch])
        for move in moved:
            record_move(db, move)
        for file_id, evidence in (each for each in batch if each[0] in unchanged):
            save_evidence(db, file_id, evidence, scan.reader_fingerprint)
        if rule:
            keep_study_rule(db, files.c.id.in_(unchanged), rule)
        db.commit()
        batch.clear()

    if total:  # a study that has gained or lost a file gives up its findings
        interim.publish(Extent(0, total))
    progress("Reading", 0, total)
    due = 0.0
    for done, each in enumerate(found, 1):
        batch.append(each)
        if monotonic() >= due:
            write()
            if interim.due:
                interim.publish(Extent(done, total, reached=scan.day_of(each[0])))
            due = monotonic() + _SECONDS_BETWEEN_SAVES
        progress("Reading", done, total)
    write()
    return total


def _readable_root(source: str | Path) -> Path:
    if not str(source):
        raise SourceError("the folder's name is empty")
    root = Path(os.path.realpath(source))
    try:
        if not root.is_file():
            os.scandir(root).close()
    except OSError as error:
        raise SourceError(f"cannot audit {source}: {error.strerror}") from None
    refuse_container(source)
    return root


def _refuse_own_folders(db: Connection, root: Path, source: str | Path) -> None:
    """Refuses a source that holds, or lies in, a folder in which Sidemark keeps images."""
    for folder, what in (
        (storage_folder(db), "whose images `serve` has judged already"),
        (recorded_side_folder(db), "which is the database's own"),
    ):
        if folder and (folder.is_relative_to(root) or root.is_relative_to(folder)):
            raise SourceError(f"cannot audit {source}: it overlaps {folder}, {what}")


def _list_files(db: Connection, scan: Scan, root: Path, progress: Progress) -> None:
    entries = (ListedFile(root / each.relative, each.stamp, each.problem) for each in walk(root))
    listed = 0
    while batch := list(islice(entries, 500)):
        scan.register(batch)
        db.commit()
        listed += len(batch)
        progress("Listing", listed, None)
    scan.end_listing()
    db.commit()
