"""Listens for HL7 messages over MLLP, and acknowledges each once its orders are stored.

The frames are read here, because python-hl7's reader discards an oversized message that must be
answered, and cannot tell a sender that is idle from one that stalls within a message.
"""

import asyncio
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from hl7.mllp.streams import CARRIAGE_RETURN, END_BLOCK, START_BLOCK

from sidemark.archives.tls import receiving_context
from sidemark.errors import SidemarkError
from sidemark.service.hl7_messages import Fault, RefusalError, acknowledgement, read_orders
from sidemark.service.settings import Hl7Settings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store.orders import OrderError, SentOrder

_log = logging.getLogger("sidemark")
_PART = "storing orders"
_LOG_SECONDS = 60
_MOST_CAUSES = 100
Store = Callable[[Sequence[SentOrder]], None]


@contextmanager
def hl7_port(settings: Hl7Settings, store: Store, monitor: Monitor) -> Iterator[int]:
    """Listens for the length of a block, and gives the port. `store` raises unless it commits."""
    address = (settings.host, settings.port or 0)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    own = settings.certificate
    tls = receiving_context(own, settings.key, settings.ca_file) if own else None
    try:
        listener = socket.create_server(
            address, family=family, dualstack_ipv6=settings.host == "::"
        )
    except OSError as error:
        raise SidemarkError(
            f"cannot listen for HL7 on port {settings.port}: {error.strerror}"
        ) from None
    receiver, stopping = _Receiver(settings, store, monitor, tls), asyncio.Event()

    async def serve() -> None:
        server = await asyncio.start_server(
            receiver.converse, sock=listener, limit=settings.max_message_kb * 1000
        )
        await stopping.wait()
        server.close()

    def run() -> None:
        with runner:
            runner.run(serve())

    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop, port = runner.get_loop(), listener.getsockname()[1]
    thread = threading.Thread(target=run, name="receiving orders", daemon=True)
    thread.start()
    try:
        yield port
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()


class _Receiver:
    def __init__(
        self, settings: Hl7Settings, store: Store, monitor: Monitor, tls: ssl.SSLContext | None
    ) -> None:
        self._settings, self._store, self._monitor, self._tls = settings, store, monitor, tls
        self._open: set[asyncio.StreamWriter] = set()
        self._idle: dict[asyncio.StreamWriter, None] = {}  # the longest idle first
        self._logged: dict[tuple[str, str], float] = {}

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = (writer.get_extra_info("peername") or ("0.0.0.0",))[0]
        try:
            if cause := self._why_turned_away(peer):
                self._note(peer, cause)
                return
            self._open.add(writer)
            if self._tls:
                await writer.start_tls(
                    self._tls, ssl_handshake_timeout=self._settings.timeout_seconds
                )
            while await self._answer_next(reader, writer, peer):
                pass
        except TimeoutError:
            self._note(peer, "it stalled within a message")
        except asyncio.IncompleteReadError:
            self._note(peer, "it hung up within a message")
        except OSError as error:
            self._note(
                peer, "TLS failed" if isinstance(error, ssl.SSLError) else cause_for_log(error)
            )
        except asyncio.CancelledError:  # the service is stopping, and the sender will try again
            pass
        finally:
            self._open.discard(writer)
            self._idle.pop(writer, None)
            writer.close()

    def _why_turned_away(self, peer: str) -> str | None:
        if not self._settings.admits(peer):
            return "it is not among hl7.allowed_senders"
        if len(self._open) < self._settings.max_connections:
            return None
        if not self._idle:
            return "every connection is busy"
        # A RIS keeps its connection for days, so only a newcomer shows that one is not needed.
        longest = next(iter(self._idle))
        del self._idle[longest]
        self._open.discard(longest)
        longest.close()
        return None

    async def _answer_next(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, peer: str
    ) -> bool:
        """Answers one message, and says whether the connection can go on."""
        self._idle[writer] = None
        while (first := await reader.read(1)) in (b"\r", b"\n", b"\0", b" "):
            pass
        self._idle.pop(writer, None)
        if not first:
            return False
        async with asyncio.timeout(self._settings.timeout_seconds):
            if first == START_BLOCK:
                block, refusal = await self._read_block(reader)
            else:
                block = first + await reader.read(4096)
                refusal = RefusalError(Fault.MALFORMED, "it is not framed by MLLP")
        if refusal := refusal or await asyncio.to_thread(self._take, block):
            self._note(peer, str(refusal))
        self._monitor.count("refused_orders" if refusal else "orders")
        writer.write(START_BLOCK + acknowledgement(block, refusal) + END_BLOCK + CARRIAGE_RETURN)
        async with asyncio.timeout(self._settings.timeout_seconds):
            await writer.drain()
        return bool(first == START_BLOCK)

    async def _read_block(self, reader: asyncio.StreamReader) -> tuple[bytes, RefusalError | None]:
        """Reads to the frame's end. Of a message that is too large, only the start is kept."""
        start = b""
        while True:
            try:
                block = await reader.readuntil(END_BLOCK)
            except asyncio.LimitOverrunError as error:
                piece = await reader.readexactly(error.consumed)
                start = start or piece[:4096]
                continue
            if not start:
                return block[:-1], None
            most = f"{self._settings.max_message_kb:,} kB"
            return start, RefusalError(Fault.TOO_LARGE, f"it is larger than {most}")

    def _take(self, block: bytes) -> RefusalError | None:
        try:
            orders = read_orders(block, self._settings.accession_field)
        except RefusalError as refusal:
            return refusal
        except Exception as error:  # the parser's errors are of many types, and may quote it
            return RefusalError(Fault.MALFORMED, f"it cannot be parsed: {cause_for_log(error)}")
        try:
            self._store(orders)
        except OrderError as error:
            return RefusalError(Fault.TOO_LARGE, str(error))
        except Exception as error:
            self._monitor.report(_PART, cause_for_log(error))
            return RefusalError(Fault.NOT_STORED, "it could not be stored: send it again")
        self._monitor.clear(_PART)
        return None

    def _note(self, peer: str, cause: str) -> None:
        """Logs a refusal, but the same one only once a minute, since senders try again at once."""
        now = time.monotonic()
        self._logged = {key: at for key, at in self._logged.items() if now - at < _LOG_SECONDS}
        if (peer, cause) not in self._logged and len(self._logged) < _MOST_CAUSES:
            self._logged[peer, cause] = now
            _log.warning("refused HL7 from %s: %s", peer, cause)
