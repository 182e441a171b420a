"""Running the service or the site until a signal, with its log on standard error."""

import logging
import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from sidemark.audit.text import printable
from sidemark.cli.hints import command
from sidemark.cli.serving import Serving, reviewing, serving

if TYPE_CHECKING:
    from sidemark.live.settings import Settings

_log = logging.getLogger("sidemark")
_STOPS = (signal.SIGINT, signal.SIGTERM)


def serve_until_stopped(
    settings: "Settings", ready: Callable[[Serving], None] = lambda _: None
) -> None:
    wait = _until_signalled()
    with serving(settings) as served:
        _announce(settings, served)
        ready(served)
        wait()
    left = served.status()
    _log.info("stopped, with %d to judge and %d to forward", left.to_judge, left.to_forward)


def review_until_stopped(settings: "Settings", dataset: Path, reviewers: int | None) -> None:
    wait = _until_signalled()
    with reviewing(settings, dataset, reviewers) as url:
        _announce_site(settings, url)
        wait()
    _log.info("stopped, with the label table up to date")


def _until_signalled() -> Callable[[], None]:
    """Logs to standard error. A second signal ends the process at once, which loses nothing."""
    _log_plainly()
    stop = threading.Event()

    def asked_to_stop(*_: object) -> None:
        for each in _STOPS:
            signal.signal(each, signal.SIG_DFL)
        stop.set()

    def wait() -> None:
        while not stop.wait(1):  # a signal that another thread took does not end a wait
            pass
        _log.info("stopping")

    for each in _STOPS:
        signal.signal(each, asked_to_stop)
    return wait


def _announce(settings: "Settings", served: Serving) -> None:
    dicom, forward = settings.dicom, settings.forward
    over = " over TLS" if dicom.certificate else ""
    _log.info(
        "receiving as %s on %s port %d%s", dicom.ae_title, dicom.host, served.dicom_port, over
    )
    if forward.to:
        filling = ", filling in safe sides" if forward.fill else ""
        _log.info("forwarding to %s%s", forward.to.url, filling)
    if not (settings.alerts.notify or settings.alerts.routes):
        _log.info("alerts are shown on the site only: --notify sends them too")
    _announce_site(settings, served.url)


def _announce_site(settings: "Settings", url: str) -> None:
    _log.info("the review site is at %s", url)
    _log.info(
        "to make an account: %s",
        command(str(settings.db), "accounts", "add", "NAME", "--role", "approver"),
    )


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n  ".join(map(printable, super().format(record).split("\n")))


def _log_plainly() -> None:
    from sidemark.live.status import cause_for_log

    handler = logging.StreamHandler()
    handler.setFormatter(_Plain("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)

    def without_its_message(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_value:
            _log.error("a thread ended: %s", cause_for_log(failure.exc_value))

    threading.excepthook = without_its_message
