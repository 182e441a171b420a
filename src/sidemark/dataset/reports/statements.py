"""Finds what each sentence of a report says of a fracture.

This is the ConText method: a phrase such as "no" or "possible" bears on the fractures in its
clause, until something ends its scope. Where the scope is unclear, the statement is a hedge.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from sidemark.dataset.reports import vocabulary
from sidemark.dataset.reports.sentences import Sentence, fold, sentences
from sidemark.dataset.reports.vocabulary import CUES, NOT_FINDINGS, Cue, Section, pattern
from sidemark.dicom.descriptions.words import split

_PHRASE = re.compile(
    r"(?:(?<!\w)|(?=\?))(?:{})(?:(?!\w)|(?<=[?#.]))".format(
        "|".join(f"(?P<{cue}>{pattern(entries)})" for cue, entries in CUES.items())
    )
)
_CLAUSE_END = re.compile(rf";|{vocabulary.CONTRAST.pattern}")
_COMMA = re.compile(r",(?!\d)|\s-\s")
_SIDE_LETTER = re.compile(r"(?<![\w/.'-])[LR](?![\w/'-]| ?\d|\.? ?(?:\[NAME|[A-Z]\.))")
_LONGEST_CLAUSE = 60  # phrases. No sentence of a report has more, and the work is their square.


class Kind(Enum):
    PRESENT = auto()
    HEDGED = auto()
    ASKED = auto()  # a question, or a suspicion that a later sentence may answer
    CAVEAT = auto()  # a doubt that a denial outweighs, such as that an occult one is not excluded
    HEALED = auto()
    OLD = auto()
    NO_OTHER = auto()  # it suggests that there is one, whose words may not have been understood
    ABSENT = auto()


_CAN_TELL = {
    Cue.FRACTURE: set(Kind),
    Cue.INJURY: {Kind.ABSENT, Kind.NO_OTHER},
    Cue.CALLUS: {Kind.PRESENT},
}


@dataclass(frozen=True)
class Statement:
    kind: Kind
    sentence: Sentence
    side: str  # L, R or both; empty where the report has named none so far
    sweeping: bool = False  # it is about any fracture at all, and not one of some bone or age


@dataclass(frozen=True)
class _Phrase:
    cue: Cue
    start: int
    end: int


def statements(report: str) -> tuple[list[Sentence], list[Statement]]:
    """Gives a report's sentences, and their statements in order."""
    every, found, side = sentences(report), [], ""
    treated = is_follow_up(every)
    for sentence in every:
        if sentence.section is Section.COMPARISON:
            continue
        own = side_of(sentence)
        side = own if own and sentence.section not in NOT_FINDINGS else side
        for clause in map(_Clause, _CLAUSE_END.split(sentence.folded)):
            clause_side = (own == "both" and _side(clause.text)) or side
            for kind in dict.fromkeys(clause.kinds(sentence.section, treated)):
                found.append(Statement(kind, sentence, clause_side, clause.is_sweeping()))
    return every, found


def is_follow_up(every: Iterable[Sentence]) -> bool:
    asking = (Section.QUESTION, Section.COMPARISON)
    return any(vocabulary.FOLLOW_UP.search(s.folded) for s in every if s.section not in asking)


def side_of(sentence: Sentence) -> str:
    return _side(sentence.folded, *_SIDE_LETTER.findall(sentence.text))


def _side(folded: str, *letters: str) -> str:
    named = {side for side, words in vocabulary.SIDES.items() if words.search(folded)}
    named.update(letters)
    return "both" if len(named) > 1 else "".join(named)


class _Clause:
    def __init__(self, text: str) -> None:
        self.text = text = text.strip()
        found = _PHRASE.finditer(text)
        self._phrases = [_Phrase(Cue(each.lastgroup or ""), *each.span()) for each in found]

    def kinds(self, section: Section | None, treated: bool) -> Iterator[Kind]:
        named = [each for each in self._phrases if each.cue in _CAN_TELL]
        if len(self._phrases) > _LONGEST_CLAUSE:
            yield from [Kind.HEDGED] if named else []
            return
        for phrase in named:
            kind = self._kind(phrase, section)
            if kind in _CAN_TELL[phrase.cue]:
                yield kind
        if not named and self._calls_bones_normal():
            # Beside a cast or a plate, the normal bones are only the other ones.
            yield Kind.NO_OTHER if treated or self._has(Cue.OTHER) else Kind.ABSENT

    def is_sweeping(self) -> bool:
        of_a_bone = vocabulary.COMPOUND.search(self.text)
        return not (
            self._has(Cue.NEW, Cue.OLD, Cue.OTHER, Cue.NORMAL)
            or of_a_bone
            or _other_words(self.text)
        )

    def _kind(self, fracture: _Phrase, section: Section | None) -> Kind:
        before, after = self._before(fracture), self._after(fracture)
        cues, word = before | after, self.text[fracture.start : fracture.end]
        denied = self._denied(fracture)
        if Cue.DISCLAIMER in before:
            return Kind.CAVEAT
        if Cue.UNEXCLUDED in cues:
            return Kind.CAVEAT if self._has(Cue.OCCULT, Cue.CONDITION) else Kind.HEDGED
        if denied or Cue.ABSENT in after:
            is_other = any(p.cue is Cue.OTHER and p.start < fracture.start for p in self._phrases)
            return Kind.NO_OTHER if is_other else Kind.ABSENT
        asked = Cue.ASKED in cues or bool(vocabulary.ASKED_IN_ONE_WORD.search(word))
        if Cue.CONDITION in before or (asked and self._has(Cue.CONDITION, Cue.OCCULT)):
            return Kind.CAVEAT
        if asked:
            # As a German conclusion, "Frakturausschluss" says that it has been done.
            is_done = section is Section.CONCLUSION and vocabulary.EXCLUDED.match(self.text)
            return Kind.ABSENT if is_done else Kind.ASKED
        if denied is None or cues & {Cue.HEDGE, Cue.DOUBTED, Cue.OCCULT}:
            likely_old = Cue.OLD in cues and not cues & {Cue.DOUBTED, Cue.NEW}
            return (
                Kind.CAVEAT
                if likely_old or vocabulary.MAY_BE_OCCULT.search(self.text)
                else Kind.HEDGED
            )
        if Cue.NEW in cues or not cues & {Cue.OLD, Cue.HEALED}:
            return Kind.PRESENT
        return Kind.OLD if Cue.OLD in cues else Kind.HEALED

    def _denied(self, fracture: _Phrase) -> bool | None:
        """Tells whether a "no" before the fracture bears on it, or gives None if unclear."""
        denials = [p for p in self._phrases if p.cue is Cue.NO and p.end <= fracture.start]
        rest = self.text[fracture.end :]
        if not denials:
            unexplained = vocabulary.ENDS_IN_NOT.match(rest) and self._has(Cue.NO)
            return None if unexplained or vocabulary.OR.match(rest, 1) else False
        between = self.text[denials[-1].end : fracture.start]
        between = vocabulary.ADJECTIVE_COMMA.sub("", between)
        *earlier, item = _COMMA.split(between)
        last = vocabulary.OR.split(item)[-1]
        feature = vocabulary.OF_THE_FRACTURE.search(last)
        if feature and not vocabulary.EVIDENCE.search(last, feature.start()):
            return False
        if vocabulary.OR.search(item):
            return True
        if ":" in between or vocabulary.NEW_MATTER.search(between):
            return None if vocabulary.EVIDENCE.search(item) else False
        if not earlier:
            return True
        # "No dislocation, fracture or effusion" is a list. "No dislocation, fracture of" is not.
        if any(map(vocabulary.SEEN.search, earlier)):
            return False
        if vocabulary.OR.search(rest):
            return True
        return None if len(f"{item} {rest}".split()) < 3 else False

    def _before(self, fracture: _Phrase) -> set[Cue]:
        """Gives the earlier cues that reach the fracture. Only a doubt reaches past a comma."""
        cues: set[Cue] = set()
        for phrase in (each for each in self._phrases if each.end <= fracture.start):
            between = self.text[phrase.end : fracture.start].lstrip(",")
            ended = _COMMA.search(between) or vocabulary.NEW_MATTER.search(between)
            if phrase.cue is Cue.OTHER and not ended:
                cues -= {Cue.OLD, Cue.HEALED}
            elif phrase.cue is Cue.OLD:
                if not (ended or vocabulary.NEXT_ITEM.search(between)):
                    cues = cues - {Cue.NEW} | {Cue.OLD}
            elif not ended or phrase.cue in (Cue.HEDGE, Cue.CONDITION, Cue.DOUBTED):
                cues.add(phrase.cue)
        return cues

    def _after(self, fracture: _Phrase) -> set[Cue]:
        """Gives the later cues that are about the fracture, as in "a fracture is not seen"."""
        cues: set[Cue] = set()
        for phrase in (each for each in self._phrases if each.start >= fracture.end):
            between, rest = self.text[fracture.end : phrase.start], self.text[phrase.end :]
            *earlier, item = _COMMA.split(between)
            if phrase.cue is Cue.NO or vocabulary.NEW_MATTER.search(between):
                break
            # After a comma it must stand alone, or it is about what it stands with.
            beside = f"{item} {_COMMA.split(rest)[0]}"
            alone = not (beside.strip(" .") if phrase.cue is Cue.ABSENT else _other_words(beside))
            is_list = (
                phrase.cue is Cue.ABSENT
                and earlier[:1] == [""]
                and vocabulary.LAST_ITEM.search(item)
            )
            if earlier and not (alone or is_list or phrase.cue is Cue.DOUBTED):
                continue
            if phrase.cue in (Cue.OLD, Cue.HEALED) and vocabulary.BEFORE_NOUN.search(between):
                continue
            # "A fracture, probably intra-articular" doubts only what follows.
            if (
                phrase.cue not in (Cue.HEDGE, Cue.ASKED)
                or alone
                or vocabulary.PHRASE_END.match(rest)
            ):
                cues.add(phrase.cue)
        return cues

    def _calls_bones_normal(self) -> bool:
        """Tells whether the bones, a limb or the whole exam are normal, and not only a joint."""
        for phrase in (each for each in self._phrases if each.cue is Cue.NORMAL):
            start, end = self.text[: phrase.start], self.text[phrase.end :]
            around = _COMMA.split(start)[-1] + self.text[phrase.start : phrase.end]
            around += _COMMA.split(end)[0]
            if vocabulary.BONES.search(around) and not vocabulary.NOT_INJURY.search(around):
                return not self._has(Cue.NO, Cue.ASKED, Cue.CONDITION)
        if not self._has(Cue.NORMAL) or self._has(Cue.NO, Cue.ASKED, Cue.CONDITION):
            return False
        others = _other_words(self.text)
        for words in vocabulary.SIDES.values():
            others = words.sub("", others)
        return all(word.part or fold(word.text) in "lr" for word in split(others))

    def _has(self, *cues: Cue) -> bool:
        return any(phrase.cue in cues for phrase in self._phrases)


def _other_words(text: str) -> str:
    """Gives the words that are neither a cue nor the padding of any report."""
    return " ".join(re.findall(r"\w+", vocabulary.FILLER.sub(" ", _PHRASE.sub(" ", text))))
