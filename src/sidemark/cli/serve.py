"""`sidemark serve`."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sidemark.audit.text import printable
from sidemark.cli import options
from sidemark.cli.outcomes import command

if TYPE_CHECKING:
    from sidemark.live.settings import Settings
    from sidemark.live.status import Status

_log = logging.getLogger("sidemark")
_STOPS = (signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class Serving:
    dicom_port: int
    url: str
    status: Callable[[], "Status"]


def _port(what: str, default: int) -> typer.models.OptionInfo:
    text = f"The port {what}; 0 picks a free one.  [default: {default}]"
    return typer.Option(min=0, max=65535, metavar="N", help=text)  # type: ignore[no-any-return]


def serve(
    db: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help=f"The SQLite file of findings.  [default: {options.DATABASE}]"
        ),
    ] = None,
    dicom_port: Annotated[int | None, _port("that receives images", 11112)] = None,
    http_port: Annotated[int | None, _port("of the review site", 8080)] = None,
    notify: Annotated[
        list[str] | None,
        typer.Option(metavar="APPRISE_URL", help="Where alerts go. May be repeated."),
    ] = None,
    settings: Annotated[
        Path | None,
        typer.Option(envvar="SIDEMARK_SETTINGS", metavar="FILE", help="A TOML file of settings."),
    ] = None,
    model: options.ModelFolder = None,
    alphabet: Annotated[
        str | None, typer.Option(metavar="LETTERS", help="The letters on this site's markers.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes to use.  [default: 2]")
    ] = None,
) -> None:
    """Check images as they arrive, raise alerts, and serve the review site.

    Both ports listen on this machine only, unless the settings open them. Ctrl-C or SIGTERM stops
    it, and the next start carries on with whatever was queued.
    """
    from sidemark.live.settings_file import load_settings

    serve_until_stopped(
        load_settings(
            settings,
            db=db,
            model=model,
            alphabet=alphabet,
            workers=workers,
            dicom_port=dicom_port,
            http_port=http_port,
            notify=notify,
        )
    )


@contextmanager
def serving(settings: "Settings") -> Iterator[Serving]:
    """The receiver, the site and the alerts, for the length of the block."""
    from sidemark.live.alerts.delivery import delivering_alerts
    from sidemark.live.service import running
    from sidemark.store.database import share_database

    with ExitStack() as stack:
        database = stack.enter_context(share_database(settings.db))
        service = stack.enter_context(running(settings, database))
        from sidemark.web.server import serve_site  # slow to load, and senders should not wait

        port = stack.enter_context(serve_site(settings, database, service.status))
        url = settings.web.public_url(port)
        stack.enter_context(
            delivering_alerts(database, settings.alerts, url, service.monitor, service.judged_until)
        )
        yield Serving(service.dicom_port, url, service.status)


def serve_until_stopped(
    settings: "Settings", ready: Callable[[Serving], None] = lambda _: None
) -> None:
    """Logs to standard error. A second signal ends the process at once, which loses nothing."""
    _log_plainly()
    stop = threading.Event()

    def asked_to_stop(*_: object) -> None:
        for each in _STOPS:
            signal.signal(each, signal.SIG_DFL)
        stop.set()

    for each in _STOPS:
        signal.signal(each, asked_to_stop)
    with serving(settings) as served:
        _announce(settings, served)
        ready(served)
        while not stop.wait(1):  # a signal that another thread took does not end a wait
            pass
        _log.info("stopping")
    left = served.status()
    _log.info("stopped, with %d to judge and %d to forward", left.to_judge, left.to_forward)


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
    _log.info("the review site is at %s", served.url)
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
