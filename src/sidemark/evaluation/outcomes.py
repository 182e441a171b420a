"""What is scored: a column of the table, and the words in it as classes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from sidemark.evaluation.predictions import Prediction, PredictionError
from sidemark.labels import BODY_PARTS, LIMBS, VIEWS

MARKER = "marker"
UNKNOWN, UNSURE, FAILED = "unknown", "unsure", "failed"
YES, NO = "yes", "no"
MAX_CLASSES = 100

# Another alphabet's letter names no side that was read, so the right answer to it is unknown.
_MARKERS = {"L": "L", "R": "R", "both": "both"} | dict.fromkeys(("none", "other", UNKNOWN), UNKNOWN)
_ANSWERS = dict.fromkeys(("1", YES, "true"), YES) | dict.fromkeys(("0", NO, "false"), NO)
_HEADS = {
    "body_part": {part: part for part in BODY_PARTS},
    "view": {view: view for view in VIEWS},
    "limbs": {word: limbs.value for word, limbs in LIMBS.items()},
}


@dataclass(frozen=True)
class Outcome:
    column: str
    words: dict[str, str] | None
    """Each word that a label may be, to its class. None where any word is a class."""
    threshold: float | None = None
    """Only for an outcome that is predicted as a probability."""

    @classmethod
    def of(cls, column: str, predictions: Sequence[Prediction], threshold: float) -> Self:
        """The predictions show what kind of outcome it is."""
        if column == MARKER:
            return cls(column, _MARKERS)
        answers = {each.answer for each in predictions if each.answer is not None}
        if all(not isinstance(answer, str) and 0 <= answer <= 1 for answer in answers):
            return cls(column, _ANSWERS, threshold)
        if any(isinstance(answer, float) and not answer.is_integer() for answer in answers):
            raise PredictionError(f"'{column}' is predicted neither as a class nor from 0 to 1")
        if column in _HEADS:
            return cls(column, {word: word for word in map(plain_word, answers)} | _HEADS[column])
        return cls(column, None)

    def truth(self, cell: str) -> str | None:
        """None for a label that cannot be scored."""
        word = plain_word(cell)
        if word in ("", UNSURE) or (self.column == "view" and "+" in word):
            return None
        if self.column == "body_part" and word == "other" and word not in (self.words or ()):
            return None
        return self._class(word)

    def predicted(self, prediction: Prediction) -> str:
        if prediction.answer is None:
            return FAILED
        if self.threshold is not None:
            return YES if float(prediction.answer) >= self.threshold else NO
        return self._class(plain_word(prediction.answer))

    def chances(self, prediction: Prediction) -> dict[str, float] | None:
        if not prediction.chances or prediction.answer is None:
            return None
        return {self._class(plain_word(name)): each for name, each in prediction.chances.items()}

    def _class(self, word: str) -> str:
        if word == FAILED and self.words is None:
            raise ValueError(f"'{FAILED}' cannot be a class: it stands for an image that failed")
        if self.words is None:
            return word
        for allowed, name in self.words.items():
            if allowed.lower() == word:
                return name
        raise ValueError(f"'{self.column}' is '{word}'; use one of {', '.join(self.words)}")


def in_order(classes: Collection[str]) -> list[str]:
    first, last = ("L", "R", "both", YES), (UNKNOWN, FAILED)
    rank = {name: at - len(first) for at, name in enumerate(first)} | {last[0]: 1, last[1]: 2}
    return sorted(set(classes), key=lambda name: (rank.get(name, 0), name))


def plain_word(value: object) -> str:
    """Spreadsheets and data frames write 1 as 1.0."""
    word = str(value).strip().lower()
    whole, _, decimals = word.replace(",", ".").partition(".")
    return whole if whole.isdigit() and not decimals.strip("0") else word
