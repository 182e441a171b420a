"""The self-test of every audit, and the page that reports it to a committee."""

import pytest
from postgres import on_both_databases
from samples import L, R, limb, marker, sample_of, store

import sidemark
from sidemark.laterality.approval import error_bound
from sidemark.laterality.findings import Route
from sidemark.laterality.site import Dimension
from sidemark.laterality.witnesses import Doubt


def studies(count, station="ROOM1", *, wrong=0, views=1, name="", **header):
    """Left and right in turn. The first `wrong` record the other side than their marker's."""
    found = {}
    for number in range(count):
        side, study = (L, R)[number % 2], f"{station}{name}-{number}"
        recorded = side.other if number < wrong else side
        for view in range(views):
            image = limb(side, recorded=recorded, study=study, station=station, **header)
            found[f"{study}-{view}"] = image
    return found


def missing(station):
    return {f"{station}-missing": limb(L, study=f"{station}-missing", station=station)}


def automatic(db):
    return {each.station for each in sidemark.list_findings(db) if each.automatic}


@on_both_databases
def test_the_bound_counts_a_studys_images_once(db, archive):
    store(db, archive, studies(30, views=3, wrong=1, study_date="2024-05-01"))
    test = sidemark.self_test(db)
    assert (test.overall.images, test.overall.studies, test.overall.undecided) == (90, 30, 1)
    assert test.overall.bound == pytest.approx(0.1486, abs=1e-4)
    assert {dimension: list(groups) for dimension, groups in test.by.items()} == {
        Dimension.ROUTE: [Route.SURE_MARKER],
        Dimension.STATION: ["ROOM1"],
        Dimension.BODY_PART: ["HAND"],
        Dimension.MONTH: ["2024-05"],
    }


def test_the_bound_of_a_large_archive_is_quick_and_right():
    assert error_bound(20_000, 2_000_000) == pytest.approx(0.010116, abs=2e-6)


def test_a_siblings_recorded_side_is_hidden_too(db, archive):
    unsure = marker(L, doubt=Doubt.LOW_CONFIDENCE)
    store(db, archive, {"a": limb(unsure, recorded=L), "b": limb(recorded=L)})
    test = sidemark.self_test(db)
    assert (test.recorded, test.overall.studies) == (2, 0)


@on_both_databases
def test_a_failing_station_stops_until_people_find_its_headers_wrong(db, archive):
    found = studies(20, wrong=8) | studies(20, "ROOM2") | missing("ROOM1") | missing("ROOM2")
    store(db, archive, found)
    assert sidemark.self_test(db).failed == ((Dimension.STATION, "ROOM1"),)
    assert sidemark.self_test(db).overall.agreeing == 20
    assert automatic(db) == {"ROOM2"}

    conflicts = [each.path for each in sidemark.list_findings(db) if each.verdict == "conflict"]
    sidemark.approve_proposals(*conflicts, by="A", reason="the wrong button", db=db)
    store(db, archive, found)
    assert sidemark.self_test(db).overall.agreeing == 40
    assert automatic(db) == {"ROOM1", "ROOM2"}


def test_markers_that_people_find_wrong_stop_the_next_fix(db, archive):
    store(db, archive, studies(20, wrong=2) | missing("ROOM1"))
    assert automatic(db) == {"ROOM1"}
    conflicts = [each.path for each in sidemark.list_findings(db) if each.verdict == "conflict"]
    sidemark.reject_proposals(*conflicts, by="A", reason="the marker is wrong", db=db)
    assert sidemark.self_test(db).by[Dimension.STATION]["ROOM1"].wrong == 2
    (archive / "ROOM1-missing").touch()
    assert sidemark.apply_fix(db, in_place=True).run is None
    sidemark.learn(db)
    assert automatic(db) == set()


def test_a_long_record_does_not_hide_a_recent_fault(db, archive):
    found = missing("ROOM1") | studies(12, wrong=6, name="new", study_date="2024-12-01")
    for month in range(1, 7):
        found |= studies(40, name=str(month), study_date=f"2023-{month:02}-01")
    found |= studies(2, name="a", study_date="2024-10-01")
    store(db, archive, found | studies(2, name="b", study_date="2024-11-01"))
    assert not sidemark.self_test(db).by[Dimension.STATION]["ROOM1"].fails
    assert automatic(db) == set()


def test_a_header_that_is_no_independent_check_is_left_out_and_named(db, archive, tmp_path):
    found = studies(4) | studies(6, name="own", filled=True) | missing("FIXED")
    for number in range(12):
        study = f"fixed {number}"
        found[study] = limb((L, R)[number % 2], recorded=L, study=study, station="FIXED")
    found["typed"] = limb(marker(L, typed=True), recorded=L, study="typed")
    store(db, archive, found)
    test = sidemark.self_test(db)
    assert (test.constant_stations, test.written_by_sidemark, test.failed) == (("FIXED",), 6, ())
    assert (test.overall.studies, test.untyped.studies) == (5, 4)
    sidemark.write_committee_page(tmp_path / "page.html", db)
    page = (tmp_path / "page.html").read_text()
    for words in ("FIXED records the same side", "Sidemark itself wrote", "letter looks typed"):
        assert words in page


def test_the_committees_page_counts_routes_and_causes_and_names_no_patient(
    db, archive, tmp_path, browser
):
    unsure, secret = marker(L, doubt=Doubt.LOW_CONFIDENCE), {"accession_number": "SECRET"}
    found = studies(20, "<b>ROOM</b>", **secret) | {
        "SECRET-sure": limb(L, study="1", **secret),
        "confirmed": limb(unsure, described=L, study="2"),
        **{f"unmarked {n}": limb(study=f"3{n}") for n in range(3)},
        "unpaired": limb(L, recorded="unpaired", study="4"),
    }
    store(db, archive, found)
    sidemark.write_committee_page(file := tmp_path / "page.html", db)
    assert "SECRET" not in file.read_text()
    page = browser.new_page()
    page.goto(file.as_uri())
    assert "Of 6 limb images with no side, Sidemark would write 2" in page.inner_text(".lead")
    rows = [" ".join(row.split()) for row in page.locator("tbody tr").all_inner_texts()]
    assert rows[0].startswith("1 Sure marker") and rows[1].startswith("1 Confirmed marker")
    assert rows[3].startswith("3 No marker was read") and "default-unpaired" in rows[4]
    assert rows[-1] == "<b>ROOM</b> 20 0 0 14.0%"
    assert "Nobody has signed a sample" in page.inner_text("main")
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1
    page.close()


def test_a_later_sample_that_passes_does_not_hide_a_failed_one(db, archive, tmp_path):
    store(db, archive, {name: limb(L, study=name) for name in "12"})
    failed, passed = (sample_of(db, archive / name) for name in "12")
    sidemark.sign_off_sample(passed, by="A", db=db)
    sidemark.sign_off_sample(failed, by="A", reject=[1], db=db)
    sidemark.write_committee_page(file := tmp_path / "page.html", db)
    assert f"Sample {failed} failed" in file.read_text()
