"""Splits a report into sentences, and tells the section that each is in."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from sidemark.dataset.reports.vocabulary import HEADINGS, NOT_FINDINGS, Section, pattern

_LINE_END = re.compile(r"\\\.br\\|\r\n|[~\r\n]|\s(?:period|full stop|new line)(?:\s|$)(?!of\b)")
_SENTENCE_END = re.compile(r"(?<=[.!])\s+|(?:(?<=\w\?)|(?<=\w \?))\s+(?=[A-ZÀ-Ý](?!\w{1,3}\.?$))")
_ABBREVIATION = re.compile(
    r"(?:(?<![\w/])(?:[^\W\d]|vs|ggf|bzw|evtl?|ca|approx|dist|prox|lat|inkl|os|proc|dig|dr|mrs?)"
    r"|\b[a-z]\.[a-z])\.$"
)
_ENDS_SENTENCE = re.compile(r"(?:\b(?:u\. ?a|o\. ?(?:p\. ?)?b)|\b[lrvi]|\d \w)\.$")
_UNFINISHED = re.compile(
    r"(?:,|\b(?:no|not|of|or|and|the|an?|is|be|for|acute"
    r"|eller|ingen|oder|keine?|eine[rs]?|de|ni|ou))$"
)
_WRAPPED_FROM = 60  # characters
_NAMES = "|".join(f"(?P<{section}>{pattern(names)})" for section, names in HEADINGS.items())
_JOINED = r"(?: ?(?:/|&|and|och|und|y|et) ?\w+)?"
_HEADING = re.compile(rf"(?<![\w'])(?:{_NAMES}){_JOINED}(?: ?\(?[\[\d][^:]{{0,24}})? ?(?::|$| - )")
_SWEDISH = re.compile(r"[åäö]|fraktur|fissur|skelett|led\b", re.IGNORECASE)
_SINISTER = re.compile(r"\bsin\b", re.IGNORECASE)  # left in Swedish, and "without" in Spanish
_MARKS = re.compile(r"[\u0300-\u036f]")


@dataclass(frozen=True)
class Sentence:
    text: str
    folded: str
    section: Section | None  # None under no heading


def fold(text: str) -> str:
    """Gives the text in lower case and without accents, as the vocabulary is spelt."""
    bare = _MARKS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return bare.replace("\u2019", "'")


def sentences(report: str) -> list[Sentence]:
    """Gives a report's sentences, without their headings.

    Many reports head the question and not the answer. So the question lasts until a heading for the
    findings if there is one, and else for one sentence, and the rest of its line may be either.
    """
    pieces = [
        (number, *piece) for number, line in enumerate(_lines(report)) for piece in _cut(line)
    ]
    found: list[Sentence] = []
    section, began, headed = None, None, False
    for at, (line, heading, text) in enumerate(pieces):
        if heading:
            section, began = heading, None
            headed = any(later is Section.FINDINGS for _, later, _ in pieces[at + 1 : at + 50])
        elif began is not None and section in NOT_FINDINGS:
            on_its_line = line == began and section is not Section.COMPARISON
            section = section if headed else Section.AFTER_QUESTION if on_its_line else None
        if folded := fold(_SINISTER.sub("vänster", text) if _SWEDISH.search(text) else text):
            began = line if began is None else began
            found.append(Sentence(text, folded, section))
    return found


def _lines(report: str) -> Iterator[str]:
    """Yields the lines, after joining those that were only wrapped."""
    whole = last = ""
    for line in (" ".join(each.split()).lstrip("'-*• ") for each in _LINE_END.split(report)):
        open_ended = last and line and last[-1] not in ".:?!" and not _HEADING.match(fold(line))
        in_mid_sentence = line[:1].islower() and not whole.islower() and len(last) > 30
        if open_ended and (
            in_mid_sentence or len(last) >= _WRAPPED_FROM or _UNFINISHED.search(last.lower())
        ):
            whole += f" {line}"
        else:
            yield whole
            whole = line
        last = line
    yield whole


def _cut(line: str) -> Iterator[tuple[Section | None, str]]:
    """Yields a line's sentences, each with the heading that comes straight before it."""
    sentence = ""
    for piece in _SENTENCE_END.split(line):
        ending = sentence[-12:].lower()
        may_end = _ENDS_SENTENCE.search(ending) and not piece.startswith("[NAME]")
        goes_on = _ABBREVIATION.search(ending) and not may_end
        if sentence and not (goes_on or (piece[:1].islower() and not line.islower())):
            yield from _at_headings(sentence)
            sentence = ""
        sentence = f"{sentence} {piece}".lstrip()
    yield from _at_headings(sentence)


def _at_headings(sentence: str) -> Iterator[tuple[Section | None, str]]:
    aligned = "".join(fold(letter)[:1] or " " for letter in sentence)
    section, start = None, 0
    for heading in _HEADING.finditer(aligned):
        # Within a sentence, only capitals and a colon tell a heading from "normal study".
        if heading.start() == start or (sentence[heading.start()].isupper() and ":" in heading[0]):
            yield section, sentence[start : heading.start()].strip()
            section, start = Section(heading.lastgroup or ""), heading.end()
            start += sentence[start:].startswith(" ")
    yield section, sentence[start:].strip()
