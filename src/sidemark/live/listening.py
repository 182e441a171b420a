"""The DICOM port: who may send, and what. It offers C-ECHO and C-STORE."""

import logging
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from socketserver import BaseServer
from typing import Any, cast

from pydicom.uid import UID
from pynetdicom import build_context, evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import A_ASSOCIATE, SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import uid_to_service_class
from pynetdicom.transport import AssociationSocket, ThreadedAssociationServer

from sidemark.archives.protocol import silence_loggers
from sidemark.archives.receiver import VERIFICATION, accept_as_offered
from sidemark.archives.tls import receiving_context
from sidemark.audit.text import printable
from sidemark.dicom.guards import silence_libraries
from sidemark.errors import SidemarkError
from sidemark.live.intake import Arriving, Intake
from sidemark.live.setting_values import Sender
from sidemark.live.settings import DicomSettings

_log = logging.getLogger("sidemark")

_PDU_BYTES = 128 * 1024
_MOST_PDU_BYTES = 16 * 2**20
"""Some senders ignore the size that they are told."""
_SILENT_SECONDS = 120
_SECONDS_TO_ASK = 30
_SECONDS_TO_FINISH = 3
_UNKNOWN_CALLER, _UNKNOWN_CALLED = 3, 7


class _Server(ThreadedAssociationServer):
    request_queue_size = 128
    senders: Sequence[Sender] = ()

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """The TLS handshake is left to the first read, or one silent peer would stop all here."""
        connection, address = cast(socket.socket, self.socket).accept()
        if tls := self.ssl_context:
            connection = tls.wrap_socket(connection, True, do_handshake_on_connect=False)
        return connection, address

    def verify_request(self, _: object, peer: Any) -> bool:
        """By address alone, so that a stranger cannot take up a place."""
        if not self.senders or any(s.admits(s.ae_title or "", peer[0]) for s in self.senders):
            return True
        _log.warning("turned away %s: it is not among allowed_senders", peer[0])
        return False

    def service_actions(self) -> None:
        """pynetdicom would pause every thread here, to collect data sets that are not in memory."""


@contextmanager
def listening(settings: DicomSettings, intake: Intake, *, forwarding: bool) -> Iterator[int]:
    """Gives the port. At the end, senders get a moment to finish and are then cut off."""
    silence_loggers("pynetdicom")
    silence_libraries()
    ae = ApplicationEntity(settings.ae_title)
    ae.maximum_associations, ae.maximum_pdu_size = settings.max_associations, _PDU_BYTES
    ae.network_timeout, ae.acse_timeout = _SILENT_SECONDS, _SECONDS_TO_ASK
    certificate = settings.certificate
    tls = receiving_context(certificate, settings.key, settings.ca_file) if certificate else None
    try:
        server = ae.make_server(
            (settings.host, settings.port),
            server_class=_Server,
            ssl_context=tls,
            contexts=[build_context(VERIFICATION)],
            evt_handlers=[
                (evt.EVT_CONN_OPEN, _connected, [intake]),
                (evt.EVT_CONN_CLOSE, _closed),
                (evt.EVT_REQUESTED, _requested, [settings, forwarding]),
                (evt.EVT_SOP_COMMON, _all_as_storage),
                (evt.EVT_C_STORE, _stored, [intake]),
            ],
        )
    except OSError as error:
        raise SidemarkError(
            f"cannot receive DICOM on port {settings.port}: {error.strerror}"
        ) from None
    assert isinstance(server, _Server)
    server.senders = settings.allowed_senders
    threading.Thread(target=server.serve_forever, args=[0.1], name="dicom", daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        BaseServer.shutdown(server)  # its own is for a server that the AE started
        server.server_close()
        _see_off(ae.active_associations)


def _connected(event: Event, intake: Intake) -> None:
    association = event.assoc
    transport = cast(AssociationSocket, association.dul.socket)
    connection = cast(socket.socket, transport.socket)
    connection.settimeout(_SILENT_SECONDS)  # pynetdicom would wait for ever within a PDU
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    receive = transport.recv

    def receive_within_limit(nr_bytes: int) -> bytearray:
        if nr_bytes > _MOST_PDU_BYTES:
            raise OSError
        return receive(nr_bytes)

    transport.recv = receive_within_limit  # type: ignore[method-assign]
    unanswered, run = intake.attach(association), association.run

    def run_and_tidy() -> None:
        try:
            run()
        finally:
            for arriving in list(unanswered):
                arriving.discard()

    association.run = run_and_tidy  # type: ignore[method-assign]


def _closed(event: Event) -> None:
    """A probe that connects and leaves would keep its place until its time to ask ran out."""
    if event.assoc.requestor.primitive is None:
        event.assoc.dul.to_user_queue.put(cast(Any, None))


def _requested(event: Event, settings: DicomSettings, forwarding: bool) -> None:
    association = event.assoc
    request = cast(A_ASSOCIATE, association.requestor.primitive)
    caller, address = request.calling_ae_title.strip(), association.requestor.address
    if not settings.admits(caller, address):
        reason, cause = _UNKNOWN_CALLER, "it is not among allowed_senders"
    elif request.called_ae_title.strip() != settings.ae_title:
        reason, cause = _UNKNOWN_CALLED, f"it did not ask for {settings.ae_title}"
    elif forwarding and caller == settings.ae_title:
        reason, cause = _UNKNOWN_CALLER, "that is this service's own title, so it may be a loop"
    else:
        accept_as_offered(event, partial(_is_served, settings))
        return
    _log.warning("turned away %s@%s: %s", printable(caller), address, cause)
    association.acse.send_reject(1, 1, reason)
    association.kill()


def _is_served(settings: DicomSettings, sop_class: str, syntax: str) -> bool:
    """A class that is private or new is taken for storage."""
    service, uid = uid_to_service_class(sop_class), UID(sop_class)
    unknown = service is ServiceClass and not uid.keyword
    stored = issubclass(service, StorageServiceClass) or _names_storage(uid)
    wanted = not settings.transfer_syntaxes or syntax in settings.transfer_syntaxes
    return sop_class == VERIFICATION or ((stored or unknown) and wanted)


def _names_storage(uid: UID) -> bool:
    """pydicom knows the retired classes, which old devices still send."""
    return "Storage" in uid.keyword and "Commitment" not in uid.keyword


def _all_as_storage(event: Event) -> dict[UID, Any]:
    """Or pynetdicom would abort at an object whose class it does not know."""
    served = {}
    for context in event.assoc.acceptor.supported_contexts:
        if context.abstract_syntax and context.abstract_syntax != VERIFICATION:
            served[context.abstract_syntax] = item = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid = context.abstract_syntax
            item.service_class_uid = UID(StorageServiceClass.uid)
    return served


def _stored(event: Event, intake: Intake) -> object:
    peer = event.assoc.requestor
    arriving = cast(Arriving, cast(C_STORE, event.request).DataSet)
    return intake.answer(arriving, f"{printable(peer.ae_title)}@{peer.address}")


def _see_off(associations: list[Association]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_FINISH
    for association in associations:
        association.join(max(deadline - time.monotonic(), 0))
    for association in associations:
        _cut_off(association)


def _cut_off(association: Association) -> None:
    if (transport := association.dul.socket) and transport.socket:
        with suppress(OSError):
            transport.socket.shutdown(socket.SHUT_RDWR)
