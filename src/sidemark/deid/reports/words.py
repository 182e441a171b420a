"""Splits a report into words, says what each may be, and gathers the replacements in its text."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from string import ascii_lowercase

from anyascii import anyascii

from sidemark.deid.reports.cleaned import Edit as Edit
from sidemark.deid.reports.vocabulary import ANATOMY, CUES, FINDINGS, HANDOVERS, PLAIN, TITLES

# Vowel signs and accents are no letters to `re`.
_LETTER = r"(?:[^\W\d_]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0e4e])"
# An apostrophe joins O'Brien, and leaves a possessive outside.
_WORD = re.compile(rf"{_LETTER}++(?:'(?![sS]\b){_LETTER}++)*+")
OTHER_SCRIPT = re.compile(r"[\u0370-\u03ff]{3}|[\u0400-\u1dff\u2e80-\ud7ff]")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u02bc\u00b4`\u2212", "'''''-")
_TYPOGRAPHY |= {full_width: full_width - 0xFEE0 for full_width in range(0xFF01, 0xFF5F)}
_BY_CATEGORY = {"Cf": "", "Cc": " ", "Co": " ", "Zs": " ", "Zl": "\n", "Zp": "\n", "Pd": "-"}
_MEDICAL = re.compile(
    r"^(?:osteo|arthr|chondr|spondyl|peri(?=.{6})|intra|inter|extra|supra|infra|hyper|hypo|pseudo"
    r"|antero|postero|supero|infero|dorso|radio|ulno|tibio|talo|carpo|meta|tarso|costo|cardio)"
    r"|(?:itis|osis|oses|pathy|plasty|ectomy|otomy|desis|physis|physeal|graphy|graphic|algia|aemia"
    r"|lysis|ation|ations|ised|ized|ically|opaenia|opaenic|icular|ulated)$"
)
_AFFIXES = re.compile(r"^(?:non|un|re|hemi|sub|pre|post|mid|multi|bi|tri)|(?:ing|i?e[ds]|ly|s)$")
_AMERICAN = (("ae", "e"), ("oe", "e"), ("our", "or"), ("is", "iz"), ("tre", "ter"), ("ll", "l"))
_LONGEST_WORD = 40
_LONGER_FINDINGS = frozenset(word for word in ANATOMY | FINDINGS if len(word) >= 6)

_FINDINGS = ANATOMY | FINDINGS | {"x", "xray", "radiograph", "radiographs", "clinic"}
_LABEL_END = re.compile(r" ?[:=] {0,20}\n?")

NAME, DATE, TIME, NUMBER = "[NAME]", "[DATE]", "[TIME]", "[NUMBER]"
ADDRESS, PLACE, CONTACT, OLD_AGE = "[ADDRESS]", "[PLACE]", "[CONTACT]", "90+"
TAKEN = "\ue000"
#: After a number, shows that it is a measurement.
UNIT = (
    r" ?(?:[°%]|(?:[mc]m|mm2|mmhg|deg|degrees?|mg|mcg|kg|g|lbs?|ml|cc|iu|units|kvp?|mas|[mcu]?gy"
    r"|hu|bpm|days?|weeks?|months?|hours?|minutes?|mins?|millimet\w{2,3}|centimet\w{2,3})\b)"
)


class WordKind(Enum):
    PLAIN = auto()  # a word of radiology or of grammar
    ORDINARY = auto()
    EITHER = auto()  # both a word and a name: brown, walker, fell
    NAME = auto()
    UNLISTED = auto()


@dataclass(frozen=True, slots=True)
class ReportWord:
    start: int
    end: int
    text: str
    key: str
    kind: WordKind
    gap: str  # what lies between the word before and this one

    @property
    def titled(self) -> bool:
        """Tells a word like Smith or McKay. Words in one case throughout say nothing by it."""
        return self.text[0].isupper() and not self.text.isupper()

    @property
    def foreign(self) -> bool:
        return self.kind in (WordKind.NAME, WordKind.UNLISTED)


class Words:
    """Holds a text's words, and an empty one past either end so that rules can look around."""

    def __init__(self, text: str) -> None:
        self.all: list[ReportWord] = []
        end = 0
        for match in _WORD.finditer(text):
            key, gap = fold(match[0]), text[end : match.start()] if end else "\n"
            kind = WordKind.NAME if OTHER_SCRIPT.search(match[0]) else kind_of(key)
            self.all.append(ReportWord(match.start(), match.end(), match[0], key, kind, gap))
            end = match.end()
        self.has_capitals = any(word.titled for word in self.all)
        self._edge = ReportWord(len(text), len(text), " ", "", WordKind.PLAIN, text[end:] + "\n")

    def __getitem__(self, index: int) -> ReportWord:
        return self.all[index] if 0 <= index < len(self.all) else self._edge

    def __len__(self) -> int:
        return len(self.all)


class Redaction:
    """Gathers replacements. `rest` masks each replaced character, so that passes never overlap."""

    def __init__(self, text: str) -> None:
        self.rest = text
        self.edits: list[Edit] = []

    def apply(self, edits: Iterable[Edit]) -> None:
        merged: list[Edit] = []
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if merged and edit.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(edit.end, merged[-1].end))
            else:
                merged.append(edit)
        self.edits += merged
        masks = (edit._replace(text=TAKEN * (edit.end - edit.start)) for edit in merged)
        self.rest = _spliced(self.rest, masks)

    def __str__(self) -> str:
        return _spliced(self.rest, sorted(self.edits))


def tidy(text: str) -> str:
    """Removes the invisible and typographic variants that would hide a name or a date."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    table = {ord(c): _BY_CATEGORY.get(unicodedata.category(c), c) for c in set(text) - {"\n"}}
    return text.translate(table).translate(_TYPOGRAPHY).strip()


def fold(text: str) -> str:
    """Gives the letters and digits alone, in lower-case ASCII."""
    return re.sub(r"[^a-z0-9]", "", anyascii(text).lower())


@lru_cache(maxsize=50_000)
def kind_of(key: str) -> WordKind:
    if key in PLAIN or len(key) < 2:
        return WordKind.PLAIN
    vocabulary, names = _lists()
    if key in names:
        return WordKind.EITHER if key in vocabulary else WordKind.NAME
    spellings = (key.replace(british, american) for british, american in _AMERICAN)
    if key in vocabulary or not vocabulary.isdisjoint(spellings):
        return WordKind.ORDINARY
    stem = _AFFIXES.sub("", key)
    stems = (
        {stem + ending for ending in ("", "e", "y", "is")} if 4 <= len(stem) < len(key) else set()
    )
    if (stems & vocabulary) - names:
        return WordKind.ORDINARY
    if len(key) > _LONGEST_WORD:
        return WordKind.UNLISTED
    run_together = any(key[:cut] in PLAIN and key[cut:] in PLAIN for cut in range(4, len(key) - 1))
    return WordKind.ORDINARY if run_together or _MEDICAL.search(key) else WordKind.UNLISTED


@lru_cache(maxsize=50_000)
def is_misspelling(key: str) -> bool:
    """Tells a word one slip away from another. Short names all are, so they do not count."""
    if not 5 <= len(key) <= _LONGEST_WORD:
        return False
    vocabulary = _lists()[0] if len(key) >= 7 else _LONGER_FINDINGS
    for cut in range(len(key) + 1):
        head, tail = key[:cut], key[cut:]
        slips = [tail[1:], tail[1:2] + tail[:1] + tail[2:]]
        slips += [letter + rest for letter in ascii_lowercase for rest in (tail, tail[1:])]
        if any(head + slip in vocabulary for slip in slips):
            return True
    return False


def after_title(words: Words, index: int) -> bool:
    title, gap = words[index - 1].key, words[index].gap
    stops = (".", ". ", ".\n") if len(title) < 5 and title != "miss" else ()
    return title in TITLES and (gap in (" ", "  ", "\n") or gap in stops)


def after_handover(words: Words, index: int) -> bool:
    return words[index - 1].key in ("by", "with", "to") and words[index - 2].key in HANDOVERS


def after_label(words: Words, index: int) -> bool:
    label = words[index - 1].key
    labelled = label in CUES or (label == "by" and words[index - 2].key in HANDOVERS)
    heading = words[index + 1].gap.startswith(":")
    return labelled and not heading and bool(_LABEL_END.fullmatch(words[index].gap))


def leads_a_finding(words: Words, index: int) -> bool:
    after = words[index + 1]
    return after.gap in (" ", "-") and after.key in _FINDINGS


def matches(pattern: re.Pattern[str], text: str, replacement: str) -> Iterator[Edit]:
    """Yields edits that replace the group `it` where the pattern has one, or the whole match."""
    group = "it" if "it" in pattern.groupindex else 0
    for match in pattern.finditer(text):
        yield Edit(*match.span(group), replacement)


@cache
def _lists() -> tuple[frozenset[str], frozenset[str]]:
    # Read as files, since importing the package needs NLTK, which its lists do not.

    def read(name: str) -> frozenset[str]:
        path = distribution("philter-ucsf").locate_file(f"philter_ucsf/filters/{name}.json")
        return frozenset(json.loads(Path(str(path)).read_bytes()))

    names = read("blacklists/firstnames_minus_fps") | read("blacklists/lastnames_minus_fps")
    return read("whitelists/whitelist_plus_fps_091718_nonames"), names


def _spliced(text: str, edits: Iterable[Edit]) -> str:
    parts, done = [], 0
    for edit in edits:
        if edit.start >= done:
            parts += [text[done : edit.start], edit.text]
        done = max(done, edit.end)
    return "".join(parts) + text[done:]
