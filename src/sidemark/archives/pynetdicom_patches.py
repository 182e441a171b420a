"""Holds every patch to pynetdicom's internals, for what it has no setting or event for.

They fit pynetdicom 3.0.4, which pyproject.toml pins. Before raising that, compare each with the new
source, and run `tests/archives` and `tests/service`.
"""

import select
import socket
import struct
import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from socketserver import BaseServer
from typing import Any, cast

from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket, ThreadedAssociationServer

Decode = Callable[[bytearray], Any]
Receive = Callable[[P_DATA], None]

_PDUS_AHEAD = 64
_LARGEST_READ = 1 << 20
_TRANSFERRING, _LONGEST_NAP = "Sta6", 0.05

# The layout of A-ASSOCIATE-RQ and A-ASSOCIATE-AC, from PS3.8 9.3.2 and 9.3.3.
_ASSOCIATE_PDUS = (1, 2)
_CALLED, _CALLING, _FIRST_ITEM = slice(10, 26), slice(26, 42), 74
_ITEM_HEAD = struct.Struct(">BxH")
_UID_ITEMS, _VERSION_NAME_ITEM = (0x10, 0x30, 0x40, 0x52), 0x55
_BYTES_BEFORE_SUB_ITEMS = {0x20: 4, 0x21: 4, 0x50: 0}
_TITLE_CHARACTERS = frozenset(range(0x20, 0x7F)) - {ord("\\")}


class AssociationServer(ThreadedAssociationServer):
    """Serves associations without letting one peer, or garbage collection, hold up the others."""

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """Leave the TLS handshake to the first read, or one silent peer would stop all here."""
        connection, address = cast(socket.socket, self.socket).accept()
        if tls := self.ssl_context:
            connection = tls.wrap_socket(connection, True, do_handshake_on_connect=False)
        return connection, address

    def service_actions(self) -> None:
        """Do nothing, where pynetdicom pauses every thread to collect garbage."""

    def shutdown(self) -> None:
        """Stop serving. pynetdicom's own method is only for a server that the AE started."""
        BaseServer.shutdown(self)
        self.server_close()


def tolerate_padding(event: Event) -> None:
    """Make an association take names and UIDs that its peer pads with NUL, as DCMTK does.

    It is a handler of `EVT_CONN_OPEN`, for an association that is accepted or one that is opened.
    """
    wrap_decoding(
        event.assoc,
        lambda decode, pdu: decode(_unpadded(pdu) if pdu[0] in _ASSOCIATE_PDUS else pdu),
    )


def transfer_without_delay(event: Event) -> None:
    """Handle `EVT_CONN_OPEN`, so that no packet waits, and a PDU is not read 4 kB at a time."""
    if not (connection := socket_of(event.assoc)):
        return
    # By Nagle's rule, the second of two small packets waits until the first is acknowledged, which
    # is put off for 40 ms. The peer may keep to that rule too, so acknowledge at once.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(count: int) -> bytearray:
        received = bytearray()
        while len(received) < count:
            if not (piece := connection.recv(min(count - len(received), _LARGEST_READ))):
                break
            received += piece
            if sys.platform == "linux":
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return received

    replace_reading(event.assoc, read)


def accept_as_offered(event: Event, served: Callable[[str, str], bool] = lambda *_: True) -> None:
    """Accept each context's first served syntax, which is the one that the sender has stored.

    It is a handler of `EVT_REQUESTED`. Any preference of ours would make the sender transcode.
    """
    request = event.assoc.requestor.primitive
    offers = request.presentation_context_definition_list if request else []
    syntaxes: dict[str, list[str]] = defaultdict(list)
    for offer in offers:
        kind = str(offer.abstract_syntax)
        if first := [each for each in offer.transfer_syntax if served(kind, each)][:1]:
            # pynetdicom ranks a class's syntaxes once for all its contexts, so each keeps only one.
            offer.transfer_syntax = [*first]
            syntaxes[kind] += first
    event.assoc.acceptor.supported_contexts = [build_context(*each) for each in syntaxes.items()]


def end_without_request(event: Event) -> None:
    """Handle `EVT_CONN_CLOSE`, so that a probe that has left stops counting as an association."""
    if event.assoc.requestor.primitive is None:
        event.assoc.dul.to_user_queue.put(cast(Any, None))


def keep_responses_for_the_caller(association: Association) -> None:
    """Keep pynetdicom's own thread from taking a response, which leaves its request to time out.

    Between two requests in quick succession, that thread can fail to pause.
    """
    get = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get(True) if block else (None, None)  # type: ignore[method-assign]


def send_no_faster_than_the_socket(association: Association) -> None:
    """Pace sending, or pynetdicom queues a whole object and times the archive from then."""
    dul, send = association.dul, association.dul.send_pdu

    def paced(primitive: Any) -> None:
        while isinstance(primitive, P_DATA) and dul.to_provider_queue.qsize() > _PDUS_AHEAD:
            if not dul.is_alive():
                raise RuntimeError  # as pynetdicom does when the association has ended
            time.sleep(0.001)
        send(primitive)

    dul.send_pdu = paced  # type: ignore[method-assign]


def wait_instead_of_polling(association: Association) -> None:
    """Let the reading thread sleep until it has work, where it looks every millisecond."""
    dul, (bell, ringer) = association.dul, socket.socketpair()
    look, send = dul._is_transport_event, dul.send_pdu
    ringer.setblocking(False)
    closers = [weakref.finalize(association, each.close) for each in (bell, ringer)]
    association.bind(evt.EVT_CONN_CLOSE, lambda _: [close() for close in closers])

    def wait_and_look() -> bool:
        is_open = dul.state_machine.current_state == _TRANSFERRING and dul.event_queue.empty()
        connection = socket_of(association)
        if is_open and connection and dul.socket and not dul.socket.ready:
            with suppress(OSError, ValueError):  # it was closed just now
                if bell in select.select([connection, bell], [], [], _LONGEST_NAP)[0]:
                    bell.recv(4096)
        return look()

    def send_and_ring(primitive: Any) -> None:
        send(primitive)
        with suppress(OSError):
            ringer.send(b"!")

    dul._is_transport_event, dul.send_pdu = wait_and_look, send_and_ring  # type: ignore[method-assign]


def replace_reading(association: Association, read: Callable[[int], bytearray]) -> None:
    """Let `read` fetch the association's bytes, where pynetdicom has no limit and no deadline."""
    cast(AssociationSocket, association.dul.socket).recv = read  # type: ignore[method-assign, assignment]


def wrap_decoding(association: Association, wrapper: Callable[[Decode, bytearray], Any]) -> None:
    """Pass each received PDU to `wrapper`, with the function that decodes it."""
    association.dul._decode_pdu = partial(wrapper, association.dul._decode_pdu)  # type: ignore[method-assign]


def wrap_fragments(association: Association, wrapper: Callable[[Receive, P_DATA], None]) -> None:
    """Pass each fragment of a message to `wrapper`, with the function that receives it."""
    association.dimse.receive_primitive = partial(wrapper, association.dimse.receive_primitive)  # type: ignore[method-assign]


def stream_data_sets(
    association: Association,
    buffer_for: Callable[[DIMSEMessage], BytesIO],
    admits: Callable[[DIMSEMessage], bool],
) -> None:
    """Write each message's data set into a buffer of the caller's, while it `admits` more."""
    dimse = association.dimse

    def receive_into_buffer(receive: Receive, fragment: P_DATA) -> None:
        if dimse.message is None:
            dimse.message = DIMSEMessage()
            dimse.message.data_set = buffer_for(dimse.message)
        if admits(dimse.message):
            receive(fragment)

    wrap_fragments(association, receive_into_buffer)


def call_at_end(association: Association, tidy: Callable[[], None]) -> None:
    """Call `tidy` when the thread of an association that is yet to start ends, however it does."""
    run = association.run

    def run_and_tidy() -> None:
        try:
            run()
        finally:
            tidy()

    association.run = run_and_tidy  # type: ignore[method-assign]


def abort_while_reading(association: Association) -> None:
    """Abort from the reading thread, by the state machine's event for an invalid PDU."""
    association.dul.event_queue.put("Evt19")


def socket_of(association: Association) -> socket.socket | None:
    return association.dul.socket.socket if association.dul.socket else None


def _unpadded(pdu: bytearray) -> bytearray:
    clean = pdu[:_FIRST_ITEM] + b"".join(_unpadded_items(bytes(pdu[_FIRST_ITEM:])))
    for title in (_CALLED, _CALLING):
        clean[title] = _text(bytes(pdu[title])).ljust(16)
    struct.pack_into(">L", clean, 2, len(clean) - 6)
    return clean


def _unpadded_items(items: bytes, nested: bool = False) -> Iterator[bytes]:
    at = 0
    while at < len(items):
        kind, length = _ITEM_HEAD.unpack_from(items, at)
        at += _ITEM_HEAD.size + length
        if at > len(items):
            raise ValueError("an item is cut short")
        value = items[at - length : at]
        if kind in _UID_ITEMS:
            value = _text(value)
        elif kind == _VERSION_NAME_ITEM:  # nothing rests on it, so no flaw in it need matter
            value = bytes(each for each in _text(value) if each in _TITLE_CHARACTERS)[:16]
        elif not nested and (fixed := _BYTES_BEFORE_SUB_ITEMS.get(kind)) is not None:
            value = value[:fixed] + b"".join(_unpadded_items(value[fixed:], nested=True))
        yield _ITEM_HEAD.pack(kind, len(value)) + value


def _text(value: bytes) -> bytes:
    """Cut at the first NUL, since a program in C may leave anything in the rest of its buffer."""
    return value.partition(b"\0")[0].strip()
