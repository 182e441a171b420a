"""What runs on a Dask worker, and makes sure that it reads as the auditing machine would."""

import operator
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sidemark.audit.examine import examine
from sidemark.audit.settings import ReaderSettings
from sidemark.audit.workers import Workers
from sidemark.errors import ModelError, SidemarkError, WorkerError
from sidemark.laterality.evidence import Examination

Glimpse = tuple[int, int] | None
"""A readable file's size and the second of its last change: what all mounts of it agree on."""


class _Seat(threading.local):
    """Each of Dask's threads has a process, so a decoder's crash or hang costs just one file."""

    checked: tuple[ReaderSettings, str] | None = None
    pool: Workers | None = None


_seat = _Seat()


def run_afar(reader: ReaderSettings, examiner: str, task: Callable[[], object]) -> object:
    """An error is returned and not raised, or Dask would log the task, with its file's name."""
    try:
        if not _seat.pool or _seat.checked != (reader, examiner):
            if reader.identity() != examiner:
                raise ModelError("Sidemark's version or model is not that of the auditing machine")
            if _seat.pool:
                _seat.pool.close()  # it holds the model of an earlier audit
            _seat.pool, _seat.checked = Workers(1), (reader, examiner)
        return _seat.pool.call(operator.call, task)
    except SidemarkError as error:
        return error
    except OSError as error:
        return WorkerError(f"a process cannot start: {error.strerror}")


@dataclass(frozen=True)
class SharedFile:
    id: int
    path: Path
    seen: Glimpse
    """By the auditing machine."""


def glimpse(path: Path) -> Glimpse:
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_size, int(status.st_mtime)) if os.access(path, os.R_OK) else None


def examine_shared(reader: ReaderSettings, file: SharedFile) -> Examination | None:
    """None if this machine has no such file, or another one at that path."""
    if not file.seen or glimpse(file.path) != file.seen:
        return None
    return examine(reader, (file.id, file.path))
