"""Runs the service and the site together.

The site's modules are slow to load, so they are imported once images can be received.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sidemark.common.text import counted
from sidemark.service.notifications import delivering_alerts
from sidemark.service.service import running
from sidemark.service.settings import Settings
from sidemark.service.status import ServiceStatus
from sidemark.store.database import share_database

_log = logging.getLogger("sidemark")


@dataclass(frozen=True)
class Serving:
    dicom_port: int
    url: str
    status: Callable[[], ServiceStatus]
    hl7_port: int | None = None


@contextmanager
def serving(settings: Settings) -> Iterator[Serving]:
    """Run the receiver, the review site and the alerts for the length of a `with` block.

    The block gets the service's `dicom_port`, `hl7_port`, `url` and `status()`. It logs to the
    logger `sidemark`.
    """
    with ExitStack() as stack:
        database = stack.enter_context(share_database(settings.db))
        service = stack.enter_context(running(settings, database))
        from sidemark.review.digest import sending_digests
        from sidemark.web.app import serve_site

        port = stack.enter_context(serve_site(settings, database, service.status))
        url = settings.web.public_url(port)
        stack.enter_context(
            delivering_alerts(database, settings.alerts, url, service.monitor, service.judged_until)
        )
        stack.enter_context(sending_digests(database, settings.digest, url, service.monitor))
        yield Serving(service.dicom_port, url, service.status, service.hl7_port)


@contextmanager
def serving_dataset(settings: Settings, dataset: Path, reviewers: int | None) -> Iterator[str]:
    """Serves only the site, on a data set, for the length of a block, and gives its address."""
    from sidemark.dataset.labelling.session import autosave, open_session
    from sidemark.web.app import serve_site

    def status() -> ServiceStatus:
        return ServiceStatus(("the label table cannot be written",) if session.problem else ())

    with (
        open_session(dataset, reviewers) as session,
        autosave(session),
        share_database(settings.db) as database,
        serve_site(settings, database, status, session) as port,
    ):
        _log.info(
            "%s to review, by %s each",
            counted(len(session.items().ordered), "image"),
            counted(session.reviewers, "reviewer"),
        )
        yield settings.web.public_url(port)


@contextmanager
def serving_release(
    settings: Settings, dest: Path, key_file: Path, summary: Path | None
) -> Iterator[str]:
    """Serves only the site, on an output folder of `deid`, and gives its address."""
    from sidemark.deid.review import open_review
    from sidemark.web.app import serve_site

    with (
        open_review(dest, key_file, summary) as review,
        share_database(settings.db) as database,
        serve_site(settings, database, lambda: ServiceStatus(()), release=review) as port,
    ):
        yield settings.web.public_url(port)
