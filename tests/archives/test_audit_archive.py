"""Audits of a real Orthanc, by each protocol."""

import json
from dataclasses import replace

import pytest
from archive_samples import chest
from in_process import InProcessWorkers, without_a_model
from orthanc import WAYS, Orthanc, encoded, free_ports
from pydicom import Dataset, uid
from repair_samples import image
from samples import L, radiograph

import sidemark
from sidemark.archives.protocol import ArchiveError, RefusedError, UnavailableError
from sidemark.archives.remote import Archive, open_archive
from sidemark.audit.archive import audit_archive, take_in
from sidemark.demo.archive import left_leg, right_leg, trimmed, unmarked_leg
from sidemark.findings.examine import ReaderSettings
from sidemark.store.database import open_database

BOTH_PROTOCOLS = pytest.mark.parametrize("way", ["dicomweb", "c-get"])


def audit(server, db, way="dicomweb", **options):
    return audit_archive(
        server.url(way), settings=server.settings(way), db=db, workers=1, **options
    )


def findings(db):
    return {each.sop_instance_uid: each for each in sidemark.list_findings(db)}


def state_over(image, words):
    state = chest("state", StudyInstanceUID=image.StudyInstanceUID, Modality="PR")
    state.SOPClassUID = uid.GrayscaleSoftcopyPresentationStateStorage
    annotation, text, reference = Dataset(), Dataset(), Dataset()
    text.UnformattedTextValue = words
    reference.ReferencedSOPInstanceUID = image.SOPInstanceUID
    annotation.TextObjectSequence, annotation.ReferencedImageSequence = [text], [reference]
    state.GraphicAnnotationSequence = [annotation]
    return state


def test_findings_equal_those_of_the_same_files_in_a_folder(pacs, archive, db, tmp_path):
    annotated = radiograph(unmarked_leg(), "annotated")
    objects = [
        radiograph(trimmed(right_leg()), "missing"),
        radiograph(left_leg(), "wrong", Laterality="R"),
        radiograph(left_leg(), "damaged", Rows=9999),
        annotated,
        state_over(annotated, "LEFT"),
        chest("ct", SOPClassUID=uid.CTImageStorage, Modality="CT", StudyDescription="LEFT KNEE"),
    ]
    for number, ds in enumerate(objects):
        (archive / str(number)).write_bytes(encoded(ds))
    pacs.add(*objects)

    def lines(db):
        return {
            key: each.as_json() | {"path": "", "location": ""} for key, each in findings(db).items()
        }

    sidemark.audit_folder(archive, db=db, workers=1)
    assert {each["verdict"] for each in lines(db).values()} >= {"missing", "conflict", "unreadable"}
    for way in WAYS:
        report = tmp_path / f"{way}.html"
        audit(pacs, tmp_path / f"{way}.db", way, report=report)
        assert lines(tmp_path / f"{way}.db") == lines(db)
        assert "data:image/jpeg" in report.read_text()
        assert b"SECRET" not in (tmp_path / f"{way}.db").read_bytes()


@BOTH_PROTOCOLS
def test_a_repeat_fetches_only_what_changed(pacs, db, way):
    kept, edited, removed, alone = (*(chest("three", n) for n in range(3)), chest("alone"))
    pacs.add(kept, edited, removed, alone)
    assert [audit(pacs, db, way).examined for _ in range(2)] == [4, 0]
    edited.ImageLaterality = "L"
    pacs.add(edited)
    pacs.remove(removed.SOPInstanceUID)
    pacs.remove(alone.SOPInstanceUID)
    assert audit(pacs, db, way, since="2024-01-01").examined == 1
    recorded = {key: each.recorded for key, each in findings(db).items()}
    assert recorded == {kept.SOPInstanceUID: None, edited.SOPInstanceUID: "L"}


def test_an_archive_that_hides_sides_from_queries_is_read_again(db, tmp_path):
    leg = radiograph(trimmed(right_leg()))
    settings = {"StorageAccessOnFind": "Never", "OverwriteInstances": True}
    with Orthanc(tmp_path / "orthanc", **settings) as server:
        server.add(leg, chest("chest"))
        audit(server, db, "c-get")
        leg.Laterality = "L"
        server.add(leg)
        assert audit(server, db, "c-get").examined == 1
    assert findings(db)[leg.SOPInstanceUID].verdict == "conflict"


@BOTH_PROTOCOLS
def test_a_filter_takes_whole_studies_and_keeps_earlier_findings(pacs, db, way):
    march = chest("march"), chest("march", 2, Modality="DX", SeriesInstanceUID="1.2.3")
    april, other = chest("april", StudyDate="20240401"), chest("other", Modality="DX")
    pacs.add(*march, state := state_over(march[0], "L"), april, other)
    audit(pacs, db, way, until="2024-03-31", modalities="cr")
    assert findings(db).keys() == {each.SOPInstanceUID for each in (*march, state)}
    result = audit(pacs, db, way, since="2024-04-01")
    assert (result.examined, result.totals.counts.files) == (1, 4)


def test_other_kinds_of_image_are_not_retrieved(pacs, db, monkeypatch):
    pacs.add(chest(SOPClassUID=uid.MRImageStorage, Modality="MR"))
    monkeypatch.delattr(Archive, "retrieve")
    assert audit(pacs, db).totals.counts.not_applicable == 1


@BOTH_PROTOCOLS
def test_an_archive_dies_and_the_newest_studies_have_findings_until_the_next_run(pacs, db, way):
    pacs.add(*(chest(f"study {n}", StudyDate=f"202403{n * 7 % 12 + 1:02}") for n in range(12)))

    def kill_at_the_third(step, done, total):
        if (step, done) == ("Studies", 3):
            pacs.kill()

    try:
        with pytest.raises(UnavailableError, match="will carry on"):
            settings = pacs.settings(way, connections=1)
            audit_archive(pacs.url(way), settings=settings, db=db, progress=kill_at_the_third)
    finally:
        pacs.restart()
    days = sorted(each.study_date for each in findings(db).values())
    assert len(days) >= 3 and days[0] >= "2024-03-07"
    (extent,) = sidemark.export_findings(db).under_way
    assert (extent.done, extent.reached in days) == (len(days), True)
    result = audit(pacs, db, way)
    assert (result.examined, result.totals.counts.not_applicable) == (12 - len(days), 12)
    assert result.totals.under_way == ()


def test_a_study_left_half_read_has_no_findings_until_it_is_whole(pacs, db, monkeypatch):
    hands = [image(f"half/{n}", L, StudyDate="20240301") for n in range(5)]
    pacs.add(*hands[:2], chest("later", StudyDate="20250101"))
    retrieve = Archive.retrieve

    def all_but_the_last(archive, instance):
        if instance.sop_uid == hands[-1].SOPInstanceUID:
            raise KeyboardInterrupt
        return retrieve(archive, instance)

    with without_a_model():
        assert audit(pacs, db, until="2024-12-31").totals.counts.automatic == 2
        pacs.add(*hands[2:])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Archive, "retrieve", all_but_the_last)
            audit(pacs, db, until="2024-12-31")
        assert findings(db) == {}
        totals = audit(pacs, db, since="2025-01-01").totals
        assert (totals.counts.files, totals.unfinished, len(totals.under_way)) == (1, 5, 1)
        totals = audit(pacs, db).totals
    assert (totals.counts.automatic, totals.unfinished, totals.under_way) == (5, 0, ())


def test_a_study_that_was_listed_long_ago_is_taken_as_it_is_now(pacs, db, monkeypatch):
    pacs.add(kept := chest("shrinks", 1), *(gone := [chest("shrinks", 2), chest("goes")]))
    monkeypatch.setattr("sidemark.audit.backlog._FRESH_SECONDS", -1)
    studies = Archive.studies

    def listed_and_then_changed(*arguments, **options):
        listed = list(studies(*arguments, **options))
        for ds in gone:
            pacs.remove(ds.SOPInstanceUID)
        return listed

    monkeypatch.setattr(Archive, "studies", listed_and_then_changed)
    assert (audit(pacs, db).totals.partial_studies, [*findings(db)]) == (0, [kept.SOPInstanceUID])


def test_named_studies_are_taken_in_without_an_audit(pacs, db):
    pacs.add(named := image("a/1", L), image("b/1", L))
    with (
        without_a_model(),
        open_database(db, write=True, create=True) as connection,
        open_archive(pacs.url()) as archive,
    ):
        reader = ReaderSettings.of(None, "L/R", None)
        take_in(connection, archive, [named.StudyInstanceUID], InProcessWorkers(), reader)
    assert {key: each.automatic for key, each in findings(db).items()} == {
        named.SOPInstanceUID: True
    }
    assert sidemark.export_findings(db).under_way == ()


@pytest.mark.parametrize("error", [RefusedError, UnavailableError])
def test_an_object_that_cannot_be_had_is_unreadable_and_is_tried_again(
    pacs, db, monkeypatch, error
):
    pacs.add(bad := image("bad/1", L), image("good/1", L))
    retrieve = Archive.retrieve

    def all_but_one(archive, instance, **options):
        if instance.sop_uid == bad.SOPInstanceUID:
            raise error("the archive lost it")
        return retrieve(archive, instance, **options)

    with monkeypatch.context() as patch, without_a_model():
        patch.setattr(Archive, "retrieve", all_but_one)
        assert audit(pacs, db).totals.counts.automatic == 1
    assert "the archive lost it" in findings(db)[bad.SOPInstanceUID].reason
    with without_a_model():
        result = audit(pacs, db)
    assert (result.examined, result.totals.counts.automatic) == (1, 2)


def test_a_wrong_move_port_stops_the_audit_and_is_named(pacs, db, monkeypatch):
    monkeypatch.setattr("sidemark.audit.intake._FAILURES_IN_A_ROW", 2)
    pacs.add(image("one/1"), image("two/1"))
    settings = replace(pacs.settings(), move_port=free_ports(1)[0])
    with pytest.raises(ArchiveError, match=r"in a row failed.* must know SIDEMARK as port"):
        audit_archive(pacs.url("c-move"), settings=settings, db=db)


def test_the_commands_work_on_an_archive(pacs, cli, tmp_path):
    pacs.add(wrong := radiograph(left_leg(), Laterality="R"))
    url = pacs.url("c-move")
    done = cli("audit", url, "--json", "--move-port", pacs.move_port, "--modality", "CR,DX")
    (line,) = map(json.loads, done.stdout.splitlines())
    assert (line["verdict"], line["path"]) == ("conflict", line["location"])
    assert line["path"].startswith(f"{url}/studies/{wrong.StudyInstanceUID}/series/")
    assert f"sidemark export {url} --report report.html --move-port" in done.stderr
    assert "1.2.826" not in done.stderr
    assert [station.name for station in sidemark.list_stations(tmp_path / "sidemark.db")] == [
        "ROOM 1"
    ]

    report = tmp_path / "report.html"
    cli("export", url, "--report", report, "--csv", "all.csv", "--move-port", pacs.move_port)
    assert "data:image/jpeg" in report.read_text()
    assert line["location"] in (tmp_path / "all.csv").read_text()

    pacs.add(radiograph(right_leg(), Laterality="R"))
    sidemark.export_findings(tmp_path / "sidemark.db", report=report)
    assert "has changed since it was audited" in report.read_text()
