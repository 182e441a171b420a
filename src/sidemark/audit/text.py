"""Text from headers and file names, made fit to show."""

import re

# Much of Europe's spreadsheets start a new cell at a semicolon.
_FORMULA_START = re.compile(r'(^|;)(?=[ "]*[=+@-])')


def printable(text: str) -> str:
    """With control characters, direction overrides and undecodable bytes spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def spreadsheet_cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = "" if value is None else printable(str(value))
    return _FORMULA_START.sub(r"\1'", text)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
