"""What stands around the service in the demo: a modality that sends, and a pager that shows."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from secrets import token_hex
from threading import Event, Thread

from pynetdicom import AE

from sidemark.archives.settings import DEFAULT_AE_TITLE
from sidemark.demo.exams import arriving_exams

Show = Callable[[str], None]
_LOOPBACK = "127.0.0.1"
_SECONDS_BETWEEN_EXAMS = 15


@contextmanager
def pager(show: Show) -> Iterator[str]:
    """Gives the Apprise URL of a webhook that shows what it is sent."""
    path = f"/{token_hex()}"

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_POST(self) -> None:
            if self.path != path:
                self.send_error(404)
                return
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            show(f"ALERT: {alert['title']}")
            for line in alert["message"].splitlines():
                show(f"    {line}")
            self.send_response(200)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """The alert itself is shown."""

    with HTTPServer((_LOOPBACK, 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"json://{_LOOPBACK}:{server.server_port}{path}"
        finally:
            server.shutdown()


def send_exams(port: int, show: Show, stopping: Event) -> None:
    """Until they run out, or the service no longer answers."""
    for fault, image in arriving_exams():
        modality = AE("DEMO")
        modality.add_requested_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
        association = modality.associate(_LOOPBACK, port, ae_title=DEFAULT_AE_TITLE)
        if not association.is_established:
            return
        show(f"{image.StationName} sends {fault}.")
        association.send_c_store(image)
        association.release()
        if stopping.wait(_SECONDS_BETWEEN_EXAMS):
            return
