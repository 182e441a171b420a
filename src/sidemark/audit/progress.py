"""How a long job tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with a step's name, how much of it is done, and how much there is, if known."""


def unwatched(step: str, done: int, total: int | None) -> None:
    """For a caller that shows no progress."""
