"""Writes the page on which `learn` shows before against after, with crops of what it learnt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.folder import temporary_copy
from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings
from sidemark.audit.exports import Exports
from sidemark.audit.previews import AuditedImage, fetch_images, load_image
from sidemark.common.files import atomic_write
from sidemark.common.templates import templates_of
from sidemark.common.text import percentage
from sidemark.common.workers import Failure, Workers
from sidemark.dicom.descriptions.fields import phrases_of
from sidemark.dicom.files import read_header
from sidemark.errors import UnreadableError
from sidemark.laterality.site import Profile
from sidemark.laterality.witnesses import Box, overlap
from sidemark.laterality.wording import SIDE_WORDS
from sidemark.learning.comparison import Outcome, Outcomes
from sidemark.store.cases import case_of
from sidemark.store.database import database_files
from sidemark.store.findings import stream_findings
from sidemark.store.scans import audited_roots
from sidemark.store.stations import NO_NAME
from sidemark.vision.drawing import as_jpeg, enlarged

_MOST_CROPS, _MOST_PHRASES, _CROP_SIZE = 12, 50, 112
_DISMISSED = "Marks that mean nothing"
_AGAINST = "Now read against the known side"


@dataclass(frozen=True)
class _Exhibit:
    """Says what to take from an image: a crop, or else the text of a phrase."""

    heading: str
    file_id: int
    box: Box | None
    phrase: str = ""


def page_path(db: Connection, address: str | Path, given: str | Path | None) -> Path:
    """Gives the page's path, once it is sure that the page may be written there."""
    stored = database_files(address)
    beside = stored[0].with_name(f"{stored[0].stem}-learnt.html") if stored else None
    path = Path(given or beside or "sidemark-learnt.html")
    Exports(path, summary_only=False, pictures=0, table=None).check(address, audited_roots(db))
    return path


def write_page(
    db: Connection,
    path: Path,
    result: object,
    profile: Profile,
    outcomes: tuple[Outcomes, Outcomes],
    archive: str | None,
    settings: ArchiveSettings | None,
) -> None:
    """Writes the page. The `outcomes` are those as shipped, and those with the profile."""
    exhibits = list(_exhibits(profile, *outcomes))
    crops: defaultdict[str, list[bytes]] = defaultdict(list)
    texts, problems = {}, set()
    for exhibit, shown in _fetched(db, exhibits, archive, settings):
        if isinstance(shown, Failure):
            problems.add(shown.cause)
        elif isinstance(shown, str):
            texts[exhibit.phrase] = shown
        else:
            crops[exhibit.heading].append(shown)
    views = defaultdict(list)
    for view in profile.views:
        views[replace(view, station="")].append(view.station or NO_NAME)
    environment = templates_of("sidemark.learning", "sidemark.audit")
    environment.filters.update(share_of=percentage, side=SIDE_WORDS.get)
    page = environment.get_template("learnt.html").render(
        result=result,
        profile=profile,
        crops=dict(sorted(crops.items())),
        texts=texts,
        views=sorted(views.items(), key=lambda each: (each[0].body_part, each[0].view)),
        problems=sorted(problems),
        no_name=NO_NAME,
    )
    with atomic_write(path) as stream:
        stream.write(page.encode())


def _exhibits(profile: Profile, shipped: Outcomes, learnt: Outcomes) -> Iterator[_Exhibit]:
    found: defaultdict[str, list[_Exhibit]] = defaultdict(list)
    unseen = {each.key for each in profile.phrases[:_MOST_PHRASES]}
    for studies in zip(shipped, learnt, strict=True):
        for was, now in zip(*studies, strict=True):
            for heading, box in _changes(was, now):
                found[heading].append(_Exhibit(heading, now.example.file_id, box))
            for key in unseen.intersection(now.evidence.header.phrases):
                unseen.remove(key)
                yield _Exhibit("", now.example.file_id, None, key)
    for its in found.values():
        yield from its[:: max(1, len(its) // _MOST_CROPS)][:_MOST_CROPS]


def _changes(was: Outcome, now: Outcome) -> Iterator[tuple[str, Box]]:
    boxes = [marker.box for marker in now.evidence.markers if marker.box]
    if boxes and now.wrong > was.wrong and now.example.is_independent:
        yield _AGAINST, boxes[0]
    elif boxes and now.evidence.sure_marker and not was.evidence.sure_marker:
        yield f"Markers now read surely as {SIDE_WORDS[now.evidence.sure_marker]}", boxes[0]
    for marker in was.evidence.markers:
        if marker.box and not any(overlap(marker.box, box) > 0.3 for box in boxes):
            yield _DISMISSED, marker.box


def _fetched(
    db: Connection, exhibits: Sequence[_Exhibit], url: str | None, settings: ArchiveSettings | None
) -> Iterator[tuple[_Exhibit, bytes | str | Failure]]:
    cases = [(exhibit, case_of(db, exhibit.file_id)) for exhibit in exhibits]
    found = [(e, next(stream_findings(db, c.location), None)) for e, c in cases if c]
    wanted = [(exhibit, finding) for exhibit, finding in found if finding]
    db.commit()
    with ExitStack() as stack:
        archive = stack.enter_context(open_archive(url, settings)) if url and wanted else None
        images = fetch_images((finding for _, finding in wanted), archive, "sidemark learn")
        tasks = zip((exhibit for exhibit, _ in wanted), images, strict=True)
        for (exhibit, _), shown in stack.enter_context(Workers(1)).map(_show, tasks, ahead=2):
            yield exhibit, shown


def _show(task: tuple[_Exhibit, AuditedImage]) -> bytes | str:
    """Gives an exhibit's crop or text. It runs in a worker."""
    exhibit, image = task
    if exhibit.box:
        return as_jpeg(enlarged(load_image(image), exhibit.box, _CROP_SIZE))
    if image.problem:
        raise UnreadableError(image.problem)
    held = temporary_copy(image.content) if image.content else nullcontext(image.finding.location)
    with held as path:
        return phrases_of(read_header(path)).get(exhibit.phrase, "")
