"""A nightly audit with `--since` finds an old study that has been imported since the last one."""

from datetime import date

import pytest
from in_process import without_a_model
from postgres import on_both_databases
from repair_samples import image

import sidemark
from sidemark.store.archive_scans import ArchiveScan


def old(name, **more):
    return image(name, "L", StudyDate="20150301", **more)


@pytest.fixture
def audit(db, pacs):
    """Gives the studies that the database then holds."""

    def run(way="dicomweb", **options):
        with without_a_model():
            sidemark.audit_archive(pacs.url(way), db=db, **options)
        found = {each.study_instance_uid for each in sidemark.list_findings(db)}
        return "".join(name for name in "abcn" if old(f"{name}/1").StudyInstanceUID in found)

    pacs.add(old("a/1"), image("n/1", "L", StudyDate=f"{date.today():%Y%m%d}"))
    return run


@on_both_databases
@pytest.mark.parametrize("way", ["dicomweb", "c-get"])
def test_an_import_is_found_and_what_was_always_there_is_not_taken(pacs, audit, way):
    assert audit(way, since="yesterday") == "n"
    pacs.add(old("b/1"))
    assert audit(way, since="yesterday", until="today") == "n"
    assert audit(way, since="yesterday") == "bn"
    pacs.add(old("a/2"))
    assert audit(way, since="yesterday") == "abn"


def test_a_whole_audit_is_enough_to_know_an_import_and_a_purged_study_stays_out(db, pacs, audit):
    assert audit() == "an"
    sidemark.purge(db, studies=old("a/1").StudyInstanceUID, apply=True)
    pacs.add(old("b/1"), old("c/1", Modality="MG"))
    assert audit(since="3d", modalities="CR") == "bn"


def test_other_modalities_neither_hide_an_import_nor_make_the_past_look_like_one(pacs, audit):
    assert audit(since="yesterday", modalities="DX") == ""
    pacs.add(old("b/1"))
    assert audit(since="yesterday") == "bn"


def test_an_import_that_an_interrupted_audit_listed_is_taken_by_the_next(pacs, audit, monkeypatch):
    audit(since="yesterday")
    pacs.add(old("b/1"))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(ArchiveScan, "resent_studies", interrupt)  # just after the listing
        with pytest.raises(KeyboardInterrupt):
            audit(since="yesterday")
    assert audit(since="yesterday") == "bn"
