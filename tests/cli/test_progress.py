"""What a log shows of a job's progress."""

from types import SimpleNamespace

import pytest

from sidemark.cli import terminal

STEPS = [
    (0, "Listing", 1, None),
    (1, "Reading", 0, 9),
    (2, "Reading", 1, 9),
    (12, "Reading", 5, 9),
    (30, "Reading", 5, 9),
]


@pytest.mark.parametrize(
    ("resumable", "lines"),
    [
        (True, ["Listing", "Reading: 0 of 9", "Reading: 5 of 9, about 9 seconds left"]),
        (False, ["Reading: 5 of 9"]),
    ],
)
def test_a_log_gets_a_line_now_and_then(resumable, lines, monkeypatch, capsys):
    second = 0
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=lambda: second))
    with terminal.showing_progress(resumable=resumable) as show:
        for at, *step in STEPS:
            second = at
            show(*step)
    out, err = capsys.readouterr()
    assert (out, err.splitlines()) == ("", lines)
