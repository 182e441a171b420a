"""Makes text from headers and file names fit to show, and reads the dates that users type."""

import re
from datetime import date, timedelta

from sidemark.errors import SettingError

# Much of Europe's spreadsheets start a new cell at a semicolon.
_FORMULA_START = re.compile(r'(^|;)(?=[ "]*[=+@-])')
_NAMED_DAYS = {"today": "0d", "yesterday": "1d"}
_DAYS_AGO = re.compile(r"(\d{1,4}) ?(d|w)(?:(?<=d)ays?|(?<=w)eeks?)?(?: ago)?")
_PART_NAMES = {
    # The Body Part Examined terms that are not words.
    "ACJOINT": "AC joint",
    "CSPINE": "Cervical spine",
    "LOWERLIMB": "Lower limb",
    "LSPINE": "Lumbar spine",
    "RADIUSULNA": "Radius and ulna",
    "SCJOINT": "SC joint",
    "SIJOINT": "SI joint",
    "SSPINE": "Sacrum",
    "TIBIAFIBULA": "Tibia and fibula",
    "TMJ": "TMJ",
    "TSPINE": "Thoracic spine",
    "UPPERLIMB": "Upper limb",
}


def printable(text: str) -> str:
    """Spell out control characters, direction overrides and undecodable bytes as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def spreadsheet_cell(value: object) -> str:
    """Give a value as text that a spreadsheet does not take for a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    text = "" if value is None else printable(str(value))
    # Searching is several times quicker than substituting, and an export has millions of cells.
    return _FORMULA_START.sub(r"\1'", text) if _FORMULA_START.search(text) else text


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def percentage(part: int, whole: int) -> str:
    """Give a percentage that never rounds a few down to none, or most up to all."""
    if part in (0, whole):
        return "100%" if part else "0%"
    ratio = part / whole
    return "<0.1%" if ratio < 0.001 else ">99.9%" if ratio > 0.999 else f"{ratio:.1%}"


def part_name(term: str) -> str:
    return _PART_NAMES.get(term, term.capitalize())


def period(since: date | str | None, until: date | str | None) -> tuple[date, date]:
    """Reads a range of days. An open end is the first or the last day that there is."""
    first = date.min if since is None else _day(since, "since")
    last = date.max if until is None else _day(until, "until")
    if first > last:
        raise SettingError("since is later than until")
    return first, last


def _day(given: date | str, name: str) -> date:
    text = (given if isinstance(given, str) else date.isoformat(given)).strip().lower()
    try:
        if ago := _DAYS_AGO.fullmatch(_NAMED_DAYS.get(text, text)):
            return date.today() - timedelta(int(ago[1]) * (7 if ago[2] == "w" else 1))
        return date.fromisoformat(text.upper())
    except ValueError:
        raise SettingError(
            f"{name} must be a date as YYYY-MM-DD, or today, yesterday or such as 3d"
        ) from None
