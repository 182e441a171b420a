"""Hospitals, homes, schools and towns."""

from collections.abc import Iterator

from sidemark.deid.profile import listed
from sidemark.deid.reports.edits import PLACE, TAKEN, Edit
from sidemark.deid.reports.terms import (
    ANATOMY,
    FINDINGS,
    GRAMMAR,
    PLAIN_SURNAMES,
    RELATIVES,
    SIDES,
    TITLES,
)
from sidemark.deid.reports.words import Kind, Word, Words

_INSTITUTIONS = listed("""
    academy associates center centre clinic college healthcare hospice hospital hospitals infirmary
    institute klinik klinikum krankenhaus lodge manor memorial practice prison school sjukhus trust
    university ltd inc llc
""")
# Everyday words too, so these need capitals or a name before them.
_WEAK = listed("""
    airport county farm general group health home house imaging island lake medical orthopaedics
    orthopedics park partners radiology resort station surgery ward care club hotel
""")
_GENERIC = listed("""
    community district injuries rehabilitation teaching tertiary regional walk sports veterans
    nearby residential main different rural secondary leaving public
""")
_LIVING = listed("""
    born holiday holidaying lives living lived moved resident resides skiing staying travel
    travelled traveled travelling trip vacation visiting works employed
""")
_SAINTS = ("st", "saint", "mt", "mount")
_CLINICAL = (SIDES | ANATOMY | FINDINGS) - listed(
    "cross good great high little long middle new white"
)
_LONGEST = 5


def find_places(words: Words) -> Iterator[Edit]:
    for index, word in enumerate(words.all):
        if word.key in _INSTITUTIONS or word.key in _WEAK:
            yield from _institution(words, index)
        elif word.key in _SAINTS and word.gap == " " and words[index + 1].gap in (" ", ". "):
            if words[index + 1].kind in (Kind.NAME, Kind.EITHER):
                yield Edit(word.start, words[index + 1].end, PLACE)
        elif _leads_to_a_place(words, index) and (last := _last_proper(words, index)) > index:
            yield Edit(words[index + 1].start, words[last].end, PLACE)
        elif _ends_an_address(word, words[index + 1]):
            yield Edit(word.start, word.end, PLACE)


def _ends_an_address(word: Word, after: Word) -> bool:
    alone = word.gap.endswith(f"{TAKEN}, ") and after.gap.lstrip(" ")[:1] in (",", ".", "\n", TAKEN)
    return alone and word.titled and word.kind is Kind.ORDINARY


def _leads_to_a_place(words: Words, index: int) -> bool:
    word, after = words[index], words[index + 1]
    if word.key not in ("in", "at", "from", "near", "to", "outside"):
        return False
    if words[index - 1].key in _LIVING:
        return True
    # The vocabulary holds towns and firms, which only their capitals give away.
    if word.key == "to" or not word.text.islower():
        return False
    return after.titled and after.kind is Kind.ORDINARY and _distinctive(after)


def _institution(words: Words, head: int) -> Iterator[Edit]:
    first = last = head
    while head - first < _LONGEST and _leads(words, first - 1, words[head]):
        first -= 1
    if words[head + 1].key == "of" and words[head].key in _INSTITUTIONS:
        after = _last_proper(words, head + 1)
        last = after if after > head + 1 else head
    own = [words[i] for i in range(first, last + 1) if i != head and _distinctive(words[i])]
    if words[head].key in _WEAK and not words[head].titled:
        own = [word for word in own if word.kind is Kind.NAME]
    elif words[head].key in _WEAK:
        own = [word for word in own if word.kind is not Kind.ORDINARY or words[first].gap == " "]
    if own and words[first - 1].key not in TITLES:
        yield Edit(words[first].start, words[last].end, PLACE)


def _leads(words: Words, index: int, head: Word) -> bool:
    word, after = words[index], words[index + 1]
    if word.key == "s" and word.gap == "'":
        return after.gap == " "
    joined = after.gap in (" ", "-", "'", "' ", " & ") or (
        word.key in _SAINTS and after.gap == ". "
    )
    if not joined or not word.key or word.key in GRAMMAR or word.key in TITLES:
        return False
    if word.key in _CLINICAL or word.key in RELATIVES:
        return False
    if head.titled:
        return word.text[0].isupper()
    return word.titled or not word.key.endswith(("ed", "ing"))


def _distinctive(word: Word) -> bool:
    if word.key in _INSTITUTIONS or word.key in _GENERIC:
        return word.key == "memorial"
    if word.kind is Kind.PLAIN:
        return word.titled and word.key in PLAIN_SURNAMES - {"day"}
    return not word.key.endswith(("ology", "ic", "ics"))


def _last_proper(words: Words, index: int) -> int:
    last = index
    while last - index < 3 and (word := words[last + 1]).gap in (" ", "-", ", "):
        if word.gap == ", " and (word.kind is Kind.PLAIN or not word.titled or word.key in TITLES):
            break
        if not (word.titled or word.foreign or word.kind is Kind.EITHER):
            break
        if word.key in GRAMMAR or word.key in SIDES:
            break
        last += 1
    return last
