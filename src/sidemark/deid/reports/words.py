"""Splits a report into words, with what their spelling and their place in a sentence say."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sidemark.deid.reports.lexicon import Entry, Kind, fold, look_up, vocabulary_of

# Vowel signs and accents are no letters to `re`, and the raised signs of 5º and cm² are.
_LETTER = (
    r"(?:[^\W\d_ªº²³¹¼½¾]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0e4e])"
)
# An apostrophe joins O'Brien, and leaves a possessive and a French article outside.
_ELIDED = r"(?i:[cdjlmnst]|\w{0,5}qu|aujourd)(?=')"
_WORD = re.compile(rf"{_ELIDED}|{_LETTER}++(?:'(?!(?i:s|sche[nmrs]?)\b){_LETTER}++)*+")
_OTHER_SCRIPT = re.compile(r"[\u0370-\u03ff]{2}|[\u0400-\u1dff\u2e80-\ud7ff]")
_OTHER_LETTER = re.compile(r"(?![œŒ])[\u0100-\u024f]|[ãõøðþÃÕØÐÞ]")
"""None of the five languages has these."""
_INVISIBLE = {"Cf": "", "Cc": " ", "Co": " ", "Zl": "\n", "Zp": "\n"}
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u02bc\u00b4`\u2212", "'''''-")
_TYPOGRAPHY |= {full_width: full_width - 0xFEE0 for full_width in range(0xFF01, 0xFF5F)}
_VARIANTS = {"Zs": " ", "Pd": "-"}
_OPENING = re.compile(r'[.:;!?\n"\u201c\u201e\u00ab\u00bf\u2022*~|>=]| - |  |\d\)')

TAKEN = "\ue000"
"""This stands for each character that is already replaced."""


@dataclass(frozen=True, slots=True)
class ReportWord:
    start: int
    end: int
    text: str
    key: str
    gap: str  # what lies between the word before and this one
    entry: Entry
    lower: bool = False
    """It is in lower case although the report uses capitals, so it is hardly a name."""
    proper: bool = False
    """It has a capital that only a name or a heading would have."""

    @property
    def kind(self) -> Kind:
        return self.entry.kind

    @property
    def titled(self) -> bool:
        """Tells a word like Smith or McKay. Words in one case throughout say nothing by it."""
        return self.text[0].isupper() and not self.text.isupper()

    @property
    def opens(self) -> bool:
        """Tells whether it starts a sentence, a line or a field."""
        return bool(_OPENING.search(self.gap))


class Words:
    """Holds a text's words, and an empty one past either end so that rules can look around."""

    def __init__(self, text: str, language: str, kept: Collection[int] = ()) -> None:
        """`kept` are the places in the text at which a word that the site keeps starts."""
        self.text = text
        self.vocabulary = vocabulary_of(language)
        matches = list(_WORD.finditer(text))
        cased = any(match[0][0].isupper() and match[0][-1].islower() for match in matches)
        self.all: list[ReportWord] = []
        end = 0
        for match in matches:
            word, gap = match[0], text[end : match.start()] if end else f"\n{text[: match.start()]}"
            entry = Entry(Kind.UNKNOWN) if is_other_script(word) else look_up(fold(word), language)
            if _OTHER_LETTER.search(word):
                entry = entry._replace(kind=Kind.UNKNOWN)
            if match.start() in kept:
                entry = Entry(Kind.CLINICAL, vital=entry.vital)
            titled = word[0].isupper() and not word.isupper()
            proper = titled and language != "de" and not _OPENING.search(gap)
            if proper and entry.common and fold(word) in self.vocabulary["short"]:
                entry = entry._replace(kind=Kind.DICTIONARY)  # Åsa is not ASA
            lower = cased and word.islower()
            self.all.append(ReportWord(*match.span(), word, fold(word), gap, entry, lower, proper))
            end = match.end()
        self._edge = ReportWord(
            len(text), len(text), " ", "", f"{text[end:]}\n", Entry(Kind.CLINICAL)
        )

    def __getitem__(self, index: int) -> ReportWord:
        return self.all[index] if 0 <= index < len(self.all) else self._edge

    def __len__(self) -> int:
        return len(self.all)

    def among(self, index: int, *lists: str) -> bool:
        """Tells whether a word is in one of the language's lists, or is a compound of one."""
        key = self[index].key
        if any(key in self.vocabulary[name] for name in lists):
            return True
        if not self.vocabulary.compounds or len(key) < 7:
            return False
        heads = (
            self.vocabulary[name] for name in lists if name in ("roles", "institutions", "named")
        )
        return any(key[cut:] in each for each in heads for cut in range(3, min(len(key) - 3, 40)))


def spellings(text: str) -> Iterator[str]:
    return (match[0] for match in _WORD.finditer(text))


def keys_of(text: str) -> list[str]:
    return [fold(word) for word in spellings(text)]


def is_other_script(word: str) -> bool:
    return bool(_OTHER_SCRIPT.search(word))


def visible(text: str) -> str:
    """Removes the invisible characters that would hide a name or a date."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    table = {ord(c): _INVISIBLE.get(unicodedata.category(c), c) for c in set(text) - {"\n"}}
    return text.translate(table).strip()


def tidy(text: str) -> str:
    """Gives the visible text, with one plain character for each typographic variant."""
    text = visible(text)
    table = {ord(c): _VARIANTS.get(unicodedata.category(c), c) for c in set(text)}
    return text.translate(table).translate(_TYPOGRAPHY)
