"""Where one image stands after its reviews, and who may see or change what."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from sidemark.dataset.review.agreement import common_ground, differences
from sidemark.dataset.review.answers import Labels
from sidemark.dataset.review.journal import Review


class State(StrEnum):
    OPEN = "open"
    WAITING = "waiting"
    """For a second reviewer."""
    SINGLE = "single"
    """One answer, where one is enough."""
    AGREED = "agreed"
    DISPUTED = "disputed"
    SETTLED = "settled"


@dataclass(frozen=True, slots=True)
class Standing:
    answers: tuple[Review, ...] = ()
    """The latest of each of at most two reviewers. Once there are two, neither can change."""
    settlement: Review | None = None
    state: State = State.OPEN

    def after(self, review: Review, reviewers: int) -> "Standing":
        if self.latest and self.latest.sha256 != review.sha256:
            return Standing().after(review, reviewers)
        if review.kind == "settlement":
            return Standing(self.answers, review, State.SETTLED)
        answers = (*(each for each in self.answers if each.by != review.by), review)[-2:]
        if len(answers) == 2:
            differ = differences(answers[0].labels, answers[1].labels)
            return Standing(answers, None, State.DISPUTED if differ else State.AGREED)
        enough = reviewers == 1 or self.state is State.SINGLE
        return Standing(answers, None, State.SINGLE if enough else State.WAITING)

    def with_one_enough(self) -> Self:
        return replace(self, state=State.SINGLE) if self.state is State.WAITING else self

    @property
    def latest(self) -> Review | None:
        return self.settlement or (self.answers[-1] if self.answers else None)

    @property
    def blind(self) -> bool:
        """While it is, an answer is shown to nobody but its author."""
        return len(self.answers) < 2

    @property
    def outcome(self) -> Labels | None:
        """None while the original labels hold."""
        if self.state is State.AGREED:
            return common_ground(self.answers[0].labels, self.answers[1].labels)
        stands = self.state in (State.SINGLE, State.SETTLED)
        return self.latest.labels if stands and self.latest else None

    def answer_of(self, person: str) -> Review | None:
        return next((each for each in self.answers if each.by == person), None)

    def awaits(self, person: str) -> bool:
        return self.state is State.OPEN or (
            self.state is State.WAITING and self.answers[0].by != person
        )


UNREVIEWED = Standing()
