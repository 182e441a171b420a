"""Which studies to take: those on a list of accession numbers, a random sample, or both."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sidemark.dataset.splits import lot
from sidemark.deid.lookup import Lookup
from sidemark.tables import MAX_BYTES, TableError, read_table

_COLUMN = "accession_number"
_ALIASES = dict.fromkeys(
    ("accession", "accessionnumber", "accession_no", "accession_no.", "accession_#", "acc"), _COLUMN
)
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d\d", re.IGNORECASE)
_ONE_CELL = re.compile(r"[^,;\t|\0\ufffd\"]*")


class Choice:
    def __init__(self, listed: dict[str, int] | None, sample: int | None, seed: int) -> None:
        """`listed` gives each accession number's line."""
        self.listed, self.sample, self._seed = listed, sample, seed
        self._lines: dict[str, set[int]] = {}
        self._met: set[int] = set()
        for number, line in (listed or {}).items():
            self._lines.setdefault(number.upper(), set()).add(line)

    def know_pseudonyms(self, lookup: Lookup) -> None:
        """So that the hospital's own numbers also choose from the output of `deid`."""
        for number, line in (self.listed or {}).items():
            for study in lookup.studies(number):
                self._lines.setdefault(study.accession, set()).add(line)

    def wants(self, accession_number: str) -> bool:
        lines = self._lines.get(accession_number.strip().upper(), set())
        self._met |= lines
        return self.listed is None or bool(lines)

    def rank(self, study_uid: str) -> float:
        """A sample is the lowest, so a larger one holds a smaller one."""
        return lot(self._seed, "sample", study_uid)

    def lines_not_found(self) -> list[int]:
        return sorted(set((self.listed or {}).values()) - self._met)


def read_accessions(file: Path) -> dict[str, int]:
    """Each number with its line, from a table's column or from a bare list."""
    numbers: dict[str, int] = {}
    for line, number in _cells(file):
        if _ROUNDED.fullmatch(number):
            raise TableError(
                f"{file}, line {line}: a spreadsheet has rounded the number; format it as text"
            )
        if number:
            numbers.setdefault(number, line)
    if not numbers:
        raise TableError(f"{file}: no accession numbers")
    return numbers


def _cells(file: Path) -> Iterable[tuple[int, str]]:
    try:
        table = read_table(file, [_COLUMN], aliases=_ALIASES, strict=True)
    except TableError as error:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise
        return _bare_list(file, error)
    return ((line, row[_COLUMN]) for line, row in table)


def _bare_list(file: Path, as_table: TableError) -> Iterator[tuple[int, str]]:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        for line, text in enumerate(lines, 1):
            number = text.strip().strip('"').strip()
            if not (_ONE_CELL.fullmatch(number) or _ROUNDED.fullmatch(number)):
                raise as_table
            yield line, number
