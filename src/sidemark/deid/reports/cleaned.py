"""Describes a cleaned report: its replacements, and the doubts that a person must settle."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sidemark.errors import SidemarkError

NAME, DATE, TIME, NUMBER = "[NAME]", "[DATE]", "[TIME]", "[NUMBER]"
ADDRESS, PLACE, CONTACT, OLD_AGE = "[ADDRESS]", "[PLACE]", "[CONTACT]", "90+"
REMOVED = "[REMOVED]"
MAX_CHARACTERS = 100_000


class WithheldError(SidemarkError):
    """A report or a row cannot be released, whatever a person says. The message is the reason."""


class Edit(NamedTuple):
    """Replaces `original[start:end]` by `text`."""

    start: int
    end: int
    text: str


class Doubt(NamedTuple):
    """Marks `original[start:end]`, which is neither known to be safe nor surely an identifier."""

    start: int
    end: int
    reason: str  # in fixed words, which quote nothing
    word: str = ""
    """Its entry for `SiteWords`. It is empty where the answer holds for this place only."""
    text: str = REMOVED  # what replaces it, if a person removes it


@dataclass(frozen=True)
class CleanedReport:
    """Holds spans of `original`, which are in order and never overlap."""

    original: str
    """It is the report as given, less invisible characters and typographic variants."""
    language: str  # en, sv, de, es or fr
    replacements: tuple[Edit, ...]
    doubts: tuple[Doubt, ...]

    def text(self, removed: Collection[Doubt | Edit] = ()) -> str:
        """Gives the text to release. Doubts that are not among `removed` stay as written."""
        chosen = (Edit(span.start, span.end, span.text) for span in removed)
        return spliced(self.original, [*self.replacements, *chosen])


@dataclass(frozen=True)
class SiteWords:
    """Holds the words and phrases that a site, or its reviewer, has settled, in any spelling."""

    keep: frozenset[str] = frozenset()
    remove: frozenset[str] = frozenset()

    def __or__(self, other: "SiteWords") -> "SiteWords":
        return SiteWords(self.keep | other.keep, self.remove | other.remove)


def spliced(text: str, edits: Iterable[Edit]) -> str:
    """Applies the edits. Of those that overlap, the first replaces what all of them cover."""
    parts, done = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if edit.start >= done:
            parts += [text[done : edit.start], edit.text]
        done = max(done, edit.end)
    return "".join(parts) + text[done:]
