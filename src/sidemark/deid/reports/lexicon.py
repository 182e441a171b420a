"""Says what a word is in each language: a word of reports, an everyday word, a name, or unknown.

Each file in `vocabulary/` holds a language's lists, and `shared.toml` adds to all of them:

- `clinical` and `everyday` are in dictionary form. They take the `endings`, after losing one of
  `citation`. They also take `prefixes`, and in a language with `compounds` they join each other.
- Hardly a name ends in one of the `suffixes`, and many places end in one of `towns`.
- `negations`, `sides`, `grammar`, `articles`, `numbers`, `short` and `products` are safe as
  written. So are the cues below.
- A name may follow `titles`, `roles` and `relatives`, or `handovers` and one of the `connectors`.
  It may hold `particles`, and go before `credentials` or `deeds`.
- A place may follow `located`, or stand beside `institutions` or `streets`, with `qualifiers`.
  Those alone make a name of one of the `hospitals`.
- `departments` start or end a name with capitals that every hospital has: Fracture Clinic.
- `exams` are no initials, though they can follow "verified by".
- `eponyms` go before `named` things, or behind a word of `after`.
- Two numbers such as 4/5 are a measure behind `measured` words, and a date behind `events`.

The dictionaries and the name lists come from libraries, and are read only when first needed.
"""

import gzip
import json
import re
import tomllib
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

from anyascii import anyascii

LANGUAGES = ("en", "sv", "de", "es", "fr")

_NOT_WORDS = ("endings", "citation", "suffixes", "towns")
_NOT_SAFE = (
    *_NOT_WORDS,
    *("everyday", "streets", "eponyms", "names", "particles", "foreign", "departments"),
)
_LONGEST_WORD = 60
_SHORTEST_GUESS = 10  # letters. Too many shorter names look as if built like a word.
_SIDE_PREFIXES = ("vanster", "hoger", "links", "rechts")
_JOINTS = ("", "s", "o", "e", "n", "en", "es", "er", "ungs", "nings")
_UMLAUT_SPELT_OUT = re.compile(r"(?<=[aou])e")
# Medicine spells the same Latin and Greek in each language's own way.
_SPELLINGS = [
    (re.compile(pattern), letters)
    for pattern, letters in [
        *(("ph", "f"), ("(?<=[tr])h", ""), ("y", "i"), ("[ao]e", "e"), ("ch|qu|[kz]", "c")),
        *((r"\be(?=s[cpt])", ""), (r"([^aeiou\s])\1", r"\1"), ("n(?=m)", "")),
    ]
]
_LATIN_ENDING = re.compile(r"(?:al|ar|ic|ous|osis|itis|ion|ate|um|us|is|[aeiy])$")
_DERIVATIONS = re.compile(
    r"(?:i?al|e?al|ar|air|at|ac|i?on|ic|isc|os|eus|eux|it|iti?s|itet|itat|idad|ien|ian|el|iv|is"
    r"|ier|er|ad|ing|ung|um|us|[aeiost]|e[nmrs]|na){0,4}"
)
_MEDICAL_ENGLISH = "whitelists/whitelist_plus_fps_091718_nonames"
_NAME_LOCALES = """
    en_US en_GB en_IE en_IN sv_SE de_DE de_AT de_CH es_ES es_MX es_AR fr_FR fr_BE fr_CA fr_CH
"""
_RARER_NAME_LOCALES = "cs_CZ da_DK fi_FI hr_HR it_IT nl_NL no_NO pt_PT ro_RO tr_TR"


class Kind(Enum):
    CLINICAL = auto()  # a word of reports or of grammar
    EVERYDAY = auto()  # a word of the stories in reports: ladder, football
    DICTIONARY = auto()  # in a general dictionary, and those hold towns and firms too
    UNKNOWN = auto()


class Entry(NamedTuple):
    kind: Kind
    listed: bool = False  # someone has it as a name
    common: bool = False  # many have, or it is a town
    eponym: bool = False
    vital: bool = False  # a negation or a side
    derived: bool = False  # no list has it as written


def fold(text: str) -> str:
    """Gives the letters and digits alone, in lower-case ASCII."""
    return re.sub(r"[^a-z0-9]", "", anyascii(text).lower())


class Vocabulary:
    """Holds one language's own lists, as `fold` spells them."""

    def __init__(self, language: str) -> None:
        own, shared = _read(language), _read("shared")
        self.language = language
        self.compounds = "compounds" in own
        self._lists = {
            name: own.get(name, frozenset()) | shared.get(name, frozenset())
            for name in own | shared
        }
        safe = (words for name, words in self._lists.items() if name not in _NOT_SAFE)
        self._exact = frozenset[str]().union(*safe)
        self.vital = self["negations"] | self["sides"]
        self._in_order = sorted(self["clinical"])
        self._leading = self.vital | self["numbers"]
        self._endings = sorted(self["endings"], key=len)
        inflected = ("clinical", "roles", "relatives", "institutions")
        self._stems = {
            Kind.CLINICAL: self._stems_of(frozenset[str]().union(*(self[n] for n in inflected))),
            Kind.EVERYDAY: self._stems_of(self["everyday"] | self["streets"]),
        }

    def __getitem__(self, name: str) -> frozenset[str]:
        return self._lists[name]

    def as_listed(self, key: str) -> Kind | None:
        if key in self._exact:
            return Kind.CLINICAL
        return Kind.EVERYDAY if key in self["everyday"] or key in self["streets"] else None

    def derived(self, key: str, *, loosely: bool = False) -> Kind | None:
        """Tells an inflection or a compound. `loosely` also takes a Latin word in any spelling."""
        if not 3 < len(key) <= _LONGEST_WORD:
            return None
        # Each place where a part can start, and whether a clinical part comes before it.
        starts = {0: False}
        for end in range(1, len(key) - 2):
            for start, clinical in list(starts.items()):
                # Strings of three-letter words spell too many names.
                if start and end - start < 4 and len(key) < 12:
                    continue
                if (part := self._first_part(key[start:end], loosely)) is not None:
                    starts[end] = starts.get(end, False) or clinical or part
        found = None
        for start, clinical in starts.items():
            # Two letters before a short word make too many names and words of other languages.
            last = self.inflected(key[start:], loosely) if not start or len(key) > 5 else None
            if last and not start:
                return last
            # Towns are made of short words too.
            town = (self.compounds and len(key) < 8) or key.endswith(tuple(self["towns"]))
            if not town and (last is Kind.CLINICAL or (last and clinical)):
                return Kind.CLINICAL
            found = found or (last and Kind.DICTIONARY)
        return found

    def shortens(self, key: str) -> bool:
        """Tells whether a clinical word starts with it, so that it may be an abbreviation."""
        after = bisect_left(self._in_order, key)
        return len(key) > 3 and any(w.startswith(key) for w in self._in_order[after : after + 1])

    def bases(self, key: str) -> Iterator[str]:
        """Yields the word, and what is left of it without each ending that it may have."""
        yield key
        doubles = self.language == "en"  # as in slipped
        for ending in self._endings:
            if key.endswith(ending) and len(base := key[: -len(ending)]) > 2:
                yield from (base, base[:-1]) if base[-1] == base[-2] and doubles else (base,)

    def inflected(self, key: str, loosely: bool = False) -> Kind | None:
        bases = list(self.bases(key))
        found = (kind for kind, stems in self._stems.items() if not stems.isdisjoint(bases))
        return next(found, None) or (
            Kind.CLINICAL if loosely and _is_latin(key, _latin_roots()) else None
        )

    def _first_part(self, part: str, loosely: bool) -> bool | None:
        """Tells whether a part that can start a word is a clinical one, or gives None."""
        if part in self["prefixes"] or (self.compounds and part in self["eponyms"]):
            return False
        if self.compounds and len(part) > 2 and part in self._leading:
            return False
        if len(part) > 4 and part[-1] == "o" and loosely and _is_latin(part, _latin_roots()):
            return True
        joints = _JOINTS if self.compounds else ("o",)
        bases = [part.removesuffix(joint) for joint in joints if part.endswith(joint)]
        if self.compounds and part[-1:] in "lnmpst":  # Swedish never writes a letter thrice
            bases.append(part + part[-1])
        for kind, stems in self._stems.items():
            if any(len(base) > 2 and base in stems for base in bases):
                return kind is Kind.CLINICAL and len(part) > 3
        return None

    def _stems_of(self, words: frozenset[str]) -> frozenset[str]:
        shortest = 4 if self.language == "en" else 3
        return words | {
            word.removesuffix(ending)
            for ending in self["citation"]
            for word in words
            if len(word) - len(ending) >= shortest
        }


@cache
def vocabulary_of(language: str) -> Vocabulary:
    return Vocabulary(language)


@lru_cache(maxsize=100_000)
def languages_with(key: str) -> tuple[str, ...]:
    """Gives the languages whose own lists have this word, or its parts."""
    vocabularies = map(vocabulary_of, LANGUAGES)
    return tuple(v.language for v in vocabularies if v.as_listed(key) or v.derived(key))


@lru_cache(maxsize=100_000)
def look_up(key: str, language: str) -> Entry:
    vocabulary = vocabulary_of(language)
    if len(key) < 2:
        return Entry(Kind.CLINICAL)
    own = vocabulary.as_listed(key)
    common = key in _common_names() or (key in _read("towns")["names"] and not own)
    listed = common or key in _names()
    kind = _kind(key, vocabulary, listed, common)
    if kind is Kind.UNKNOWN and not listed and (plain := _UMLAUT_SPELT_OUT.sub("", key)) != key:
        kind = look_up(plain, language).kind if vocabulary.compounds else kind
    spellings = (key, key.removesuffix("s"), re.sub("sche[nmrs]?$", "", key))
    eponym = any(
        spelling in vocabulary["eponyms"]
        or _UMLAUT_SPELT_OUT.sub("", spelling) in vocabulary["eponyms"]
        for spelling in spellings
    )
    others = LANGUAGES if len(key) > 3 else [language]
    vital = any(key in vocabulary_of(other).vital for other in others)
    kind = Kind.CLINICAL if vital else kind
    vital = vital or (kind is Kind.CLINICAL and not listed and key.startswith(_SIDE_PREFIXES))
    return Entry(kind, listed, common, eponym, vital, not own)


def _kind(key: str, vocabulary: Vocabulary, listed: bool, common: bool) -> Kind:
    if kind := vocabulary.as_listed(key):
        return kind
    if listed:
        # The rules make Palmer of palm and Lindberg of lind and berg, so trust them less here.
        if kind := vocabulary.inflected(key):
            return Kind.EVERYDAY if common or len(key) < 5 else kind
        word = key in _dictionary(vocabulary.language) or (len(key) > 3 and languages_with(key))
        return Kind.DICTIONARY if word else Kind.UNKNOWN
    if kind := vocabulary.derived(key, loosely=True):
        return kind
    # A report may quote another language, and all of them borrow from English.
    for other in map(vocabulary_of, languages_with(key)):
        kind = other.as_listed(key) or (other.derived(key) if len(key) > 11 else None)
        if kind and (len(key) > 3 or (other.language == "en" and key in other["short"])):
            return kind
    # In the other languages, one slip also makes a word of the language next door.
    if vocabulary.language == "en" and not vocabulary["clinical"].isdisjoint(_slips(key)):
        return Kind.EVERYDAY
    if len(key) > _LONGEST_WORD:
        return Kind.UNKNOWN
    word = _in_dictionary(key, vocabulary) or _is_built_like_a_word(key, vocabulary)
    return Kind.DICTIONARY if word else Kind.UNKNOWN


def _in_dictionary(key: str, vocabulary: Vocabulary) -> bool:
    words = _dictionary(vocabulary.language)
    if key in words:
        return True
    bases = (base for base in vocabulary.bases(key) if len(base) > 4 and base not in _names())
    if any(base + ending in words for base in bases for ending in ("", *vocabulary["citation"])):
        return True
    return len(key) >= _SHORTEST_GUESS and _is_latin(key, _medical_roots())


def _is_built_like_a_word(key: str, vocabulary: Vocabulary) -> bool:
    """Tells a word by its parts: an ending such as -ectomy, or a known word that it is joined to.

    No part may be a name, and the last must not be one that towns end in.
    """
    if len(key) < _SHORTEST_GUESS or key.endswith(tuple(vocabulary["towns"])):
        return False
    if any(base.endswith(tuple(vocabulary["suffixes"])) for base in vocabulary.bases(key)):
        return True
    for cut in range(2, len(key) - 1):
        head, tail = key[:cut], key[cut:]
        heads = {head, head.removesuffix("s"), head.removesuffix("o")}
        first = any(len(each) > 4 and vocabulary.inflected(each) for each in heads)
        last = len(tail) > 4 and (vocabulary.derived(tail) or _in_dictionary(tail, vocabulary))
        if first and last:
            return True
        named = any(len(each) > 3 and each in _names() for each in heads)
        joined = last and vocabulary.compounds and not named and tail not in _common_names()
        if joined and (vocabulary.inflected(tail) or _in_dictionary(head, vocabulary)):
            return True
    return False


def _slips(key: str) -> Iterator[str]:
    """Yields what was meant, if one letter is missing, extra, wrong or swapped with the next."""
    for cut in range(len(key) + 1 if 4 < len(key) < 25 else 0):
        head, tail = key[:cut], key[cut:]
        if len(key) < 7:  # too many short names are one slip from a word
            yield from (head + vowel + tail for vowel in "aeiou" if head and tail)
            continue
        yield from (head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:])
        yield from (head + letter + rest for letter in ascii_lowercase for rest in (tail, tail[1:]))


def _is_latin(key: str, roots: frozenset[str]) -> bool:
    spelt = _respelt(key)
    cuts = range(5, len(spelt) + 1)
    return any(spelt[:cut] in roots and _DERIVATIONS.fullmatch(spelt, cut) for cut in cuts)


def _respelt(text: str) -> str:
    for pattern, letters in _SPELLINGS:
        text = pattern.sub(letters, text)
    return text


@cache
def _latin_roots() -> frozenset[str]:
    words = (word for word in vocabulary_of("en")["clinical"] if len(word) > 5)
    latin = (w for w in words if _LATIN_ENDING.search(w) or w.endswith(("oid", "ment", "x")))
    return frozenset(_respelt(" ".join(_LATIN_ENDING.sub("", word) for word in latin)).split())


@cache
def _medical_roots() -> frozenset[str]:
    """Gives the roots of the English dictionary, whose medical words all the languages share."""
    words = " ".join(word for word in _philter(_MEDICAL_ENGLISH) - _names() if len(word) > 6)
    roots = _respelt(re.sub(r"(?:al|ic|ous|[ou]sis|itis|um|us|i?a|[ey])\b", "", words)).split()
    return frozenset(root for root in roots if len(root) > 5)


@cache
def _read(name: str) -> dict[str, frozenset[str]]:
    content = (files(__package__) / "vocabulary" / f"{name}.toml").read_text(encoding="utf-8")
    return {
        title: frozenset(anyascii(str(words)).lower().replace("'", "").split())
        for title, words in tomllib.loads(content).items()
    }


@cache
def _dictionary(language: str) -> frozenset[str]:
    """Gives a language's general words. No Swedish list has a licence that allows it."""
    if language == "sv":
        return frozenset()
    # Read as a file, since the spelling checker would also prepare its corrections.
    path = distribution("pyspellchecker").locate_file(f"spellchecker/resources/{language}.json.gz")
    words = _without_accents(" ".join(json.loads(gzip.decompress(Path(str(path)).read_bytes()))))
    return (words - _names()) | _philter(_MEDICAL_ENGLISH) if language == "en" else words


@cache
def _names() -> frozenset[str]:
    census = _philter("blacklists/firstnames_minus_fps") | _philter(
        "blacklists/lastnames_minus_fps"
    )
    return census | _names_in(_RARER_NAME_LOCALES)


@cache
def _common_names() -> frozenset[str]:
    return _read("shared")["names"] | _names_in(_NAME_LOCALES)


def _names_in(locales: str) -> frozenset[str]:
    found: list[str] = []
    for locale in locales.split():
        people = import_module(f"faker.providers.person.{locale}").Provider
        found += [*people.first_names, *people.last_names]
    return _without_accents(" ".join(filter(str.isalpha, found)))


@cache
def _philter(name: str) -> frozenset[str]:
    # Read as a file, since importing the package needs NLTK, which its lists do not.
    path = distribution("philter-ucsf").locate_file(f"philter_ucsf/filters/{name}.json")
    return frozenset(json.loads(Path(str(path)).read_bytes()))


def _without_accents(words: str) -> frozenset[str]:
    """Folds a long list of words in Latin letters, much faster than `fold` would."""
    decomposed = unicodedata.normalize("NFKD", words.casefold().replace("œ", "oe"))
    return frozenset(decomposed.encode("ascii", "ignore").decode().split())
