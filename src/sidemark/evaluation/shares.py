"""Gives shares their intervals. A patient's images tend to fail together, so count for less."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

from scipy.special import betaincinv

from sidemark.laterality.approval import CONFIDENCE, wilson

Trials = Iterable[tuple[Hashable, bool]]  # for each image, its patient and whether it counts


@dataclass(frozen=True)
class Share:
    """Holds a share and its interval. `value`, `low` and `high` are None for a share of nothing."""

    count: int
    total: int
    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Bound:
    """Says how often an error happens, at most."""

    wrong: int
    checked: int
    patients: int
    upper_bound: float | None
    """One-sided. None where nothing was checked."""
    target: float
    more_images: int  # to bring the bound down to `target`, each of a new patient and none wrong


@dataclass(frozen=True)
class _Patients:
    kinds: Counter[tuple[int, int]]  # how many patients have each pair of a count and a total

    @classmethod
    def of(cls, trials: Trials) -> Self:
        counts: Counter[Hashable] = Counter()
        totals: Counter[Hashable] = Counter()
        for patient, counted in trials:
            counts[patient] += counted
            totals[patient] += 1
        return cls(Counter((counts[patient], total) for patient, total in totals.items()))

    @property
    def count(self) -> int:
        return sum(count * many for (count, _), many in self.kinds.items())

    @property
    def total(self) -> int:
        return sum(total * many for (_, total), many in self.kinds.items())

    def design_effect(self) -> float:
        """Gives the images that are worth one independent one: Rao and Scott's variance ratio.

        A few errors cannot show how errors cluster. So it is measured with two imagined patients,
        one all right and one all wrong, which makes it cautious until the data outweigh them.
        """
        size = sum(total**2 * many for (_, total), many in self.kinds.items()) / self.total
        kinds = [*self.kinds.items(), ((0, size), 1), ((size, size), 1)]
        images = self.total + 2 * size
        rate = (self.count + size) / images
        spread = sum((count - rate * total) ** 2 * many for (count, total), many in kinds)
        return min(max(spread / (images * rate * (1 - rate)), 1.0), size)

    def upper_bound(self) -> float:
        """Gives Clopper and Pearson's bound on the effective counts, after Korn and Graubard."""
        if self.count == self.total:
            return 1.0
        effect = self.design_effect()
        wrong, right = self.count / effect, (self.total - self.count) / effect
        return float(betaincinv(wrong + 1, right, CONFIDENCE))


def share(trials: Trials) -> Share:
    patients = _Patients.of(trials)
    count, total = patients.count, patients.total
    if not total:
        return Share(0, 0, None, None, None)
    effect = patients.design_effect()
    return Share(count, total, count / total, *wilson(count / effect, total / effect))


def bound(errors: Trials, target: float) -> Bound:
    patients = _Patients.of(errors)

    def suffices(more: int) -> bool:
        return _Patients(patients.kinds + Counter({(0, 1): more})).upper_bound() <= target

    too_few, enough = -1, 0
    while not suffices(enough):
        too_few, enough = enough, 2 * enough + 1
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(middle) else (middle, enough)
    upper = patients.upper_bound() if patients.total else None
    return Bound(patients.count, patients.total, patients.kinds.total(), upper, target, enough)
