"""Holds a label table open for review, with its queues, and saves it in the background.

Any thread may use it.
"""

import logging
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from sidemark.archives.folder import stamp_of
from sidemark.common.tables import TableError, read_table
from sidemark.common.text import counted
from sidemark.common.workers import Failure
from sidemark.dataset.folder import MANIFEST, DataSet
from sidemark.dataset.labelling.answers import LABEL_COLUMNS, Agreement, Labels, agreement, check
from sidemark.dataset.labelling.journal import (
    Entry,
    LabelReview,
    Quorum,
    ReviewJournal,
    open_journal,
)
from sidemark.dataset.labelling.pictures import Picture, Pictures, sha256_of
from sidemark.dataset.labelling.rows import (
    REVIEW_ID,
    UNREVIEWED,
    ReviewProgress,
    ReviewState,
    TableImage,
    TableImages,
    corrected,
    id_of,
    is_due,
    read_images,
    rewrite,
)
from sidemark.dataset.table import Row
from sidemark.errors import OutputError, SettingError, SidemarkError
from sidemark.labels import file_of

_log = logging.getLogger("sidemark")
_LOOK_SECONDS = 10
_REST = 10
"""Autosave rests this many times as long as a write took, to leave a large table's site quick."""


class NoSuchImageError(SidemarkError):
    """The table has no such row, or no longer."""


class NotRecordedError(SidemarkError):
    """What the reviewer saw is out of date."""


@dataclass(frozen=True)
class ImageUnderReview:
    """Holds one image with its reviews so far."""

    item: TableImage
    progress: ReviewProgress
    picture: Picture | Failure
    reviewers: int

    @property
    def kind(self) -> Literal["answer", "settlement"]:
        """Gives the kind of review that the image can take."""
        return "answer" if self.progress.takes_answer else "settlement"

    @property
    def seen(self) -> str:
        """Gives what a review must quote. Another's blind answer does not change it."""
        latest = None if self.progress.takes_answer else self.progress.latest
        version = self.picture.sha256[:16] if isinstance(self.picture, Picture) else ""
        return version + (latest.id if latest else "")

    def visible(self, person: str) -> list[Labels]:
        """Lists every set of labels that this person may know of."""
        progress, hidden = self.progress, self.progress.is_hidden(self.reviewers)
        reviews = [each for each in progress.answers if each.by == person or not hidden]
        table = [self.item.current] if reviews else []
        settled = [progress.settlement.labels] if progress.settlement else []
        theirs = [each.labels for each in reviews]
        return [self.item.original, *table, *settled, *theirs]


class LabellingSession:
    def __init__(self, table: Path, journal: ReviewJournal, pictures: Pictures) -> None:
        self.table, self.reviewers = table, 2
        self.changed = threading.Event()  # set when the table may be behind the reviews
        self.problem: str | None = None  # why the last try to write the table failed
        self._journal, self._pictures = journal, pictures
        self._recording, self._reading = threading.Lock(), threading.Lock()
        self._progress: dict[int, ReviewProgress] = {}
        self._read: tuple[str, TableImages] | None = None
        for entry in journal.read():
            self._take(entry)

    def items(self) -> TableImages:
        """Gives the table's images, read again after any change. One thread alone waits."""
        if self._read and self._reading.locked():
            return self._read[1]
        with self._reading:
            try:
                stamp = stamp_of(self.table.stat())
            except OSError as error:
                raise TableError(f"{self.table}: {error.strerror}") from None
            if not self._read or self._read[0] != stamp:
                self._read = stamp, read_images(self.table)
                self.changed.set()
            return self._read[1]

    def item(self, image: int) -> TableImage:
        if (item := self.items().by_id.get(image)) is None:
            raise NoSuchImageError("the label table has no such image")
        return item

    def progress(self, item: TableImage) -> ReviewProgress:
        return self._progress.get(item.id, UNREVIEWED)

    def labels_for(self, item: TableImage, person: str) -> Labels:
        """Gives an image's latest labels, as far as this person may know them."""
        progress = self.progress(item)
        if progress.is_hidden(self.reviewers) and not progress.answer_of(person):
            return item.original
        if not progress.latest or item.written == progress.latest.id:
            return item.current
        return progress.outcome or progress.latest.labels

    def under_review(self, image: int) -> ImageUnderReview:
        item = self.item(image)
        picture = self._pictures.of(self.table.parent / item.file)
        if isinstance(picture, Picture):
            self._forget_unless(item, picture.sha256)
        return ImageUnderReview(item, self.progress(item), picture, self.reviewers)

    def prepare(self, item: TableImage) -> None:
        self._pictures.prepare(partial(self._pictures.of, self.table.parent / item.file))

    def require(self, reviewers: int) -> None:
        """Sets how many reviewers an image needs. An answer that was enough stays so."""
        if reviewers not in (1, 2):
            raise SettingError("reviewers must be 1 or 2")
        with self._recording:
            if reviewers != self.reviewers:
                self._add(Quorum("quorum", datetime.now(UTC), 1 if reviewers == 1 else 2))

    def record(self, image: int, labels: Labels, person: str, seen: str) -> None:
        """Records an answer while the image has fewer than two, and after that a settlement."""
        shown = self.under_review(image)
        if isinstance(picture := shown.picture, Failure):
            raise NotRecordedError(f"the image cannot be shown: {picture.cause}")
        with self._recording:
            shown = replace(shown, progress=self.progress(shown.item))
            if seen != shown.seen:
                same_image = seen.startswith(picture.sha256[:16])
                cause = "someone else's review came first" if same_image else "the file has changed"
                raise NotRecordedError(cause)
            check(labels, shown.visible(person), picture.width, picture.height)
            name, at = f"r{secrets.token_hex(6)}", datetime.now(UTC)
            version = (shown.item.file, picture.sha256, picture.width, picture.height)
            alone = all(each.by == person for each in shown.progress.answers)
            blind = alone or shown.progress.is_hidden(self.reviewers)
            self._add(LabelReview(shown.kind, name, at, person, *version, labels, blind))

    def write(self) -> None:
        """Brings the table up to date with the reviews."""
        due = {}
        for item in self._due():
            if sha256 := sha256_of(self.table.parent / item.file):
                self._forget_unless(item, sha256)
            due[item.id] = self.progress(item)

        def change(row: Row) -> Row | None:
            progress = due.get(id_of(file_of(row)), UNREVIEWED) if row["file"] else UNREVIEWED
            return corrected(row, progress) if is_due(progress, row.get(REVIEW_ID, "")) else None

        if any(progress.latest for progress in due.values()):
            rewrite(self.table, change)
            self.items()

    def unwritten(self) -> int:
        return len(self._due())

    def what_waits(self) -> list[str]:
        """Says which answers are not in the table, or not whole, until somebody acts."""
        by_id = self.items().by_id
        states = Counter(
            each.state for image, each in list(self._progress.items()) if image in by_id
        )
        waiting, disputed = states[ReviewState.WAITING], states[ReviewState.DISPUTED]
        sentences = {
            f"{counted(waiting, 'answer is', 'answers are')} not in the table until a second "
            "reviewer answers too. To work alone, start the site with --reviewers 1.": waiting,
            f"{counted(disputed, 'image has', 'images have')} a disputed label, which is empty "
            "until it is settled.": disputed,
        }
        return [sentence for sentence, count in sentences.items() if count]

    def agreements(self, split: str = "") -> dict[tuple[str, str], list[Agreement]]:
        """Measures each pair of reviewers' agreement, on the answers that they gave blind."""
        pairs = defaultdict(list)
        for item in self.items().ordered:
            progress = self.progress(item)
            if sum(each.blind for each in progress.answers) == 2 and split in ("", item.split):
                one, other = sorted(progress.answers, key=lambda answer: answer.by)
                pairs[one.by, other.by].append((item.original, one.labels, other.labels))
        return {
            names: [agreement(column, images) for column in LABEL_COLUMNS]
            for names, images in sorted(pairs.items())
        }

    def _due(self) -> list[TableImage]:
        by_id = self.items().by_id
        reviewed = filter(None, map(by_id.get, list(self._progress)))
        return [item for item in reviewed if is_due(self.progress(item), item.written)]

    def _forget_unless(self, item: TableImage, sha256: str) -> None:
        with self._recording:
            if (latest := self.progress(item).latest) and latest.sha256 != sha256:
                del self._progress[item.id]

    def _add(self, entry: Entry) -> None:
        self._journal.add(entry)
        self._take(entry)
        self.changed.set()

    def _take(self, entry: Entry) -> None:
        if isinstance(entry, LabelReview):
            before = self._progress.get(image := id_of(entry.file), UNREVIEWED)
            self._progress[image] = before.after(entry, self.reviewers)
            return
        self.reviewers = entry.reviewers
        if entry.reviewers == 1:
            self._progress = {k: each.with_one_enough() for k, each in self._progress.items()}


class LabellingQueue(StrEnum):
    TO_DO = "to_do"
    CONTRADICTED = "contradicted"
    REPORT_IN_DOUBT = "report_in_doubt"
    WAITING = "waiting"
    DISPUTED = "disputed"
    DONE = "done"
    ALL = "all"


@contextmanager
def open_session(place: str | Path, reviewers: int | None = None) -> Iterator[LabellingSession]:
    """Opens a label table, or a folder with a labels.csv. `reviewers` is remembered."""
    table = Path(place) / "labels.csv" if Path(place).is_dir() else Path(place)
    if (table.parent / MANIFEST).is_file() and table.name == "labels.csv":
        DataSet.open(table.parent)
    read_table(table, ["file"])  # before any file is made beside it
    with open_journal(table) as journal, closing(Pictures()) as pictures:
        session = LabellingSession(table, journal, pictures)
        session.items()
        if reviewers is not None:
            session.require(reviewers)
        yield session


@contextmanager
def autosave(session: LabellingSession) -> Iterator[None]:
    """Writes the table in the background and at the end, where failing raises `OutputError`."""
    stop = threading.Event()

    def keep() -> None:
        while not stop.is_set():
            session.changed.clear()
            began = time.monotonic()
            _try_to_write(session)
            if not stop.wait(_REST * (time.monotonic() - began)):
                session.changed.wait(_LOOK_SECONDS)

    thread = threading.Thread(target=keep, name="labels", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        session.changed.set()
        thread.join()
        _try_to_write(session)
    if session.problem:
        raise OutputError(
            f"{session.problem}. The reviews are kept, and the next start writes them"
        )
    _log.info("%s", " ".join(session.what_waits()) or "the label table is up to date")


def count_queues(session: LabellingSession, person: str, split: str) -> dict[LabellingQueue, int]:
    """Counts each queue's images, asking once about those alike to keep a large table quick."""
    alike: dict[tuple[object, ...], list[TableImage]] = defaultdict(list)
    for item in session.items().ordered:
        if split in ("", item.split):
            progress = session.progress(item)
            doubts = (bool(item.doubt), item.report_in_doubt)
            alike[*doubts, progress.state, progress.awaits(person)].append(item)
    groups = [(items[0], session.progress(items[0]), len(items)) for items in alike.values()]
    return {
        queue: sum(
            count for item, progress, count in groups if _in_queue(queue, item, progress, person)
        )
        for queue in LabellingQueue
    }


def stream_queue(
    session: LabellingSession,
    queue: LabellingQueue,
    person: str,
    split: str,
    after: TableImage | None = None,
) -> Iterator[TableImage]:
    """Yields a queue's images. Those that were skipped come round again, after the last."""
    ordered = session.items().ordered
    items: Iterator[TableImage] = iter(ordered)
    if after:
        items = chain(islice(ordered, after.place + 1, None), islice(ordered, after.place))
    return (
        item
        for item in items
        if split in ("", item.split) and _in_queue(queue, item, session.progress(item), person)
    )


def _in_queue(
    queue: LabellingQueue, item: TableImage, progress: ReviewProgress, person: str
) -> bool:
    match queue:
        case LabellingQueue.TO_DO:
            return progress.awaits(person)
        case LabellingQueue.CONTRADICTED:
            return bool(item.doubt) and progress.awaits(person)
        case LabellingQueue.REPORT_IN_DOUBT:
            return item.report_in_doubt and progress.awaits(person)
        case LabellingQueue.WAITING:
            return progress.state is ReviewState.WAITING and not progress.awaits(person)
        case LabellingQueue.DISPUTED:
            return progress.state is ReviewState.DISPUTED
        case LabellingQueue.DONE:
            return progress.state in (ReviewState.SINGLE, ReviewState.AGREED, ReviewState.SETTLED)
        case LabellingQueue.ALL:
            return True


def _try_to_write(session: LabellingSession) -> None:
    try:
        session.write()
        session.problem = None
    except SidemarkError as error:
        if session.problem is None:
            _log.warning("the label table cannot be written: the site says why")
        session.problem = str(error)
