"""Finds what is left in a report that is not known to be safe, for a person to settle."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from sidemark.deid.reports.cleaned import DATE, NAME, NUMBER, PLACE, Doubt
from sidemark.deid.reports.context import Context
from sidemark.deid.reports.dates import UNIT
from sidemark.deid.reports.lexicon import LANGUAGES, Kind, fold, look_up, vocabulary_of
from sidemark.deid.reports.words import TAKEN, Words

_UNKNOWN = "it is in no list of safe words"
_NAME_OR_WORD = "it may be a word or a name"
_CAPITAL = "its capital or its place may make it a name or a place"
_INITIALS = "it may be someone's initials"
_FIRM = "it may be the name of a firm or a place"
_IN_HEADERS = "it may be a clinical word, or a name from the headers or the site's list"

_LETTERS = re.compile(
    r"(?<![\w.'])[^\W\d_](?:(?:\.[^\W\d_]\b|\. [^\W\d_](?=\.))++\.?|(?:[ -][^\W\d_]\b){3,}+)"
)
_PAIR = re.compile(
    rf"(?<![\w/.,+-])(?P<a>[0-3]?\d)(?P<mark>[/.-])(?P<b>[0-3]?\d)(?![\w/]|[.,-]\d|{UNIT})", re.I
)
_LEGAL_FORM = re.compile(
    r"(?:(?i:ltd|llc|llp|plc|inc|corp|gmbh|sarl|associates|partners)|AB|AG|SAS|S\.[AL])\b"
)
_EMPLOYER = re.compile(
    r"\b(?:(?:works?|working|employed|arbetar|jobbar|anställd|arbeitet|beschäftigt|trabaja"
    r"|travaille) (?:at|for|by|på|hos|bei|en|para|chez|pour) "
    r"|(?:employer|arbetsgivare|arbeitgeber|empresa|employeur): ?|(?:bei|der) (?:firma|fa\.) "
    r"|(?:société|entreprise|empresa|företaget|mutua) |(?-i:chez) )$",
    re.IGNORECASE,
)
_LONGEST_FIRM = 5  # in words
_FIELDS = ("ology", "ologi", "ologie", "ologia")
_NO_NAMES = ("titles", "roles", "relatives", "institutions", "credentials")
_LONGER_THAN_NAMES = 13
_MEASURED = re.compile(UNIT, re.IGNORECASE)


def find_doubts(context: Context) -> Iterator[Doubt]:
    """Yields the doubts, which may overlap, in what `context` leaves."""
    words = context.words
    for index, word in enumerate(words.all):
        if index in context.found or index in context.eponyms:
            continue
        if word.kind is Kind.CLINICAL:
            if len(word.text) > 1 and (reason := _clinical_doubt(context, index)):
                yield Doubt(word.start, word.end, reason, text=NAME)
        elif reason := _doubt(context, index):
            # That a word was harmless elsewhere says nothing of it behind "signed by".
            here_only = context.is_known(index) or context.after_cue(index)
            yield Doubt(word.start, word.end, reason, "" if here_only else word.key)
    yield from _firms(context)
    yield from _letters(words)
    yield from _spoken_numbers(words)
    yield from _days_and_months(words)


def _doubt(context: Context, index: int) -> str | None:
    """Doubts a word that is no clinical one, unless something shows it to be harmless."""
    words, word = context.words, context.words[index]
    entry, cued = word.entry, context.after_cue(index)
    if context.is_known(index):
        plain = word.lower and (_has_article(words, index) or word.kind is Kind.EVERYDAY)
        return None if plain else _IN_HEADERS
    shortened = words[index + 1].gap[:1] == "." and words.vocabulary.shortens(word.key)
    if shortened and not (cued or entry.listed):
        return None
    placed = words.among(index - 1, "located") or _stands_alone(words, index)
    if entry.eponym and not (entry.common or cued or placed or context.before(index, "deeds")):
        return None
    if word.kind is Kind.UNKNOWN:
        return _NAME_OR_WORD if entry.listed else _UNKNOWN
    if word.kind is Kind.DICTIONARY and len(word.key) < (3 if word.lower else 4):
        return _INITIALS
    if word.lower:
        return _NAME_OR_WORD if _may_be_name_in_lower_case(context, index) else None
    if context.is_heading(index) and not entry.common:
        return None
    if word.proper:
        job = words[index + 1].gap == " " and words.among(index + 1, "roles")
        return None if (job or word.key.endswith(_FIELDS)) and not entry.listed else _CAPITAL
    return _doubt_whatever_the_case(context, index)


def _may_be_name_in_lower_case(context: Context, index: int) -> bool:
    words, word, cued = context.words, context.words[index], context.after_cue(index)
    if not word.entry.listed or _has_article(words, index):
        return False
    # The general dictionaries hold names too, and the endings make Sara of a word.
    if not word.entry.common:
        quoted = any(vocabulary_of(language).as_listed(word.key) for language in LANGUAGES)
        return word.kind is Kind.DICTIONARY and not quoted
    if word.kind is Kind.DICTIONARY or word.entry.derived:
        return True
    return cued and not words.among(index - 1, "roles")


def _doubt_whatever_the_case(context: Context, index: int) -> str | None:
    """Judges a word that starts a sentence, a German noun, or one of a report in one case."""
    words, word, after = context.words, context.words[index], context.words[index + 1]
    entry, described = word.entry, _has_article(words, index)
    beside = context.beside_found(index) or context.after_label(index) or context.after_title(index)
    abstract = word.key.endswith(tuple(words.vocabulary["suffixes"])) and len(word.key) > 8
    signs = _stands_alone(words, index) and (after.gap.startswith(",") or "\n" in after.gap)
    placed = not abstract and (signs or words.among(index - 1, "located"))
    if word.kind is Kind.EVERYDAY:
        acts = words.among(index + 1, "deeds", "institutions") or word.gap == ", "
        named = entry.common and (entry.derived or acts or (placed and after.gap != " "))
        named = named or (entry.listed and (beside or context.after_role(index)))
        return _NAME_OR_WORD if named and not described else None
    if entry.listed and not described:
        return _NAME_OR_WORD
    headed = word.gap == " " and words.among(index - 1, "institutions", "streets")
    headed = headed or (
        after.gap == " " and words.among(index + 1, "institutions") and not abstract
    )
    return _CAPITAL if placed or beside or headed else None


def _clinical_doubt(context: Context, index: int) -> str | None:
    """Doubts a word of reports only where it stands as a name would, as in "told Long"."""
    words, word, after = context.words, context.words[index], context.words[index + 1]
    if word.gap == " " and words.among(index - 1, "sides", "articles"):
        return None
    if word.entry.vital and word.proper and word.gap == " " and context.after_title(index):
        return _NAME_OR_WORD
    if context.is_known(index) and not words.among(index, "particles"):
        bound = word.gap == "-" or (after.gap == " " and words.among(index + 1, "sides"))
        plain = (word.lower and not context.beside_found(index)) or bound
        return None if plain else _IN_HEADERS
    # Maia is a prosthesis only beside a word for one.
    product = words.among(index, "products") and (
        not word.entry.common or any(words.among(index + step, "named") for step in (-2, -1, 1, 2))
    )
    if product or words.among(index, *_NO_NAMES):
        return None
    if len(word.key) < 4 and words.among(index, "short") and not word.titled:
        labelled = context.after_label(index) and ":" in word.gap
        signs = (labelled or word.gap.endswith((" /", "\n/"))) and after.opens
        return (
            _INITIALS if signs and not (word.entry.vital or words.among(index, "exams")) else None
        )
    if word.lower or context.is_heading(index):
        return None
    if word.proper:
        return _CAPITAL if _stands_out(context, index) else None
    return _NAME_OR_WORD if _stands_as_a_name(context, index) else None


def _stands_out(context: Context, index: int) -> bool:
    """Tells whether a clinical word's capital within a sentence is a name's, not a heading's."""
    words, word = context.words, context.words[index]
    entry, before, after = word.entry, words[index - 1], words[index + 1]
    follows = index - 1 in context.found and word.gap in (" ", "-")
    if follows and (entry.derived or entry.listed or words.among(index, "short")):
        return True
    if entry.listed and (context.after_title(index) or context.after_label(index)):
        return True
    if entry.listed and (context.beside_found(index) or context.after_role(index)):
        return before.text.islower() or entry.common
    placelike = entry.derived or (after.proper and after.gap == " ")
    if word.gap == " " and before.lower and words.among(index - 1, "located") and placelike:
        return not any(words.among(at, "institutions", "roles") for at in (index + 1, index + 2))
    joints = (" ", "-", "/")
    heading = after.text[0].isupper() and after.gap in joints
    if before.text[0].isupper() and word.gap in joints:
        heading = heading or not (before.opens and entry.common and word.gap == " ")
    # Towns are compounds of plain words.
    composed = entry.derived and not words.vocabulary.inflected(word.key)
    return not heading and (entry.listed or composed) and not entry.eponym


def _stands_as_a_name(context: Context, index: int) -> bool:
    """Judges a clinical word whose case says nothing, by the words round it alone."""
    words, word, after = context.words, context.words[index], context.words[index + 1]
    entry, ends = word.entry, after.gap != " "
    cued = context.after_title(index) or context.after_label(index)
    # MR and DR are exams too.
    titled = context.after_title(index) and (word.gap != " " or not words.among(index - 1, "exams"))
    if words.among(index, "grammar", "articles", "connectors", "located", "particles"):
        return titled and entry.common and word.gap == " "
    if not entry.common:
        follows = index - 1 in context.found and word.gap in (" ", "-") and ends
        possible = entry.listed or (entry.derived and len(word.key) < _LONGER_THAN_NAMES)
        return possible and (titled or follows or (cued and word.titled))
    located = word.gap == " " and words.among(index - 1, "located")
    placed = located and ((ends and not word.titled) or after.gap.lstrip(" ,")[:1] == TAKEN)
    related = context.after_role(index) and (ends or words.among(index - 1, "relatives"))
    acts = word.opens and not ends and words.among(index + 1, "deeds")
    signs = index > 0 and word.titled and _stands_alone(words, index) and after.gap in (".\n", "\n")
    return cued or placed or related or acts or signs or context.beside_found(index)


def _has_article(words: Words, index: int) -> bool:
    return words[index].gap in (" ", "'") and words.among(index - 1, "articles")


def _stands_alone(words: Words, index: int) -> bool:
    word, after = words[index], words[index + 1]
    return (
        word.opens
        and ":" not in word.gap
        and (after.opens or (after.gap.startswith(",") and not after.lower))
    )


def _firms(context: Context) -> Iterator[Doubt]:
    """Doubts plain words that may be a firm's name, as in "read at Night Shift Radiology"."""
    words = context.words
    for index, word in enumerate(words.all):
        if word.lower or word.entry.vital or index in context.found or index in context.eponyms:
            continue
        if _LEGAL_FORM.match(words.text, word.start) and not word.opens:
            yield Doubt(words[_reach(context, index, -1)].start, word.end, _FIRM, text=PLACE)
        elif _starts_a_firm(context, index):
            yield Doubt(word.start, words[_reach(context, index, 1)].end, _FIRM, text=PLACE)


def _starts_a_firm(context: Context, index: int) -> bool:
    words, word = context.words, context.words[index]
    if words.among(index, "articles", "titles"):
        return False
    if _EMPLOYER.search(words.text, max(0, word.start - 30), word.start):
        return not words.among(index, "grammar")
    if not (word.proper and words[index - 1].lower):
        return False
    last = _reach(context, index, 1)
    several = last > index or (last + 1 in context.found and context.joined(last + 1))
    led = words.among(index - 1, "located", "connectors") or words[index - 1].key == "for"
    plain = any(words.among(at, "departments", "roles", "exams") for at in (index, last))
    named = led or words.among(last, "institutions")
    return several and named and not plain and last not in context.eponyms


def _reach(context: Context, index: int, step: int) -> int:
    """Gives the far end of the words with capitals that go on from this one."""
    words = context.words
    for at in range(index + step, index + step * _LONGEST_FIRM, step):
        free = words[at].key and not (words[at].lower or words[at].entry.vital)
        if not free or at in context.found or not context.joined(max(at, at - step)):
            break
        index = at
    return index


def _letters(words: Words) -> Iterator[Doubt]:
    """Doubts J.P. and a name that is spelt out, but not p.a. or Z. n."""
    for match in _LETTERS.finditer(words.text):
        key = fold(match[0])
        if look_up(key, words.vocabulary.language).kind is not Kind.CLINICAL:
            yield Doubt(*match.span(), _INITIALS, key, NAME)


def _spoken_numbers(words: Words) -> Iterator[Doubt]:
    first = 0
    for index in range(len(words) + 1):
        joined = words[index].gap in (" ", "-", ", ")
        if words.among(index, "numbers") and words.among(first, "numbers") and joined and index:
            continue
        run = range(first, index) if words.among(first, "numbers") else range(0)
        if run and not _MEASURED.match(words.text, words[run[-1]].end):
            # A month beside it has been replaced, and this may be its day or its year.
            before, behind = words[first].gap, words[index].gap
            dated = before.endswith(f"{TAKEN} ") or behind.startswith(f" {TAKEN}")
            if len(run) > 1 or dated:
                reason = "it may be a number or a date in words"
                yield Doubt(words[first].start, words[run[-1]].end, reason, text=NUMBER)
        first = index


def _days_and_months(words: Words) -> Iterator[Doubt]:
    """Doubts two numbers that can be a day and a month, unless they read as a measure."""
    starts = [word.start for word in words.all]
    for match in _PAIR.finditer(words.text):
        a, b = int(match["a"]), int(match["b"])
        index = bisect_left(starts, match.start())
        if not (0 < min(a, b) <= 12 and max(a, b) <= 31):
            continue
        if any(words.among(at, "measured") for at in (index - 1, index)):
            continue
        measure = {
            "/": b in (7, 10, 12) or a + 1 == b or a <= b <= 5,
            "-": 0 < b - a <= 6,
            ".": len(match["b"]) == 1 and words[index - 1].kind is Kind.CLINICAL,
        }[match["mark"]]
        described = words.among(index, "clinical") or (
            a < b <= 4 and words.among(index, "grammar", "after")
        )
        counts = described and words[index].start == match.end() + 1
        if not measure or (words.among(index - 1, "events") and not counts and b != 10):
            yield Doubt(*match.span(), "it may be a day and a month", text=DATE)
