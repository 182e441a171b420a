"""Runs the receiving half of `serve`: the port, the queues, and the threads that work on them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.dimse import Dimse
from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings
from sidemark.archives.spool import Spool, Task, holds_objects, open_spool
from sidemark.archives.tls import sending_context
from sidemark.common.files import refuse_inside
from sidemark.common.text import counted
from sidemark.common.workers import Workers
from sidemark.dicom.guards import silence_libraries
from sidemark.errors import ModelError, SettingError, StoreError
from sidemark.findings.statuses import backfill_statuses
from sidemark.laterality.findings import Verdict
from sidemark.service.catch_up import CatchUp
from sidemark.service.connections import Connections
from sidemark.service.corrections import DeliveryChecker
from sidemark.service.filling import LateralityCoercion, settle_fills, unjudged_seconds
from sidemark.service.forwarding import Forwarder
from sidemark.service.hl7_port import hl7_port
from sidemark.service.orders import OrderChecker
from sidemark.service.pipeline import Judge, Recorded, is_never_reviewed, utc
from sidemark.service.retry_queue import QueuedObject, RetryQueue
from sidemark.service.settings import Settings
from sidemark.service.status import Monitor, ServiceStatus
from sidemark.service.storage_scp import Intake, storage_scp
from sidemark.service.write_back import WriteBackWorker
from sidemark.store.arrivals import set_storage_folder, storage_folder
from sidemark.store.connections import side_path
from sidemark.store.database import Database
from sidemark.store.journal import choose_attribute, chosen_attribute
from sidemark.store.scans import audited_archives, audited_roots
from sidemark.store.write_backs import (
    WriteBackTarget,
    count_queued,
    retry_failed,
    set_write_back_target,
)

_log = logging.getLogger("sidemark")

_SECONDS_PER_IMAGE = 60
_SECONDS_BETWEEN_SWEEPS = 60
_SECONDS_BETWEEN_LOCK_CHECKS = 5
_SECONDS_TO_FINISH, _SECONDS_TO_STOP = 3, 10
_FAILURES_TO_WAIT_FOR = 3
"""An object that has failed to be judged more often no longer holds up alerts."""


class Service:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        silence_libraries()  # before the queue's files are read
        self.monitor, self.dicom_port = Monitor(), 0
        self.hl7_port: int | None = None
        self._settings, self._spool = settings, spool
        self._judging = RetryQueue(spool, Task.JUDGE, is_minor=is_never_reviewed)
        self._forwarding = RetryQueue(spool, Task.FORWARD, unjudged_seconds(settings))
        tasks = list(Task) if settings.forward.to else [Task.JUDGE]
        self._intake = Intake(spool, settings.dicom, tasks, self.monitor, self._enqueue)
        self._connections = Connections(settings.dicom.max_associations)
        self._stopping = threading.Event()
        self._archive: Dimse | None = None
        self._write_back: WriteBackWorker | None = None
        self._threads: list[threading.Thread] = []

    def status(self) -> ServiceStatus:
        counts, problems = self.monitor.read()
        free, room = 0, False
        with suppress(OSError):
            free, room = self._spool.free_bytes(), self._intake.has_room()
        if not room:
            problems.append("the disk is nearly full, so images are refused")
        if self._connections.lock_senders_out:
            problems.append("every place for a sender is taken, so others are turned away")
        if (failing := self._judging.failing) and "judging has stopped" not in problems:
            problems.append(f"{counted(failing, 'object')} could not be judged yet")
        if refused := self._forwarding.failing:
            problems.append(f"the archive has refused {counted(refused, 'object')}")
        if len(self._forwarding) and not self._settings.forward.to:
            problems.append("forwarding is off, but objects still wait for it")
        writer = self._write_back
        to_write, failed = (writer.queued, writer.failed) if writer else (0, 0)
        if failed:
            problems.append(f"{counted(failed, 'image')} could not be changed in the PACS")
        if stopped := {thread.name for thread in self._threads if not thread.is_alive()}:
            problems += [f"{name} has ended" for name in sorted(stopped)]
        oldest = self._forwarding.oldest()
        return ServiceStatus(
            problems=tuple(problems),
            receiving=room,
            free_bytes=free,
            to_judge=len(self._judging),
            to_forward=len(self._forwarding),
            refused_by_archive=refused,
            oldest_to_forward_seconds=time.time() - oldest if oldest else 0,
            to_write=to_write,
            failed_to_write=failed,
            written=counts["written"],
            received=counts["received"],
            refused=counts["refused"],
            forwarded=counts["forwarded"],
            filled=counts["filled"],
            expired=counts["expired"],
            orders=counts["orders"],
            refused_orders=counts["refused_orders"],
            judged={verdict: counts[verdict] for verdict in Verdict},
        )

    def judged_until(self) -> datetime:
        """Give the UTC time up to which all that can bear on a side is judged, or keeps failing."""
        return utc(self._judging.oldest(_FAILURES_TO_WAIT_FOR) or time.time())

    def sweep(self) -> None:
        """Remove the files whose time is up."""
        with self.monitor.watching("removing old images", OSError):
            for _ in self._spool.expire(time.time() - self._settings.dicom.keep_days * 86_400):
                self.monitor.count("expired")

    @contextmanager
    def working(self, database: Database, keep_lock: Callable[[], None]) -> Iterator[None]:
        settings, forwarding = self._settings, bool(self._settings.forward.to)
        with ExitStack() as stack:
            stack.callback(self._join)
            pool = stack.enter_context(Workers(settings.workers, _SECONDS_PER_IMAGE))
            stack.callback(self._stop)
            coercion = None
            if settings.forward.fill:
                coercion = LateralityCoercion(
                    settings, database, self._forwarding, self.monitor, self._judged_until
                )
            orders = OrderChecker(settings, database, pool, self.monitor)

            def told(item: QueuedObject, recorded: Recorded | None) -> None:
                orders.judged(recorded)
                if coercion:
                    coercion.judged(item, recorded)

            judge = Judge(
                settings, database, self._judging, pool, self.monitor, self._stopping, told
            )
            try:
                _ = judge.reader_fingerprint
            except ModelError as error:
                if not forwarding:
                    raise
                self.monitor.report("judging", str(error))  # the archive must still get its images
            if forwarding:
                self._archive = _archive(settings)
                checker = DeliveryChecker(settings, database, self.monitor)
                delivered = partial(self._delivered, checker)
                forwarder = Forwarder(
                    self._forwarding, self._archive, self.monitor, self._stopping, delivered
                )
                self._start("checking corrections", partial(checker.run, self._stopping))
                self._start("forwarding", forwarder.run)
            if coercion:
                self._start("filling", partial(coercion.run, self._stopping))
            for _ in range(settings.workers):
                self._start("judging", judge.run)
            if settings.pacs.write_back:
                self._write_back = WriteBackWorker(settings, database, pool, self.monitor)
                self._start("writing to the PACS", partial(self._write_back.run, self._stopping))
            if settings.pacs.url and settings.pacs.catch_up:
                catch_up = CatchUp(settings, database, self.monitor)
                self._start("catching up with the PACS", partial(catch_up.run, self._stopping))
            self._start("reading ordered limbs", partial(orders.run, self._stopping))
            self._start("removing old images", self._keep_sweeping)
            self._start("holding the database", partial(self._keep_locking, keep_lock))
            port = storage_scp(
                settings.dicom, self._intake, self._connections, forwarding=forwarding
            )
            self.dicom_port = stack.enter_context(port)
            if settings.hl7.port is not None:
                self.hl7_port = stack.enter_context(
                    hl7_port(settings.hl7, orders.take, self.monitor)
                )
            yield

    def _enqueue(self, path: Path, arrived: float) -> None:
        if self._settings.forward.to:  # first, so that it is there when its verdict is known
            self._forwarding.add(path, arrived)
        if self._settings.forward.fill and is_never_reviewed(path):
            self._forwarding.hold(path, 0)
        self._judging.add(path, arrived)

    def _delivered(self, checker: DeliveryChecker, path: Path) -> None:
        if is_never_reviewed(path):
            self._spool.mark_spare(path)
        else:
            checker.add(path)

    def _judged_until(self) -> float:
        now = time.time()
        return min(self._judging.oldest() or now, now)

    def _keep_sweeping(self) -> None:
        self.sweep()
        while not self._stopping.wait(_SECONDS_BETWEEN_SWEEPS):
            self.sweep()

    def _keep_locking(self, keep_lock: Callable[[], None]) -> None:
        while not self._stopping.wait(_SECONDS_BETWEEN_LOCK_CHECKS):
            with self.monitor.watching("holding the database", StoreError):
                keep_lock()

    def _start(self, name: str, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _stop(self) -> None:
        self._stopping.set()
        self._judging.close()
        self._forwarding.close()

    def _join(self) -> None:
        """Wait for the threads. What does not end in time is still queued at the next start."""
        self._wait_for_threads(_SECONDS_TO_FINISH)
        if self._archive:
            self._archive.interrupt()
        self._wait_for_threads(_SECONDS_TO_STOP)

    def _wait_for_threads(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


@contextmanager
def running(settings: Settings, database: Database) -> Iterator[Service]:
    """Receive from the start of the block to its end, and carry on what was left queued."""
    with database.connected() as db:
        folder = settings.dicom.storage or side_path(db, "received", claim=True)
        refuse_inside(folder, audited_roots(db), "dicom.storage")
        earlier = storage_folder(db)
    if earlier and earlier != folder.resolve() and holds_objects(earlier):
        raise SettingError(
            f"{earlier} still holds received images, which would never be forwarded or removed: "
            f"keep it as dicom.storage, or move it to {folder}"
        )
    with open_spool(folder) as spool, database.only_service() as keep_lock:
        with database.connected() as db:
            if earlier != spool.storage:
                set_storage_folder(db, spool.storage)
                db.commit()
            settle_fills(db)
            _record_choices(db, settings)
        service = Service(settings, spool)
        with service.working(database, keep_lock):
            yield service


def _record_choices(db: Connection, settings: Settings) -> None:
    """Keep in the database the settings that commands and pages must follow too."""
    pacs, target = settings.pacs, None
    if pacs.url:
        with open_archive(pacs.url, pacs.connection()):  # checks them, and connects to nothing
            target = WriteBackTarget(pacs.url, pacs.delay_seconds) if pacs.write_back else None
        if (audited := audited_archives(db)) and pacs.url not in audited:
            _log.warning(
                "pacs.url is not the URL that was audited, %s: if both are one PACS, use that, "
                "or its images are listed twice",
                audited[-1],
            )
    if settings.attribute and settings.attribute is not chosen_attribute(db):
        choose_attribute(db, settings.attribute)
    set_write_back_target(db, target)
    if count_queued(db)[1]:  # a start must not wait for the write lock without need
        retry_failed(db)
    db.commit()
    backfill_statuses(db)


def _archive(settings: Settings) -> Dimse:
    forward = settings.forward
    assert forward.to
    options = ArchiveSettings(ae_title=settings.dicom.ae_title, timeout=forward.timeout_seconds)
    tls = (
        sending_context(forward.certificate, forward.key, forward.ca_file) if forward.tls else None
    )
    return Dimse(forward.to, options, take_turn=lambda: None, tls=tls)
