"""Cleans one report, searches it again for its patient, and withholds it where in doubt.

The word lists are English, so any other word looks like a name. Where nothing else shows it to be
one, the report is withheld, since "[NAME] fracture" may have been "no fracture".
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from datetime import date

from sidemark.deid.profile import listed
from sidemark.deid.reports import patterns, vocabulary
from sidemark.deid.reports.cleaned import (
    MAX_CHARACTERS,
    CleanedReport,
    Doubt,
    Edit,
    SiteWords,
    WithheldError,
)
from sidemark.deid.reports.dates import WrittenDate, find_dates, orders_shown
from sidemark.deid.reports.known import LONG_CODE, KnownIdentifiers
from sidemark.deid.reports.names import find_names, is_eponym
from sidemark.deid.reports.patterns import find_places
from sidemark.deid.reports.vocabulary import CUES
from sidemark.deid.reports.words import (
    DATE,
    NAME,
    NUMBER,
    OTHER_SCRIPT,
    PLACE,
    TAKEN,
    Redaction,
    ReportWord,
    WordKind,
    Words,
    after_handover,
    after_label,
    after_title,
    fold,
    tidy,
)
from sidemark.deid.timeline import OLDEST
from sidemark.dicom.descriptions.remarks import sayings_in
from sidemark.laterality.sides import Saying

# As `fold` spells them. Some are in the name lists, and any can follow a name.
_NEGATIONS = listed("""
    aucun aucune bez brak bukan degil dim ei ej ekki engin ez fara geen hakuna ikke ilman inga ingen
    inget inte intet kein keine keinen keiner keinerlei khong nahi nahin nao nav ne nee nein nej nem
    nema nenhum nenhuma nera nessun nessuna nessuno net ni nicht nie niet nincs ningun ninguna non
    nu ohne pas rien sans sem sense senza sin sine tanpa tiada tidak uden utan uten wala walang yok
    yoktur zonder
""")
_FINDING = re.compile(
    r"fra[ckt]?tt?ur|br[eu]u?[ck]h?$|^brudd?$|murtum|zlam|zlomen|p[er]+[ei]?j?e?lom|^tores|^kirik$"
    r"|^patah$|lu[xs]+a[ctz]|art[h]?ros|befund|auffall|erguss|schwell|^normal|^negati|^conform|^bien$"
)
_SIDES = frozenset([Saying.LEFT, Saying.RIGHT, Saying.BOTH])
_ACTS = vocabulary.PERSONAL_VERBS | listed("has had was and")
_ROLES = CUES - vocabulary.TITLES - listed("patient pt son contact")
"""Those left out are followed by findings, or are words of other languages."""
_ONLY_ENGLISH = (vocabulary.GRAMMAR | listed("left right")) - listed("""
    a also am an are as be do for her i ie if ii iii in into is iv me more my na nil no nor on or
    over per pm re so such ten to under via vi vs was we will
""")
_NAMED_AFTER = vocabulary.NAMED_THINGS - listed("fracture fractures fx")
_QUALIFIED = (vocabulary.ANATOMY | vocabulary.FINDINGS) - _NAMED_AFTER
"""The word before one of these may be its negation or its side."""
_CLAUSE_END = re.compile(r'[.:;!?\n"\u201c\u201e\u00ab]')
_CODE = re.compile(r"[\w/-]{0,20}\d| \d{5}| (?![CTLS])[A-Z]\d")
"""After a word, this shows it to be part of a number, or that number's label."""
_BRAND = re.compile(r"[a-z][A-Z]")

_A_NAME = "a name from the images' headers"
_BORN = re.compile(r"\b(?:d\.?o\.?b|born(?: on)?|birth ?(?:date|day)?|b\.)\W*$", re.IGNORECASE)


def clean_report(
    text: str, known: KnownIdentifiers, site: SiteWords | None = None
) -> CleanedReport:
    if len(text) > MAX_CHARACTERS:
        raise WithheldError(f"it is longer than {MAX_CHARACTERS:,} characters")
    text = tidy(text)
    if not text:
        raise WithheldError("it is empty")
    words = Words(text)
    if _is_foreign(words, known):
        raise WithheldError("it is not English prose, so its names cannot be told from findings")
    redaction = redact(text, known)
    if left := identifier_left(redaction.rest, known):
        raise WithheldError(f"{left} is still in it after cleaning")
    if _may_lose_a_finding(text, words, redaction, known):
        raise WithheldError("it has a word that is not English, and may be a name or a finding")
    if str(redaction).strip(" .") == NAME:
        raise WithheldError("all of it reads as a name")
    site = site or SiteWords()
    kept, removed = set(map(fold, site.keep)), set(map(fold, site.remove))
    rest = Words(redaction.rest).all
    redaction.apply(Edit(word.start, word.end, NAME) for word in rest if word.key in removed)
    doubts = (
        Doubt(word.start, word.end, "it is in no word list", word.key)
        for word in rest
        if word.kind is WordKind.UNLISTED and len(word.key) > 12 and word.key not in kept | removed
    )
    return CleanedReport(text, "en", tuple(sorted(redaction.edits)), tuple(doubts))


def redact(text: str, known: KnownIdentifiers) -> Redaction:
    """Redacts tidy text. Surer shapes go first, and hide what they take from the later passes."""
    redaction = Redaction(text)
    redaction.apply(patterns.find(patterns.CONTACTS, redaction.rest))
    redaction.apply(_dates_and_codes(redaction.rest, known))
    redaction.apply(patterns.find(patterns.ADDRESSES, redaction.rest))
    redaction.apply(patterns.numbers(redaction.rest))
    redaction.apply(patterns.find(patterns.PARTS_OF_DATES, redaction.rest))
    redaction.apply(patterns.find(patterns.SHORT_NUMBERS, redaction.rest))
    redaction.apply(patterns.find(patterns.AGES, redaction.rest))
    if max(known.ages(), default=0) >= OLDEST:
        redaction.apply(patterns.find(patterns.BARE_AGES, redaction.rest))
    redaction.apply(known.find_codes(redaction.rest, long=False))
    words = Words(redaction.rest)
    redaction.apply([*known.find_phrases(words), *find_places(words)])
    redaction.apply(find_names(redaction.rest, known))
    return redaction


def moved(written: WrittenDate, orders: Collection[str], known: KnownIdentifiers) -> date | None:
    """Moves a date, unless it is ambiguous or impossible, or gives away a birth or an age."""
    day = written.meaning(orders, known.exam_days)
    if day is None or is_birth_date(written, known):
        return None
    years_before = max(known.exam_days, default=day).year - day.year
    return known.move(day) if years_before < OLDEST else None


def is_birth_date(written: WrittenDate, known: KnownIdentifiers) -> bool:
    """Tells whether a date is the patient's birth date, under any reading and in any century."""
    births = {(birth.year % 100, birth.month, birth.day) for birth in known.birth_dates}
    return any((day.year % 100, day.month, day.day) in births for day in written.readings.values())


def identifier_left(rest: str, known: KnownIdentifiers) -> str | None:
    """Names what a cruder search still finds, which ignores spacing, punctuation and word ends."""
    runs = [fold(run) for run in rest.split(TAKEN) if run]
    plain = " ".join(runs)
    if any(code in plain for code in known.codes if len(code) > LONG_CODE):
        return "one of the patient's numbers"
    for birth in known.birth_dates:
        if any(birth.strftime(form) in plain for form in ("%Y%m%d", "%d%m%Y", "%m%d%Y")):
            return "the date of birth"
    words = Words(rest)
    rare = [name for name in known.names if len(name) > 3]
    spelt_out = "".join(word.key if len(word.key) == 1 else " " for word in words.all)
    if any(name in spelt_out for name in rare):
        return _A_NAME
    for index, word in enumerate(words.all):
        named = word.key in known.names or (word.foreign and any(n in word.key for n in rare))
        if named and word.kind is not WordKind.PLAIN and not is_eponym(words, index, rest, known):
            return _A_NAME
    return None


def _is_foreign(words: Words, known: KnownIdentifiers) -> bool:
    # Names and eponyms can outnumber the other words of a short report, and say nothing of it.
    foreign, plain = 0, 0
    for index, word in enumerate(words.all):
        before = words[index - 1]
        plain += word.kind is WordKind.PLAIN and len(word.key) > 2
        surname = word.titled and word.gap in (" ", "-") and before.kind is WordKind.NAME
        if word.foreign and len(word.key) > 2 and not (surname or after_title(words, index)):
            foreign += word.key not in known.names and word.key not in vocabulary.EPONYMS
    return foreign >= 3 and foreign > 3 * plain


def _may_lose_a_finding(
    text: str, words: Words, redaction: Redaction, known: KnownIdentifiers
) -> bool:
    """Tells whether a word was taken for a name or a place that may be neither."""
    starts, english = [word.start for word in words.all], _in_english_clauses(words)
    in_headers = {key for phrase in known.phrases for key in phrase} | known.names
    for edit in sorted(edit for edit in redaction.edits if edit.text in (NAME, PLACE)):
        span = range(bisect_left(starts, edit.start), bisect_left(starts, edit.end))
        for index in span:
            word = words[index]
            if word.key in in_headers or after_title(words, index) or len(word.key) < 2:
                continue
            if _has_a_meaning(word):
                return True
            if edit.text == PLACE or known.is_name(word) or _CODE.match(text, word.end):
                continue
            if not _is_cued(words, span) and not _reads_as_a_name(
                words, index, span, english, redaction
            ):
                return True
    return False


def _has_a_meaning(word: ReportWord) -> bool:
    if word.key in _NEGATIONS or _FINDING.search(word.key):
        return True
    return len(word.key) > 2 and not _SIDES.isdisjoint(sayings_in(word.text, spelt=False))


def _is_cued(words: Words, span: range) -> bool:
    """Tells whether the English words round it show a person."""
    before, after = words[span.start - 1], words[span.stop]
    if any(cued(words, span.start) for cued in (after_title, after_handover)):
        return True
    if before.key in _ROLES or (before.key == "by" and after_label(words, span.start)):
        return True
    acts = after.gap == " " and after.key in _ACTS
    return (
        acts or after.key in vocabulary.CREDENTIALS - {"do"} or (after.gap, after.key) == ("'", "s")
    )


def _reads_as_a_name(
    words: Words, index: int, span: range, english: set[int], redaction: Redaction
) -> bool:
    """Tells whether a word reads as a name, by its letters and its place in the clause."""
    word, first, after = words[index], words[span.start], words[span.stop]
    beside = [
        each for each, gap in [(words[span.start - 1], first.gap), (after, after.gap)] if gap == " "
    ]
    if any(redaction.rest[each.start] != TAKEN and _is_another_language(each) for each in beside):
        return False
    unlisted = word.kind is WordKind.UNLISTED and word.key not in vocabulary.PARTICLES
    if OTHER_SCRIPT.search(word.text) or (unlisted and words.has_capitals and word.text.islower()):
        return index in english and len(beside) == 2 and len(span) == 1
    if index in english or _BRAND.search(word.text):
        return True
    if words.has_capitals and word.text[0].isupper() and not _CLAUSE_END.search(first.gap):
        return True
    if len(span) == 1 and after.gap == " " and after.key in _QUALIFIED:
        return False
    named = [words[at].kind in (WordKind.NAME, WordKind.EITHER) for at in span]
    plain_label = after_label(words, span.start) and first.titled and len(span) > 1
    return any(named) or plain_label or (after.gap == " " and after.key in _NAMED_AFTER)


def _is_another_language(word: ReportWord) -> bool:
    if word.kind is WordKind.UNLISTED and word.text[1:].islower():
        return len(word.key) > 4 or _has_a_meaning(word) or not word.text.isascii()
    return not word.text.isascii() or (word.foreign and _has_a_meaning(word))


def _in_english_clauses(words: Words) -> set[int]:
    """Gives the indexes of the words in each clause that holds a word which only English has."""
    firsts = [i for i, word in enumerate(words.all) if _CLAUSE_END.search(word.gap)]
    clauses = map(range, firsts, [*firsts[1:], len(words)])
    return {i for each in clauses if any(_is_english(words[at]) for at in each) for i in each}


def _is_english(word: ReportWord) -> bool:
    inflected = not word.foreign and len(word.key) > 5 and word.key.endswith(("ed", "ing"))
    return inflected or word.key in _ONLY_ENGLISH


def _dates_and_codes(text: str, known: KnownIdentifiers) -> Iterator[Edit]:
    # A record number that looks like a date is not moved, unless it is the day of an exam.
    codes = Redaction(text)
    codes.apply(known.find_codes(text, long=True))
    dates = find_dates(text)
    orders = orders_shown(dates)
    for written in dates:
        born = _BORN.search(text[max(0, written.start - 20) : written.start])
        coded = TAKEN in codes.rest[written.start : written.end]
        if not coded or written.meaning(orders, known.exam_days) in known.exam_days:
            day = None if born else moved(written, orders, known)
            yield Edit(written.start, written.end, day.isoformat() if day else DATE)
        else:
            yield Edit(written.start, written.end, NUMBER)
    yield from codes.edits
