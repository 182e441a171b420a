"""Weighs the statements of a study's reports, and gives the fracture label of each side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from sidemark.dataset.reports.sentences import Sentence
from sidemark.dataset.reports.statements import Kind, Statement, is_follow_up, side_of, statements
from sidemark.dataset.reports.vocabulary import NOT_FINDINGS, NOT_SURELY, Section


class Says(StrEnum):
    """Says why an image has its label, or has none. The values are part of the format."""

    FRACTURE = "fracture"
    NO_FRACTURE = "no-fracture"
    OLD = "old-fracture"
    HEALED = "healed-fracture"
    HEDGED = "hedged"
    CONFLICTING = "conflicting"
    NOTHING = "not-stated"
    OTHER_SIDE = "other-side"
    SIDES_DIFFER = "sides-differ"
    OTHER_PART = "other-part"

    @property
    def label(self) -> str:
        return {Says.FRACTURE: "1", Says.NO_FRACTURE: "0", Says.OLD: "0"}.get(self, "")


_ASKING = (Section.QUESTION, Section.AFTER_QUESTION)


@dataclass(frozen=True)
class Answer:
    says: Says
    sentence: str = ""  # the one that decided

    @property
    def label(self) -> str:
        return self.says.label


@dataclass(frozen=True)
class StudyReport:
    side: str  # L, R or both; empty where it names none
    answer: Answer
    by_side: dict[str, Answer]
    """Only a report that names both sides has them."""


def read_reports(texts: Iterable[str]) -> StudyReport:
    """Reads the reports of one study, of which any but the first may be an addendum."""
    every: list[Sentence] = []
    found: list[Statement] = []
    for text in texts:
        sentences, stated = statements(text)
        every += sentences
        found += stated
    side = _side(each for each in every if each.section not in NOT_FINDINGS) or _side(
        each for each in every if each.section in _ASKING
    )
    by_side = {
        one: _answer([each for each in found if each.side in (one, "both", "")], every)
        for one in ("LR" if side == "both" else "")
    }
    return StudyReport(side, _answer(found, every), by_side)


def _side(sentences: Iterable[Sentence]) -> str:
    named = set(map(side_of, sentences)) - {""}
    return "both" if len(named) > 1 else "".join(named)


def _answer(found: Sequence[Statement], every: Sequence[Sentence]) -> Answer:
    def under(*sections: Section | None) -> list[Statement]:
        return [each for each in found if each.sentence.section in sections]

    added, concluded = under(Section.ADDENDUM), under(Section.CONCLUSION)
    if _first(added, Kind.PRESENT) or _denial_of_any(added):
        return _weigh(added)
    if _first(concluded, Kind.PRESENT) or _first(concluded, Kind.HEDGED):
        return _weigh(concluded)
    body = under(None, Section.TECHNIQUE, Section.FINDINGS) + concluded + added
    body = body or under(Section.AFTER_QUESTION)
    # A follow-up may name its fracture only in the question, and then speak of its position.
    known = _first(under(*_ASKING), Kind.PRESENT)
    if known and all(each.kind is Kind.NO_OTHER for each in body) and is_follow_up(every):
        return Answer(Says.FRACTURE, known.sentence.text)
    return _weigh(body)


def _weigh(found: Sequence[Statement]) -> Answer:
    if present := _first(found, Kind.PRESENT):
        if denial := _denial_of_any(found):
            return Answer(Says.CONFLICTING, f"{present.sentence.text} … {denial.sentence.text}")
        later = (each for each in found[found.index(present) :] if each.sweeping)
        if healed := _first(later, Kind.HEALED):
            return Answer(Says.HEALED, healed.sentence.text)
        return Answer(Says.FRACTURE, present.sentence.text)
    for says, statement in (
        (Says.HEDGED, _open_doubt(found)),
        (Says.NO_FRACTURE, _first(found, Kind.ABSENT)),
        (Says.OLD, _first(found, Kind.OLD)),
        (Says.HEALED, _first(found, Kind.HEALED)),
        (Says.HEDGED, _first(found, Kind.CAVEAT)),
    ):
        if statement:
            return Answer(says, statement.sentence.text)
    return Answer(Says.NOTHING)


def _open_doubt(found: Sequence[Statement]) -> Statement | None:
    """Gives a hedge or a question that the last denial does not settle."""
    if not (denial := _first(reversed(found), Kind.ABSENT)):
        return _first(found, Kind.HEDGED) or _first(found, Kind.ASKED)
    later = found[found.index(denial) :]
    # "Possible fracture" was only the question if a later sentence says "No fracture".
    beside = [each for each in found if each.sentence is denial.sentence]
    doubt = _first([*beside, *later] if denial.sweeping else found, Kind.HEDGED)
    caveat = _first(found, Kind.CAVEAT) if NOT_SURELY.search(denial.sentence.folded) else None
    return doubt or _first(later, Kind.ASKED) or caveat


def _denial_of_any(found: Iterable[Statement]) -> Statement | None:
    return _first((each for each in found if each.sweeping), Kind.ABSENT)


def _first(found: Iterable[Statement], kind: Kind) -> Statement | None:
    return next((each for each in found if each.kind is kind), None)
