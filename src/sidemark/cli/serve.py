"""Defines `sidemark serve` and `demo`, and runs the service until a signal stops it."""

import logging
import secrets
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.cli import options
from sidemark.cli.audit import present_totals
from sidemark.cli.options import command, option
from sidemark.cli.terminal import say, showing_progress
from sidemark.common.text import printable
from sidemark.demo import DEFAULT_FOLDER
from sidemark.errors import SettingError

if TYPE_CHECKING:
    from sidemark.service.settings import Settings
    from sidemark.web.serving import Serving

_log = logging.getLogger("sidemark")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_DEMO_ACCOUNT = "demo"


def _port(what: str, default: int) -> object:
    text = f"The port {what}; 0 picks a free one.  [default: {default}]"
    return option("N", text, min=0, max=65535)


def serve(
    db: options.DatabaseOverSettings = None,
    dicom_port: Annotated[int | None, _port("that receives images", 11112)] = None,
    http_port: Annotated[int | None, _port("of the review site", 8080)] = None,
    hl7_port: Annotated[
        int | None,
        option("N", "Take HL7 orders on this port; 0 picks a free one.", min=0, max=65535),
    ] = None,
    notify: Annotated[
        list[str] | None,
        option("APPRISE_URL", "Where alerts go besides the site. May be repeated."),
    ] = None,
    settings: options.SettingsFile = None,
    model: options.ModelFolder = None,
    alphabet: Annotated[str | None, option("LETTERS", options.LETTERS_HELP)] = None,
    workers: Annotated[
        int | None, option("N", "Processes that read images.  [default: 2]", min=1)
    ] = None,
    dataset: Annotated[
        Path | None,
        option("DIR_OR_CSV", "Correct this data set's or table's labels, and open no DICOM port."),
    ] = None,
    reviewers: Annotated[
        int | None,
        option(
            "N",
            "With --dataset, the answers that each image needs: 1 or 2.  "
            "[default: as last given, or 2]",
            min=1,
            max=2,
        ),
    ] = None,
) -> None:
    """Check images as they arrive, with alerts and a review site.

    It receives and forwards images, and logs to standard error. Options win over the settings. Its
    ports listen on this machine only, unless the settings open them. Ctrl-C or SIGTERM stops it,
    and the next start carries on with whatever was queued.
    """
    if dataset and ({dicom_port, hl7_port} != {None} or notify or model or alphabet or workers):
        raise SettingError("--dataset goes only with --reviewers, --db, --http-port and --settings")
    if reviewers and not dataset:
        raise SettingError("--reviewers needs --dataset")
    loaded = sidemark.load_settings(
        settings,
        db=db,
        model=model,
        alphabet=alphabet,
        workers=workers,
        dicom_port=dicom_port,
        http_port=http_port,
        hl7_port=hl7_port,
        notify=notify,
    )
    if dataset:
        from sidemark.web.serving import serving_dataset

        serve_site_until_stopped(loaded, serving_dataset(loaded, dataset, reviewers))
    else:
        _serve_until_stopped(loaded)


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where the archive and the report go.")
    ] = DEFAULT_FOLDER,
    serve: Annotated[
        bool, typer.Option("--serve", help="Then run the review site, with exams arriving.")
    ] = False,
    dicom_port: Annotated[int | None, _port("that receives images, with --serve", 0)] = None,
    http_port: Annotated[int | None, _port("of the review site, with --serve", 0)] = None,
) -> None:
    """Make a small archive with known faults, and audit it.

    It writes the archive, its database and its report into FOLDER. The pixels come from
    pydicom-data, which the `demo` extra installs.

    --serve adds half a year of exams and runs the service on free loopback ports, whatever the
    environment's settings say. It prints the site's address and a new password for the account
    `demo`, sends an exam by DICOM every 15 seconds for 25 minutes, and prints each alert.
    """
    if not serve and (dicom_port, http_port) != (None, None):
        raise SettingError("--dicom-port and --http-port need --serve")
    with showing_progress() as progress:
        made = sidemark.run_demo(folder, history=serve, progress=progress)
    say(f"Made and audited {made.archive}")
    if serve:
        _serve_demo(made.db, dicom_port or 0, http_port or 0)
    else:
        present_totals(made.result.totals, str(made.db), str(made.archive), made.report)


def _serve_until_stopped(
    settings: "Settings", ready: Callable[["Serving"], None] = lambda _: None
) -> None:
    wait = _catch_stop_signals()
    with sidemark.serving(settings) as served:
        _announce(settings, served)
        ready(served)
        wait()
    left = served.status()
    _log.info("stopped, with %d to judge and %d to forward", left.to_judge, left.to_forward)


def serve_site_until_stopped(settings: "Settings", site: AbstractContextManager[str]) -> None:
    """Serves a site that needs no service, given the block that gives its address."""
    wait = _catch_stop_signals()
    with site as url:
        _announce_site(settings, url)
        wait()
    _log.info("stopped")


def _catch_stop_signals() -> Callable[[], None]:
    """Starts the log, and gives a function that waits for Ctrl-C or SIGTERM.

    A second signal ends the process at once, which loses nothing.
    """
    _log_to_stderr()
    stop = threading.Event()

    def asked_to_stop(*_: object) -> None:
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        stop.set()

    def wait() -> None:
        while not stop.wait(1):  # a signal that another thread took does not end a wait
            pass
        _log.info("stopping")

    for each in _STOP_SIGNALS:
        signal.signal(each, asked_to_stop)
    return wait


def _announce(settings: "Settings", served: "Serving") -> None:
    dicom, forward = settings.dicom, settings.forward
    over = " over TLS" if dicom.certificate else ""
    _log.info(
        "receiving as %s on %s port %d%s", dicom.ae_title, dicom.host, served.dicom_port, over
    )
    if served.hl7_port:
        over = " over TLS" if settings.hl7.certificate else ""
        _log.info("taking HL7 orders on %s port %d%s", settings.hl7.host, served.hl7_port, over)
    if forward.to:
        filling = ", filling in safe sides" if forward.fill else ""
        _log.info("forwarding to %s%s", forward.to.url, filling)
    if (pacs := settings.pacs).write_back:
        _log.info("writing decisions to %s after %g seconds", pacs.url, pacs.delay_seconds)
    if pacs.url and pacs.catch_up:
        _log.info(
            "catching up with %s each day from %s", pacs.url, f"{pacs.catch_up_hours.start:%H:%M}"
        )
    if not (settings.alerts.notify or settings.alerts.routes):
        _log.info("alerts are shown on the site only: --notify sends them too")
    _announce_site(settings, served.url)


def _announce_site(settings: "Settings", url: str) -> None:
    _log.info("the review site is at %s", url)
    _log.info(
        "to make an account: %s",
        command(str(settings.db), "accounts", "add", "NAME", "--role", "approver"),
    )


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n  ".join(map(printable, super().format(record).split("\n")))


def _log_to_stderr() -> None:
    from sidemark.service.status import cause_for_log

    handler = logging.StreamHandler()
    handler.setFormatter(
        _PrintableFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)

    def without_its_message(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_value:
            _log.error("a thread ended: %s", cause_for_log(failure.exc_value))

    threading.excepthook = without_its_message


def _serve_demo(db: Path, dicom_port: int, http_port: int) -> None:
    """Serves without the environment's settings, so no made-up exam reaches a real archive."""
    from sidemark.demo.department import alert_webhook, send_exams
    from sidemark.service.settings import Settings

    stopping = threading.Event()

    def ready(served: "Serving") -> None:
        password = _new_demo_password(db)
        _show(f"Open {served.url} and sign in as {_DEMO_ACCOUNT}, with the password {password}")
        _show("Exams now arrive by DICOM, and alerts are shown here. Ctrl-C stops the demo.")
        sending = (served.dicom_port, _show, stopping)
        threading.Thread(target=send_exams, args=sending, daemon=True).start()

    with alert_webhook(_show) as url:
        ports = {"dicom": {"port": dicom_port}, "web": {"port": http_port}}
        settings = Settings.model_validate({"db": db, "alerts": {"notify": url}, **ports})
        try:
            _serve_until_stopped(settings, ready)
        finally:
            stopping.set()


def _new_demo_password(db: Path) -> str:
    """Gives the demo's account a new password, and makes the account if need be."""
    known = any(account.name == _DEMO_ACCOUNT for account in sidemark.list_accounts(db))
    password = secrets.token_urlsafe(15)
    save = sidemark.change_account if known else sidemark.add_account
    save(_DEMO_ACCOUNT, role="approver", password=password, db=db)
    return password


def _show(line: str) -> None:
    say(line)
    sys.stdout.flush()
