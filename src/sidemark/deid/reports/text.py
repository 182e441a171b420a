"""Cleans one report: replaces what surely identifies, and doubts what is not known to be safe."""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import pairwise

from sidemark.deid.reports import patterns
from sidemark.deid.reports.cleaned import (
    ADDRESS,
    DATE,
    MAX_CHARACTERS,
    NAME,
    NUMBER,
    PLACE,
    REMOVED,
    CleanedReport,
    Doubt,
    Edit,
    SiteWords,
    WithheldError,
    spliced,
)
from sidemark.deid.reports.context import Context
from sidemark.deid.reports.dates import WrittenDate, find_dates, orders_shown
from sidemark.deid.reports.doubts import find_doubts
from sidemark.deid.reports.known import (
    LONG_CODE,
    KnownIdentifiers,
    Phrases,
    site_names,
    site_phrases,
)
from sidemark.deid.reports.languages import is_foreign, likeliest_language
from sidemark.deid.reports.lexicon import fold, look_up, vocabulary_of
from sidemark.deid.reports.names import find_names, find_titled_names
from sidemark.deid.reports.places import find_places, with_house_number
from sidemark.deid.reports.words import TAKEN, Words, keys_of, tidy, visible
from sidemark.deid.timeline import OLDEST

_BORN = re.compile(
    r"\b(?:d\.?o\.?b|born(?: on)?|birth ?(?:date|day)?|b|geb|geboren(?: am)?|geburts\w+|född"
    r"|födelse\w+|née?(?:\(e\))? le|naissance|ddn|nac|nacimiento|nacid[oa] el)\W*$",
    re.IGNORECASE,
)


def clean_report(
    text: str, known: KnownIdentifiers, site: SiteWords | None = None
) -> CleanedReport:
    """Gives a report's replacements and doubts, or raises `WithheldError`."""
    if len(text) > MAX_CHARACTERS:
        raise WithheldError(f"it is longer than {MAX_CHARACTERS:,} characters")
    if not visible(text):
        raise WithheldError("it is empty")
    cleaned, context = _cleaned(text, known, site or SiteWords())
    words = context.words
    left = [words[at] for at in range(len(words)) if at not in context.found]
    unsure = [
        words[at] for at in context.found if not (context.is_known(at) or context.after_title(at))
    ]
    if is_foreign(left, cleaned.language, names=unsure):
        raise WithheldError("it is not in English, Swedish, German, Spanish or French")
    if context.found and not left:
        raise WithheldError("all of it reads as a name")
    return cleaned


def clean_cell(text: str, known: KnownIdentifiers, site: SiteWords) -> CleanedReport:
    """Cleans a table's cell, which is too short to have a language."""
    return _cleaned(text, known, site)[0]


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


class _Redaction:
    """Gathers replacements. `rest` masks each replaced character, so that passes never overlap."""

    def __init__(self, text: str, kept: Collection[int] = ()) -> None:
        self.rest, self._kept = text, kept
        self.edits: list[Edit] = []

    def apply(self, edits: Iterable[Edit]) -> None:
        merged: list[Edit] = []
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if merged and edit.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(edit.end, merged[-1].end))
            else:
                merged.append(edit)
        self.edits += merged
        self.rest = spliced(self.rest, (e._replace(text=TAKEN * (e.end - e.start)) for e in merged))

    def find(self, shapes: patterns.Shapes) -> None:
        self.apply_unless_kept(patterns.find(shapes, self.rest))

    def apply_unless_kept(self, edits: Iterable[Edit]) -> None:
        self.apply(e for e in edits if not all(at in self._kept for at in range(e.start, e.end)))


def _cleaned(given: str, known: KnownIdentifiers, site: SiteWords) -> tuple[CleanedReport, Context]:
    """Surer shapes go first, and hide what they take from the later passes."""
    text = tidy(given)
    language = likeliest_language(text, known.names)
    kept = set(_kept(text, language, known, site))
    redaction = _Redaction(text, kept)
    redaction.apply(patterns.find(patterns.CONTACTS, text))
    redaction.apply(_dates_and_codes(redaction.rest, known))
    removed = site_phrases(site.remove).find(redaction.rest, shortest=2)
    redaction.apply(Edit(*span, REMOVED) for span in removed)
    redaction.find(patterns.ADDRESSES)
    redaction.apply_unless_kept(patterns.numbers(redaction.rest))
    redaction.find(patterns.PARTS_OF_DATES)
    redaction.find(patterns.SHORT_NUMBERS)
    redaction.find(patterns.AGES)
    if max(known.ages(), default=0) >= OLDEST:
        redaction.find(patterns.BARE_AGES)
    redaction.apply(known.find_codes(redaction.rest, long=False))
    redaction.apply(Edit(*span, PLACE) for span in Phrases(known.places).find(redaction.rest, 2))
    context = Context(Words(redaction.rest, language, kept), known, site_names(site.remove))
    for find in (find_titled_names, find_places, find_names):
        find(context)
    redaction.apply(_edits(context))

    sure, doubts = [], [*find_doubts(context), *_numbers_left(redaction.rest, known)]
    doubts = [doubt for doubt in doubts if TAKEN not in redaction.rest[doubt.start : doubt.end]]
    for edit in redaction.edits:
        guessed = edit.text in (NAME, PLACE, ADDRESS, NUMBER, REMOVED)
        keys = keys_of(text[edit.start : edit.end]) if guessed else []
        if any(len(key) > 2 and look_up(key, language).vital for key in keys):
            reason = "it may hold a negation or a side"
            doubts.append(Doubt(edit.start, edit.end, reason, text=edit.text))
        else:
            sure.append(edit)
    return CleanedReport(visible(given), language, tuple(sorted(sure)), _apart(doubts)), context


def _kept(text: str, language: str, known: KnownIdentifiers, site: SiteWords) -> Iterator[int]:
    """Yields the places of what the site keeps, unless a title or the headers make it a name."""
    titles = vocabulary_of(language)["titles"]
    for start, end in site_phrases(site.keep).find(text):
        titled = titles.intersection(keys_of(text[max(0, start - 20) : start])[-1:])
        if not titled and known.names.isdisjoint(keys_of(text[start:end])):
            yield from range(start, end)


def _edits(context: Context) -> Iterator[Edit]:
    """Yields one edit for each run of words that were found."""
    words, found = context.words, context.found
    starts = [
        at for at in sorted(found) if found.get(at - 1) != found[at] or not context.joined(at)
    ]
    for first, stop in pairwise([*starts, len(words)]):
        last = max(at for at in range(first, stop) if at in found)
        span = words[first].start, words[last].end
        street = found[first] == ADDRESS
        yield Edit(*(with_house_number(words.text, *span) if street else span), found[first])


def _apart(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """Orders the doubts, and makes one of those that overlap."""
    apart: list[Doubt] = []
    for doubt in sorted(doubts, key=lambda doubt: (doubt.start, -doubt.end)):
        if apart and doubt.start < apart[-1].end:
            apart[-1] = apart[-1]._replace(end=max(doubt.end, apart[-1].end), word="")
        else:
            apart.append(doubt)
    return tuple(apart)


def _numbers_left(rest: str, known: KnownIdentifiers) -> Iterator[Doubt]:
    """Searches more crudely for the patient's numbers and birth date, whatever lies between."""
    forms = ("%Y%m%d", "%d%m%Y", "%m%d%Y")
    births = {birth.strftime(form) for birth in known.birth_dates for form in forms}
    plain = fold(rest)
    for code in known.codes | births:
        if len(code) >= LONG_CODE and code in plain:
            for match in re.finditer(rf"[^\w{TAKEN}]{{0,9}}".join(code), rest, re.IGNORECASE):
                yield Doubt(*match.span(), "it may be one of the patient's numbers", text=NUMBER)


def _dates_and_codes(text: str, known: KnownIdentifiers) -> Iterator[Edit]:
    # A record number that looks like a date is not moved, unless it is the day of an exam.
    codes = _Redaction(text)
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
