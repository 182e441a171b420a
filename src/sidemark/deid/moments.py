"""DICOM's dates and times, read tolerantly and moved. What cannot be parsed is blanked."""

import re
from datetime import date, datetime, time, timedelta

from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword

from sidemark.deid.timeline import FIRST_DAY, LAST_DAY, Timeline
from sidemark.dicom.attributes import code, first

OLDEST = 90
"""The age that stands for itself and every greater one."""

# Moved, a date that everyone can guess would give the patient's shift away.
_UNSET_CLOCK = date(1970, 1, 1)
# Devices older than DICOM 3 write dots and colons.
_DATE = re.compile(r"(\d{4})[.\-/]?(\d\d)[.\-/]?(\d\d)", re.ASCII)
_TIME = re.compile(r"(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.(\d*))?)?)?", re.ASCII)
_DATE_TIME = re.compile(r"(\d{8}|\d{6}(?!\d)|\d{4}(?!\d))(\d[\d.]*)?([+-]\d{4})?", re.ASCII)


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


def moved(ds: Dataset, item: Dataset, keyword: str, value: str, timeline: Timeline) -> str:
    """One value of a DA, TM or DT attribute of `item`, which is `ds` or lies within it."""
    vr = dictionary_VR(keyword)
    if vr == "DT":
        return _moved_date_time(value, _zone(first(ds, "TimezoneOffsetFromUTC")), timeline)
    if vr == "DA":
        day = parse_date(value)
        day = timeline.move_date(day) if day and day != _UNSET_CLOCK else None
        return f"{day:%Y%m%d}" if day else ""
    if (clock := parse_time(value)) is None:
        return ""
    partner = keyword.replace("Time", "Date")
    day = parse_date(first(item, partner)) if tag_for_keyword(partner) else None
    return f"{timeline.move_time(day or exam_date(ds) or FIRST_DAY, clock):%H%M%S.%f}"


def exam_date(ds: Dataset) -> date | None:
    keywords = ("StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate")
    days = (parse_date(first(ds, keyword)) for keyword in keywords)
    return next(filter(None, days), None) or parse_date(first(ds, "AcquisitionDateTime")[:8])


def capped_age(ds: Dataset) -> str:
    """As an Age String: the header's own, or else from its dates. Empty if there is neither."""
    stated = re.fullmatch(r"(\d{1,3}) ?([DWMY])", code(ds, "PatientAge"), re.ASCII)
    count, unit = (int(stated[1]), stated[2]) if stated else (0, "")
    born, day = parse_date(first(ds, "PatientBirthDate")), exam_date(ds)
    if born and day and FIRST_DAY <= born <= day <= LAST_DAY:
        months = 12 * (day.year - born.year) + day.month - born.month - (day.day < born.day)
        if not stated or months >= 12 * OLDEST:
            count, unit = (months // 12, "Y") if months >= 24 else (months, "M")
    return f"{min(count, OLDEST) if unit == 'Y' else count:03}{unit}" if unit else ""


def _moved_date_time(value: str, home: timedelta | None, timeline: Timeline) -> str:
    found = _DATE_TIME.fullmatch(value)
    if not found or not (day := parse_date(found[1] + "0101"[len(found[1]) - 4 :])):
        return ""
    if day == _UNSET_CLOCK:
        return ""
    if not found[2]:
        new_day = timeline.move_date(day)
        return f"{new_day:%Y%m%d}"[: len(found[1])] if new_day else ""
    if (clock := parse_time(found[2])) is None or not FIRST_DAY <= day <= LAST_DAY:
        return ""
    moment = datetime.combine(day, clock)
    if home is not None and (own := _zone(found[3] or "")) is not None:
        moment += home - own  # to the clock that the header's other times go by
    new = timeline.move(moment)
    return f"{new:%Y%m%d%H%M%S.%f}" if new else ""


def _zone(value: str) -> timedelta | None:
    if not (found := re.fullmatch(r"([+-])([01]\d)([0-5]\d)", value, re.ASCII)):
        return None
    return int(found[1] + "1") * timedelta(hours=int(found[2]), minutes=int(found[3]))
