"""Replacements in a text, gathered over several passes."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

NAME, DATE, TIME, NUMBER = "[NAME]", "[DATE]", "[TIME]", "[NUMBER]"
ADDRESS, PLACE, CONTACT, OLD_AGE = "[ADDRESS]", "[PLACE]", "[CONTACT]", "90+"
TAKEN = "\ue000"
#: After a number, shows that it is a measurement.
UNIT = (
    r" ?(?:[°%]|(?:[mc]m|mm2|mmhg|deg|degrees?|mg|mcg|kg|g|lbs?|ml|cc|iu|units|kvp?|mas|[mcu]?gy"
    r"|hu|bpm|days?|weeks?|months?|hours?|minutes?|mins?|millimet\w{2,3}|centimet\w{2,3})\b)"
)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Draft:
    """`rest` is the text with every replaced character masked, so that passes never overlap."""

    def __init__(self, text: str) -> None:
        self.rest = text
        self.edits: list[Edit] = []

    def apply(self, edits: Iterable[Edit]) -> None:
        merged: list[Edit] = []
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if merged and edit.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(edit.end, merged[-1].end))
            else:
                merged.append(edit)
        self.edits += merged
        masks = (edit._replace(text=TAKEN * (edit.end - edit.start)) for edit in merged)
        self.rest = _spliced(self.rest, masks)

    def __str__(self) -> str:
        return _spliced(self.rest, sorted(self.edits))


def matches(pattern: re.Pattern[str], text: str, replacement: str) -> Iterator[Edit]:
    """Replaces the group `it` where the pattern has one, and else the whole match."""
    group = "it" if "it" in pattern.groupindex else 0
    for match in pattern.finditer(text):
        yield Edit(*match.span(group), replacement)


def _spliced(text: str, edits: Iterable[Edit]) -> str:
    parts, done = [], 0
    for edit in edits:
        if edit.start >= done:
            parts += [text[done : edit.start], edit.text]
        done = max(done, edit.end)
    return "".join(parts) + text[done:]
