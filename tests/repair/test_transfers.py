"""`fix` moves an image no more often than it must, and still sees what others change."""

from datetime import time, timedelta
from threading import Semaphore
from time import monotonic
from types import SimpleNamespace

import pytest
from orthanc import encoded
from repair_samples import image
from samples import L, R
from write_back_samples import Site, hands, sides

import sidemark
from sidemark.archives.dicomweb import DicomWeb
from sidemark.archives.dimse import Dimse
from sidemark.archives.protocol import UnavailableError
from sidemark.archives.remote import Archive
from sidemark.repair.originals import Originals
from sidemark.repair.writing import HaltedError
from sidemark.store.archive_scans import ArchiveScan
from sidemark.store.database import open_database
from sidemark.store.journal import batches_in_doubt

BOTH_PROTOCOLS = pytest.mark.parametrize("way", ["dicomweb", "c-get"])


def audited(pacs, db, way, objects):
    pacs.add(*objects)
    (site := Site(db, pacs.url(way), pacs.settings(way))).audit()
    return site


@BOTH_PROTOCOLS
def test_an_image_is_fetched_to_plan_before_the_store_and_after_it(pacs, db, monkeypatch, way):
    site, fetched, retrieve = audited(pacs, db, way, hands()), [], Archive.retrieve
    monkeypatch.setattr(
        Archive, "retrieve", lambda a, i: fetched.append(i.sop_uid) or retrieve(a, i)
    )
    assert site.fix() == ["fixed"] * 3
    assert sorted(fetched) == sorted([ds.SOPInstanceUID for ds in hands()] * 3)


def with_new_pixels():
    newer = image("a/1", L)
    newer.PixelData = bytes(255 - each for each in newer.PixelData)
    return newer


@BOTH_PROTOCOLS
@pytest.mark.parametrize("newer", [image("a/1", L, PatientName="MERGED"), with_new_pixels()])
def test_a_change_just_before_the_store_is_not_overwritten(pacs, db, monkeypatch, way, newer):
    site, keep = audited(pacs, db, way, [image("a/1", L)]), Originals.keep
    monkeypatch.setattr(Originals, "keep", lambda *a: (keep(*a), pacs.add(newer)))
    assert site.fix() == ["failed"]
    assert "someone else" in site.outcomes[0].reason
    assert list(pacs.objects().values()) == [encoded(newer)]


@pytest.mark.parametrize("wait", ["an outage", "the hours"])
@pytest.mark.parametrize("changed", [True, False])
def test_a_store_that_had_to_wait_looks_again(pacs, db, monkeypatch, wait, changed):
    site, closed = audited(pacs, db, "dicomweb", [image("a/1", L)]), []
    hours = SimpleNamespace(start=time(22), wait=lambda _: closed and closed.pop())
    site.connection_options["settings"] = pacs.settings(retries=1, hours=hours)
    meanwhile = SimpleNamespace(monotonic=monotonic, time=monotonic)
    meanwhile.sleep = lambda _: changed and pacs.add(with_new_pixels())
    monkeypatch.setattr("sidemark.archives.queries.time", meanwhile)
    store, send = Archive.store, DicomWeb.store

    def at_dawn(*arguments):
        closed.extend([timedelta(hours=16)] * 2)
        store(*arguments)

    def fail_once(*_):
        monkeypatch.setattr(DicomWeb, "store", send)
        raise UnavailableError("it is down")

    monkeypatch.setattr(
        *((Archive, "store", at_dawn) if wait == "the hours" else (DicomWeb, "store", fail_once))
    )
    assert site.fix() == ["failed" if changed else "fixed"]
    assert (list(pacs.objects().values()) == [encoded(with_new_pixels())]) == changed


def five_studies(pacs, db):
    site = audited(pacs, db, "dicomweb", [image(f"{n}/1", (L, R)[n % 2]) for n in range(5)])
    return site, pacs.objects()


def test_the_next_study_is_made_ready_during_a_store_but_stored_after_it(pacs, db, monkeypatch):
    (site, before), keep, store = five_studies(pacs, db), Originals.keep, Archive.store
    kept, stores = Semaphore(0), []

    def once_the_next_is_kept(archive, content, *more):
        stores.append(content)
        if len(stores) == 2:
            assert all(kept.acquire(timeout=60) for _ in range(3))
            assert len(stores) == 2
        store(archive, content, *more)

    monkeypatch.setattr(Originals, "keep", lambda *a: (keep(*a), kept.release()))
    monkeypatch.setattr(Archive, "store", once_the_next_is_kept)
    assert site.fix() == ["fixed"] * 5
    assert sorted(stores) == sorted(pacs.objects().values())
    assert (site.undo(), pacs.objects()) == (["restored"] * 5, before)


def test_an_image_altered_in_mid_run_is_the_last_to_be_sent(pacs, db, monkeypatch):
    (site, before), store, stores = five_studies(pacs, db), Archive.store, []

    def altering_the_third(archive, content, *more):
        stores.append(content)
        store(archive, content[:-1] + b"\x5a" if len(stores) == 3 else content, *more)

    monkeypatch.setattr(Archive, "store", altering_the_third)
    with pytest.raises(HaltedError, match="does not give back"):
        site.fix()
    assert [each.result for each in site.outcomes] == ["fixed", "fixed", "failed"]
    assert sum(content != before[uid] for uid, content in pacs.objects().items()) == 2
    with open_database(db) as connection:
        assert batches_in_doubt(connection) == []
    assert site.fix() == ["fixed"] * 3


def test_a_fix_by_dimse_leaves_one_of_orthancs_four_associations_free(pacs, db, monkeypatch):
    views = [image(f"{n}/{view}", (L, R)[n % 2]) for n in range(3) for view in (1, 2)]
    site, opened, associate = audited(pacs, db, "c-get", views), [], Dimse._associate
    monkeypatch.setattr(Dimse, "_associate", lambda *a: opened.append(1) or associate(*a))
    assert site.fix() == ["fixed"] * 6
    assert len(opened) <= 3


def test_a_uid_that_an_unfinished_audit_has_yet_to_meet_again_is_not_written(pacs, db):
    site = audited(pacs, db, "c-get", [first := image("a/1", L), image("b/1", R)])
    sidemark.hold_station(first.StationName, by="QA", db=db)
    sidemark.clear_station(first.StationName, by="QA", db=db)
    pacs.add(image("older/1", R, SOPInstanceUID=first.SOPInstanceUID))
    with open_database(db, write=True) as connection:
        ArchiveScan(connection, site.url, "by hand")
        connection.commit()
    assert site.fix() == ["fixed", "left_alone"]
    assert any("has its SOP Instance UID" in each.reason for each in site.outcomes)


@BOTH_PROTOCOLS
def test_the_newest_study_is_fixed_while_the_audit_runs(pacs, db, monkeypatch, way):
    monkeypatch.setattr("sidemark.audit.interim._SHORTEST_PAUSE", 0)
    monkeypatch.setattr("sidemark.audit.interim._LONGEST_PAUSE", 0)
    pacs.add(*(image(f"{day}/1", L, StudyDate=f"2024030{day}") for day in range(1, 10)))
    site, fixed = Site(db, pacs.url(way), pacs.settings(way, connections=1)), []

    def meanwhile(step, done, total):
        if step == "Studies" and not fixed and list(sidemark.list_proposals(db)):
            assert site.fix() == []  # so few studies cannot rule out a fixed letter
            sidemark.approve_proposals(everything=True, by="QA", db=db)
            fixed.extend(site.fix())

    verdicts = site.audit(progress=meanwhile)
    written = [name for name, side in sides(pacs.objects()).items() if any(side)]
    assert 0 < len(written) == fixed.count("fixed") == verdicts.count("ok") < 9
    assert min(written) > "4"
