"""Where the report gets an archive's images again, to draw them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from sidemark.archives.addresses import split_location
from sidemark.archives.errors import ArchiveError, RefusedError
from sidemark.archives.remote import Archive, open_archive
from sidemark.archives.settings import ArchiveSettings
from sidemark.audit.report.pictures import Subject
from sidemark.store.archive_scans import digest_in
from sidemark.store.findings import ImageFinding

_UNNAMED = ArchiveSettings(retries=0, timeout=20)
"""Credentials are for the archive that the user named, so any other is asked without them."""


def subjects(
    findings: Iterable[ImageFinding], named: Archive | None, naming: str = "sidemark export"
) -> Iterator[Subject]:
    """`naming` is the command that takes an archive's URL."""
    archives = {named.url: named} if named else {}
    failed: dict[str, str] = {}
    with ExitStack() as stack:
        for finding in findings:
            if finding.url is None:
                yield Subject(finding)
                continue
            url, reference = split_location(finding.url, finding.header.sop_class_uid)
            if url not in archives:
                archives[url] = stack.enter_context(open_archive(url, _UNNAMED))
            hint = "" if archives[url] is named else f"; name the archive: {naming} {url}"
            if url in failed:
                yield Subject(finding, problem=failed[url] + hint)
                continue
            try:
                copy = archives[url].retrieve(reference)
            except ArchiveError as error:
                if not isinstance(error, RefusedError):
                    failed[url] = str(error)
                yield Subject(finding, problem=f"{error}{hint}")
                continue
            if copy.digest == digest_in(finding.stamp):
                yield Subject(finding, copy.content)
            else:
                yield Subject(finding, problem="the image has changed since it was audited")
