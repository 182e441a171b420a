"""Prepares what the headers say of a patient, and a site's own words, to be looked for in text."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache

from sidemark.deid.identifiers import IdentifierKind, KnownPatient
from sidemark.deid.reports.cleaned import NUMBER, Edit
from sidemark.deid.reports.dates import UNIT
from sidemark.deid.reports.lexicon import Kind, fold, languages_with, look_up, vocabulary_of
from sidemark.deid.reports.patterns import matches
from sidemark.deid.reports.words import ReportWord, keys_of, spellings, tidy
from sidemark.deid.timeline import parse_date

_SPELT_OUT = re.compile(r"(?<=[aou])e|(?<=a)a|(?<=s)s")
_TOKEN = re.compile(r"[^\W\d_]++|\d++")
_LONGEST_PHRASE = 12
LONG_CODE = 5


class Phrases:
    """Finds any of many phrases in a text, whatever their case, accents and punctuation."""

    def __init__(self, phrases: Iterable[str]) -> None:
        tokens = (tuple(map(fold, _TOKEN.findall(tidy(phrase)))) for phrase in phrases)
        self.phrases = {phrase[:_LONGEST_PHRASE] for phrase in tokens if phrase}
        self._firsts = {phrase[0] for phrase in self.phrases}

    def find(self, text: str, shortest: int = 1) -> Iterator[tuple[int, int]]:
        """Yields the spans of the phrases of at least `shortest` words, and of the numbers."""
        tokens = list(_TOKEN.finditer(text)) if self.phrases else []
        keys = tuple(fold(token[0]) for token in tokens)
        for first in (index for index, key in enumerate(keys) if key in self._firsts):
            least = 1 if keys[first].isdigit() else shortest
            for stop in range(first + least, min(first + _LONGEST_PHRASE, len(keys)) + 1):
                if keys[first:stop] in self.phrases:
                    yield tokens[first].start(), tokens[stop - 1].end()


@lru_cache(maxsize=4)
def site_phrases(listed: frozenset[str]) -> Phrases:
    return Phrases(listed)


@lru_cache(maxsize=4)
def site_names(listed: frozenset[str]) -> frozenset[str]:
    """Gives the words that a site removes, also from a phrase: Berg goes if Anna Berg does."""
    return frozenset(
        skeleton(key)
        for keys in map(keys_of, map(tidy, listed))
        for key in keys
        if len(keys) == 1 or _tells_apart(key)
    )


class KnownIdentifiers:
    def __init__(self, patient: KnownPatient) -> None:
        self.move = patient.timeline.move_date
        self.exam_days = patient.exam_days
        self.birth_dates = {patient.birth_date} if patient.birth_date else set()
        self.names: set[str] = set()
        self.initials: set[str] = set()
        self.codes: set[str] = set()
        self.places: list[str] = []
        for identifier in patient.identifiers:
            kind, text = identifier.kind, tidy(identifier.text)
            if kind in (IdentifierKind.NAME, IdentifierKind.PERSON):
                self._add_person(text, own=kind is IdentifierKind.NAME)
            elif kind is IdentifierKind.BIRTH_DATE:
                self.birth_dates.update(filter(None, [parse_date(text)]))
            elif kind is IdentifierKind.PLACE or not _describes_the_exam(text):
                self._add_value(text)
        self._skeletons = {skeleton(name) for name in self.names}

    def _add_person(self, name: str, *, own: bool) -> None:
        lists = vocabulary_of("en")
        # The referring physician may be FRACTURE^CLINIC.
        keys = [
            key
            for key in keys_of(name)
            if key not in lists["titles"] and key not in lists["credentials"]
            if own or len(key) == 1 or _tells_apart(key)
        ]
        self.names.update(key for key in keys if len(key) > 1)
        self.names.update(fold(word.rpartition("'")[2]) for word in spellings(name) if "'" in word)
        # A staff member's name is often followed by their number.
        self.codes.update(re.findall(rf"\d{{{LONG_CODE},}}", name))
        if len(keys) > 1:
            letters = "".join(key[:1] for key in keys)
            self.initials |= {letters, letters[1:] + letters[:1], letters[1::-1]}

    def _add_value(self, value: str) -> None:
        if any(character.isdigit() for character in value) and len(code := fold(value)) >= 3:
            self.codes.add(code)
            # Exports add and drop prefixes and leading zeros.
            self.codes.update(re.findall(rf"[1-9]\d{{{LONG_CODE - 1},}}", value))
        for part in re.split(r"[,^\n\\]", value):
            if any(len(key) > 3 and _tells_apart(key) for key in keys_of(part)):
                self.places.append(part)
        self.names.update(key for key in keys_of(value) if len(key) > 3 and not languages_with(key))

    def ages(self) -> set[int]:
        """Gives the patient's age in years at each exam."""
        return {
            int((day - birth).days / 365.25) for birth in self.birth_dates for day in self.exam_days
        }

    def is_name(self, word: ReportWord) -> bool:
        """Tells a known name, taking Müller, Muller and Mueller, or JSmith and Smiht, for one."""
        if word.key in self.names:
            return True
        if word.kind in (Kind.CLINICAL, Kind.EVERYDAY):
            return False
        if skeleton(word.key) in self._skeletons or word.key.removesuffix("s") in self.names:
            return True
        if word.kind is not Kind.UNKNOWN or word.entry.eponym or not 4 < len(word.key) < 40:
            return False
        # With more letters round it, it may as well be a compound that holds a finding.
        within = (name for name in self.names if len(name) > max(3, len(word.key) - 4))
        return any(name in word.key for name in within) or bool(
            get_close_matches(word.key, self.names, 1, 0.8)
        )

    def find_codes(self, text: str, *, long: bool) -> Iterator[Edit]:
        """Finds known numbers, however grouped. A short one may be a measure or in a date."""
        plain = fold(text)
        for code in self.codes:
            if code in plain and long == (len(code) >= LONG_CODE):
                spaced = r"[\s,./()_-]{0,3}".join(code)
                pattern = (
                    rf"(?<!\d)0{{0,12}}{spaced}(?!\d)"
                    if long
                    else rf"(?<![\w.]){code}(?!\w|\.\d|{UNIT})"
                )
                yield from matches(re.compile(pattern, re.IGNORECASE), text, NUMBER)


def _tells_apart(key: str) -> bool:
    """Tells a word that may be a name from those that any report has."""
    entries = [look_up(key, language) for language in languages_with(key)]
    return len(key) > 1 and all(e.kind is not Kind.CLINICAL or e.common for e in entries)


def _describes_the_exam(text: str) -> bool:
    # Some sites put LEFT WRIST 2V where a procedure's ID belongs.
    named = any(len(key) > 2 and not _tells_apart(key) for key in keys_of(text))
    return named and not re.search(r"\d{3}", text)


def skeleton(key: str) -> str:
    """Gives one spelling for Müller, Muller and Mueller."""
    return _SPELT_OUT.sub("", key)
