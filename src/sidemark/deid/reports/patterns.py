"""Finds identifiers that have a shape, in any of the five languages.

Every repeat is bounded or possessive, so time is linear.
"""

import re
from collections.abc import Iterator

from sidemark.deid.reports.cleaned import ADDRESS, CONTACT, DATE, NUMBER, OLD_AGE, TIME, Edit
from sidemark.deid.reports.dates import DAY, GAP, MONTH, UNGRADED, UNIT, WHOLE_MONTH, YEAR
from sidemark.deid.reports.words import TAKEN

Shapes = list[tuple[re.Pattern[str], str]]

_PATH = r"(?:[^\s.,;)]|[.,;)](?=[^\s.,;)]))++"


def _shapes(replacement: str, *patterns: str) -> Shapes:
    return [(re.compile(pattern, re.IGNORECASE), replacement) for pattern in patterns]


CONTACTS = _shapes(
    CONTACT,
    r"(?<![\w.+'-])[\w.+'-]++@[\w-]++(?:\.[\w-]++)*+",
    rf"(?:\bhttps?://|\bwww\.|(?<!\S)///(?=\w)){_PATH}",
    r"(?<![\w.-])(?:[\w-]{3,}+\.){1,5}(?-i:com|org|net|edu|gov|nhs\.uk|co\.uk|se|de|es|fr|ch)\b"
    rf"(?:/{_PATH})?(?! [a-z])",
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
    r"(?<!\w)@[a-z]\w{3,}+",
)

_OLD = (
    r"(?P<it>(?<![\d.])(?:0?9\d|1[01]\d)(?:[.,]\d\d?)?(?![\d+])"
    r"|\b(?:ninety|(?:one |a )?hundred(?: and)?)"
    r"(?:[ -](?:one|two|three|four|five|six|seven|eight|nine|ten)\b)?)"
)
_YEARS_OLD = (
    r"y(?:ea)?rs?|y[./]?o[mf]?|y|(?:fe)?male|(?:wo)?man|lady|gent\w*|[aå]r(?:ig|ing|s)?\w{0,6}"
    r"|j(?:ahren?|(?:ä|ae?)hr(?:ig\w{0,2})?)?|lj|lebensjahr\w{0,2}|a[ñn]os|ans|a(?=\W*$|[.,])"
)
AGES = _shapes(
    OLD_AGE,
    rf"{_OLD}(?=\.?[ -]{{0,2}}(?:{_YEARS_OLD})\b)",
    rf"{_OLD}(?=[ /]?[mfw]\b|(?:th|st|nd|rd) (?:birthday|year|{TAKEN}))",
    r"(?:\b(?:[aâ]ged?(?: of| is)?|age/sex|s?he is|s?he's|patient is|turn(?:ed|s|ing)|(?-i:[MF])"
    r"|(?:fe)?male|(?:wo)?man|ålder|alter|edad|kvinna|varón|mujer|homme|femme)[ :=,/(]{0,3})"
    rf"{_OLD}(?!{UNIT}|/\d)",
    rf"\b(?:\w{{0,9}}neunzig|nittio(?:en|ett|två|tre|fyra|fem|sex|sju|åtta|nio)?|hundert(?=\w*jähr)"
    rf"|noventa(?: y \w{{3,6}})?)(?!\w*+{UNIT})",
    r"\b(?:nonag[eé]na\w{3,4}|centena(?:ri[ao]n?|ire)|nineties)\b",
)
#: For a patient who is known to be that old.
BARE_AGES = _shapes(OLD_AGE, rf"(?<![\w/-]){_OLD}(?!{UNIT}|[/-]\d| ?x ?\d)")

_WHEN = r"(?:in|on|since|from|until|till|last|next|this|early|late|mid|during|dated|of|by|for)"
_LATE_DAY = r"(?:1[3-9]|2\d|3[01])"
_NO_MONTH = (
    r"(?-i:may [a-z]|MAY [A-Z]|May (?:be|have|not|rep)|M[Aa][Yy][Oo]\b(?! de))|march fracture"
)
_NAMED_MONTH = rf"(?!{_NO_MONTH}|ago\b){MONTH}"
_ON = r"on|since|dated|until|follow-up|f/u|date:?|den|sedan|am|vom|seit|el|día|desde|le|du|depuis"
PARTS_OF_DATES = _shapes(
    DATE,
    rf"(?:{DAY} ?(?:-|to|and) ?)?(?<![\w/.]){UNGRADED}{DAY}{GAP}{_NAMED_MONTH}(?:{GAP}{YEAR})?",
    rf"{_NAMED_MONTH}{GAP}(?:the )?(?:{YEAR}|'?\d\d(?:st|nd|rd|th)?|{DAY})(?!\w|{UNIT})",
    rf"\b(?!{_NO_MONTH}){WHOLE_MONTH}\b",
    rf"\b{_WHEN} (?P<it>(?:the )?{DAY}{GAP}may)\b",
    rf"\b{_WHEN}[ -](?P<it>{_NAMED_MONTH}|(?<=in )may\b)",
    rf"(?<![\w/.])(?:\d\d?[-/.]{YEAR}|{YEAR}[-/.]\d\d?)(?!\d|{UNIT})",
    rf"(?<![\w/.])(?:0\d/\d\d|\d\d/0\d)(?![\d/]|{UNIT})",
    rf"\b(?:{_ON}) (?P<it>(?![12]/3|[13]/4|1/2)[0-3]?\d[/.][0-3]?\d)(?![\d/]|{UNIT}| views?)",
    # A day and a month. Over 7, 10 or 12 it is more often days, a score or months.
    rf"(?<![\w/.])(?<!ctr )(?:{_LATE_DAY}/(?:[1-689]|11)|(?:[1-9]|1[0-2])/{_LATE_DAY})"
    rf"(?![\w/]|\.\d|{UNIT})",
    rf"\b{_WHEN} (?P<it>'\d\d)\b",
    r"\bon the (?P<it>[0-3]?\d(?:st|nd|rd|th))(?= ?[.,;\n]| at\b| and [a-z]|$)",
    rf"(?<!\d)(?<!\d[.,]){YEAR}(?:'?s)?(?!\d|{UNIT})",
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:mån|tis|ons|tors|fre|lör|sön)dag(?:s|en)?"
    r"|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|lunes|martes|mi[eé]rcoles|jueves|viernes"
    r"|s[aá]bado|domingo|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche)\b"
    r"(?: (?:the )?[0-3]?\d(?:st|nd|rd|th)\b)?",
    rf"\b(?:mon|tues?|wed|thur?s?|fri|sat|sun)(?=[., ]{{1,2}}(?:{TAKEN}|\d\d?/\d))",
    r"\b(?:christmas|xmas|new year'?s?|boxing(?= day)|easter|thanksgiving|halloween|birthday"
    r"|(?:jul|nyårs|påsk|midsommar)(?:afton|dagen)|midsommar|weihnachten|heiligabend|silvester"
    r"|påsk|pingst|födelsedag\w{0,2}|pfingsten|semana santa|pascua|toussaint|pentecôte|réveillon"
    r"|neujahr|ostern|geburtstag|navidad|noche(?:buena|vieja)|cumpleaños|noël|pâques|anniversaire)"
    r"(?: (?:day|eve))?\b(?! ?:)",
) + _shapes(
    TIME,
    rf"(?:(?<={TAKEN})T|(?<![\d:]))[0-2]?\d:[0-5]\d(?::[0-5]\d(?:\.\d{{1,6}})?)?"
    r"(?:Z|[+-]\d\d:?\d\d)?(?: ?[ap]\.?m\b|[ap]\b)?(?!\d| (?:o'clock|position))",
    r"(?<![\d.])[01]?\d(?:\.[0-5]\d)? ?[ap]\.?m\b(?! ?\w)",
    r"(?<![\d.])(?:[0-2]?\d ?h ?[0-5]\d\b|[0-2]\d\.?[0-5]\d ?(?:h|hrs?|hours)\b)",
    r"(?<![\d.])[0-2]?\d(?:\.[0-5]\d)?(?= uhr\b)",
    rf"(?:\bat|{TAKEN},?) (?P<it>[0-2]\d\.?[0-5]\d|[01]?\d ?[ap]m\b)(?!\d|{UNIT})",
    r"\b(?:kl\.?|klockan|a las(?= \d\d?\.\d\d)) ?(?P<it>[0-2]?\d(?:\.?[0-5]\d)?)(?!\d)",
)

_STATE = (
    r"(?-i:A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI"
    r"|S[CD]|T[NX]|UT|V[AT]|W[AIVY]|NSW|VIC|QLD)"
)
ADDRESSES = _shapes(
    ADDRESS,
    r"\b[^\W\d_][\w-]{2,40}(?:stra(?:ss|ß)e|str\.|gasse|weg|platz|allee|gatan|vägen|gränd|stigen)"
    rf" ?\d{{1,4}}[a-z]?\b(?!{UNIT})",
    r"\b(?:on|near) (?P<it>(?-i:I-|US-|the [AM])\d{1,3})\b(?! pulley)",
    r"\bla (?P<it>(?-i:[AMN])-\d{1,3})\b",
    r"\b(?:p\.? ?o\.? box|postfach|apartado) \d{1,6}",
    r"\b(?:apt|apartment|flat|suite|lgh|no(?=\. \d{1,3} (?-i:[A-Z])))\.? ?#?\d{1,5}[a-z]?\b",
    rf"\b{_STATE},? \d{{4,5}}(?:-\d{{4}})?\b(?!{UNIT})",
    r"\b(?:[a-z]{1,2}\d[a-z\d]? ?\d(?!th|nd|rd|st|mm|cm)[abd-hjlnp-uw-z]{2}"
    r"|[a-z]\d[a-z] \d[a-z]\d|(?-i:[A-Z]\d\d [A-Z]\d[A-Z\d]{2}))\b",
    r"(?<![\w.,])[1-9]\d\d \d\d(?= (?-i:[A-ZÅÄÖ][a-zåäö]{2}))",
    r"(?<![\w.])-?\d{1,3}\.\d{4,12}, ?-?\d{1,3}\.\d{4,12}",
)

_LABEL = (
    r"(?:mrn|id|acc|accession|ssn|nhs|chi|urn?|npi|gmc|no(?=[.:])|nr|num|number|ref|account|acct"
    r"|policy|claim|licen[cs]e|serial|s/?n|lot|case|order|visit(?= ?[#:])|ext|extension(?= \d{4})"
    r"|x(?=\d{4})|bleep|pager|t[eé]l|phone|fax|zip|postcode|badge|code(?=:)|passport"
    r"|\w{0,20}nummer|pnr|sökare|anknytning|durchwahl|dw|dect|funk|piepser|nhc|dni|nie|cip|n[º°]"
    r"|n[uú]m[eé]ro|colegiad[oa]|col|tfno|tlf|tel[eé]fono?|busca|ipp|nda|rpps|poste|bip|dossier)"
)
_NUMBERS = _shapes(
    NUMBER,
    rf"\b{_LABEL}(?![a-z])[ .:#=]{{0,4}}"
    rf"(?P<it>(?:(?:[a-z]{{1,5}}[-/]){{0,2}}[a-z]{{0,5}}|[b-z] )\d\d[\w/-]{{0,30}}+)"
    rf"(?!{UNIT}|[.,]\d)",
    r"\b(?:room|rm|bed|bay|ward|cubicle|rum|sal|avd|avdelning|zimmer|station|bett|cama|box"
    rf"|habitación|chambre|lit|salle)[ .:#]{{1,2}}(?P<it>[a-z]?\d{{1,4}}(?:-?[a-z]|-\d)?)\b"
    rf"(?!{UNIT})",
    # Letters among digits, other than those of vertebrae, sizes and fracture classes.
    r"(?<![\w-])(?=(?:[a-z-]{0,4}\d){4})(?=[\w-]{0,12}?\d-?[e-kn-qvwz][a-z-]{0,3}\d)[\w-]{8,}+",
    r"(?<![\w.-])\d{1,4}(?-i:[A-Z]{2,3})\d{3,4}\b",
    r"\b(?:workstation|user(?:name)?|login) ?: ?(?P<it>[\w.-]{0,30}\d[\w-]{0,30}+)",
    r"#(?P<it> ?\d{3,}+)",
    rf"(?<![\w-])(?<!\d[.,])(?![\d.x-]{{1,20}}{UNIT})(?=[\w-]{{0,40}}?(?:\d{{5}}|[a-z]-?\d{{4}}))"
    r"\w++(?:[-/.]\d\w*+|-\w++)*+",
    rf"(?<!\d)(?<!\d[.,])\d{{5,}}+(?!{UNIT})",
    r"\b[a-z]{2} ?\d\d \d\d \d\d ?[a-d]\b",
)
#: Once years and times are gone, four digits without a unit are a postcode or an extension.
SHORT_NUMBERS = _shapes(
    NUMBER,
    r"(?<![\w.,])(?<!alp |dap |dlp |pds |dfp |pth )(?<!dap: |dlp: |dfp: )"
    rf"\d{{4}}(?![\dx]|[.,]\d| x ?\d|{UNIT})",
)
_SIDE_AT_END = re.compile(r"[-/](?:left|right|[lr]t?|li|re|dx|sin)$", re.IGNORECASE)
_GROUPS = re.compile(r"(?<![\d.])[+(]{0,2}\d++(?:(?:[ ./-]|\) ?| ?\(| [-/] |\)-)\d++)++")
_MEASURED = re.compile(UNIT, re.IGNORECASE)
_MEASUREMENTS = re.compile(r"(?:\d{1,3}(?:\.\d\d?)?(?:[ /-]|$|\) ?| ?\(| [-/] ))++")


def matches(pattern: re.Pattern[str], text: str, replacement: str) -> Iterator[Edit]:
    """Yields edits that replace the group `it` where the pattern has one, or the whole match."""
    group = "it" if "it" in pattern.groupindex else 0
    for match in pattern.finditer(text):
        yield Edit(*match.span(group), replacement)


def find(shapes: Shapes, text: str) -> Iterator[Edit]:
    for pattern, replacement in shapes:
        yield from matches(pattern, text, replacement)


def numbers(text: str) -> Iterator[Edit]:
    """Finds labelled or long numbers, and groups of seven digits or more that measure nothing."""
    for edit in find(_NUMBERS, text):
        side = _SIDE_AT_END.search(text, edit.start, edit.end)
        yield edit._replace(end=side.start()) if side else edit
    for match in _GROUPS.finditer(text):
        groups = re.findall(r"\d+", match[0])
        digits = sum(map(len, groups))
        dialled = match[0].startswith("+") or (re.match(r"\(?0\d", match[0]) and digits >= 9)
        measured = _MEASURED.match(text, match.end()) or (
            _MEASUREMENTS.fullmatch(match[0].lstrip("("))
            and (digits < 9 or ("." in match[0] and min(map(len, groups)) == 1))
        )
        if digits >= 7 and (dialled or not measured):
            yield Edit(*match.span(), NUMBER)
