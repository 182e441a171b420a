"""DICOM's dates and times, read tolerantly. What cannot be parsed is None."""

import re
from datetime import date, time

# Devices older than DICOM 3 write dots and colons.
_DATE = re.compile(r"(\d{4})[.\-/]?(\d\d)[.\-/]?(\d\d)", re.ASCII)
_TIME = re.compile(r"(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.(\d*))?)?)?", re.ASCII)


def parse_date(value: str) -> date | None:
    found = _DATE.fullmatch(value.strip())
    try:
        return date(*map(int, found.groups())) if found else None
    except ValueError:
        return None


def parse_time(value: str) -> time | None:
    if not (found := _TIME.fullmatch(value.strip())):
        return None
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    micro = int((found[4] or "").ljust(6, "0")[:6])
    if second == 60:  # a leap second
        second, micro = 59, 999_999
    return time(hour, minute, second, micro) if hour < 24 and max(minute, second) < 60 else None
