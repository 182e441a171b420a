"""A study with no limb is not retrieved, and the findings are those of the whole objects."""

import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from archive_samples import chest
from in_process import without_a_model
from orthanc import Orthanc, _loopback_only, encoded, free_ports
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag
from pydicom.tag import Tag
from repair_samples import evidence_of, image
from samples import L, R, write

import sidemark
from sidemark.archives.headers import KEYWORDS
from sidemark.archives.remote import Archive
from sidemark.archives.settings import ArchiveSettings
from sidemark.dicom import attributes, facts
from sidemark.laterality.evidence import FileEvidence

BOTH_PROTOCOLS = pytest.mark.parametrize("way", ["dicomweb", "c-get"])


@pytest.fixture(autouse=True)
def retrieved(monkeypatch):
    """The SOP Instance UIDs that were retrieved."""
    uids, retrieve = [], Archive.retrieve
    monkeypatch.setattr(Archive, "retrieve", lambda a, i: uids.append(i.sop_uid) or retrieve(a, i))
    with without_a_model():
        yield uids


def audit(server, way, db, **options):
    return sidemark.audit_archive(server.url(way), settings=server.settings(way), db=db, **options)


def lines(db):
    found = sidemark.list_findings(db)
    return {e.sop_instance_uid: e.as_json() | {"path": "", "location": ""} for e in found}


def as_a_folder(objects, folder):
    for number, ds in enumerate(objects):
        write(ds, folder / str(number))
    sidemark.audit_folder(folder, db=folder.with_suffix(".db"))
    return lines(folder.with_suffix(".db"))


def uids(*objects):
    return sorted(ds.SOPInstanceUID for ds in objects)


def item(**attributes):
    (ds := Dataset()).update(attributes)
    return ds


def beside(limb, number, **attributes):
    return chest(
        f"by {limb.StudyInstanceUID}", number, StudyInstanceUID=limb.StudyInstanceUID, **attributes
    )


@BOTH_PROTOCOLS
def test_only_studies_with_no_limb_are_passed_over(pacs, db, archive, retrieved, way):
    code = item(CodeValue="X1", CodingSchemeDesignator="L", CodeMeaning="XR WRIST LEFT")
    order = item(ScheduledProtocolCodeSequence=[code], RequestedProcedureID="1")
    passed = [
        chest("two views", 1, ImageLaterality="U"),
        chest("two views", 2, Laterality="R", StationName="ROOM 2"),
        chest("spine", BodyPartExamined="LSPINE", RequestAttributesSequence=[item(StudyID="1")]),
    ]
    needed = [
        objected := image("mixed/1", L, SpecificCharacterSet="ISO_IR 192", ProtocolName="Höhe"),
        beside(objected, 1, ImageComments="wrist marker wrong, is right " + "x " * 200),
        chest("ordered as a limb", RequestAttributesSequence=[order]),
        chest("no part", BodyPartExamined=""),
        chest("one series", 1),
        chest("one series", 2, BodyPartExamined="HAND"),
    ]
    pacs.add(*passed, *needed)
    audit(pacs, way, db)
    assert sorted(retrieved) == uids(*needed)
    assert lines(db) == as_a_folder(passed + needed, archive)
    assert not lines(db)[objected.SOPInstanceUID]["automatic"]
    assert audit(pacs, way, db).examined == 0
    assert len(retrieved) == len(needed)


def test_a_chest_is_retrieved_once_a_limb_joins_its_study(pacs, db, archive, retrieved):
    limbs = [image(f"{name}/1", L) for name in ("here", "in a folder")]
    chests = [beside(limb, n, ImageComments="right wrist") for n, limb in enumerate(limbs)]
    pacs.add(*chests)
    audit(pacs, "dicomweb", db)
    write(limbs[1], archive / "limb")
    assert (retrieved, sidemark.audit_folder(archive, db=db).totals.counts.automatic) == ([], 0)
    pacs.add(limbs[0])
    audit(pacs, "dicomweb", db)
    assert sorted(retrieved) == uids(limbs[0], *chests)
    assert all("Image Comments" in lines(db)[limb.SOPInstanceUID]["reason"] for limb in limbs)


def test_a_chest_that_the_ris_ordered_as_a_limb_is_read_whole(pacs, db, tmp_path, monkeypatch):
    def with_pixels(_, file, **options):
        return FileEvidence(evidence_of(file[1]))

    monkeypatch.setattr("sidemark.findings.ordered_limbs.examine", with_pixels)
    pacs.add(chest(AccessionNumber="A1", DetectorDescription="L"))
    assert audit(pacs, "dicomweb", db).totals.counts.not_applicable == 1
    (orders := tmp_path / "orders.csv").write_text("accession_number,description\nA1,XR HAND LEFT")
    assert audit(pacs, "dicomweb", db, orders=orders).totals.counts.to_confirm == 1
    (proposal,) = sidemark.list_proposals(db)
    assert not proposal.case.evidence.outdated


@pytest.mark.parametrize("others", [0, 6])
def test_letters_that_c_find_loses_are_noticed(pacs, db, archive, retrieved, others):
    """Orthanc answers in Latin-1, and drops what that cannot hold."""
    polish = {"SpecificCharacterSet": "ISO_IR 192", "StudyDescription": "RTG ŁOKIEĆ"}
    objects = [chest("elbow", **polish), *(chest(f"other {n}") for n in range(others))]
    objects += [image("limb/1", L, StudyDate="20200101", **polish)] * bool(others)
    pacs.add(*objects)
    audit(pacs, "c-get", db)
    assert sorted(retrieved) == uids(*objects)
    assert lines(db) == as_a_folder(objects, archive)


def test_an_archive_that_answers_from_its_index_has_everything_retrieved(db, tmp_path, retrieved):
    index_only = {"Enable": True, "SeriesMetadata": "MainDicomTags"}
    with Orthanc(tmp_path, StorageAccessOnFind="Never", DicomWeb=index_only) as server:
        server.add(*(objects := [chest("one"), chest("two")]))
        for way in ("dicomweb", "c-get"):
            audit(server, way, tmp_path / f"{way}.db")
    assert sorted(retrieved) == uids(*objects, *objects)


@BOTH_PROTOCOLS
def test_only_missing_leaves_out_new_studies_whose_limbs_have_sides(pacs, db, retrieved, way):
    sided = [image("a/1", L, Laterality="R"), with_chest := image("b/1", L, ImageLaterality="L")]
    lacking = [image("c/1", R, Laterality="R"), image("c/2", R), image("d/1", ImageLaterality="U")]
    pacs.add(*sided, beside(with_chest, 1), *lacking)
    result = audit(pacs, way, db, only_missing=True)
    assert (result.with_sides, result.examined, result.totals.unfinished) == (2, 3, 0)
    assert sorted(retrieved) == sorted(lines(db)) == uids(*lacking)

    lacking[1].Laterality = "R"
    pacs.add(lacking[1])
    audit(pacs, way, db, only_missing=True)
    assert lines(db)[lacking[1].SOPInstanceUID]["verdict"] == "ok"
    assert audit(pacs, way, db).totals.counts.conflicts == 1


def test_every_attribute_that_bears_on_a_finding_is_asked_for(monkeypatch):
    asked = set()

    monkeypatch.setattr(
        attributes, "_tag", lambda key: asked.add(keyword_for_tag(Tag(key))) or Tag(key)
    )

    class Watched(Dataset):
        def __contains__(self, key):
            asked.add(keyword_for_tag(Tag(key)))
            return super().__contains__(key)

    (capture := Watched()).SOPClassUID = "1.2.840.10008.5.1.4.1.1.7"
    for of_limbs_and_notes in (
        "header_remarks",
        "written_unattended",
        "was_filled",
        "rejected_uids",
    ):
        monkeypatch.setattr(facts, of_limbs_and_notes, lambda _: ())
    facts.header_facts(capture)
    assert len(asked) > 30
    assert asked <= {*KEYWORDS, "MediaStorageSOPInstanceUID"}  # of the file meta information


@contextmanager
def dcmqrscp(folder, objects, move_port, most):
    """Gives the URL of DCMTK's archive, which takes only so many associations at once."""
    if not shutil.which("dcmqrscp"):
        pytest.skip("needs the Debian package dcmtk")
    (port,) = free_ports(1)
    (folder / "qr.cfg").write_text(
        f"NetworkTCPPort = {port}\nMaxPDUSize = 16384\nMaxAssociations = {most}\n"
        f"HostTable BEGIN\nus = (SIDEMARK, 127.0.0.1, {move_port})\nHostTable END\n"
        "VendorTable BEGIN\nVendorTable END\n"
        f"AETable BEGIN\nQR {folder} RW (100, 100mb) ANY\nAETable END\n"
    )
    paths = [folder / str(number) for number in range(len(objects))]
    for path, ds in zip(paths, objects, strict=True):
        path.write_bytes(encoded(ds))
    subprocess.run([shutil.which("dcmqridx"), folder, *paths], check=True)
    command = [shutil.which("dcmqrscp"), "-c", folder / "qr.cfg"]
    environment = {"LD_PRELOAD": _loopback_only()[1], "TCP_NODELAY": "1"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while f":{port:04X} " not in Path("/proc/net/tcp").read_text():
                with suppress(subprocess.TimeoutExpired):
                    pytest.fail(f"dcmqrscp ended with {server.wait(0.02)}")
            yield f"dicom://QR@127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.mark.parametrize("moving", [False, True])
def test_dcmtks_archive_with_room_for_two_associations_gives_the_same(db, tmp_path, moving):
    objects = [image(f"{n}/1", (L, R)[n % 2]) for n in range(5)] + [chest("chest")]
    (port,), folder = free_ports(1), tmp_path / "qr"
    folder.mkdir()
    with dcmqrscp(folder, objects, port, most=2) as url:
        settings = ArchiveSettings(move_port=port if moving else None, retries=0)
        sidemark.audit_archive(url, settings=settings, db=db)
    assert lines(db) == as_a_folder(objects, tmp_path / "export")
