"""Lets a person decide on a release's images and reports, and withdraw patients from it."""

import getpass
import hashlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sidemark.common.files import make_private_folder, spelt_out
from sidemark.common.workers import Failure, Workers
from sidemark.deid.decisions import Decision, Place, open_decisions, timestamp
from sidemark.deid.items import ImageItem, Item, Items, ReportItem
from sidemark.deid.keys import Key, KeyFileError, fingerprint_of, locked, open_key
from sidemark.deid.lookup import open_lookup
from sidemark.deid.outcomes import RUN_RECORD, open_run_record
from sidemark.deid.output import Output, lies_in, summary_folder
from sidemark.deid.pixels.by_hand import in_full
from sidemark.errors import OutputError, SettingError, SidemarkError

MOST_BY_HAND = 200


class NoSuchItemError(SidemarkError):
    """The release holds no such image or report, as after its patient was withdrawn."""


class ChangedError(SidemarkError):
    """Someone else, or a run, has changed an item since it was shown."""


@dataclass(frozen=True)
class Withdrawal:
    patient: str  # the pseudonym
    files: int
    rows: int
    """Those that were deleted from the output's reports and tables."""


@dataclass(frozen=True)
class Shown:
    """Holds an item as a person sees it."""

    item: Item
    decision: Decision | None
    answers: tuple[bool | None, ...]  # for each doubt: whether it is kept, if anyone has said

    @property
    def version(self) -> str:
        """Tells the item from what it was before a run or a person changed it."""
        return hashlib.sha256(repr(self).encode(errors="replace")).hexdigest()[:16]


class ReleaseReview:
    """Serves any thread. Each decision takes the key's lock, so `deid` can run in between."""

    def __init__(self, dest: Path, key: Key, summary: Path, pool: Workers) -> None:
        self.dest, self._key, self._summary, self._pool = dest, key, summary, pool
        self._in_turn = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[Output]:
        with open_decisions(self._key) as decisions, open_run_record(self._summary) as database:
            items = Items(database)
            yield Output(self.dest, self._summary, self._key, decisions, items, self._pool)

    def shown(self, number: int) -> Shown:
        with self.reading() as output:
            return _shown(output, number)

    def picture(self, number: int, frame: int, *, before: bool) -> bytes | Failure:
        """Draws an image from its source, or as it was cleaned."""
        with self.reading() as output:
            if not isinstance(item := output.items.numbered(number), ImageItem):
                raise NoSuchItemError("the release holds no such image")
            path = Path(item.source) if before else output.cleaned_file(item)
        return self._pool.call(partial(in_full, frame), path)

    def release(
        self, number: int, seen: str, person: str, keep: Sequence[bool], by_hand: Sequence[Place]
    ) -> None:
        """Releases an item, given whether to `keep` each doubt. That settles its words."""
        with self._changing(number, seen) as (output, item):
            _check(item, keep, by_hand)
            if isinstance(item, ImageItem):
                places: list[Place] = [doubt.box for doubt in item.doubts]
                removed = (d for d, kept in zip(item.doubts, keep, strict=True) if not kept)
                spared = tuple(doubt.spared for doubt in removed if doubt.spared)
            else:
                places, spared = [(doubt.start, doubt.end) for doubt in item.cleaned.doubts], ()
            answers = list(zip(places, keep, strict=True))
            decision = Decision(
                release=True,
                person=person,
                removed=tuple(place for place, kept in answers if not kept),
                kept=tuple(place for place, kept in answers if kept),
                by_hand=tuple(by_hand),
                spared=spared,
            )
            if isinstance(item, ImageItem):
                _decide_image(output, item, decision)
                return
            words: dict[str, bool] = {}
            for doubt, kept in zip(item.cleaned.doubts, keep, strict=True):
                if doubt.word and words.setdefault(doubt.word, kept) != kept:
                    raise SettingError("a word must be kept everywhere, or removed everywhere")
            output.decisions.record(item.content, "", decision)
            _settle(output, words, person, item)

    def withhold(self, number: int, seen: str, person: str) -> None:
        with self._changing(number, seen) as (output, item):
            earlier = output.decisions.of(item.content) or Decision(False, person)
            decision = replace(earlier, release=False, person=person, at=timestamp())
            if isinstance(item, ImageItem):
                _decide_image(output, item, decision)
                return
            with output.decisions.database:
                output.decisions.record(item.content, "", decision)
            output.put_reports([item])

    def settle(self, word: str, keep: bool, person: str) -> None:
        """Changes a word's answer, and every report that it is in."""
        with self._in_turn, locked(self._key), self.reading() as output:
            if output.decisions.keeps(word) is None:
                raise SettingError("that word has not been settled")
            _settle(output, {word: keep}, person)

    def withdraw(self, patient: str, person: str, *, undo: bool = False) -> Withdrawal:
        """Withdraws the patient with this Patient ID or pseudonym, or lets later runs take them."""
        with self._in_turn, open_lookup(self._key) as lookup, self.reading() as output:
            pseudonym = lookup.pseudonym_of(patient)
            with output.decisions.database:
                if undo:
                    output.decisions.reinstate(pseudonym)
                    return Withdrawal(pseudonym, 0, 0)
                output.decisions.withdraw(pseudonym, person)
            return Withdrawal(
                pseudonym, *output.drop_patient(pseudonym, lookup.accessions_of(pseudonym))
            )

    @contextmanager
    def _changing(self, number: int, seen: str) -> Iterator[tuple[Output, Item]]:
        with self._in_turn, locked(self._key), self.reading() as output:
            shown = _shown(output, number)
            if shown.version != seen:
                raise ChangedError("it has changed since it was shown: look at it again")
            yield output, shown.item


@contextmanager
def open_review(
    dest: str | Path, key_file: str | Path, summary: str | Path | None, *, to_show: bool = True
) -> Iterator[ReleaseReview]:
    """Opens an output folder of `deid`. Only `to_show` its items does it need the summary."""
    dest, key_file = Path(dest), spelt_out(key_file)
    if (fingerprint := fingerprint_of(dest)) is None:
        raise OutputError(f"{dest} is not an output folder of `sidemark deid`")
    if not key_file.exists() or (key := open_key(key_file)).fingerprint != fingerprint:
        raise KeyFileError(f"{dest} was not made with the key {key_file}: give its own key")
    folder = summary_folder(key_file, dest, summary)
    if not (folder / RUN_RECORD).exists():
        if to_show or summary:
            raise OutputError(
                f"{folder} holds no record of a run: give the run's --summary, or run `deid` again"
            )
        make_private_folder(folder)
    with Workers(2) as pool:
        yield ReleaseReview(dest, key, folder, pool)


def withdraw_patient(
    dest: str | Path,
    patient: str,
    *,
    key_file: str | Path,
    summary: str | Path | None = None,
    undo: bool = False,
) -> Withdrawal:
    """Delete a patient's images, reports and rows from `dest`, and keep them out of later runs.

    `patient` is their Patient ID or their pseudonym. With `undo`, the next run takes them again.
    Returns the `patient`'s pseudonym, and how many `files` and `rows` were deleted.
    """
    with open_review(dest, key_file, summary, to_show=False) as review:
        return review.withdraw(patient, getpass.getuser(), undo=undo)


def _shown(output: Output, number: int) -> Shown:
    if not (item := output.items.numbered(number)):
        raise NoSuchItemError("the release holds no such image or report")
    if isinstance(item, ReportItem):
        decision = output.decisions.of(item.content)
        return Shown(item, decision, tuple(output.answer(d, decision) for d in item.cleaned.doubts))
    decision = output.decisions.of(item.content, item.uid)
    kept, removed = (decision.kept, decision.removed) if decision else ((), ())
    answers = (
        False if lies_in(doubt.box, removed) else lies_in(doubt.box, kept) or None
        for doubt in item.doubts
    )
    return Shown(item, decision, tuple(answers))


def _check(item: Item, keep: Sequence[bool], by_hand: Sequence[Place]) -> None:
    limits: tuple[int, ...]
    if isinstance(item, ImageItem):
        doubts, limits = len(item.doubts), item.size or ()
    else:
        doubts, limits = len(item.cleaned.doubts), (len(item.cleaned.original),)
    if len(keep) != doubts:
        raise SettingError("each doubt needs an answer")
    if len(by_hand) > MOST_BY_HAND:
        raise SettingError(f"at most {MOST_BY_HAND} places can be blanked by hand: withhold it")
    for place in by_hand:
        spans = zip(place, place[len(limits) :], limits, strict=False)
        if (
            not limits
            or len(place) != 2 * len(limits)
            or not all(0 <= a < b <= n for a, b, n in spans)
        ):
            raise SettingError("a place to blank lies outside the image or the report")


def _decide_image(output: Output, item: ImageItem, decision: Decision) -> None:
    """Decides for its copies too, which differ from it only in their headers or their encoding."""
    copies = [
        each
        for each in {*output.items.mentioning(item.content), *output.items.of_patient(item.patient)}
        if isinstance(each, ImageItem) and (each.content == item.content or each.uid == item.uid)
    ]
    if decision.release and not output.cleaned_file(item).is_file():
        raise OutputError("its cleaned file has been deleted: run `deid` again, and then decide")
    with output.decisions.database:
        output.decisions.record(item.content, item.uid, decision)
        if decision.release:
            output.restore(item)
    for each in copies:
        if (file := output.cleaned_file(each)).is_file():
            output.put_image(each, file.read_bytes())


def _settle(output: Output, words: dict[str, bool], person: str, *also: ReportItem) -> None:
    changed = [word for word, keep in words.items() if output.decisions.keeps(word) != keep]
    with output.decisions.database:
        for word in changed:
            output.decisions.settle(word, words[word], person)
    found = (item for word in changed for item in output.items.mentioning(word))
    reports = {item.name: item for item in (*also, *found) if isinstance(item, ReportItem)}
    output.put_reports(reports.values())
