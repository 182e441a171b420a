"""Several connections keep to their number and the rate, and make way when the archive slows."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from itertools import islice, pairwise

import pytest
from archive_samples import Index, chest, row
from orthanc import WAYS, encoded

import sidemark
from sidemark.archives.addresses import Reference
from sidemark.archives.connections import Connections
from sidemark.archives.dimse import Dimse
from sidemark.archives.protocol import ArchiveError, Delivery, UnavailableError
from sidemark.archives.queries import RateLimiter
from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings, Hours, StudySelection

ANY = Reference("1", "2", "3")


class Server:
    """Makes transports, whose every request calls `answer` with the transport's number."""

    def __init__(self, answer, most=4):
        self.answer, self.open, self.made = answer, set(), 0
        self.connections = Connections(self.connect, lambda: None, most)

    def connect(self, take_turn):
        server, number = self, self.made
        self.made += 1
        self.open.add(number)

        class Transport:
            def retrieve(self, _):
                take_turn()
                return server.answer(number) or Delivery([b""])

            def close(self):
                server.open.remove(number)

        return Transport()

    def ask(self, times, threads=1):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(self.connections.retrieve, [ANY] * times))


def test_as_many_requests_run_at_once_as_are_allowed_and_no_more():
    running, seen = set(), []

    def answer(number):
        running.add(number)
        seen.append(len(running))
        time.sleep(0.01)
        running.remove(number)

    server = Server(answer, most=3)
    server.ask(40, threads=8)
    server.connections.close()
    assert (max(seen), server.made, server.open) == (3, 3, set())


def test_a_slow_archive_gets_fewer_connections_until_it_recovers(monkeypatch):
    clock = {"now": 1.0, "each": 0.1}
    monkeypatch.setattr("sidemark.archives.connections.monotonic", lambda: clock["now"])

    def take(_):
        clock["now"] += clock["each"]

    server, allowed = Server(take), []
    server.connections._take_turn = lambda: clock.update(now=clock["now"] + 60)  # a slow rate
    for seconds, times in [(0.1, 30), (2, 1), (0.1, 9), (2, 9), (2, 50), (0.1, 20), (0.1, 40)]:
        clock["each"] = seconds
        server.ask(times)
        allowed.append(server.connections.allowed)
    assert allowed == [4, 4, 4, 1, 1, 2, 4]
    clock["each"] = 2  # for good, as on slower storage
    server.ask(300)
    assert server.connections.allowed == 4


def test_a_busy_archive_halves_them_once_for_all_that_were_under_way():
    server = Server(lambda _: time.sleep(0.01))
    while server.made < 4:
        server.ask(8, threads=4)
    together = threading.Barrier(4)

    def busy(_):
        together.wait(30)
        raise UnavailableError("HTTP 503")

    server.answer = busy
    with pytest.raises(UnavailableError):
        server.ask(4, threads=4)
    assert (server.connections.allowed, len(server.open)) == (2, 2)


@pytest.mark.parametrize("error", [UnavailableError, ArchiveError])
def test_an_archive_that_takes_one_connection_turns_one_away_and_fails_no_request(error):
    def only_the_first(number):
        if number:
            raise error("too many")
        time.sleep(0.005)

    server = Server(only_the_first)
    server.ask(20, threads=4)
    assert (server.made, server.open) == (2, {0})


def test_threads_share_the_rate():
    limiter, began = RateLimiter(ArchiveSettings(rate=100), print), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: limiter.take_turn(), range(21)))
    assert time.monotonic() - began >= 0.2


def test_an_audit_that_waits_for_its_hours_can_be_stopped(pacs, db, monkeypatch):
    pacs.add(chest())
    noon, steps = datetime(2024, 1, 1, 12), []
    monkeypatch.setattr(
        "sidemark.archives.queries._now", lambda: noon + timedelta(hours=2 * bool(steps))
    )

    def stop_while_waiting(step, done, total):
        steps.append((step, threading.current_thread()))
        if step == "Waiting until 11:00":
            raise KeyboardInterrupt

    settings = pacs.settings(hours=Hours.parse("11-13"))
    with pytest.raises(KeyboardInterrupt):
        sidemark.audit_archive(pacs.url(), settings=settings, db=db, progress=stop_while_waiting)
    assert {thread for _, thread in steps} == {threading.current_thread()}


@pytest.mark.parametrize("way", WAYS)
def test_threads_get_each_their_own_object_even_where_two_share_a_uid(pacs, way):
    objects = [chest(f"study {n}", SOPInstanceUID=f"1.2.{n}") for n in range(8)]
    namesake = chest("namesake", SOPInstanceUID="1.2.0")
    objects[1:1] = [namesake] * (way != "dicomweb")  # by which Orthanc gives only one of the two
    pacs.add(*objects)
    wanted = [Reference(d.StudyInstanceUID, d.SeriesInstanceUID, d.SOPInstanceUID) for d in objects]
    with open_archive(pacs.url(way), pacs.settings(way)) as archive, ThreadPoolExecutor(6) as pool:
        for ds, copy in zip(objects, pool.map(archive.retrieve, wanted), strict=True):
            assert ds.StudyInstanceUID.encode() in copy.content
        pacs.add(namesake)
        assert [archive.has_namesake(wanted[n]) for n in (0, -1)] == [True, False]


def test_two_jobs_of_one_process_share_the_port_of_c_move(pacs):
    pacs.add(ds := chest())
    wanted = Reference(ds.StudyInstanceUID, ds.SeriesInstanceUID, ds.SOPInstanceUID)
    with open_archive(pacs.url("c-move"), pacs.settings("c-move")) as one:
        with open_archive(pacs.url("c-move"), pacs.settings("c-move")) as other:
            assert one.retrieve(wanted) == (copy := other.retrieve(wanted))
        assert one.retrieve(wanted) == copy
    socket.create_server(("127.0.0.1", pacs.move_port)).close()


def test_stores_share_one_association(pacs, monkeypatch):
    opened, associate = [], Dimse._associate
    monkeypatch.setattr(Dimse, "_associate", lambda *a: opened.append(1) or associate(*a))
    with open_archive(pacs.url("c-get"), pacs.settings()) as archive:
        for number in range(3):
            archive.store(encoded(chest("study", number)))
    assert (len(pacs.objects()), len(opened)) == (3, 1)


@pytest.mark.parametrize("since", [None, "2000-01-01"])
def test_a_large_archive_gives_its_newest_studies_after_a_few_queries(since):
    days = [f"{date.today() - timedelta(n // 4):%Y%m%d}" for n in range(6000)]
    index = Index([row(n, StudyDate=day) for n, day in enumerate(reversed(days))], cap=600)
    studies = index.archive().studies(StudySelection.of(since, None, ()))
    first = [each.listed["StudyDate"] for each in islice(studies, 28)]
    assert (first[0], index.queries <= 5) == (days[0], True)
    assert all(earlier >= later for earlier, later in pairwise(first))
