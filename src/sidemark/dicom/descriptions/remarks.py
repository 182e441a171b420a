"""The loose reading of a text: whether it may name a side, or doubts the marker.

It gives no image a side. It only stops a write, so in doubt a word counts.
"""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from sidemark.dicom.descriptions import vocabulary
from sidemark.dicom.descriptions.remark_words import (
    AFTER_AN_INITIAL,
    BESIDE_A_LETTER,
    DOUBT_WORDS,
    EXPLAINED_SIDE,
    HARMLESS,
    HARMLESS_AWAY_FROM_A_LIMB,
    MARKER_IN_ORDER,
    MISREAD_WORDS,
    NEGATIONS,
    OTHER,
    QUESTIONED_SIDE,
    SCRIPTS,
    SHORT_WORDS,
    SIDE_NOUNS,
    SIDE_PATTERNS,
    SIDE_WORDS,
)
from sidemark.dicom.descriptions.sides import asks_for_comparison, described_side
from sidemark.dicom.descriptions.words import fold, languages_of, split
from sidemark.laterality.sides import Saying, Side

_UNDECODED = re.compile(r"[\x1b\x80-\x9f\ufffd]|[\xa1-\xff]{3}")
_NAMED_PERSON = re.compile(r"\b(?:Dr|Prof|Mrs?|Ms|Herr|Frau)\.? (?:[A-Z]\. ?){0,4}([A-Z][a-z]+)")
_INITIALS = re.compile(r"\b(?:[A-Z]\. ?){1,4}((?=[A-Z][a-z])|(?<=\.[A-Z]\.))")
_WORD = re.compile(r"[^\W\d]+")
_JOINED = re.compile(r"(?:(?<=[a-z]{2})|(?<=[LR]t))(?=[A-Z])|[_^\s]+")
_SIDE_LAST = re.compile(r"(.{2,}[^AO])([LR]|LI|RE|SX|DX)")
"""After A or O, these are endings, as in ULNAR and TIBIALI."""
_ONE_WORD = frozenset(["REAR", "LEAR", "KNEEL", "LARM", "PIEL", "PIER", "RANK", "HANDEL"])
_AFTER_A_SIDE = vocabulary.FRONTAL | vocabulary.LATERAL | vocabulary.OBLIQUE | vocabulary.TECHNIQUE
_JOINTS = frozenset(["JOINT", "JT", "SIDE", "SIDED", "LADO", "LATO", "COTE"])
_NEVER_AFTER_AND = vocabulary.FRONTAL | {"COM", "SEM", "APOS", "POS", "HA", "POR", "TRAS"}
_FILLERS = frozenset(["THE", "THIS", "T", "ES", "LA", "LE", "EL", "DIE", "DAS", "DER"])
_LETTERS = {"L": Side.LEFT, "R": Side.RIGHT}
_LONGEST_PHRASE = 6
_LONGEST_INITIALS = 3
_NEARBY = 40
"""Characters, enough for the words beside a phrase."""
_LIKENESS = 0.82
_PAGE = 2000
_LONGEST_NAME = 256
Name = tuple[str, bool]
"""It is a full name, and whether it is a person's, whose parts may come in either order."""


@lru_cache(maxsize=4096)  # an archive repeats the same few texts
def sayings_in(text: str, *, description: bool = False, spelt: bool = True) -> frozenset[Saying]:
    """Finds what a text may say.

    A `description` that names both sides is that of a bilateral exam. Text that was read from
    pixels is not surely `spelt`, so there a letter counts only beside a body part.
    """
    found = {Saying.UNCLEAR} if _is_unclear(text) else set()
    folded = _without_harmless(fold(_JOINED.sub(" ", _without_names(text))))
    folded = re.sub(r"\b(?:[A-Z] ){3,}[A-Z]\b", lambda word: word[0].replace(" ", ""), folded)
    words = [each for word in _WORD.findall(folded) for each in _side_apart(word)]
    line = f" {' '.join(words if spelt else [*words, *_respelt(words)])} "
    sides = {side for side, listing in SIDE_WORDS.items() if _pattern(listing).search(line)}
    if spelt:
        sides |= {side for side, each in SIDE_PATTERNS.items() if _verbose(each).search(folded)}
    parsed = split(folded)
    # Where no word is known, a short one may still follow a part's name in another language.
    foreign = spelt and len(words) <= _LONGEST_PHRASE and languages_of(parsed) != {"en"}
    sides |= set(_short_sides(words, spelt=spelt, foreign=foreign, named=bool(sides)))
    if side := described_side(parsed, paired=None, part=None, languages=vocabulary.LANGUAGES):
        sides = {side} if description and side is Side.BOTH else sides | {side}
    unnamed = _pattern(SIDE_NOUNS).search(line) and not (
        sides or _pattern(EXPLAINED_SIDE).search(line)
    )
    discussed = spelt and not description and _discusses_a_letter(words)
    # Either limb may then be taken, so no marker can be checked against the text.
    compared = description and side is Side.BOTH and asks_for_comparison(parsed)
    if (
        unnamed
        or discussed
        or compared
        or _pattern(DOUBT_WORDS).search(line)
        or _questions_a_side(folded, words)
    ):
        found.add(Saying.DOUBT)
    return frozenset(found | set(map(Saying, sides)))


def sayings_without(names: Iterable[Name], text: str, **how: bool) -> list[Saying]:
    """Finds what a text of any length may say, less the full names in it."""
    pages = re.findall(rf"(?s).{{1,{_PAGE}}}(?:\s|$)|.{{1,{_PAGE}}}", text)
    if not any(sayings_in(page, **how) for page in pages):
        return []
    for name in name_patterns(names):
        pages = [name.sub(" ", page) for page in pages]
    return sorted({saying for page in pages for saying in sayings_in(page, **how)})


def name_patterns(names: Iterable[Name]) -> Iterator[re.Pattern[str]]:
    """Gives patterns for names such as Left Bank Clinic. A word alone may be a side."""
    for name, of_a_person in names:
        words = re.findall(r"\w{2,}", name[:_LONGEST_NAME])
        if len(words) > 1 and not names_a_limb(name[:_LONGEST_NAME]):
            for order in (words, words[1::-1]) if of_a_person else (words,):
                yield re.compile(rf"\b{'[ ,^.-]+'.join(order)}\b", re.IGNORECASE)


def names_a_limb(text: str) -> bool:
    return any(word.paired for word in split(text))


def _without_names(text: str) -> str:
    """Drops initials, and a name after a title, unless they may end a sentence or be a side."""

    def unless_clinical(name: re.Match[str]) -> str:
        following = _WORD.findall(fold(name.string[name.start(1) :][:_NEARBY]))[:3]
        clinical = _pattern(AFTER_AN_INITIAL).search(f" {' '.join(following)} ")
        return name[0] if clinical or any(map(_is_part, following)) else " "

    return _INITIALS.sub(unless_clinical, _NAMED_PERSON.sub(unless_clinical, text))


def _without_harmless(folded: str) -> str:
    def unless_beside_a_limb(phrase: re.Match[str]) -> str:
        before = _WORD.findall(phrase.string[: phrase.start()][-_NEARBY:])[-1:]
        after = _WORD.findall(phrase.string[phrase.end() :][:_NEARBY])[:1]
        return phrase[0] if any(map(_is_part, before + after)) else " , "

    folded = _verbose(MARKER_IN_ORDER).sub(r"\g<side>", folded)
    folded = _verbose(HARMLESS).sub(" , ", folded)
    return _verbose(HARMLESS_AWAY_FROM_A_LIMB).sub(unless_beside_a_limb, folded)


def _side_apart(word: str) -> tuple[str, ...]:
    """Parts a word such as LWRIST or HANDGELENKLI into its side and its limb."""
    if word in _ONE_WORD or _is_part(word):
        return (word,)
    if word[0] in _LETTERS and (word[1:] in _JOINTS or _is_english_part(word[1:])):
        return word[0], word[1:]
    last = _SIDE_LAST.fullmatch(word)
    return last.groups() if last and _is_part(last[1]) else (word,)


def _is_unclear(text: str) -> bool:
    """Tells a text that was wrongly decoded, or is in a script with no listed word for a side."""
    if text.count("?") > max(1, len(text) / 2) or _UNDECODED.search(text):
        return True
    letters = (c for c in set(fold(text)) if unicodedata.category(c) in ("Lu", "Ll", "Lo"))
    return any(not unicodedata.name(letter, "").startswith(SCRIPTS) for letter in letters)


def _respelt(words: list[str]) -> Iterator[str]:
    """Finds the words that these would be, but for a wrong letter or a false gap."""
    runs = {"".join(words[at : at + n]) for at in range(len(words)) for n in (1, 2, 3)}
    for run in runs:
        yield from difflib.get_close_matches(run, MISREAD_WORDS.split(), 1, _LIKENESS)


def _questions_a_side(folded: str, words: list[str]) -> bool:
    """Tells phrases such as "not right", "the other wrist" and "check the side"."""
    for at, word in enumerate(words):
        following = [each for each in words[at + 1 : at + 4] if each not in _FILLERS][:1]
        if following and _pattern(OTHER).search(f" {word} ") and _is_part(following[0]):
            return True
        if following and _pattern(NEGATIONS).search(f" {word} ") and _is_side(following[0]):
            return True
    return bool(_verbose(QUESTIONED_SIDE).search(folded))


def _discusses_a_letter(words: list[str]) -> bool:
    """Tells a sentence about an L or R that names no limb, such as "the R does not apply"."""
    if (
        _LETTERS.keys().isdisjoint(words)
        or {"SIN", "DX"} & {*words}
        or names_a_limb(" ".join(words))
    ):
        return False
    longer = [
        word
        for word in words
        if len(word) > _LONGEST_INITIALS and word not in _AFTER_A_SIDE | _FILLERS
    ]
    listings = (BESIDE_A_LETTER, AFTER_AN_INITIAL)
    return bool(longer) and not any(
        _pattern(each).search(f" {' '.join(longer)} ") for each in listings
    )


def _is_side(word: str) -> bool:
    sided = (SIDE_WORDS[side] for side in _LETTERS.values())
    return word in _LETTERS or any(_pattern(each).search(f" {word} ") for each in sided)


def _short_sides(words: list[str], *, spelt: bool, foreign: bool, named: bool) -> Iterator[Side]:
    """Finds letters and abbreviations. Beside a side that is `named`, only L and R count."""
    for at, word in enumerate(words):
        side = _LETTERS.get(word) or (None if named else _short_words().get(word))
        if side is None:
            continue
        before, after = (words[i] if 0 <= i < len(words) else "" for i in (at - 1, at + 1))
        if word in _LETTERS:
            if spelt or _is_part(before) or _is_part(after):
                yield side
        elif (spelt or len(word) > 1) and (_is_part(before) or before in _JOINTS):
            # "And", "the", "without" and "doctor" lead on to another word.
            ends = _NEVER_AFTER_AND if word in ("E", "I") else _AFTER_A_SIDE
            if word not in ("E", "I", "DER", "SIN", "DR") or not after or after in ends:
                yield side
        elif foreign and (not after or after in _AFTER_A_SIDE):
            alone = not before and (len(word) == 1 or after or word in ("DX", "DR", "DS"))
            if not alone and before not in _AFTER_A_SIDE and not (after and word in ("E", "I")):
                yield side


@lru_cache(maxsize=4096)
def _is_part(word: str) -> bool:
    return names_a_limb(word)


@lru_cache(maxsize=4096)
def _is_english_part(word: str) -> bool:
    return [(each.paired, "en" in each.languages) for each in split(word)] == [(True, True)]


@cache
def _pattern(listing: str) -> re.Pattern[str]:
    """Compiles a listing, for words with a single space before and after each."""
    forms = {fold(word).replace("_", " ") for word in listing.split()}
    inside = [form[1:] for form in forms if form.startswith("*")]
    first = [form for form in forms if not form.startswith("*")]
    ends = [
        "|".join(form[:-1] if form.endswith("*") else f"{form} " for form in sorted(group))
        for group in (first, inside)
    ]
    return re.compile(f" (?:{ends[0]})" + (f"|{ends[1]}" if inside else ""))


@cache
def _short_words() -> dict[str, Side]:
    return {fold(word): side for side, words in SHORT_WORDS.items() for word in words.split()}


@cache
def _verbose(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE)
