"""Write-back under a new UID, to archives that do and do not honour rejection notes."""

from io import BytesIO
from itertools import count

import pytest
from iocm_archive import iocm_archive
from orthanc import encoded
from postgres import on_both_databases
from pydicom import Dataset, dcmread, uid
from repair_samples import complaints, image, killed, needs_validators
from samples import L
from sqlalchemy import Connection
from typer.testing import CliRunner
from write_back_samples import FIXED, Site, as_folder, hands, sides

import sidemark
from sidemark.archives.protocol import ArchiveError
from sidemark.archives.remote import Archive
from sidemark.cli import app
from sidemark.errors import StoreError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def server():
    with iocm_archive() as server:
        yield server


def audited(server, db, *objects):
    server.add(*objects or hands())
    site = Site(db, server.url())
    site.audit()
    return site


@needs_validators
def test_each_image_is_replaced_and_its_original_rejected(server, db, tmp_path):
    objects = hands()
    objects[2].update({"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Иванов^Иван"})
    site, before = audited(server, db, *objects), dict(server.shown)
    plan = CliRunner().invoke(app, ["fix", site.url, "--new-uid", "--db", str(db)])
    assert "Undo will be impossible" in plan.stdout.splitlines()[0]
    assert {each.undo for each in site.plan(new_uid=True)} == {"impossible"}

    assert site.fix(new_uid=True) == ["fixed"] * 3
    assert (sides(server.shown), server.rejected) == (FIXED, before)
    for outcome in site.outcomes:
        new = dcmread(BytesIO(server.shown[outcome.output.rpartition("/")[2]]))
        assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID
        (old,) = new.OriginalAttributesSequence[0].ModifiedAttributesSequence
        assert old.SOPInstanceUID == outcome.sop_instance_uid
        assert new.PixelData == dcmread(BytesIO(before[old.SOPInstanceUID])).PixelData
    said = [
        complaints(as_folder(v, tmp_path / k)) for k, v in {"o": before, "n": server.shown}.items()
    ]
    assert {line for _, line in said[1]} <= {line for _, line in said[0]}
    assert (
        complaints(as_folder(dict(zip("abc", server.notes, strict=True)), tmp_path / "k")) == set()
    )
    assert "Иванов^Иван" in [dcmread(BytesIO(note)).PatientName for note in server.notes]

    assert site.fix(new_uid=True) == []
    assert site.audit() == ["ok"] * 3
    with pytest.raises(StoreError, match="cannot be undone"):
        site.undo()
    assert site.undo(study=objects[2].StudyInstanceUID) == ["failed"]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_an_image_that_another_object_refers_to_keeps_its_uid(server, db, syntax):
    marked, free = image("a/1", L), image("a/2", L, series=2)
    marked.SOPInstanceUID, free.SOPInstanceUID = "1.2.34", "1.2.3"
    report, reference = image("a/3", series=3, Modality="SR"), Dataset()
    del report.PixelData
    report.SOPClassUID, report.file_meta.TransferSyntaxUID = uid.BasicTextSRStorage, syntax
    reference.ReferencedSOPInstanceUID = marked.SOPInstanceUID
    report.SoftcopyVOILUTSequence = [Dataset()]
    report.SoftcopyVOILUTSequence[0].ReferencedImageSequence = [reference]
    report.RequestedProcedureDescription = "XR"  # its tag follows the UID, and starts with a "2"
    site = audited(server, db, marked, free, report)
    assert site.fix(new_uid=True) == ["fixed", "left_alone"]
    assert list(server.rejected) == [free.SOPInstanceUID]


@on_both_databases
def test_a_rejection_follows_an_image_to_its_new_uid(server, db):
    site = audited(server, db, *hands()[:2])
    sidemark.reject_proposals(hands()[1].SOPInstanceUID, by="QA", db=db)
    assert site.fix(new_uid=True) == ["fixed"] * 2
    site.audit()
    assert site.fix(new_uid=True) == []
    assert sides(server.shown) == {"a/1": (None, "L"), "a/2": (None, "")}


def test_a_fix_killed_at_any_step_is_finished_without_a_duplicate(server, tmp_path):
    for step in count():
        server.shown, server.rejected = {}, {}
        site = audited(server, tmp_path / f"{step}.db", *hands()[:2])
        steps = ((Archive, "store"), (Connection, "commit"))
        cut_short = killed(lambda site=site: site.fix(new_uid=True), step, steps)
        shown = {dcmread(BytesIO(each)).DerivationDescription for each in server.shown.values()}
        assert shown == {"a/1", "a/2"}
        if step % 2:
            site.audit()
        assert set(site.fix(new_uid=True)) <= {"fixed"}
        assert sides(server.shown) == {"a/1": (None, "L"), "a/2": (None, "L")}
        assert site.audit() == ["ok"] * 2
        if not cut_short:
            break
    assert step > 6


def test_the_original_is_not_rejected_unless_its_replacement_came_back_whole(server, db):
    site, take = audited(server, db), server.take

    def take_damaged(content):
        ds = dcmread(BytesIO(content))
        ds.PixelData = bytes(len(ds.PixelData))
        return take(encoded(ds))

    server.take = take_damaged
    for _ in range(2):
        with pytest.raises(ArchiveError, match="the original was not rejected"):
            site.fix(new_uid=True)
        assert (len(server.shown), server.rejected) == (4, {})


@pytest.mark.parametrize("way", ["dicomweb", "c-get"])
def test_orthanc_is_found_out_at_the_first_image_and_gets_no_second(pacs, db, way):
    pacs.add(*hands())
    site, before = Site(db, pacs.url(way), pacs.settings(way)), pacs.objects()
    for _ in range(2):
        site.audit()
        with pytest.raises(ArchiveError, match="does not honour IOCM") as stop:
            site.fix(new_uid=True)
        assert {each.result for each in site.outcomes} == {"failed"}
        assert before.items() < pacs.objects().items()
        copy, note = pacs.objects().keys() - before.keys()
    for extra in (copy, note):
        assert extra in str(stop.value)
        pacs.remove(extra)
    site.audit()
    assert site.fix() == ["fixed"] * 3
    assert sides(pacs.objects()) == FIXED


@pytest.mark.parametrize("options", [{"new_uid": True}, {}])
@pytest.mark.parametrize("status", [409, 500])
def test_a_store_that_is_answered_with_an_error_counts_if_it_shows(server, db, status, options):
    site, take = audited(server, db), server.take
    server.take = lambda content: take(content) and status
    assert site.fix(**options) == ["fixed"] * 3
    assert sides(server.shown) == FIXED
