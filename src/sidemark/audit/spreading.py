"""Who examines an audit's files: this machine's workers, or a cluster that shares the folder."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sidemark.audit.afar import SharedFile, examine_shared, glimpse
from sidemark.audit.examine import examine, header_alone, salvaged
from sidemark.audit.progress import Progress
from sidemark.audit.settings import ReaderSettings
from sidemark.audit.workers import Failure, Workers
from sidemark.errors import WorkerError
from sidemark.extras import require_extra
from sidemark.laterality.evidence import Examination

if TYPE_CHECKING:
    from sidemark.audit.cluster import Cluster

File = tuple[int, Path]

_MOST_UNSEEN = 20
"""A mount's cache can hide a few fresh files for a while. More mean a wrong mount."""


def cluster_at(
    scheduler: str | None, reader: ReaderSettings, progress: Progress
) -> AbstractContextManager["Cluster | None"]:
    if scheduler is None:
        return nullcontext()
    require_extra("cluster")
    from sidemark.audit.cluster import open_cluster

    return open_cluster(scheduler, reader, progress)


def examine_files(
    files: Iterable[File], reader: ReaderSettings, pool: Workers, cluster: "Cluster | None"
) -> Iterator[tuple[int, Examination]]:
    if cluster:
        outcomes = _on_cluster(files, reader, pool, cluster)
    else:
        outcomes = pool.map(partial(examine, reader), files)
    for (file_id, path), outcome in outcomes:
        if isinstance(outcome, Failure):
            outcome = salvaged(pool.call(header_alone, path), outcome.cause)
        yield file_id, outcome


def _on_cluster(
    files: Iterable[File], reader: ReaderSettings, pool: Workers, cluster: "Cluster"
) -> Iterator[tuple[File, Examination | Failure]]:
    shared = (SharedFile(file_id, path, glimpse(path)) for file_id, path in files)
    unseen = 0
    for each, outcome in cluster.map(partial(examine_shared, reader), shared):
        file = each.id, each.path
        if outcome is None:
            unseen += each.seen is not None and glimpse(each.path) == each.seen
            if unseen > _MOST_UNSEEN:
                raise WorkerError(
                    "a Dask worker does not see the files that this machine does: mount the "
                    "folder at the same path on every worker, readable by its user"
                )
            outcome = pool.call(partial(examine, reader), file)
        yield file, outcome
