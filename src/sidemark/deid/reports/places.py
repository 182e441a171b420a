"""Finds the hospitals, homes, schools, streets and towns that are sure enough to replace."""

import re

from sidemark.deid.reports.cleaned import ADDRESS, PLACE
from sidemark.deid.reports.context import LONGEST_NAME, Context
from sidemark.deid.reports.dates import UNIT
from sidemark.deid.reports.lexicon import Kind
from sidemark.deid.reports.names import is_surname, name_end
from sidemark.deid.reports.words import TAKEN

_NUMBER_BEFORE = re.compile(r"(?<![\w./-])\d{1,5}[a-z]?(?: bis)?,? $", re.IGNORECASE)
_NUMBER_AFTER = re.compile(rf",? (?:n[º°.]{{1,2}} ?)?\d{{1,4}}[a-z]?(?![\w./-]\w|{UNIT})", re.I)
_DATE_LINE = re.compile(rf", (?:den |le |a )?{TAKEN}")
_LINKS = ("of", "des", "d", "l", "am")


def find_places(context: Context) -> None:
    for rule in (_take_named_place, _take_town):
        for index in range(len(context.words)):
            if index not in context.found:
                rule(context, index)


def with_house_number(text: str, start: int, end: int) -> tuple[int, int]:
    """Widens the span of a street's name to the number before it or behind it."""
    if before := _NUMBER_BEFORE.search(text, max(0, start - 12), start):
        return before.start(), end
    after = _NUMBER_AFTER.match(text, end)
    return start, after.end() if after else end


def _take_named_place(context: Context, head: int) -> None:
    """Takes the name round a word such as Hospital or rue, if any of it tells places apart."""
    words, word = context.words, context.words[head]
    if not words.among(head, "streets", "institutions"):
        return
    first, last = _edge(context, head, -1), _edge(context, head, 1)
    street = words.among(head, "streets") and not (word.key == "st" and last > head)
    if street:
        first = _numbered_start(context, head) if word.titled and first == head else first
        span = words[first].start, words[last].end
        if not (word.titled or last > head or with_house_number(words.text, *span) != span):
            return
    # A compound such as Södersjukhuset has the name in it.
    whole = not street and word.kind is not Kind.CLINICAL and not word.lower
    if whole or last > first:
        while _is_part_of_the_name(context, first - 1):
            first -= 1
        context.found |= dict.fromkeys(range(first, last + 1), ADDRESS if street else PLACE)


def _is_part_of_the_name(context: Context, index: int) -> bool:
    """Tells a word such as Royal or BG before a place's name."""
    words, word = context.words, context.words[index]
    if index in context.found or not context.joined(index + 1) or word.lower:
        return False
    letters = word.text.isupper() and len(word.key) in (2, 3) and words[index + 1].titled
    plain = word.entry.vital or words.among(index, "exams", "articles", "grammar")
    return not plain and (letters or (word.titled and words.among(index, "qualifiers")))


def _numbered_start(context: Context, head: int) -> int:
    """Gives the start of "4 High Street", in which only the number shows a name."""
    words = context.words
    for at in (head - 1, head - 2):
        if not words[at].titled or words[at].entry.vital or words[at + 1].gap != " ":
            break
        if _NUMBER_BEFORE.search(words[at].gap):
            return at
    return head


def _edge(context: Context, head: int, step: int) -> int:
    words, edge = context.words, head
    for at in range(head + step, head + step * LONGEST_NAME, step):
        word = words[at]
        if at in context.found or not context.joined(max(at, at - step)):
            break
        institution = words.among(at, "institutions")
        if _tells_apart(context, at, head) or (institution and edge != head and not word.lower):
            edge = at
        elif not (institution or words.among(at, "qualifiers") or word.gap == "'"):
            links = words.among(at, "particles") or word.key in _LINKS
            if not links or (step < 0 and word.lower):
                break
    return edge


def _tells_apart(context: Context, index: int, head: int) -> bool:
    words, word = context.words, context.words[index]
    entry, plain_head = word.entry, words[head].lower
    if word.lower or entry.vital or len(word.key) < 3:
        return False
    if word.titled and words.among(head, "hospitals") and words.among(index, "qualifiers"):
        return word.key != "the"
    if words.among(index, "titles", "roles", "institutions", "qualifiers", "grammar"):
        return False
    if entry.eponym and (plain_head or index in context.eponyms):
        return False
    if word.proper and plain_head and words.among(head, "streets") and index > head + 1:
        return words.vocabulary.language != "en"  # as in rue du Stade
    if word.titled and words[index - 1].key == "am" and words[head].titled and index == head + 2:
        return word.kind is not Kind.CLINICAL or entry.derived  # as in Praxis am Markt
    capitals = word.titled and (word.proper or words[head].proper)
    if word.kind is Kind.CLINICAL:
        linked = words[index - 1].titled and words.among(index - 1, "particles")
        return capitals and (entry.common or linked) and not words.among(index - 1, "sides")
    rare = word.kind is Kind.DICTIONARY and (entry.listed or word.titled) and not plain_head
    return capitals or rare or entry.common or word.kind is Kind.UNKNOWN


def _take_town(context: Context, index: int) -> None:
    words, word, first = context.words, context.words[index], index
    while index - first < 3 and words.among(first - 1, "qualifiers") and words[first - 1].proper:
        first -= 1
    gap, entry = words[first].gap, word.entry
    located = words.among(first - 1, "located") and gap == " "
    town = located and word.proper and entry.common and is_surname(context, index)
    if not (town or context.is_proper(index)) or entry.eponym or word.lower:
        return
    last = name_end(context, index)
    if context.is_known(index):
        sure = False
    elif located:
        rare = entry.listed if word.kind is Kind.UNKNOWN else entry.common
        sure = word.proper or (rare and word.kind is not Kind.EVERYDAY)
    else:
        # The last part of an address, or the place of a letter's date.
        addressed = context.found.get(first - 1) in (PLACE, ADDRESS) and gap.endswith(", ")
        coded = gap.endswith((f"{TAKEN} ", f"{TAKEN}, ")) and last == index
        follows = addressed or coded or (first < index and first - 1 in context.found)
        alone = words[last + 1].gap.lstrip(" ")[:1] in f",.\n){TAKEN}"
        dated = word.opens and _DATE_LINE.match(words.text, words[last].end)
        named = entry.listed or word.proper or word.kind is Kind.UNKNOWN
        sure = named and (bool(dated) or (follows and alone and word.kind is not Kind.EVERYDAY))
    if sure:
        context.found |= dict.fromkeys(range(first, last + 1), PLACE)
