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

    if (amended := _weigh(under(Section.ADDENDUM))).says is not Says.NOTHING:
        return amended
    body = under(None, Section.TECHNIQUE, Section.FINDINGS)
    conclusion = _weigh(concluded := under(Section.CONCLUSION))
    if conclusion.says in (Says.FRACTURE, Says.HEALED) or _first(concluded, Kind.HEDGED):
        return conclusion
    body += concluded
    # A follow-up may name its fracture only in the question, and then speak of its position.
    known, unheaded = _first(under(*_ASKING), Kind.PRESENT), under(Section.AFTER_QUESTION)
    body = body or unheaded
    if known and all(each.kind is Kind.NO_OTHER for each in body) and is_follow_up(every):
        return Answer(Says.FRACTURE, known.sentence.text)
    return _weigh(body)


def _weigh(found: Sequence[Statement]) -> Answer:
    present, absent = _first(found, Kind.PRESENT), _first(found[::-1], Kind.ABSENT)
    if present:
        later = found[found.index(present) + 1 :]
        if denial := _first([each for each in found if each.sweeping], Kind.ABSENT):
            return Answer(Says.CONFLICTING, f"{present.sentence.text} … {denial.sentence.text}")
        if (healed := _first(later, Kind.HEALED)) and healed.sweeping:
            return Answer(Says.HEALED, healed.sentence.text)
        return Answer(Says.FRACTURE, present.sentence.text)
    unanswered = found[found.index(absent) :] if absent else found
    # "Possible fracture" was a question, or is settled, if a plain "No fracture" follows.
    hedges = [
        each
        for each in found
        if not (absent and absent.sweeping)
        or each in unanswered
        or each.sentence is absent.sentence
    ]
    if doubt := _first(hedges, Kind.HEDGED) or _first(unanswered, Kind.ASKED):
        return Answer(Says.HEDGED, doubt.sentence.text)
    if (
        absent
        and NOT_SURELY.search(absent.sentence.folded)
        and (doubt := _first(found, Kind.CAVEAT))
    ):
        return Answer(Says.HEDGED, doubt.sentence.text)
    for kind, says in (
        (Kind.ABSENT, Says.NO_FRACTURE),
        (Kind.OLD, Says.OLD),
        (Kind.HEALED, Says.HEALED),
        (Kind.CAVEAT, Says.HEDGED),
    ):
        if statement := _first(found, kind):
            return Answer(says, statement.sentence.text)
    return Answer(Says.NOTHING)


def _first(found: Iterable[Statement], kind: Kind) -> Statement | None:
    return next((each for each in found if each.kind is kind), None)
