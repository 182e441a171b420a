"""Runs calls that wait for a network on threads of their own.

The standard thread pool is joined when the program ends, so Ctrl-C would wait for an archive's
hours to begin.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_background(call: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def several_at_a_time(
    call: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[Result]:
    """Gives each item's result in order, with at most so many calls begun and not yet given."""
    begun: deque[Future[Result]] = deque()
    for item in items:
        begun.append(in_background(partial(call, item)))
        if len(begun) == most:
            yield begun.popleft().result()
    yield from (each.result() for each in begun)


class Mailbox:
    """Lets other threads hand work to the one that owns the database."""

    def __init__(self) -> None:
        self._actions: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def post(self, action: Callable[..., object], *arguments: object) -> None:
        self._actions.put(partial(action, *arguments))

    def start(self, call: Callable[[], Result], then: Callable[[Result], object]) -> None:
        """Makes the call in the background. `deliver` passes its result on, or raises its error."""
        in_background(call).add_done_callback(lambda done: self.post(lambda: then(done.result())))

    def deliver(self, seconds: float) -> None:
        """Waits that long for an action, and performs all that have been posted."""
        with suppress(Empty):
            self._actions.get(timeout=seconds)()
        for _ in range(self._actions.qsize()):
            self._actions.get()()
