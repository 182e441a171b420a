"""Reads a site's own lists: the words, and the columns of its tables, to keep and to remove."""

from dataclasses import dataclass, field
from pathlib import Path

from sidemark.common.tables import TableError, column_name, read_table
from sidemark.common.text import printable
from sidemark.deid.reports.cleaned import SiteWords

_LISTS = ("keep_words", "remove_words", "keep_columns", "remove_columns")
_ALIASES = {"keep": "keep_words", "remove": "remove_words"}
_MAX_BYTES = 20_000_000


@dataclass(frozen=True)
class SiteLists:
    words: SiteWords = field(default_factory=SiteWords)
    columns: SiteWords = field(default_factory=SiteWords)  # as `column_name` spells them


def read_site_lists(path: str | Path | None) -> SiteLists:
    """Reads a CSV file that has one list in each column. With no file, the lists are empty."""
    if not path:
        return SiteLists()
    table = read_table(Path(path), _LISTS, aliases=_ALIASES, strict=True, max_bytes=_MAX_BYTES)
    # A misspelt heading must not pass for an empty list.
    if others := [name for name in table.columns if name and name not in _LISTS]:
        raise TableError(
            f"{path}: the column '{printable(others[0])}' is none of {', '.join(_LISTS)}"
        )
    keep, remove, keep_columns, remove_columns = (
        frozenset(row[name] for _, row in table if row.get(name)) for name in _LISTS
    )
    columns = (frozenset(map(column_name, each)) for each in (keep_columns, remove_columns))
    return SiteLists(SiteWords(keep, remove), SiteWords(*columns))
