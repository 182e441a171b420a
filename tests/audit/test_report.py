"""The report as a browser shows it."""

from pathlib import Path

import numpy as np
import pytest
from postgres import on_both_databases
from samples import (
    BOTH,
    ONE_HAND,
    L,
    R,
    damaged,
    limb,
    marker,
    one_sided_station,
    radiograph,
    store,
    write,
)

import sidemark
from sidemark.audit.report import LISTED
from sidemark.demo.archive import left_leg
from sidemark.dicom.facts import header_facts
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.witnesses import Reading

MARKUP = "<img src=x onerror=alert(1)>"
ACCESSION, DATE = "ACC-7731", "2024-03-05"


@pytest.fixture
def show(browser, db, tmp_path):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    report = tmp_path / "report.html"

    def opened(**options):
        sidemark.export_findings(db, report=report, workers=1, **options)
        page.goto(report.as_uri())
        return page

    yield opened
    page.close()
    assert {url for url in requests if not url.startswith("data:")} == {report.as_uri()}


@pytest.fixture
def audited(db, archive):
    name = f"SECRET{'_' * 90}/{MARKUP}"
    file = write(radiograph(left_leg()), archive / name)
    visit = {"accession_number": ACCESSION, "study_date": DATE, "station": MARKUP}
    found = {
        name: limb(marker(L, mirrored=True), recorded=R, described=BOTH, **visit),
        "agrees": limb(R, recorded=R, study=2, station=MARKUP),
        "SECRET-damaged": damaged(study=3),
    }
    store(db, archive, found | one_sided_station(L, 15))
    return file


def test_a_conflict_shows_its_picture_its_marker_and_the_reason(show, audited):
    page = show()
    page.get_by_role("link", name="Review the 1 conflict").click()
    card = page.locator("article")
    for words in ("says right but the marker reads left", ACCESSION, DATE):
        assert words in card.inner_text()
    assert card.locator(".witnesses dl > *").all_inner_texts() == [
        *("Marker", "Left (mirrored)"),
        *("Image Laterality", "Right"),
        *("Series Description", "Both sides"),
    ]
    widths = "images => Promise.all(images.map(i => i.decode().then(() => i.naturalWidth)))"
    assert card.locator("img").evaluate_all(widths) == [520, 160]


def test_rates_and_holds_are_shown_and_header_text_stays_text(show, audited):
    page = show()
    worst = page.locator("#by-station tbody tr").first
    assert worst.locator("th").inner_text() == MARKUP
    assert worst.locator("td").all_inner_texts() == ["2", "1 50.0%", "0 0%", "1 50.0%", "0 0%"]
    assert page.locator("#by-body-part tbody td").first.inner_text() == "17"
    assert "Station ROOM1 is on hold" in page.locator(".hold").inner_text()
    assert page.locator("img[src=x], script").count() == 0


def test_the_rate_of_unmarked_images_includes_those_with_a_described_side(show, db, archive):
    leg = {"body_part": "TIBIAFIBULA"}
    store(db, archive, {"a": limb(described=L, **leg), "b": limb(**leg), "c": damaged(**leg)})
    row = show().locator("#by-body-part tbody tr > *").all_inner_texts()
    assert row == ["Tibia and fibula", "2", "0 0%", "1 50.0%", "0 0%", "2 100%"]


def test_it_fits_a_phone(show, audited):
    page = show()
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_changed_file_is_not_shown_beside_its_old_finding(show, audited):
    write(radiograph(left_leg(), PatientID="ANOTHER PATIENT"), audited)
    card = show().locator("article")
    assert card.locator("img").count() == 0
    assert "has changed since it was audited" in card.inner_text()


def test_the_summary_holds_no_patient_data(show, audited, tmp_path):
    page = show(summary_only=True)
    assert "Of 17 limb images checked, 1 has conflicting sides" in page.inner_text(".lead")
    source = (tmp_path / "report.html").read_text()
    for private in ("SECRET", ACCESSION, DATE, "base64", str(tmp_path)):
        assert private not in source


def test_a_large_archive_gives_a_bounded_page_that_says_what_it_left_out(show, db, archive):
    found = {f"IM{n}": limb(L, recorded=R, study=n) for n in range(LISTED + 50)}
    store(db, archive, found | {"newest": limb(L, recorded=R, study="new", study_date=DATE)})
    page = show(pictures=3)
    assert page.locator("article").count() == 3
    assert DATE in page.locator("article h3").first.inner_text()
    assert page.locator("#conflicts .images li").count() == LISTED
    assert f"The newest {LISTED} of {LISTED + 48}" in page.inner_text("#conflicts summary")


def test_an_empty_folder_is_not_shown_as_clean(show, db, archive):
    store(db, archive, {})
    assert show().inner_text(".lead") == "No limb images could be checked."


def test_a_folded_list_is_printed(show, db, archive):
    store(db, archive, {str(n): limb((L, R)[n % 2], study=n) for n in range(11)})
    page = show()
    rows = page.locator("#automatic li:visible")
    assert rows.count() == 0
    page.emulate_media(media="print")
    assert rows.count() == 11


@on_both_databases
def test_a_report_and_its_table_give_the_state_after_decisions_and_a_fix(show, db, archive):
    found = {}
    for name in ("written", "approved", "vetoed", "safe", "conflict"):
        ds = radiograph(np.eye(64, dtype=np.uint8), name, AccessionNumber=f"ACC-{name}")
        ds.Laterality = "R" * (name == "conflict")
        write(ds, archive / name)
        found[name] = Evidence(header_facts(ds), Reading((marker(L),), ONE_HAND))
    store(db, archive, found)
    assert "No file was changed" in show(pictures=0).inner_text("header")
    sidemark.reject_proposals(archive / "vetoed", archive / "conflict", by="QA", db=db)
    sidemark.approve_proposals(archive / "approved", side=R, reason="seen", by="QA", db=db)

    page = show(pictures=0)
    for name, outcome in {
        "safe": "automatic",
        "vetoed": "rejected",
        "approved": "approved",
    }.items():
        assert f"ACC-{name}" in page.inner_text(f"#{outcome}")
    assert page.locator("#automatic li").count() == 2
    assert page.inner_text("li.automatic .count") == "2"
    assert "1 conflict has been decided" in page.inner_text("header")
    rows = {Path(each.path).name: each.as_json() for each in sidemark.list_findings(db)}
    assert (rows["vetoed"]["automatic"], rows["vetoed"]["status"]) == (False, "rejected")
    assert {name for name, row in rows.items() if "safe to" in row["reason"]} == {"safe", "written"}

    sidemark.apply_fix(db, output=archive.parent / "copies", limit=1)
    assert "1 unchanged image has a corrected copy" in show(pictures=0).inner_text("header")
    sidemark.apply_fix(db, in_place=True)
    header = show(pictures=0).inner_text("header")
    assert "3 images hold a side that Sidemark wrote" in header
    assert "No file was changed" not in header
