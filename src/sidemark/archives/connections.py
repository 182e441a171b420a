"""Spreads the requests of several threads over a few connections, and fewer if the archive slows.

As in TCP, the number is halved at a sign of strain, and grows by one after a run of prompt answers.
"""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from typing import TypeVar

from pydicom import Dataset

from sidemark.archives.addresses import Reference
from sidemark.archives.protocol import (
    Answer,
    ArchiveError,
    Delivery,
    Level,
    RefusedError,
    Row,
    Transport,
    UnavailableError,
)

Result = TypeVar("Result")
TakeTurn = Callable[[], None]

_TIMES_THE_USUAL, _SLACK_SECONDS = 3, 0.5
"""An answer is slow if it takes so many times as long as at the archive's best, and that more."""
_PROMPT_ANSWERS_TO_GROW = 20
_WEIGHT_OF_THE_LATEST = 0.2
_FORGETTING = 1.01
"""Older studies may lie on slower storage, so the pace of one connection becomes the usual one."""
_USUAL_BYTES, _USUAL_ROWS = 4_000_000, 10
"""A longer answer may take longer in proportion."""
_SECONDS_WITHOUT_MORE = 600
_SECONDS_TO_END = 2


class _Connection:
    def __init__(self, connect: Callable[[TakeTurn], Transport], take_turn: TakeTurn) -> None:
        self._take_turn, self.asked_at, self.has_worked = take_turn, 0.0, False
        self.has_stored = False
        self.transport = connect(self._start_clock)

    def _start_clock(self) -> None:
        self._take_turn()  # waiting for the rate or the hours is not the archive's slowness
        self.asked_at = monotonic()


class Connections:
    """Acts as one transport that any thread may use. Requests are served in the order of asking."""

    def __init__(
        self, connect: Callable[[TakeTurn], Transport], take_turn: TakeTurn, most: int
    ) -> None:
        self._connect, self._take_turn, self._most = connect, take_turn, most
        self.allowed = most
        self._changed = threading.Condition()
        self._idle, self._busy = [self._open()], set[_Connection]()
        self._line: deque[object] = deque()
        self._typical: dict[str, float] = {}
        self._best: dict[str, float] = {}
        self._prompt, self._halved_at, self._no_more_until, self._closed = 0, 0.0, 0.0, False

    @property
    def usable(self) -> int:
        """Gives how many it may use, or 1 while the archive is known to refuse more."""
        return self.allowed if monotonic() >= self._no_more_until else 1

    def find(
        self, level: Level, match: Mapping[str, str], keys: Sequence[str], most: int
    ) -> Answer:
        # A search for studies takes as long as its period makes it, whatever the archive's load.
        kind = "" if level is Level.STUDY else level
        return self._ask(lambda it: it.find(level, match, keys, most), kind, _rows_in)

    def page(self, match: Mapping[str, str], keys: Sequence[str], offset: int) -> Answer:
        return self._ask(lambda it: it.page(match, keys, offset))

    def headers(self, study_uid: str, keys: Sequence[str]) -> list[Row]:
        return self._ask(lambda it: it.headers(study_uid, keys))

    def attributes(
        self, study_uid: str, series_uid: str | None, keys: Sequence[str]
    ) -> list[Dataset]:
        return self._ask(lambda it: it.attributes(study_uid, series_uid, keys))

    def retrieve(self, reference: Reference) -> Delivery:
        return self._ask(lambda it: it.retrieve(reference), "retrieve", _bytes_in)

    def store(self, content: bytes, reference: Reference, transfer_syntax: str) -> None:
        self._ask(lambda it: it.store(content, reference, transfer_syntax), storing=True)

    def interrupt(self) -> None:
        with self._changed:
            for each in self._busy:
                each.transport.interrupt()

    def close(self) -> None:
        """Closes the idle connections. A busy one is broken off, and closed by its own thread."""
        with self._changed:
            self._closed, idle, self._idle = True, self._idle, []
            self._changed.notify_all()
            deadline = monotonic() + _SECONDS_TO_END
            while self._busy and monotonic() < deadline:
                self.interrupt()  # again, for one that was only just connecting
                self._changed.wait(0.05)
        for each in idle:
            each.transport.close()

    def _open(self) -> _Connection:
        return _Connection(self._connect, self._turn_unless_closed)

    def _turn_unless_closed(self) -> None:
        self._take_turn()
        self._require_open()

    def _require_open(self) -> None:
        if self._closed:
            raise ArchiveError("the job has ended")

    def _ask(
        self,
        request: Callable[[Transport], Result],
        kind: str = "",
        size: Callable[[Result], float] = lambda _: 1,
        storing: bool = False,
    ) -> Result:
        while True:
            connection, wanted = self._borrow(storing), True
            try:
                result = request(connection.transport)
            except RefusedError:
                connection.has_worked = True
                raise
            except ArchiveError as error:
                wanted = not self._is_one_too_many(connection)
                if wanted and isinstance(error, UnavailableError):
                    self._halve(connection)
                if wanted:
                    raise
            else:
                connection.has_worked = True
                self._note(connection, kind, size(result))
                return result
            finally:
                self._give_back(connection, wanted)

    def _borrow(self, storing: bool) -> _Connection:
        with self._changed:
            self._line.append(ticket := object())
            try:
                self._changed.wait_for(lambda: self._closed or self._may_go(ticket))
                self._require_open()
                if storing:  # by DIMSE, each connection that stores opens a second association
                    self._idle.sort(key=lambda each: each.has_stored)
                self._busy.add(connection := self._idle.pop() if self._idle else self._open())
                connection.has_stored |= storing
                return connection
            finally:
                self._line.remove(ticket)
                self._changed.notify_all()

    def _may_go(self, ticket: object) -> bool:
        if self._line[0] is not ticket or len(self._busy) >= self.allowed:
            return False
        # One is opened at a time, so that an archive with a limit has to turn only one away.
        settled = all(each.has_worked for each in self._busy)
        may_open = settled and monotonic() >= self._no_more_until
        return bool(self._idle) or not self._busy or may_open

    def _give_back(self, connection: _Connection, wanted: bool) -> None:
        with self._changed:
            others = len(self._idle) + len(self._busy) - 1
            if wanted and not self._closed and others < self.allowed:
                self._busy.remove(connection)
                self._idle.append(connection)
                self._changed.notify_all()
                return
        connection.transport.close()
        with self._changed:
            self._busy.remove(connection)
            self._changed.notify_all()

    def _is_one_too_many(self, failed: _Connection) -> bool:
        """Says whether it failed from the start where others work, as past an archive's limit."""
        with self._changed:
            if failed.has_worked or not any(e.has_worked for e in (*self._idle, *self._busy)):
                return False
            self._no_more_until = monotonic() + _SECONDS_WITHOUT_MORE
            return True

    def _note(self, connection: _Connection, kind: str, size: float) -> None:
        """Weighs an answer's time against the best that answers of its kind have averaged."""
        if not kind:
            return
        seconds = (monotonic() - connection.asked_at) / max(size, 1)
        with self._changed:
            earlier = self._typical.get(kind, seconds)
            self._typical[kind] = typical = earlier + _WEIGHT_OF_THE_LATEST * (seconds - earlier)
            best = self._best.get(kind, typical) * (_FORGETTING if self.allowed == 1 else 1)
            self._best[kind] = best = min(best, typical)
            if min(seconds, typical) > _TIMES_THE_USUAL * best + _SLACK_SECONDS:
                self._halve(connection)
            else:
                self._prompt += 1
            if self._prompt >= _PROMPT_ANSWERS_TO_GROW:
                self.allowed, self._prompt = min(self.allowed + 1, self._most), 0

    def _halve(self, connection: _Connection) -> None:
        with self._changed:
            self._prompt = 0
            if connection.asked_at > self._halved_at:  # those that were under way count as one
                self.allowed, self._halved_at = max(self.allowed // 2, 1), monotonic()


def _rows_in(answer: Answer) -> float:
    return len(answer.rows) / _USUAL_ROWS


def _bytes_in(delivery: Delivery) -> float:
    return sum(map(len, delivery.contents)) / _USUAL_BYTES
