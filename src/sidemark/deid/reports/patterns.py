"""Identifiers that have a shape. Every repeat is bounded or possessive, so time is linear."""

import re
from collections.abc import Iterator

from sidemark.deid.reports.dates import DAY, GAP, MONTH, UNGRADED, YEAR
from sidemark.deid.reports.edits import (
    ADDRESS,
    CONTACT,
    DATE,
    NUMBER,
    OLD_AGE,
    TAKEN,
    TIME,
    UNIT,
    Edit,
    matches,
)
from sidemark.deid.reports.terms import ANATOMY, GRAMMAR, SIDES

Shapes = list[tuple[re.Pattern[str], str]]


def _shapes(replacement: str, *patterns: str) -> Shapes:
    return [(re.compile(pattern, re.IGNORECASE), replacement) for pattern in patterns]


_PATH = r"(?:[^\s.,;)]|[.,;)](?=[^\s.,;)]))++"
CONTACTS = _shapes(
    CONTACT,
    r"(?<![\w.+'-])[\w.+'-]++@[\w-]++(?:\.[\w-]++)*+",
    rf"\b(?:https?://|www\.){_PATH}",
    rf"(?<![\w.-])(?:[\w-]++\.){{1,5}}(?-i:com|org|net|edu|gov|nhs\.uk|co\.uk)\b(?:/{_PATH})?",
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
    r"(?<!\w)@[a-z]\w{3,}+",
)

_OLD = (
    r"(?P<it>(?<![\d.])(?:0?9\d|1[01]\d)(?:[.,]\d\d?)?(?![\d+])"
    r"|\b(?:ninety|(?:one |a )?hundred(?: and)?)"
    r"(?:[ -](?:one|two|three|four|five|six|seven|eight|nine|ten)\b)?)"
)
AGES = _shapes(
    OLD_AGE,
    rf"{_OLD}(?=[ -]{{0,2}}(?:y(?:ea)?rs?|y[./]?o[mf]?|y|(?:fe)?male|(?:wo)?man|lady|gent\w*)\b)",
    rf"{_OLD}(?=[ /]?[mf]\b|(?:th|st|nd|rd) birthday)",
    rf"(?:\b(?:aged?(?: of| is)?|age/sex|s?he is|s?he's|patient is|turn(?:ed|s|ing)|(?-i:[MF])"
    rf"|(?:fe)?male|(?:wo)?man)[ :=,/(]{{0,3}}){_OLD}(?!{UNIT}|/\d)",
    r"\b(?:nonagenarian|centenarian|nineties)\b",
)
#: For a patient who is known to be that old.
BARE_AGES = _shapes(OLD_AGE, rf"(?<![\w/-]){_OLD}(?!{UNIT}|[/-]\d| ?x ?\d)")

_WHEN = r"(?:in|on|since|from|until|till|last|next|this|early|late|mid|during|dated|of|by|for)"
_ENGLISH_MONTH = (
    r"(?:january|february|april|june|july|august|september|october|november|december"
    r"|march(?! fracture))"
)
_LATE_DAY = r"(?:1[3-9]|2\d|3[01])"
_NAMED_MONTH = rf"(?!(?-i:may [a-z]|MAY [A-Z]|May (?:be|have|not|rep))|march fracture){MONTH}"
PARTS_OF_DATES = _shapes(
    DATE,
    rf"(?:{DAY} ?(?:-|to|and) ?)?(?<![\w/.]){UNGRADED}{DAY}{GAP}{_NAMED_MONTH}(?:{GAP}{YEAR})?",
    rf"{_NAMED_MONTH}{GAP}(?:{YEAR}|'?\d\d(?:st|nd|rd|th)?|{DAY})(?!\w|{UNIT})",
    rf"\b{_ENGLISH_MONTH}\b",
    rf"\b{_WHEN} (?P<it>(?:the )?{DAY}{GAP}may)\b",
    rf"\b{_WHEN}[ -](?P<it>{_NAMED_MONTH}|(?<=in )may\b)",
    rf"(?<![\w/.])(?:\d\d?[-/.]{YEAR}|{YEAR}[-/.]\d\d?)(?!\d|{UNIT})",
    rf"(?<![\w/.])(?:0\d/\d\d|\d\d/0\d)(?![\d/]|{UNIT})",
    rf"\b(?:on|since|dated|until|follow-up|f/u|date:?) "
    rf"(?P<it>[0-3]?\d[/.][0-3]?\d)(?![\d/]|{UNIT}| views?)",
    # A day and a month. Over 7, 10 or 12 it is more often days, a score or months.
    rf"(?<![\w/.])(?<!ctr )(?:{_LATE_DAY}/(?:[1-689]|11)|(?:[1-9]|1[0-2])/{_LATE_DAY})"
    rf"(?![\w/]|\.\d|{UNIT})",
    r"\b(?:doi|dos|injury|injured|comparison|surgery|seen|admitted):? "
    rf"(?P<it>(?:{_LATE_DAY}/(?:7|1[02])|1?\d/[1-689]))(?![\w/]| of\b|{UNIT})",
    rf"\b{_WHEN} (?P<it>'\d\d)\b",
    r"\bon the (?P<it>[0-3]?\d(?:st|nd|rd|th))(?= ?[.,;\n]| at\b| and [a-z]|$)",
    rf"(?<!\d)(?<!\d[.,]){YEAR}(?:'?s)?(?!\d|{UNIT})",
    r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b",
    rf"\b(?:mon|tues?|wed|thur?s?|fri|sat|sun)(?=[., ]{{1,2}}{TAKEN})",
    r"\b(?:christmas|xmas|new year'?s?|boxing(?= day)|easter|thanksgiving|halloween)"
    r"(?: (?:day|eve))?\b",
) + _shapes(
    TIME,
    rf"(?:(?<={TAKEN})T|(?<![\d:]))[0-2]?\d:[0-5]\d(?::[0-5]\d(?:\.\d{{1,6}})?)?"
    r"(?:Z|[+-]\d\d:?\d\d)?(?: ?[ap]\.?m\b)?(?!\d| (?:o'clock|position))",
    r"(?<![\d.])[01]?\d(?:\.[0-5]\d)? ?[ap]\.?m\b",
    r"(?<![\d.])[0-2]\d(?:h[0-5]\d\b|\.?[0-5]\d ?(?:h|hrs?|hours)\b)",
    rf"(?:\bat|{TAKEN}) (?P<it>[0-2]\d\.?[0-5]\d)(?!\d|{UNIT})",
)

_NO_STREET = "|".join(sorted(GRAMMAR | SIDES | ANATOMY - {"great", "little", "long", "middle"}))
_PROPER = rf"(?!(?:{_NO_STREET}|views?)\b|{UNIT})"
_PROPER += r"(?:[^\W\d_][\w'-]{0,24}|(?:[nsew]|st)\.|\d\d?[a-z]{2})"
_STREET = (
    r"(?:street|road|avenue|ave|lane|boulevard|blvd|crescent|terrace|highway|hwy|parkway|gardens"
    r"|mews|grove|drive|court|(?-i:St|Rd|Close|Place|Way|Square|Circle|Row|Park|Walk|Green|Trail)"
    r"|(?:st|rd|ln|pl|hill|(?<!s )(?:close|way|place|square))(?=[,.\n]|$| apt)"
    r"|(?-i:Dr|Ct)(?=\.?(?:[,\n]|$)))\b"
)
_FLAT = r"(?:apt|apartment|flat|suite|ste|unit)\.? ?#?\d{1,5}[a-z]?\b"
_TOWN = r"(?-i:[A-Z][\w'-]{1,24}(?: [A-Z][\w'-]{1,24}){0,2})"
_STATE = (
    r"(?-i:A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI"
    r"|S[CD]|T[NX]|UT|V[AT]|W[AIVY]|NSW|VIC|QLD)"
)
_POSTCODE = r"(?:[a-z]{1,2}\d[a-z\d]? ?\d(?!th|nd|rd|st)[abd-hjlnp-uw-z]{2}|[a-z]\d[a-z] \d[a-z]\d)"
ADDRESSES = _shapes(
    ADDRESS,
    rf"\baddress ?: {{0,9}}"
    rf"(?P<it>(?:(?!(?<=\w{{3}})\. |  | [a-z]{{2,12}}:| (?:left|right)\b)[^\n;|{TAKEN}]){{1,120}})",
    rf"(?:\b{_FLAT},? )?(?<![\w./-])\d{{1,5}}[a-z]?,? (?:{_PROPER} ){{1,3}}{_STREET}"
    rf"(?:\.?,? {_FLAT})?(?:, {_TOWN}(?=[,.\n]|$)){{0,2}}",
    r"\b(?-i:(?:[A-Z][a-z]{2,20} ){1,2}(?:Street|Road|Avenue|Lane|Boulevard|Terrace))\b",
    r"\b[^\W\d_]{3,30}(?:stra(?:ss|ß)e|str\.|gasse|weg|platz|gatan|vägen|veien|vej|straat|laan)"
    r" \d{1,4}[a-z]?\b",
    rf"(?:\b\d{{1,4}},? )?\b(?:rue|calle|avenida|rua|piazza) (?:de |la |du |des ){{0,2}}{_TOWN}"
    r"(?:,? \d{1,4}\b)?",
    r"\bp\.? ?o\.? box \d{1,6}",
    rf"(?:\b{_TOWN}, ?)?\b{_STATE},? \d{{4,5}}(?:-\d{{4}})?\b",
    rf"(?:\b\d{{1,5}}(?: {_PROPER}){{1,3}}, (?:{_PROPER},? ){{0,3}})?\b{_POSTCODE}\b",
)

_LABEL = (
    r"(?:mrn|id|acc|accession|ssn|nhs|chi|urn?|npi|gmc|no(?=[.:])|nr|num|number|ref|account|acct"
    r"|policy|claim|licen[cs]e|serial|s/n|lot|case|order|visit(?= ?[#:])|ext|extension(?= \d{4})"
    r"|x(?=\d{4})|bleep|pager|tel|phone|fax|zip|postcode|badge|code(?=:))"
)
_NUMBERS = _shapes(
    NUMBER,
    rf"\b{_LABEL}(?![a-z])[ .:#=]{{0,4}}"
    rf"(?P<it>(?:[a-z]{{0,5}}[-/]?|[b-z] )\d\d[\w/-]{{0,30}}+)(?!{UNIT}|\.\d)",
    r"\b(?:room|rm|bed|bay|ward|cubicle)[ .:#]{1,2}(?P<it>[a-z]?\d{1,4}[a-z]?)\b",
    # Letters among digits, other than those of vertebrae, sizes and fracture classes.
    r"(?<![\w-])(?=(?:[a-z-]{0,4}\d){4})(?=[\w-]{0,12}?\d-?[e-kn-qvwz][a-z-]{0,3}\d)[\w-]{8,}+",
    r"#(?P<it> ?\d{3,}+)",
    rf"(?<![\w-])(?<!\d[.,])(?![\d.x-]{{1,20}}{UNIT})(?=[\w-]{{0,40}}?(?:\d{{5}}|[a-z]-?\d{{4}}))"
    r"\w++(?:[-/.]\d\w*+|-\w++)*+",
    rf"(?<!\d)(?<!\d[.,])\d{{5,}}+(?!{UNIT})",
    r"\b[a-z]{2} ?\d\d \d\d \d\d ?[a-d]\b",
)
#: Once years and times are gone, four digits without a unit are a postcode or an extension.
SHORT_NUMBERS = _shapes(NUMBER, rf"(?<![\w.,])\d{{4}}(?!\w|[.,]\d| ?x ?\d|{UNIT})")
_SIDE_AT_END = re.compile(r"[-/](?:left|right|[lr]t?)$", re.IGNORECASE)
_GROUPS = re.compile(r"(?<![\d.])[+(]{0,2}\d++(?:(?:[ ./-]|\) ?| ?\(| - |\)-)\d++)++")
_MEASURED = re.compile(UNIT, re.IGNORECASE)
_MEASUREMENTS = re.compile(r"(?:\d{1,3}(?:\.\d\d?)?(?:[ /-]|$|\) ?| ?\(| - ))++")


def find(shapes: Shapes, text: str) -> Iterator[Edit]:
    for pattern, replacement in shapes:
        yield from matches(pattern, text, replacement)


def numbers(text: str) -> Iterator[Edit]:
    """Labelled or long ones, and groups of seven digits or more that are no measurements."""
    for edit in find(_NUMBERS, text):
        side = _SIDE_AT_END.search(text, edit.start, edit.end)
        yield edit._replace(end=side.start()) if side else edit
    for match in _GROUPS.finditer(text):
        groups = re.findall(r"\d+", match[0])
        digits = sum(map(len, groups))
        dialled = match[0].startswith("+") or (re.match(r"\(?0\d", match[0]) and digits >= 9)
        measured = _MEASURED.match(text, match.end()) or (
            _MEASUREMENTS.fullmatch(match[0].lstrip("("))
            and ("." in match[0] or sum(len(group) == 3 for group in groups) < 3)
        )
        if digits >= 7 and (dialled or not measured):
            yield Edit(*match.span(), NUMBER)
