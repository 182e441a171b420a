"""Receives the objects that a C-GET or a C-MOVE has asked for, and no others."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from pynetdicom import build_context, evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event

from sidemark.archives import pynetdicom_patches as patches
from sidemark.archives.protocol import ArchiveError
from sidemark.archives.settings import ArchiveSettings

VERIFICATION = "1.2.840.10008.1.1"
MOST_PDU_BYTES = 128 * 1024
"""DCMTK sends none larger, and its default of 16 kB takes twice the time."""
_RECEIVED, _NOT_AUTHORISED = 0, 0x0124


class Receiver:
    def __init__(self, settings: ArchiveSettings) -> None:
        self._settings, self._changed = settings, threading.Condition()
        self._awaited: dict[str, list[tuple[str, bytes]]] = {}
        self._servers: dict[str, patches.AssociationServer] = {}
        self.users = 0

    @contextmanager
    def awaiting(self, sop_uid: str) -> Iterator[list[tuple[str, bytes]]]:
        """Give a list that fills with each arrival's SOP class and content."""
        with self._changed:  # two objects with one UID could not be told apart
            self._changed.wait_for(lambda: sop_uid not in self._awaited)
            received = self._awaited[sop_uid] = []
        try:
            yield received
        finally:
            with self._changed:
                del self._awaited[sop_uid]
                self._changed.notify_all()

    def take(self, event: Event) -> int:
        request = cast(C_STORE, event.request)
        received = self._awaited.get(str(request.AffectedSOPInstanceUID))
        if received is None:  # a sender that is told "stored" may delete its own copy
            return _NOT_AUTHORISED
        received.append((str(request.AffectedSOPClassUID), event.encoded_dataset()))
        return _RECEIVED

    def listen(self, host: str, port: int) -> None:
        """Listen for C-MOVE's objects until `close`, at our address as the archive sees it."""
        with self._changed:
            if host not in self._servers:
                self._servers[host] = self._start(host, port)

    def close(self) -> None:
        for server in self._servers.values():
            server.shutdown()
            server.ae.acse_timeout = 2
            server.ae.shutdown()

    def _start(self, host: str, port: int) -> patches.AssociationServer:
        ae = ApplicationEntity(self._settings.ae_title)
        ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = self._settings.timeout
        ae.maximum_pdu_size = MOST_PDU_BYTES
        # An archive may keep each one open for a while after its object.
        ae.maximum_associations += 2 * self._settings.connections
        try:
            server = ae.make_server(
                (host, port),
                contexts=[build_context(VERIFICATION)],
                evt_handlers=[
                    (evt.EVT_CONN_OPEN, patches.tolerate_padding),
                    (evt.EVT_CONN_OPEN, patches.transfer_without_delay),
                    (evt.EVT_REQUESTED, patches.accept_as_offered),
                    (evt.EVT_C_STORE, self.take),
                ],
                server_class=patches.AssociationServer,
            )
        except OSError as error:
            raise ArchiveError(f"cannot listen on port {port}: {error.strerror}") from None
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return cast(patches.AssociationServer, server)


_by_port: dict[int, Receiver] = {}
_sharing = threading.Lock()


@contextmanager
def open_receiver(settings: ArchiveSettings) -> Iterator[Receiver]:
    """Give one receiver to all who use a port for C-MOVE, as the service's jobs do side by side."""
    if not (port := settings.move_port):
        yield Receiver(settings)
        return
    with _sharing:
        receiver = _by_port.setdefault(port, Receiver(settings))
        receiver.users += 1
    try:
        yield receiver
    finally:
        with _sharing:
            receiver.users -= 1
            if not receiver.users:
                _by_port.pop(port).close()
