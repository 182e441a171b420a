"""Talks to one archive by C-FIND, C-GET, C-MOVE and C-STORE, in the Study Root model."""

import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import TypeVar

from pydicom import Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pynetdicom import _config, build_context, build_role, evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.dsutils import split_dataset
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext

from sidemark.archives import pynetdicom_patches as patches
from sidemark.archives.addresses import Address, Reference, is_uid
from sidemark.archives.folder import temporary_copy
from sidemark.archives.protocol import (
    Answer,
    ArchiveError,
    Delivery,
    Level,
    OverloadedError,
    RefusedError,
    Row,
    UnavailableError,
    row_of,
    silence_loggers,
)
from sidemark.archives.receiver import MOST_PDU_BYTES, VERIFICATION, Receiver
from sidemark.archives.settings import ArchiveSettings
from sidemark.archives.tls import SendingContext
from sidemark.dicom.attributes import texts
from sidemark.dicom.guards import silence_libraries

Item = TypeVar("Item")

FIND, MOVE, GET = (uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
_USUAL_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.SecondaryCaptureImageStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
)
_COMMON_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.RLELossless,
)
_SYNTAXES = (
    *_COMMON_SYNTAXES,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.JPEGLossless,
    uid.JPEGLSNearLossless,
    uid.JPEG2000MCLossless,
    uid.JPEG2000MC,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
_SUCCESS, _PENDING, _UNKNOWN_DESTINATION = 0, (0xFF00, 0xFF01), 0xA801
_STORED = {_SUCCESS, 0x0001, 0x0107, 0x0116, *range(0xB000, 0xC000)}
"""Success and the warnings of PS3.7 Annex C mean that the receiver has the object."""
_CUT_SHORT = (0xFE00, 0xB001)
_SECONDS_TO_PART = 2
_KINDS_AT_ONCE = 16
_MOST_IMAGES = 2000
_BROKE_OFF = "the archive broke off or fell silent, as some do to an AE title that they do not know"


class Dimse:
    def __init__(
        self,
        address: Address,
        settings: ArchiveSettings,
        take_turn: Callable[[], None],
        tls: SendingContext | None = None,
        receiver: Receiver | None = None,
    ) -> None:
        """Connections to one archive share a `receiver`, which has C-MOVE's one port."""
        silence_loggers("pynetdicom")
        silence_libraries()
        _config.STORE_SEND_CHUNKED_DATASET = True  # or it decodes a file and encodes it again
        # Nobody reads its log, and writing that takes a third of a query's time.
        _config.LOG_HANDLER_LEVEL = "none"
        _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
        self._address, self._settings, self._take_turn = address, settings, take_turn
        self._ae = ae = ApplicationEntity(settings.ae_title)
        ae.connection_timeout = ae.acse_timeout = settings.timeout
        ae.dimse_timeout = ae.network_timeout = settings.timeout
        ae.maximum_pdu_size = MOST_PDU_BYTES
        self._receiver = receiver or Receiver(settings)
        self._association: Association | None = None
        self._classes: tuple[str, ...] = _USUAL_CLASSES
        self._tls = (tls, address.host) if tls else None
        self._sockets: list[socket.socket] = []
        self._storing: Association | None = None
        self._kinds: list[tuple[str, str]] = []

    def find(
        self, level: Level, match: Mapping[str, str], keys: Sequence[str], most: int
    ) -> Answer:
        def row(found: Dataset) -> Row:
            return row_of((keyword, texts(found, keyword)) for keyword in keys)

        return Answer(*self._find(level, dict.fromkeys(keys, "") | dict(match), most, row))

    def page(self, match: Mapping[str, str], keys: Sequence[str], offset: int) -> Answer:
        raise RefusedError("C-FIND has no pages")

    def headers(self, study_uid: str, keys: Sequence[str]) -> list[Row]:
        return []

    def attributes(
        self, study_uid: str, series_uid: str | None, keys: Sequence[str]
    ) -> list[Dataset]:
        within = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid or ""}
        return self._find(Level.IMAGE, dict.fromkeys(keys, "") | within, _MOST_IMAGES, copy)[0]

    def retrieve(self, reference: Reference) -> Delivery:
        port, sop_class = self._settings.move_port, reference.sop_class_uid
        if not port and _is_short_uid(sop_class) and sop_class not in self._classes:
            # An association has room for 128 pairs of a class and a syntax.
            self._classes = (*_USUAL_CLASSES, *self._classes[len(_USUAL_CLASSES) :][-1:], sop_class)
            self.release()
        association = self._ready_for(MOVE if port else GET)
        keys = {
            "StudyInstanceUID": reference.study_uid,
            "SeriesInstanceUID": reference.series_uid,
            "SOPInstanceUID": reference.sop_uid,
        }
        query, status = _identifier(Level.IMAGE, keys), None
        with self._receiver.awaiting(reference.sop_uid) as received, suppress(RuntimeError):
            if port:
                self._receiver.listen(association.requestor.address, port)
                responses = association.send_c_move(query, self._ae.ae_title, MOVE)
            else:
                responses = association.send_c_get(query, GET)
            for response, _ in responses:
                status = response.get("Status")
        if not received:
            raise self._failure(status, "C-MOVE" if port else "C-GET")
        # An archive that will not send in some syntax converts what it keeps in it.
        declined = {(c.abstract_syntax, c.transfer_syntax[0]) for c in _declined(association)}
        doubtful = any((kind, ts) in declined for kind, _ in received for ts in _COMMON_SYNTAXES)
        return Delivery([content for _, content in received], doubtful)

    def store(self, content: bytes, reference: Reference, transfer_syntax: str) -> None:
        if not all(
            map(_is_short_uid, (reference.sop_class_uid, reference.sop_uid, transfer_syntax))
        ):
            raise RefusedError("it has a UID that C-STORE cannot carry")
        self._take_turn()
        with temporary_copy(content) as path:
            self._send(path, (reference.sop_class_uid, transfer_syntax))

    def send(self, path: Path) -> None:
        """Send a file's data set byte for byte. The association stays open until `release`."""
        sop_class, _, transfer_syntax = stored_identity(path)
        self._send(path, (sop_class, transfer_syntax))

    def check_association(self) -> None:
        """Raise `ArchiveError` unless the archive takes an association."""
        self._associate([build_context(VERIFICATION)]).release()

    def interrupt(self) -> None:
        """Make the request that is waiting for the archive fail, from another thread."""
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def release(self) -> None:
        self._end_storing()
        if self._association:
            self._association.release()

    def close(self) -> None:
        self._ae.acse_timeout = _SECONDS_TO_PART
        self.release()
        self._ae.shutdown()

    def _find(
        self, level: Level, keys: Mapping[str, str], most: int, read: Callable[[Dataset], Item]
    ) -> tuple[list[Item], bool]:
        """Give the matches, and whether they are known to be cut short."""
        association = self._ready_for(FIND)
        rows: list[Item] = []
        status, damaged = None, False
        with suppress(RuntimeError):  # the association ended just now
            for response, found in association.send_c_find(_identifier(level, keys), FIND):
                if (status := response.get("Status")) not in _PENDING:
                    continue
                if found is None:
                    damaged = True
                elif len(rows) < most:
                    rows.append(read(found))
                    if len(rows) == most:
                        association.send_c_cancel(1, query_model=FIND)
        # Some archives end a capped answer with "out of resources".
        if status == _SUCCESS or status in _CUT_SHORT or (status and rows and status >> 8 != 0xFF):
            return rows, status != _SUCCESS or damaged or len(rows) == most
        raise self._failure(status, "C-FIND")

    def _send(self, path: Path, kind: tuple[str, str]) -> None:
        association = self._storing
        if not (association and association.is_established and kind in self._kinds):
            self._end_storing()
            # Kinds alternate, as images and their presentation states do. A refused one is dropped.
            proposed = [kind, *(each for each in self._kinds if each != kind)][:_KINDS_AT_ONCE]
            self._kinds = []
            association = self._associate([build_context(*each) for each in proposed])
            accepted = association.accepted_contexts
            self._kinds = [(str(c.abstract_syntax), c.transfer_syntax[0]) for c in accepted]
            self._storing = association
            if kind not in self._kinds:
                raise RefusedError("the archive does not take its SOP class in its transfer syntax")
        status = None
        try:
            with suppress(RuntimeError):
                status = association.send_c_store(path).get("Status")
        finally:
            if status is None:
                association.abort()
        if status not in _STORED:
            raise self._failure(status, "C-STORE")

    def _end_storing(self) -> None:
        if self._storing:
            self._storing.release()
        self._storing = None

    def _ready_for(self, service: str) -> Association:
        self._take_turn()
        if not (self._association and self._association.is_established):
            moving = self._settings.move_port
            classes = () if moving else self._classes
            # One syntax to a context, so that the archive can pick the one that it keeps.
            storage = [build_context(kind, syntax) for kind in classes for syntax in _SYNTAXES]
            services = [build_context(FIND), build_context(MOVE if moving else GET)]
            self._association = self._associate([*services, *storage], classes)
        if service not in {each.abstract_syntax for each in self._association.accepted_contexts}:
            name = {FIND: "C-FIND", MOVE: "C-MOVE", GET: "C-GET: try --move-port"}[uid.UID(service)]
            raise ArchiveError(f"the archive does not offer Study Root {name}")
        return self._association

    def _associate(
        self, contexts: list[PresentationContext], receiving: Sequence[str] = ()
    ) -> Association:
        try:
            association = self._ae.associate(
                self._address.host,
                self._address.port,
                contexts,
                self._address.ae_title,
                max_pdu=self._ae.maximum_pdu_size,
                ext_neg=[build_role(kind, scp_role=True) for kind in receiving],
                tls_args=self._tls,
                evt_handlers=[
                    (evt.EVT_CONN_OPEN, patches.tolerate_padding),
                    (evt.EVT_CONN_OPEN, patches.transfer_without_delay),
                    (evt.EVT_CONN_OPEN, self._connected),
                    (evt.EVT_C_STORE, self._receiver.take),
                ],
            )
        except OSError:
            raise UnavailableError("the archive's host cannot be found") from None
        if association.is_rejected:
            rejection = association.acceptor.primitive
            if rejection and rejection.result == 2:
                raise UnavailableError("the archive is too busy for another association")
            raise ArchiveError(
                f"the archive rejects the association: check that it is {self._address.ae_title}, "
                f"and that it knows the AE title {self._ae.ae_title}"
            )
        if not (association.is_established or association.rejected_contexts):
            if self._tls and (untrusted := self._tls[0].untrusted):
                raise UnavailableError(untrusted)
            over = " over TLS, or does not accept Sidemark's certificate" if self._tls else ""
            raise UnavailableError(f"the archive cannot be reached{over}")
        patches.keep_responses_for_the_caller(association)
        patches.wait_instead_of_polling(association)
        patches.send_no_faster_than_the_socket(association)
        return association

    def _connected(self, event: Event) -> None:
        if connection := patches.socket_of(event.assoc):
            connection.settimeout(self._settings.timeout)  # or a frozen peer hangs a send for ever
            self._sockets = [*(s for s in self._sockets if s.fileno() >= 0), connection]

    def _failure(self, status: int | None, service: str) -> ArchiveError:
        if status is None or status in _PENDING:
            if self._association:
                self._association.abort()
            return UnavailableError(_BROKE_OFF)
        cause = f"the archive answered {service} with status 0x{status:04X}"
        if status == _UNKNOWN_DESTINATION:
            return ArchiveError(f"{cause}: register {self._ae.ae_title} in it as a destination")
        if status >> 8 == 0xA7 and status != 0xA702:  # that one is about the object
            return OverloadedError(f"{cause} (out of resources)")
        if status == _SUCCESS:
            cause = f"the archive answered {service}, but nothing arrived"
        if service == "C-MOVE":
            cause += f" (it must know {self._ae.ae_title} as port {self._settings.move_port} here)"
        return RefusedError(cause)


def stored_identity(path: Path) -> tuple[str, str, str]:
    """Give the SOP class, SOP instance and transfer syntax that a file is sent as."""
    meta, _ = split_dataset(path)
    return meta.MediaStorageSOPClassUID, meta.MediaStorageSOPInstanceUID, meta.TransferSyntaxUID


def _is_short_uid(text: str) -> bool:
    return is_uid(text) and len(text) <= 64


def _declined(association: Association) -> list[PresentationContext]:
    """Give the declined contexts as they were proposed, since the answer need not name a syntax."""
    accepted = {context.context_id for context in association.accepted_contexts}
    return [c for c in association.requestor.requested_contexts if c.context_id not in accepted]


def _identifier(level: Level, keys: Mapping[str, str]) -> Dataset:
    identifier = Dataset()
    for keyword, value in {"QueryRetrieveLevel": level.value, **keys}.items():
        vr = dictionary_VR(keyword)
        identifier.add(DataElement(keyword, vr, value or None, validation_mode=config.IGNORE))
    return identifier
