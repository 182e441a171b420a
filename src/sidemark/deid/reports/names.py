"""Finds the people's names that are sure enough to replace.

What these rules miss is not released: `doubts.py` finds it, so they can afford to be strict.
"""

import re

from sidemark.deid.reports.cleaned import NAME
from sidemark.deid.reports.context import AND, LONGEST_NAME, SHORT_FOR_NAMES, Context
from sidemark.deid.reports.lexicon import Kind, look_up
from sidemark.deid.reports.words import is_other_script

# Not a dash and a space, which starts a line of a list.
_SIGNATURE_MARK = re.compile(r"(?:[.\n]|  ) *+(?:/{1,2} ?|-- ?|-)$")
_SIGNING_LETTERS = re.compile(r"([A-Z])\.([A-Z])\.?(?= ?/|\n|$)")
_AFTER_A_NAME = ("grammar", "credentials", "connectors", "located", "deeds")
_USER_NUMBER = re.compile(r"\d{2,4}\b")


def find_titled_names(context: Context) -> None:
    words = context.words
    for index, word in enumerate(words.all):
        if not context.after_title(index) or words.among(index, "titles", "roles"):
            continue
        after, entry = words[index + 1], word.entry
        # MR Wrist is an exam, and the point in "told the Dr. Small effusion" a full stop.
        goes_on = "." in word.gap and after.gap == " " and after.lower
        goes_on = goes_on and not words.among(index + 1, "grammar", "connectors", "located")
        sure = word.titled and not words[index - 1].text.isupper() and not goes_on
        named = sure and (entry.listed or entry.derived or context.is_known(index))
        in_any_case = entry.listed and entry.derived and (entry.common or not word.lower)
        dotted = "." in word.gap and entry.common and not (word.lower or word.titled)
        in_any_case = in_any_case or (
            dotted and (after.opens or words.among(index + 1, *_AFTER_A_NAME))
        )
        leads = _leads(context, index) and name_end(context, index) > index
        if leads or (not entry.vital and (named or in_any_case or context.is_proper(index))):
            _take(context, index)


def find_names(context: Context) -> None:
    words = context.words
    for index, word in enumerate(words.all):
        if index in context.found or index in context.eponyms or word.entry.vital:
            continue
        if any(rule(context, index) for rule in (_is_known, _is_initials, _is_cued, _is_name)):
            _take(context, index)
    seen = {words[index].key for index in context.found if words[index].kind is Kind.UNKNOWN}
    for index, word in enumerate(words.all):
        if word.key in seen and index not in context.eponyms:
            context.found.setdefault(index, NAME)


def name_end(context: Context, index: int) -> int:
    """Gives the last word of the name that this one is in."""
    words, last = context.words, index
    for at in range(index + 1, index + LONGEST_NAME):
        word, after = words[at], words[at + 1]
        given_name = word.gap == ", " and at == index + 1 and word.entry.common
        if not (context.joined(at) or given_name) or at in context.found or after.gap[:1] == ":":
            break
        shouted = word.text.isupper() and len(word.key) > 4  # as French surnames are
        alike = word.titled or shouted or word.entry.listed or not words[index].titled
        if (context.is_proper(at) and alike) or (is_surname(context, at) and not given_name):
            last = at
        elif len(word.key) == 1 and word.gap != "'" and not word.lower:
            # An L or R may be a side, and one letter tells nobody apart.
            alone = after.opens or after.gap[:1] in ",)"
            last = at if alone and word.key not in "lr" and at == last + 1 else last
        elif not words.among(at, "particles"):
            break
    return last


def is_surname(context: Context, index: int) -> bool:
    """Tells a clinical word that ends a name, as in Peter Long, but not Long Finger."""
    words, word, after = context.words, context.words[index], context.words[index + 1]
    entry = word.entry
    if entry.vital or index in context.eponyms or words.among(index, "roles", "titles"):
        return False
    if word.gap == "-" and words.among(index, "named"):
        return False
    signs = context.before(index, "roles", "credentials") or "\n" in after.gap
    if not word.titled:
        # In capitals, only a common name that ends the line or the sentence.
        alike = word.text.isupper() and words[index - 1].text.isupper()
        plain = words.among(index, "grammar", "short") or len(word.key) < 4
        return alike and entry.common and not plain and (signs or after.opens)
    more = context.is_proper(index + 1) or (after.titled and after.entry.common)
    ends = after.gap != " " or more or words.among(index + 1, *_AFTER_A_NAME)
    initialled = _leads(context, index - 1) and context.after_title(index - 1)
    named = entry.common or initialled or (entry.listed and (word.proper or word.gap == "-"))
    return ends and (named or (entry.derived and (signs or entry.listed)))


def _is_known(context: Context, index: int) -> bool:
    """Tells a name from the headers or the site's list, unless it may be meant as a word here."""
    word = context.words[index]
    if not context.is_known(index) or context.words.among(index, "particles"):
        return False
    acts = context.words[index + 1].gap == "'" or context.before(index, "deeds")
    described = context.words.among(index - 1, "sides", "articles") and not word.opens
    plainly = word.kind is not Kind.CLINICAL or (word.titled and acts and not described)
    if word.kind is Kind.UNKNOWN or (plainly and not word.lower):
        return True
    return context.beside_known(index) or context.after_label(index)


def _is_initials(context: Context, index: int) -> bool:
    """Tells letters such as KLM or jsmith01, where they sign the report or are the patient's."""
    words, word, after = context.words, context.words[index], context.words[index + 1]
    if word.opens and (letters := _SIGNING_LETTERS.match(words.text, word.start)):
        key = "".join(letters.groups()).lower()
        return look_up(key, words.vocabulary.language).kind is not Kind.CLINICAL
    if word.kind is Kind.UNKNOWN and _USER_NUMBER.match(words.text, word.end):
        return word.text.islower()
    longest = {Kind.UNKNOWN: 4, Kind.DICTIONARY: 3}.get(word.kind, 0)
    verb = index - 1 - words.among(index - 1, "connectors")
    signed = words.among(verb, "roles") and (words.among(verb, "handovers") or ":" in word.gap)
    if (
        signed
        and not after.key
        and not words.among(index, "exams", "roles", "institutions", "grammar")
    ):
        longest = max(longest, 3)  # even if they spell a word
    if len(word.key) > longest or word.titled or is_other_script(word.text):
        return False
    if word.text.isupper() and word.key in context.known.initials:
        return True
    typist = word.gap.strip(" ") in ("/", ":") and index - 1 in context.found
    typist = typist or (
        word.opens and after.gap == "/" and len(after.key) < 5 and not words[index + 2].key
    )
    cued = context.after_label(index) or (context.after_role(index) and word.gap in (" ", ". "))
    last = word.lower and word.opens and after.gap == "\n" and not after.key and ":" not in word.gap
    marked = cued or typist or last or bool(_SIGNATURE_MARK.search(word.gap))
    ends = after.opens or after.gap.lstrip(" ")[:1] in ("/", ",") or context.is_heading(index + 1)
    return marked and ends


def _is_cued(context: Context, index: int) -> bool:
    """Tells a name that is a word too, as in "discussed with Frank" or "Field FRCR"."""
    words, word = context.words, context.words[index]
    paired = words[index - 1].key in (*AND, "by") and index - 2 in context.found
    named = word.entry.common or (paired and word.entry.listed and word.entry.derived)
    if not (word.titled and named) or words.among(index, "roles", "titles"):
        return False
    if context.before(index, "credentials"):
        return True
    last = name_end(context, index)
    if word.opens and last > index and context.before(last, "roles"):
        return True
    cued = paired or context.after_label(index) or (word.proper and context.after_role(index))
    return cued and is_surname(context, index)


def _is_name(context: Context, index: int) -> bool:
    """Tells a run of words that are no clinical ones, by the name lists and by where it stands."""
    if not context.is_proper(index):
        return False
    words, word = context.words, context.words[index]
    first, last = _name_start(context, index), name_end(context, index)
    run, after = [words[at] for at in range(first, last + 1)], words[last + 1]
    listed = any(each.entry.listed for each in run)
    unknown = any(each.kind is Kind.UNKNOWN for each in run)
    several, ends = len(run) > 1, after.opens or after.gap != " "
    if context.before(last, "credentials"):
        return listed or unknown
    signs = after.gap != " " and context.before(last, "roles") and (run[0].opens or several)
    if signs or context.after_label(first) or _SIGNATURE_MARK.search(run[0].gap):
        return listed or (unknown and (ends or several))
    if word.lower:
        return word.entry.common and context.after_role(index)
    if context.after_role(first):
        capital = word.proper or (word.titled and ends and run[0].gap == " ")
        return word.entry.common or (listed and capital) or (unknown and (listed or several))
    if all(each.entry.eponym for each in run):
        return False
    if several:
        # In German, M. is Morbus.
        initialled = len(run[0].key) == 1 and word.titled and words.vocabulary.language != "de"
        return (unknown and initialled) or (
            listed and (unknown or any(each.entry.common and each.titled for each in run))
        )
    beside = word.gap in (" ", "/") and index - 1 in context.found
    agent = word.proper and words[index - 1].key == "by" and words[index - 2].lower
    stands_out = listed and (word.proper or beside or context.before(index, "deeds"))
    return len(word.key) > 2 and sum([unknown, word.entry.common, agent, stands_out]) > 1


def _leads(context: Context, index: int) -> bool:
    """Tells an initial or a particle, which more of a name follows."""
    key = context.words[index].key
    return len(key) == 1 or key in SHORT_FOR_NAMES or context.words.among(index, "particles")


def _take(context: Context, index: int) -> None:
    for at in range(_name_start(context, index), name_end(context, index) + 1):
        context.found.setdefault(at, NAME)


def _name_start(context: Context, index: int) -> int:
    words, first = context.words, index
    for at in range(index - 1, index - LONGEST_NAME, -1):
        word, cued = words[at], context.after_cue(at)
        if not context.joined(at + 1) or at in context.found or at in context.eponyms:
            break
        if words.among(at, "titles", "roles", "relatives") or not word.key:
            break
        if len(word.key) == 1:
            graded = word.gap[-1:].isdigit() or at - 1 in context.eponyms
            dotted = words[at + 1].gap != " " or (word.opens and word.key not in "ai")
            if word.lower or graded or not (dotted or cued):
                break
            first = at if cued or word.key not in "lr" else first
        elif words.among(at, "particles"):
            first = at if cued or word.proper else first
        elif word.titled and word.entry.common and not word.entry.vital:
            # Per and Hans are small words too, and no finding goes with them.
            if not (cued or word.proper or words.among(at, "grammar", "articles")):
                break
            first = at
        else:
            break
    return first
