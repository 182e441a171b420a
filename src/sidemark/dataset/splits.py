"""Which split each patient is in."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

from sidemark.errors import SettingError
from sidemark.labels import SPLITS

Shares = tuple[int, int, int]
"""Per cent of the patients, for training, validation and test."""

DEFAULT_SHARES: Shares = (70, 20, 10)


def parse_shares(given: str | Sequence[int]) -> Shares:
    text = given if isinstance(given, str) else "/".join(map(str, given))
    if found := re.fullmatch(r"([0-9]{1,3})[/,:]([0-9]{1,3})[/,:]([0-9]{1,3})", text.strip()):
        train, validation, test = map(int, found.groups())
        if train + validation + test == 100:
            return train, validation, test
    raise SettingError("split is three whole numbers that add up to 100, such as 70/20/10")


def lot(seed: int, purpose: str, name: str) -> float:
    """From 0 to 1. It depends on nobody else, so a larger data set draws it the same."""
    digest = hashlib.sha256(f"{seed} {purpose} {name}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def drawn_split(patient: str, seed: int, shares: Shares) -> str:
    drawn = 100 * lot(seed, "split", patient)
    return SPLITS[sum(drawn >= end for end in accumulate(shares))]


def least_held_out(splits: Iterable[str]) -> str:
    """A patient whom a model may have learnt from can never move into its test."""
    return min(splits, key=SPLITS.index)


class Groups:
    """Patients who must stay together. A group has the name of its earliest member."""

    def __init__(self) -> None:
        self._leader: dict[str, str] = {}
        self._order: dict[str, int] = {}

    def of(self, name: str) -> str:
        self._order.setdefault(name, len(self._order))
        while (leader := self._leader.setdefault(name, name)) != name:
            self._leader[name] = self._leader[leader]
            name = leader
        return name

    def join(self, one: str, other: str) -> None:
        first, last = sorted((self.of(one), self.of(other)), key=self._order.__getitem__)
        self._leader[last] = first
