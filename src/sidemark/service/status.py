"""Tracks how the running service is doing. Nothing here names a patient."""

import logging
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sidemark.errors import SidemarkError

_log = logging.getLogger("sidemark")


@dataclass(frozen=True)
class ServiceStatus:
    """Holds a snapshot of the service. Taking one never waits for the database or the archive."""

    problems: tuple[str, ...] = ()
    """Each is a clause on something that needs a person. They name no patient, host or path."""
    receiving: bool = True
    """It is false while objects are refused for lack of room."""
    free_bytes: int = 0

    to_judge: int = 0
    to_forward: int = 0
    """It includes those that the archive has refused."""
    refused_by_archive: int = 0
    oldest_to_forward_seconds: float = 0
    to_write: int = 0
    """It counts the decisions and undos that have yet to reach the PACS, even those that failed."""
    failed_to_write: int = 0

    # Counted since the service started.
    received: int = 0
    refused: int = 0
    """It counts objects that were not acknowledged."""
    forwarded: int = 0
    filled: int = 0
    written: int = 0
    expired: int = 0
    orders: int = 0
    """It counts HL7 messages that were acknowledged."""
    refused_orders: int = 0
    judged: dict[str, int] = field(default_factory=dict)
    """It counts by the verdict that each object had on arrival."""

    @property
    def healthy(self) -> bool:
        return not self.problems


class Monitor:
    """Collects the counts and problems of the service's threads. A problem is logged once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        self._problems: dict[str, str] = {}

    def count(self, name: str, number: int = 1) -> None:
        with self._lock:
            self._counts[name] += number

    def report(self, part: str, cause: str) -> None:
        with self._lock:
            if self._problems.get(part) != cause:
                _log.warning("%s has stopped: %s", part, cause)
            self._problems[part] = cause

    def clear(self, part: str) -> None:
        with self._lock:
            if self._problems.pop(part, None):
                _log.info("%s works again", part)

    @contextmanager
    def watching(self, part: str, failure: type[Exception] = Exception) -> Iterator[None]:
        """Report such a failure of the block instead of raising it, or else clear the part."""
        try:
            yield
        except failure as error:
            self.report(part, cause_for_log(error))
        else:
            self.clear(part)

    def read(self) -> tuple[Counter[str], list[str]]:
        """Give the counts, and the problems without their causes, which may name a path."""
        with self._lock:
            return self._counts.copy(), [f"{part} has stopped" for part in sorted(self._problems)]


def cause_for_log(error: BaseException) -> str:
    """Word an error for the log, without another library's message, which can quote a header."""
    if isinstance(error, SidemarkError):
        return str(error)
    if isinstance(error, OSError) and error.errno and error.strerror:
        return error.strerror
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error).__name__ + "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in frames)
