"""Fetches and draws the previews of cases for the site, ahead of the reviewer."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sidemark.archives.addresses import Address, split_location
from sidemark.archives.folder import stamp_of, temporary_copy
from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings
from sidemark.audit.previews import AuditedImage, fetch_images, load_image
from sidemark.common.workers import Failure
from sidemark.dicom.files import read_header
from sidemark.dicom.people import ExamDetails, exam_details
from sidemark.dicom.pictures import load_radiograph
from sidemark.errors import SidemarkError, UnreadableError
from sidemark.findings.examine import ReaderSettings, reader_for
from sidemark.findings.statuses import json_digest
from sidemark.laterality.witnesses import Reading
from sidemark.service.settings import PacsSettings, PictureSource, Settings
from sidemark.store.cases import Case, case_of
from sidemark.store.database import Database
from sidemark.store.findings import ImageFinding, stream_findings
from sidemark.store.scans import in_archive
from sidemark.vision.previews import Preview, PreviewCache, render_preview, surest_markers

_ARCHIVE_SECONDS = 15
_CHANGED = "the image has changed since it was judged: audit it again"


@dataclass(frozen=True)
class ShownImage:
    """Holds what the site shows of an object. Its header can be read where its pixels cannot."""

    preview: Preview | Failure
    details: ExamDetails | None = None


class CasePreviews(PreviewCache[ShownImage]):
    """Gives the site its previews, of audited images and of uploaded files."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._reader = database, ReaderSettings(settings.model, settings.alphabet)
        sources: list[PacsSettings | PictureSource] = [settings.pacs, *settings.web.archives]
        self._archives = dict(_archive(each.url, each) for each in sources if each.url)
        self._archive_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        super().__init__(keep_failures=False)  # the archive may be back in a moment

    def of(self, case: Case) -> Preview | Failure:
        """Gives the preview of the very image that was judged, or says why there is none."""
        return self.shown(case).preview

    def shown(self, case: Case) -> ShownImage:
        """Gives that preview, with the patient and the texts from the same object's header."""
        if case.header.out_of_scope:
            return ShownImage(Failure("it is not a radiograph"))
        drawn = why_gone(case) or self.get(picture_version(case), partial(self._draw, case))
        # Asked again, since another image may have taken its place while it was drawn.
        drawn = why_gone(case) or drawn
        return ShownImage(drawn) if isinstance(drawn, Failure) else drawn

    def prepare_cases(self, case_ids: Iterable[int]) -> None:
        """Draws these cases in the background. Nobody has seen them yet, so no view is logged."""
        for case_id in case_ids:
            self.prepare(partial(self._prepare_case, case_id))

    def read(self, content: bytes) -> tuple[Reading, Preview] | Failure:
        return self.workers.call(partial(_read_upload, self._reader), content)

    def _prepare_case(self, case_id: int) -> None:
        with self._database.reading() as db:
            case = case_of(db, case_id)
        if case:
            self.of(case)

    def _draw(self, case: Case) -> ShownImage | Failure:
        try:
            with self._database.reading() as db:
                found = list(stream_findings(db, case.location))
            if [finding.stamp for finding in found] != [case.stamp]:
                return Failure(_CHANGED)
            return self.workers.call(_render_audited, self._fetch(found[0]))
        except SidemarkError as error:
            return Failure(str(error))

    def _fetch(self, finding: ImageFinding) -> AuditedImage:
        if finding.url is None:
            return AuditedImage(finding)
        url, _ = split_location(finding.url)
        settings = self._archives.get(url, ArchiveSettings(retries=0, timeout=_ARCHIVE_SECONDS))
        # One at a time, since C-MOVE has only one port to receive on.
        with self._archive_locks[url], open_archive(url, settings) as archive:
            [image] = fetch_images([finding], archive)
        return image


def why_gone(case: Case) -> Failure | None:
    """Says why a file is not the one that was judged. An archive's is known only by fetching it."""
    if in_archive(case.location):
        return None
    try:
        stamp = stamp_of(Path(case.location).stat())
    except FileNotFoundError:
        if case.received:
            return Failure("received files are kept only for a time, and this one has been removed")
        return Failure("the file has been moved or removed since it was audited")
    except OSError as error:
        return Failure(f"the file cannot be read: {error.strerror}")
    return None if stamp == case.stamp else Failure(_CHANGED)


def picture_version(case: Case) -> str:
    """Gives a digest that changes with whatever is drawn."""
    boxes = [marker.box for marker in case.evidence.markers]
    return json_digest(case.location, case.stamp, case.header.sop_instance_uid, boxes)


def _archive(url: str, source: PictureSource | PacsSettings) -> tuple[str, ArchiveSettings]:
    settings = source.connection(retries=0, timeout=_ARCHIVE_SECONDS)
    with open_archive(url, settings):  # checks them now, and connects to nothing
        return Address.parse(url).url, settings


def _render_audited(image: AuditedImage) -> ShownImage:
    if image.problem:
        raise UnreadableError(image.problem)
    if image.content is None:
        details = exam_details(read_header(image.finding.location))
    else:
        with temporary_copy(image.content) as path:
            details = exam_details(read_header(path))
    try:
        radiograph = load_image(image)
    except UnreadableError as error:
        return ShownImage(Failure(str(error)), details)
    close_ups = surest_markers(image.finding.markers)
    return ShownImage(render_preview(radiograph, close_ups, thumbnail=True), details)


def _read_upload(settings: ReaderSettings, content: bytes) -> tuple[Reading, Preview]:
    with temporary_copy(content) as path:
        radiograph = load_radiograph(path)
    reading = reader_for(settings).read(radiograph)
    return reading, render_preview(radiograph, surest_markers(reading.markers))
