"""Gives an audit's files to this machine's workers or to a Dask cluster, to be read alike."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sidemark.common.extras import require_extra
from sidemark.common.workers import Failure, Progress, Workers
from sidemark.errors import WorkerError
from sidemark.findings.examine import (
    ReaderSettings,
    evidence_after_failure,
    examine,
    examine_together,
    header_alone,
)
from sidemark.laterality.evidence import FileEvidence

if TYPE_CHECKING:
    from sidemark.audit.dask_backend import Cluster

FileStat = tuple[int, int] | None
"""It is a readable file's size and the second of its last change, on which all mounts agree."""
_File = tuple[int, Path]

_TOGETHER = 8
_MOST_UNSEEN = 20
"""A mount's cache can hide a few fresh files for a while. More mean a wrong mount."""


@dataclass(frozen=True)
class SharedFile:
    id: int
    path: Path
    seen: FileStat  # by the auditing machine


def file_stat(path: Path) -> FileStat:
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_size, int(status.st_mtime)) if os.access(path, os.R_OK) else None


def examine_shared(reader: ReaderSettings, file: SharedFile) -> FileEvidence | None:
    """Examines a file, or gives None if this machine has none or another one at that path."""
    if not file.seen or file_stat(file.path) != file.seen:
        return None
    return examine(reader, (file.id, file.path))


def cluster_at(
    scheduler: str | None, reader: ReaderSettings, progress: Progress
) -> AbstractContextManager["Cluster | None"]:
    if scheduler is None:
        return nullcontext()
    require_extra("cluster")
    from sidemark.audit.dask_backend import open_cluster

    return open_cluster(scheduler, reader, progress)


def examine_files(
    files: Iterable[_File], reader: ReaderSettings, pool: Workers, cluster: "Cluster | None"
) -> Iterator[tuple[int, FileEvidence]]:
    if cluster:
        outcomes = _on_cluster(files, reader, pool, cluster)
    else:
        outcomes = pool.map_together(partial(examine_together, reader), files, _TOGETHER)
    for (file_id, path), outcome in outcomes:
        if isinstance(outcome, Failure):
            outcome = evidence_after_failure(pool.call(header_alone, path), outcome.cause)
        yield file_id, outcome


def _on_cluster(
    files: Iterable[_File], reader: ReaderSettings, pool: Workers, cluster: "Cluster"
) -> Iterator[tuple[_File, FileEvidence | Failure]]:
    shared = (SharedFile(file_id, path, file_stat(path)) for file_id, path in files)
    unseen = 0
    for each, outcome in cluster.map(partial(examine_shared, reader), shared):
        file = each.id, each.path
        if outcome is None:
            unseen += each.seen is not None and file_stat(each.path) == each.seen
            if unseen > _MOST_UNSEEN:
                raise WorkerError(
                    "a Dask worker does not see the files that this machine does: mount the "
                    "folder at the same path on every worker, readable by its user"
                )
            outcome = pool.call(partial(examine, reader), file)
        yield file, outcome
