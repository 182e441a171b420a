"""Names that are findings: a Smith fracture is one even in Mr Smith."""

import re

from sidemark.deid.reports import terms
from sidemark.deid.reports.cues import ARTICLES, after_handover, after_label, after_title
from sidemark.deid.reports.edits import UNIT
from sidemark.deid.reports.known import Known
from sidemark.deid.reports.words import Kind, Words

_LISTED = terms.EPONYMS | terms.SURE_EPONYMS
_CLEAR_GRADE = re.compile(r"[ -](?:(?:I{2,3}|IV|VI{0,2})[ABC]{0,2}|[1-6][ABC][1-3]?)(?!\w)", re.I)
# These could also be an initial or a count.
_SHORT_GRADE = re.compile(
    rf"[ -]?(?P<grade>[1-6]|(?-i:I[ABC]?|A)|A[1-3]|[BC][1-3]?|#)(?!\w|[./:]\d|{UNIT})", re.I
)


def is_eponym(words: Words, index: int, text: str, known: Known) -> bool:
    word = words[index]
    if word.kind is Kind.PLAIN or after_title(words, index):
        return False
    spellings = (word.key, word.key.removesuffix("s"))
    if not terms.SURE_EPONYMS.isdisjoint(spellings) and word.key not in known.names:
        return True
    if _follows_a_person(words, index, known):
        return False
    partners = (words[index + step * (1 + (words[index + step].key == "and"))] for step in (-1, 1))
    if any(frozenset((word.key, partner.key)) in terms.PAIRS for partner in partners):
        return True
    if not _LISTED.isdisjoint(spellings):
        return _names_a_thing(words, index, text, known)
    after = words[index + 1]
    fracture = after.text == "fracture" and words[index + 2].key != "clinic"
    named = (fracture or after.key in terms.NAMED_SCALES) and after.gap == " "
    return (named or bool(_CLEAR_GRADE.match(text, word.end))) and not known.is_name(word)


def _names_a_thing(words: Words, index: int, text: str, known: Known) -> bool:
    theirs, last = words[index].key in known.names, index
    while last - index < 3 and words[last + 1].gap in ("-", " ", "/"):
        if words[last + 1].key not in _LISTED:
            break
        last += 1
    if _CLEAR_GRADE.match(text, words[last].end):
        return True
    if short := _SHORT_GRADE.match(text, words[last].end):
        return not theirs or all(short["grade"].lower() not in own for own in known.initials)
    if words[last + 1].key == "s" and words[last + 1].gap == "'":
        # "Smith's fracture is healing" may be about his own.
        if theirs and words[index - 1].key not in ARTICLES | terms.SIDES:
            return False
        last += 1
    thing = words[last + 1]
    joined = thing.gap in (" ", "-", "' ") or (thing.gap == "\n" and thing.text.islower())
    return joined and thing.key in terms.NAMED_THINGS and words[last + 2].key != "clinic"


def _follows_a_person(words: Words, index: int, known: Known) -> bool:
    word, before = words[index], words[index - 1]
    if after_label(words, index):
        return True
    if after_handover(words, index) and words[index - 2].key not in ("seen", "confirmed"):
        return True
    if word.gap in (" ", ", ") and known.has_full_name(before, word):
        return True
    if word.gap == ". ":
        return len(before.key) == 1 and after_title(words, index - 1)
    named = before.kind is Kind.NAME and before.key not in _LISTED
    return word.gap == " " and (
        named or before.key in terms.RELATIVES or after_title(words, index - 1)
    )
