"""The values that a side can take."""

from collections.abc import Iterable
from enum import StrEnum


class Side(StrEnum):
    LEFT = "L"
    RIGHT = "R"
    BOTH = "both"


def combine(sides: Iterable[Side]) -> Side | None:
    """One side if all agree, `BOTH` if they differ, and None if there are none."""
    distinct = set(sides)
    return Side.BOTH if len(distinct) > 1 else next(iter(distinct), None)
