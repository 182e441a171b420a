from datetime import date, timedelta

import pytest

from sidemark.common.text import period
from sidemark.errors import SettingError


@pytest.mark.parametrize(
    ("typed", "days"),
    [("today", 0), (" Yesterday ", 1), ("3d", 3), ("1 day ago", 1), ("10 days", 10), ("2w", 14)],
)
def test_a_day_can_be_counted_back_from_today(typed, days):
    assert period(typed, "today") == (date.today() - timedelta(days), date.today())


@pytest.mark.parametrize("typed", ["", "tomorrow", "3", "-3d", "3 deeks", "99999d", "01/02/2024"])
def test_anything_else_is_refused_with_what_is_taken(typed):
    with pytest.raises(SettingError, match="YYYY-MM-DD, or today, yesterday"):
        period(typed, None)
