"""Puts into the output folder what may be released, and takes out what may not.

A run and the review page both go through here, so a decision has the same effect in each. An image
that is held, or that a person has decided on, is kept as it was cleaned in the summary's `held/`.
"""

import csv
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sidemark.archives.folder import DRAFT_PREFIX
from sidemark.common.files import atomic_write, make_private_folder, sync_file
from sidemark.common.tables import write_csv
from sidemark.common.workers import Failure, Workers
from sidemark.deid.decisions import Decision, Decisions, Place
from sidemark.deid.items import ImageItem, Items, ItemState, ReportItem
from sidemark.deid.keys import Key
from sidemark.deid.outcomes import REPORT_WAITS, picture_path
from sidemark.deid.pixels.by_hand import blanked_as_decided
from sidemark.deid.reports.cleaned import REMOVED, Doubt, Edit, WithheldError
from sidemark.deid.reports.files import MatchedReport, add_rows
from sidemark.deid.reports.sources import ACCESSION
from sidemark.errors import OutputError

DRAFT = f"{DRAFT_PREFIX}deid"
BY_A_PERSON = "a person has decided that it stays out"
TAKEN_OUT = "it was deleted from the output, so it stays out"
_SAME_PLACE = 0.8  # of a doubt's box. Another model draws it a little differently
_LONGEST_CELL = 2**31 - 1


def summary_folder(key_file: Path, dest: Path, given: str | Path | None) -> Path:
    if given:
        return Path(given)
    real = Path(os.path.realpath(dest))
    place = hashlib.sha256(os.fsencode(real)).hexdigest()[:8]
    return key_file.with_name(f"{key_file.name}.summaries") / f"{real.name[:40]}-{place}"


@dataclass
class Output:
    """Changes an output folder. Hold the key's lock for as long."""

    dest: Path
    summary: Path
    key: Key
    decisions: Decisions
    items: Items
    pool: Workers
    _outdated: set[tuple[str, str]] = field(default_factory=set)  # rows of reports.csv

    def begin(self, unrecorded: Iterable[tuple[str, str]], *, new: bool) -> None:
        """Notes which released files a person has deleted, unless the folder is `new`.

        `unrecorded` are the names and UIDs that a Sidemark without decisions has released.
        """
        (self.dest / DRAFT).unlink(missing_ok=True)
        folder = self._folder
        with self.decisions.database as database:
            database.executemany(
                "INSERT OR IGNORE INTO placed (folder, name, uid) VALUES (?, ?, ?)",
                ((folder, name, f"{Path(name).parent}/{uid}") for name, uid in unrecorded),
            )
            if new:
                database.execute("DELETE FROM placed WHERE folder = ?", (folder,))
            rows = database.execute("SELECT name FROM placed WHERE folder = ?", (folder,))
            gone = [(folder, name) for (name,) in rows if not (self.dest / name).is_file()]
            database.executemany("UPDATE placed SET removed = 1 WHERE folder=? AND name=?", gone)

    def cleaned_file(self, item: ImageItem) -> Path:
        """Gives the image as it was cleaned, before anything was blanked by hand."""
        held = self.summary / "held" / item.name
        return held if held.is_file() else self.dest / item.name

    def is_current(self, item: ImageItem) -> bool:
        """Tells whether an image's file is there, and follows the present decisions."""
        folder = self.dest if item.state is ItemState.RELEASED else self.summary / "held"
        return self._judged(item)[0] == item and (folder / item.name).is_file()

    def put_image(self, item: ImageItem, cleaned: bytes) -> ImageItem:
        """Releases, holds or withholds an image, and gives it with its new state."""
        item, decision = self._judged(item)
        held = self.summary / "held" / item.name
        if decision or item.state is not ItemState.RELEASED:
            make_private_folder(held.parent)
            with atomic_write(held) as stream:
                stream.write(cleaned)
        else:
            held.unlink(missing_ok=True)
        if item.state is ItemState.RELEASED:
            self._release(item, self._blanked(item, cleaned, decision) if decision else cleaned)
        else:
            self._take_out(item.name)
        with self.items.database:
            self.items.save(item)
        return item

    def restore(self, item: ImageItem) -> None:
        """Forgets that an image, or a copy of it, was deleted from the output."""
        query = "DELETE FROM placed WHERE folder = ? AND removed AND (content = ? OR uid = ?)"
        self.decisions.database.execute(query, (self._folder, item.content, item.uid))

    def drop_image(self, name: str) -> None:
        self._take_out(name)
        for private in (f"held/{name}", picture_path(name)):
            (self.summary / private).unlink(missing_ok=True)
        with self.items.database:
            self.items.forget(name)

    def report_text(self, report: MatchedReport) -> str:
        """Keeps a report for review, and gives its text to release or raises `WithheldError`."""
        study, cleaned = report.study, report.cleaned
        name = self.key.pseudonym("R", study.accession, cleaned.original)
        earlier = self.items.named(name)
        item = ReportItem(
            name=name,
            source=report.where,
            patient=study.patient.pseudonym,
            accession=study.accession,
            content=name,
            cleaned=cleaned,
            released=earlier.released if isinstance(earlier, ReportItem) else None,
        )
        item = self._put_report(item)
        if item.released is None:
            raise WithheldError(str(item.reason))
        return item.released

    def put_reports(self, reports: Iterable[ReportItem]) -> None:
        """Brings these reports' rows in reports.csv into line with the present decisions."""
        with self.items.database:
            items = [self._put_report(report) for report in reports]
            self.drop_outdated_reports()
            if rows := [(each.accession, each.released) for each in items if each.released]:
                add_rows(self.dest / "reports.csv", [ACCESSION, "text"], rows, repeats=False)

    def drop_outdated_reports(self) -> None:
        if outdated := self._outdated:
            _drop_rows(self.dest / "reports.csv", lambda row: (row[0], _bare(row[1])) in outdated)
            outdated.clear()

    def answer(self, doubt: Doubt, decision: Decision | None) -> bool | None:
        """Tells whether a report's doubt is to be kept, or gives None if nobody has said."""
        if doubt.word and (keep := self.decisions.keeps(doubt.word)) is not None:
            return keep
        span = (doubt.start, doubt.end)
        if decision and decision.release and span in decision.kept + decision.removed:
            return span in decision.kept
        return None

    def drop_patient(self, patient: str, accessions: Iterable[str]) -> tuple[int, int]:
        """Deletes all that is a patient's, and counts the files and rows that were released."""
        files = sum(1 for _ in (self.dest / patient).rglob("*.dcm"))
        with self.decisions.database as database:
            query = "DELETE FROM placed WHERE folder = ? AND name LIKE ? AND NOT removed"
            database.execute(query, (self._folder, f"{patient}/%"))
        for folder in (self.dest, self.summary / "held", self.summary / "pictures"):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder / patient)
        with self.items.database:
            for item in self.items.of_patient(patient):
                self.items.forget(item.name)
        theirs = {patient, *accessions}
        tables = [*self.dest.glob("reports.csv"), *self.dest.glob("table*.csv")]
        return files, sum(_drop_rows(t, lambda row: not theirs.isdisjoint(row)) for t in tables)

    @property
    def _folder(self) -> bytes:
        return os.fsencode(os.path.realpath(self.dest))

    def _judged(self, item: ImageItem) -> tuple[ImageItem, Decision | None]:
        decision = self.decisions.of(item.content, item.uid)
        query = """SELECT 1 FROM placed WHERE folder = ?1 AND removed AND content = ?2
            UNION ALL SELECT 1 FROM placed WHERE folder = ?1 AND removed AND uid = ?3"""
        deleted = self.decisions.database.execute(query, (self._folder, item.content, item.uid))
        answered = decision.kept + decision.removed + decision.by_hand if decision else ()
        doubts = [doubt for doubt in item.doubts if not lies_in(doubt.box, answered)]
        state, reason = ItemState.RELEASED, None
        if decision and not decision.release:
            state, reason = ItemState.WITHHELD, BY_A_PERSON
        elif deleted.fetchone():
            state, reason = ItemState.WITHHELD, TAKEN_OUT
        elif doubts:
            state, reason = ItemState.HELD, doubts[0].kind.value
        decided = decision.at if decision else ""
        return replace(item, state=state, reason=reason, decided=decided), decision

    def _blanked(self, item: ImageItem, cleaned: bytes, decision: Decision) -> bytes:
        if not decision.removed + decision.by_hand:
            return cleaned
        picture = self.summary / picture_path(item.name)
        earlier = picture.read_bytes() if picture.is_file() else b""
        done = self.pool.call(partial(blanked_as_decided, decision, earlier), cleaned)
        if isinstance(done, Failure):
            self._take_out(item.name)
            raise OutputError(f"{item.name} cannot be blanked as was decided: {done.cause}")
        if earlier:
            with atomic_write(picture) as stream:
                stream.write(done[1])
        return done[0]

    def _release(self, item: ImageItem, content: bytes) -> None:
        target = self.dest / item.name
        # The draft holds only checked bytes, and the next run removes one that a kill left.
        with atomic_write(target, draft=self.dest / DRAFT, mode=0o666) as stream:
            stream.write(content)
            sync_file(stream)
            # Last, since a study's folder is what lets its reports be released.
            target.parent.mkdir(parents=True, exist_ok=True)
        with self.decisions.database as database:
            row = (self._folder, item.name, item.content, item.uid)
            database.execute("INSERT OR REPLACE INTO placed VALUES (?, ?, ?, ?, 0)", row)

    def _take_out(self, name: str) -> None:
        # The record goes first, or a kill would make this look like a person's deletion.
        with self.decisions.database as database:
            query = "DELETE FROM placed WHERE folder = ? AND name = ? AND NOT removed"
            database.execute(query, (self._folder, name))
        target = self.dest / name
        target.unlink(missing_ok=True)
        with suppress(OSError):  # they are not empty
            target.parent.rmdir()
            target.parent.parent.rmdir()

    def _put_report(self, item: ReportItem) -> ReportItem:
        decision, cleaned = self.decisions.of(item.content), item.cleaned
        answers = {doubt: self.answer(doubt, decision) for doubt in cleaned.doubts}
        state, reason, text = ItemState.RELEASED, None, None
        if decision and not decision.release:
            state, reason = ItemState.WITHHELD, BY_A_PERSON
        elif None in answers.values():
            state, reason = ItemState.HELD, REPORT_WAITS
        else:
            removed = [doubt for doubt, keep in answers.items() if not keep]
            by_hand = decision.by_hand if decision else ()
            text = cleaned.text([*removed, *(Edit(start, end, REMOVED) for start, end in by_hand)])
        if item.released is not None and _bare(item.released) != _bare(text or ""):
            self._outdated.add((item.accession, _bare(item.released)))
        item = replace(item, state=state, reason=reason, released=text)
        self.items.save(item)
        return item


def lies_in(box: Place, others: Iterable[Place]) -> bool:
    left, top, right, bottom = box
    shared = (
        max(0, min(right, x1) - max(left, x0)) * max(0, min(bottom, y1) - max(top, y0))
        for x0, y0, x1, y1 in others
    )
    return max(shared, default=0) >= _SAME_PLACE * (right - left) * (bottom - top)


def _bare(text: str) -> str:
    """Gives a text without the marks that keep a spreadsheet from taking it for a formula."""
    return re.sub(r"['\s]", "", text)


def _drop_rows(path: Path, unwanted: Callable[[Sequence[str]], bool]) -> int:
    if not path.is_file():
        return 0
    csv.field_size_limit(_LONGEST_CELL)
    with path.open(encoding="utf-8", newline="") as file:
        if dropped := sum(1 for row in csv.reader(file) if row and unwanted(row)):
            file.seek(0)
            rows = (row for row in csv.reader(file) if row and not unwanted(row))
            write_csv(path, rows, cell=None, encoding="utf-8")
    return dropped
