"""Gives the findings out of the database: as objects, a CSV table or the HTML report."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from sidemark.archives import is_url
from sidemark.archives.addresses import Address
from sidemark.archives.settings import ArchiveSettings
from sidemark.audit import DEFAULT_PICTURES
from sidemark.common.files import atomic_write, check_writable, refuse_inside
from sidemark.common.tables import write_csv
from sidemark.common.workers import Progress, Workers, unwatched
from sidemark.errors import OutputError, SettingError, StoreError
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.counts import Totals, load_totals
from sidemark.store.database import database_files, open_database
from sidemark.store.findings import EXPORTED, ImageFinding, stream_findings
from sidemark.store.scans import (
    Root,
    audited_archives,
    audited_roots,
    stored_names,
)
from sidemark.store.self_test import count_self_test

if TYPE_CHECKING:
    from sidemark.archives.remote import Archive


@dataclass(frozen=True)
class Exports:
    report: str | Path | None
    summary_only: bool
    pictures: int
    table: str | Path | None

    def check(self, db: str | Path, sources: list[Path]) -> None:
        if self.pictures < 0:
            raise SettingError("pictures must be 0 or more")
        taken = database_files(db)
        for option, output in (("--report", self.report), ("--csv", self.table)):
            if output is None:
                continue
            refuse_inside(Path(output), sources, option)
            if (real := Path(os.path.realpath(output))) in taken:
                raise OutputError(f"cannot write {output}: it is the database or another export")
            check_writable(Path(output))
            taken.append(real)

    def write(
        self,
        db: Connection,
        root: Root | None,
        pool: Workers,
        progress: Progress,
        archive: "Archive | None" = None,
    ) -> Totals:
        totals = load_totals(db, root)
        if self.table:
            _write_csv(Path(self.table), stream_findings(db, root))
        if self.report:
            from sidemark.audit.report import full_page, summary_page  # slow to load

            if self.summary_only:
                page = summary_page(totals, count_self_test(db))
            else:
                page = full_page(db, root, totals, pool, self.pictures, progress, archive)
            with atomic_write(Path(self.report)) as stream:
                stream.writelines(piece.encode() for piece in page)
        return totals


def list_findings(
    db: str | Path = DEFAULT_DATABASE, *, source: str | Path | None = None
) -> Iterator[ImageFinding]:
    """Stream every file's finding in path order, or only those of the folder or archive `source`.

    Each has the fields that `audit --json` prints.
    """
    with open_database(db) as connection:
        yield from stream_findings(connection, _scope(connection, source))


def export_findings(
    db: str | Path = DEFAULT_DATABASE,
    *,
    source: str | Path | None = None,
    report: str | Path | None = None,
    summary_only: bool = False,
    pictures: int = DEFAULT_PICTURES,
    csv: str | Path | None = None,
    workers: int | None = None,
    settings: ArchiveSettings | None = None,
    progress: Progress = unwatched,
) -> Totals:
    """Write the exports from earlier audits, and give the totals.

    `settings` are for fetching the report's pictures, if `source` is an archive.
    """
    exports = Exports(report, summary_only, pictures, csv)
    with open_database(db) as connection, Workers(workers) as pool, ExitStack() as stack:
        exports.check(db, audited_roots(connection))
        root, archive = _scope(connection, source), None
        if isinstance(root, str):
            from sidemark.archives.remote import open_archive

            opened = open_archive(root, settings, lambda why: progress(why, 0, None))
            archive = stack.enter_context(opened)
        return exports.write(connection, root, pool, progress, archive)


def _scope(db: Connection, source: str | Path | None) -> Root | None:
    if source is None:
        return None
    if is_url(source):
        if (url := Address.parse(str(source)).url) not in audited_archives(db):
            raise StoreError(f"{url} has not been audited into this database")
        return url
    audited = audited_roots(db)
    for root in stored_names(source):
        if any(root.is_relative_to(each) or each.is_relative_to(root) for each in audited):
            return root
    raise StoreError(f"{source} has not been audited into this database")


def _write_csv(path: Path, findings: Iterable[ImageFinding]) -> None:
    write_csv(path, chain([EXPORTED], (finding.as_json().values() for finding in findings)))
