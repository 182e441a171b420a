"""Answers C-ECHO and C-STORE from the allowed senders, and puts each object in the spool.

pynetdicom would gather an object in memory, or in the system's temporary folder, at any size. So
each message is given a buffer that writes into the spool, and stops as soon as a limit is passed.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, cast

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import _config, build_context, evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import A_ASSOCIATE, SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import uid_to_service_class

from sidemark.archives import pynetdicom_patches as patches
from sidemark.archives.protocol import silence_loggers
from sidemark.archives.receiver import VERIFICATION
from sidemark.archives.spool import Draft, Spool, Task
from sidemark.archives.tls import receiving_context
from sidemark.errors import SidemarkError
from sidemark.service.connections import Connections
from sidemark.service.setting_values import Sender
from sidemark.service.settings import DicomSettings
from sidemark.service.status import Monitor

_log = logging.getLogger("sidemark")

_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0, 0xA700, 0xC000
_MB = 2**20
_MARGIN_BYTES = 8 * _MB
"""This much is freed beyond the need, for what other senders write meanwhile."""
_MOST_COMMAND_BYTES = 64 * 1024
_MOST_UNANSWERED = 16
_LOW_DISK = "the disk is nearly full"
_PDU_BYTES = 128 * 1024
_SECONDS_TO_FINISH = 3
_UNKNOWN_CALLER, _UNKNOWN_CALLED = 3, 7
_MOST_CLASSES_LOGGED = 5


class Intake:
    """Takes objects into the spool, and tells `kept` of each with the time of its arrival."""

    def __init__(
        self,
        spool: Spool,
        settings: DicomSettings,
        tasks: Collection[Task],
        monitor: Monitor,
        kept: Callable[[Path, float], None],
    ) -> None:
        self.spool, self.settings = spool, settings
        self._tasks, self._monitor, self._kept = tasks, monitor, kept

    def has_room(self) -> bool:
        """Say whether `min_free_mb` is free, once spare objects have made way."""
        least = self.settings.min_free_mb * _MB
        if self.spool.free_bytes() >= least:
            return True
        self._monitor.count("expired", self.spool.make_room(least + _MARGIN_BYTES))
        return self.spool.free_bytes() >= least

    def attach(
        self, association: Association, abort: Callable[[str], None]
    ) -> set["IncomingDataSet"]:
        """Spool an association's objects, and give the unanswered ones, to discard if it ends."""
        unanswered = set[IncomingDataSet]()

        def admits(message: DIMSEMessage) -> bool:
            if message.encoded_command_set.tell() > _MOST_COMMAND_BYTES:
                abort(f"its command is longer than {_MOST_COMMAND_BYTES // 1024} KiB")
            elif len(unanswered) > _MOST_UNANSWERED:
                abort(f"it sent over {_MOST_UNANSWERED} objects without waiting for an answer")
            else:
                return True
            return False

        buffer_for = partial(IncomingDataSet, self, association, unanswered=unanswered)
        patches.stream_data_sets(association, buffer_for, admits)
        return unanswered

    def answer(self, incoming: "IncomingDataSet", sender: str) -> int | Dataset:
        """Keep or refuse the object, and give the status of its C-STORE."""
        try:
            if incoming.draft and incoming.size and not incoming.refusal:
                self.spool.keep(incoming.draft, self._tasks, self._kept)
                self._monitor.count("received")
                self._monitor.clear("receiving")
                return _SUCCESS
        except OSError as error:
            incoming.refuse_for(error)
        finally:
            incoming.discard()
        status = Dataset()
        status.Status = _OUT_OF_RESOURCES if incoming.refusal else _CANNOT_UNDERSTAND
        cause = incoming.refusal or "it has no data set, or no UID"
        status.ErrorComment = cause[:64]
        self._monitor.count("refused")
        if incoming.unwritable:
            self._monitor.report("receiving", cause)
        _log.warning("refused an object from %s: %s", sender, cause)
        return status


class IncomingDataSet(BytesIO):
    """Writes a message's data set to the spool. pynetdicom takes nothing but a `BytesIO`."""

    def __init__(
        self,
        intake: Intake,
        association: Association,
        message: DIMSEMessage,
        unanswered: set["IncomingDataSet"],
    ) -> None:
        super().__init__()
        self._intake, self._association, self._message = intake, association, message
        self._unanswered = unanswered
        self.draft: Draft | None = None
        self.refusal: str | None = None
        self.size, self.unwritable = 0, False

    def write(self, piece: Any) -> int:
        if self.refusal:
            return 0
        before, self.size = self.size, self.size + len(piece)
        most = self._intake.settings.max_object_mb
        try:
            if self.size > most * _MB:
                self._refuse(f"it is larger than {most} MB")
            elif (not before or before // _MB != self.size // _MB) and not self._intake.has_room():
                self._refuse(_LOW_DISK)
            elif draft := self.draft or self._begin():
                draft.write(piece)
        except OSError as error:
            self.refuse_for(error)
        return len(piece)

    def refuse_for(self, error: OSError) -> None:
        self.unwritable = True
        self._refuse(f"it cannot be written: {error.strerror}")

    def discard(self) -> None:
        self._unanswered.discard(self)
        if self.draft:
            self.draft.discard()

    def _refuse(self, cause: str) -> None:
        self.refusal = cause
        self.discard()

    def _begin(self) -> Draft | None:
        """Start the file, unless what came before the data set does not say what it is."""
        command, contexts = self._message.command_set, self._association.accepted_contexts
        uids = command.get("AffectedSOPClassUID"), command.get("AffectedSOPInstanceUID")
        context = next((c for c in contexts if c.context_id == self._message.context_id), None)
        if not (context and all(isinstance(uid, UID) and uid for uid in uids)):
            return None
        syntax = context.transfer_syntax[0]
        meta = create_file_meta(
            sop_class_uid=uids[0], sop_instance_uid=uids[1], transfer_syntax=syntax
        )
        meta.SendingApplicationEntityTitle = self._association.requestor.ae_title
        opening = bytes(128) + b"DICM" + encode_file_meta(meta)
        self.draft = self._intake.spool.draft(opening, uids[1], f"{uids[0]} {syntax}")
        self._unanswered.add(self)
        return self.draft


@contextmanager
def storage_scp(
    settings: DicomSettings, intake: Intake, connections: Connections, *, forwarding: bool
) -> Iterator[int]:
    """Listen, and give the port. At the end, senders get a moment to finish and are cut off."""
    silence_loggers("pynetdicom")
    _config.LOG_HANDLER_LEVEL = "none"  # its handlers raise at a flawed request, and stop ours
    ae = ApplicationEntity(settings.ae_title)
    ae.maximum_associations, ae.maximum_pdu_size = settings.max_associations, _PDU_BYTES
    certificate = settings.certificate
    tls = receiving_context(certificate, settings.key, settings.ca_file) if certificate else None
    try:
        server = ae.make_server(
            (settings.host, settings.port),
            server_class=_Server,
            ssl_context=tls,
            contexts=[build_context(VERIFICATION)],
            evt_handlers=[
                (evt.EVT_CONN_OPEN, patches.tolerate_padding),
                (evt.EVT_CONN_OPEN, _connected, [intake, connections]),
                (evt.EVT_CONN_CLOSE, patches.end_without_request),
                (evt.EVT_REQUESTED, _requested, [settings, connections, forwarding]),
                (evt.EVT_ACCEPTED, _accepted, [settings, connections]),
                (evt.EVT_SOP_COMMON, _all_as_storage),
                (evt.EVT_C_STORE, _stored, [intake, connections]),
            ],
        )
    except OSError as error:
        raise SidemarkError(
            f"cannot receive DICOM on port {settings.port}: {error.strerror}"
        ) from None
    assert isinstance(server, _Server)
    server.senders, server.connections = settings.allowed_senders, connections
    threading.Thread(target=server.serve_forever, args=[0.1], name="dicom", daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        for association in ae.active_associations:
            association.join(max(deadline - time.monotonic(), 0))
        for connection in connections.all():
            connection.close("the service is stopping")


class _Server(patches.AssociationServer):
    request_queue_size = 128
    senders: Sequence[Sender] = ()
    connections: Connections

    def verify_request(self, _: object, peer: Any) -> bool:
        """Admit by address alone, so that a stranger does not count against `max_associations`."""
        if not self.senders or any(s.admits(s.ae_title or "", peer[0]) for s in self.senders):
            return True
        _log.warning("turned away %s: it is not among allowed_senders", peer[0])
        return False

    def service_actions(self) -> None:
        for connection in self.connections.all():
            connection.close_if_overdue()


def _connected(event: Event, intake: Intake, connections: Connections) -> None:
    connection = connections.add(event.assoc)
    unanswered = intake.attach(event.assoc, connection.abort)

    def tidy() -> None:
        connections.remove(event.assoc)
        for incoming in list(unanswered):
            connection.explain("it broke off in the middle of an object")
            incoming.discard()

    patches.call_at_end(event.assoc, tidy)


def _requested(
    event: Event, settings: DicomSettings, connections: Connections, forwarding: bool
) -> None:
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
        patches.accept_as_offered(event, partial(_is_served, settings))
        return
    connections[association].explain(cause)
    association.acse.send_reject(1, 1, reason)
    association.kill()


def _accepted(event: Event, settings: DicomSettings, connections: Connections) -> None:
    """Log the classes that were declined outright, which the sender then cannot send."""
    association = event.assoc
    taken = {context.abstract_syntax for context in association.accepted_contexts}
    declined = {context.abstract_syntax for context in association.rejected_contexts} - taken
    causes = sorted({_why_declined(settings, UID(each or "")) for each in declined})
    if more := causes[_MOST_CLASSES_LOGGED:]:
        causes[_MOST_CLASSES_LOGGED:] = [f"and {len(more)} more"]
    if causes:
        level, sender = logging.INFO if taken else logging.WARNING, connections[association].sender
        _log.log(level, "declined what %s proposed: %s", sender, "; ".join(causes))


def _why_declined(settings: DicomSettings, sop_class: UID) -> str:
    name = sop_class.name if sop_class.keyword else "a private class"
    if any(_is_served(settings, sop_class, syntax) for syntax in settings.transfer_syntaxes):
        return f"{name} in none of transfer_syntaxes"
    return f"{name}, which is not offered"


def _is_served(settings: DicomSettings, sop_class: str, syntax: str) -> bool:
    """Say whether to accept a context. A class that is private or new is taken for storage."""
    service, uid = uid_to_service_class(sop_class), UID(sop_class)
    unknown = service is ServiceClass and not uid.keyword
    stored = issubclass(service, StorageServiceClass) or _names_storage(uid)
    wanted = not settings.transfer_syntaxes or syntax in settings.transfer_syntaxes
    return sop_class == VERIFICATION or ((stored or unknown) and wanted)


def _names_storage(uid: UID) -> bool:
    """Say whether pydicom knows it as storage, as it does retired classes that old devices send."""
    return "Storage" in uid.keyword and "Commitment" not in uid.keyword


def _all_as_storage(event: Event) -> dict[UID, Any]:
    """Declare each class to be storage, or pynetdicom would abort at one that it does not know."""
    served = {}
    for context in event.assoc.acceptor.supported_contexts:
        if context.abstract_syntax and context.abstract_syntax != VERIFICATION:
            served[context.abstract_syntax] = item = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid = context.abstract_syntax
            item.service_class_uid = UID(StorageServiceClass.uid)
    return served


def _stored(event: Event, intake: Intake, connections: Connections) -> object:
    incoming = cast(IncomingDataSet, cast(C_STORE, event.request).DataSet)
    return intake.answer(incoming, connections[event.assoc].sender)
