"""Keeping the table up to date in the background, so that no reviewer waits for it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sidemark.dataset.review.desk import Desk
from sidemark.errors import OutputError, SidemarkError

_log = logging.getLogger("sidemark")
_LOOK_SECONDS = 10
_REST = 10
"""It rests so many times as long as a write took, which leaves a large table's site quick."""


@contextmanager
def keeping_written(desk: Desk) -> Iterator[None]:
    """Writes once more at the end, and raises `OutputError` if it then cannot."""
    stop = threading.Event()

    def keep() -> None:
        while not stop.is_set():
            desk.changed.clear()
            began = time.monotonic()
            _try_to_write(desk)
            if not stop.wait(_REST * (time.monotonic() - began)):
                desk.changed.wait(_LOOK_SECONDS)

    thread = threading.Thread(target=keep, name="labels", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        desk.changed.set()
        thread.join()
        _try_to_write(desk)
    if desk.problem:
        raise OutputError(f"{desk.problem}. The reviews are kept, and the next start writes them")


def _try_to_write(desk: Desk) -> None:
    try:
        desk.write()
        desk.problem = None
    except SidemarkError as error:
        if desk.problem is None:
            _log.warning("the label table cannot be written: the site says why")
        desk.problem = str(error)
