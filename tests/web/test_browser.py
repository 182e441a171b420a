"""The site as a reviewer uses it, in Chromium."""

import pytest
from hospital import Hospital, until
from playwright.sync_api import expect
from pydicom import dcmread
from samples import L, R, limb, radiograph, store, write
from site_samples import MARKUP, PASSWORD, audit, put

import sidemark
from sidemark.demo.archive import left_leg, trimmed
from sidemark.dicom.facts import header_facts
from sidemark.laterality.evidence import Evidence

expect.set_options(timeout=30_000)


@pytest.fixture
def visit(browser, site):
    """Opens an address, and signs in as an approver when asked to."""
    page, requests, faults = browser.new_page(base_url=site.url), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))

    def opened(path):
        page.goto(path)
        page.get_by_label("Name").fill(site.account())
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Enter")
        return page

    yield opened
    page.close()
    assert faults == []
    assert [url for url in requests if not url.startswith((site.url, "data:"))] == []


def press(page, key):
    """One that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def at_case(page, name):
    expect(page.locator(".facts header")).to_contain_text(f"ACC-{name}")
    expect(page.get_by_role("button", name="Left L")).to_be_enabled()


def test_cases_are_decided_by_keyboard_and_fix_applies_them(site, visit, archive):
    put(archive, "conflict", L, "20240101", Laterality="R")
    put(archive, "right", R, "20240304")
    put(archive, "alone", L, "20240303")
    put(archive, "skipped", L, "20240302")
    audit(site.db, archive)
    page = visit("/")
    page.keyboard.press("j")
    press(page, "Enter")

    at_case(page, "conflict")
    assert page.locator(".witnesses b").all_inner_texts() == ["Right", "None", "Left", "1 limb"]
    page.keyboard.press("l")
    expect(page.get_by_role("dialog")).to_contain_text("left would overwrite")
    page.keyboard.press("Escape")
    page.keyboard.press("l")
    page.keyboard.type("asked the ward")  # whose letters are keys too
    press(page, "Enter")

    at_case(page, "right")
    press(page, "x")
    at_case(page, "alone")
    press(page, "u")
    at_case(page, "right")
    press(page, "r")
    at_case(page, "alone")
    press(page, "x")
    at_case(page, "skipped")
    press(page, "n")
    expect(page.locator("tbody tr")).to_have_count(1)

    sidemark.apply_fix(site.db, in_place=True)
    sides = {f.name: Evidence(header_facts(dcmread(f))).recorded for f in archive.iterdir()}
    assert sides == {"conflict": "L", "right": "R", "alone": None, "skipped": None}
    page.get_by_role("link", name="History").click()
    expect(page.locator("tbody tr").last).to_contain_text("asked the ward")


def test_no_side_is_given_by_a_held_key_a_shortcut_or_before_the_image_shows(site, visit, archive):
    put(archive, "a", L)
    audit(site.db, archive)
    page = visit(f"/cases/{site.ids()['a']}")
    at_case(page, "a")
    page.evaluate("addEventListener('submit', e => { e.preventDefault(); window.sent = true })")
    for how in ({"repeat": True}, {"ctrlKey": True}):
        page.dispatch_event("body", "keydown", {"key": "l"} | how)
    assert page.evaluate("window.sent") is None
    page.route("**/whole/*", lambda route: route.abort())
    page.reload()
    expect(page.get_by_text("The image did not load")).to_be_visible()
    expect(page.get_by_role("button", name="Left L")).to_be_disabled()


def test_an_alerts_link_opens_its_study_where_it_can_be_looked_at_and_closed(site, visit, archive):
    put(archive, "a", L, Laterality="R")
    put(archive, "b", R, study="a", Laterality="R")
    audit(site.db, archive)
    site.alert(site.ids()["a"])
    page = visit(f"/cases/{site.ids()['a']}")
    at_case(page, "a")
    box, before = page.locator(".film rect"), page.locator(".film rect").bounding_box()
    page.keyboard.press("z")
    assert box.bounding_box()["width"] == pytest.approx(3 * before["width"], rel=0.05)
    page.keyboard.press(".")
    assert "brightness(1.15)" in page.locator(".film img").evaluate("image => image.style.filter")
    assert page.get_by_alt_text("The marker, enlarged").evaluate("image => image.naturalWidth") > 0
    press(page, "j")
    at_case(page, "b")
    press(page, "2")
    expect(page.locator(".facts")).to_contain_text("Closed as annotated")


def test_the_worklist_keeps_up_to_date_and_empties_when_the_session_ends(site, visit, archive):
    page = visit("/")
    expect(page.get_by_text("No images yet")).to_be_visible()
    put(archive, "late", L, Laterality="R")
    audit(site.db, archive)
    expect(page.locator("tbody tr")).to_contain_text("ACC-late")
    site.execute("delete from passes")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()


@pytest.mark.parametrize("service", ["answers", "is down"])
def test_a_study_leaves_the_screen_when_its_session_ends(site, visit, archive, service):
    put(archive, "a", L)
    audit(site.db, archive)
    page = visit(f"/cases/{site.ids()['a']}")
    page.clock.install()
    page.reload()
    at_case(page, "a")
    if service == "answers":
        site.execute("update passes set used_at = '2000-01-01 00:00:00' where kind = 'session'")
    else:
        page.route("**/session", lambda route: route.abort())
    page.clock.fast_forward("00:05" if service == "answers" else "30:05")
    expect(page).to_have_url(f"/login?next=%2Fcases%2F{site.ids()['a']}")


def test_header_text_stays_text_on_every_page(site, visit, archive):
    put(
        archive,
        MARKUP,
        L,
        StationName=MARKUP,
        AccessionNumber=MARKUP,
        OperatorsName=MARKUP,
        PatientName=MARKUP,
    )
    audit(site.db, archive)
    site.alert(case_id := site.ids()[MARKUP])
    page = visit("/")
    page.get_by_label("Station").select_option(MARKUP)
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("link", name="Clear")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(1)
    sidemark.approve_proposals(archive / MARKUP, by=MARKUP, reason=MARKUP, db=site.db)
    sidemark.apply_fix(site.db, in_place=True)
    pages = ("/?queue=all", "/alerts?closed=true", "/dashboard", "/history", "/history?of=repairs")
    for path in (*pages, "/dashboard/images", f"/cases/{case_id}"):
        page.goto(path)
        assert MARKUP in page.inner_text("main")
        assert page.locator("#y").count() == 0


def test_each_dropped_image_is_read_and_a_bad_one_is_named(visit, tmp_path):
    page = visit("/read")
    (tmp_path / MARKUP).write_bytes(b"x" * 99)
    (tmp_path / "large").write_bytes(b"x" * 2_000_001)
    leg = write(radiograph(trimmed(left_leg())), tmp_path / "leg")
    page.set_input_files("[type=file]", [tmp_path / MARKUP, leg, tmp_path / "large"])
    rows = page.locator("#result li")
    expect(rows).to_contain_text(["not DICOM", "The marker reads left", "larger than 2 MB"])
    expect(rows.first).to_contain_text(MARKUP)
    expect(page.locator("#result h1")).to_have_text("The marker reads left")
    assert page.locator(".film rect").count() == 1


def test_one_key_decides_a_study_unless_one_image_is_asked_for(site, visit, archive):
    for name in "abc":
        put(archive, name, L, study="s")
    audit(site.db, archive)
    site.alert(site.ids()["b"])
    page = visit(f"/cases/{site.ids()['a']}")
    at_case(page, "a")
    press(page, "l")
    expect(page.locator(".strip a")).to_contain_text(["Approved"] * 3)
    expect(page.locator(".facts")).to_contain_text("Closed as decided")
    press(page, "u")
    expect(page.locator(".strip a")).to_contain_text(["Side missing"] * 3)
    press(page, "o")
    at_case(page, "a")
    press(page, "l")
    expect(page.locator(".strip a")).to_contain_text(["Approved", "Side missing", "Side missing"])

    page.route(f"**/cases/{site.ids()['c']}/thumbnail/*", lambda route: route.abort())
    page.goto(f"/cases/{site.ids()['b']}")
    expect(page.get_by_role("button", name="Left L this image")).to_be_enabled()


def test_a_study_that_was_written_keeps_its_side_when_withdrawn_until_it_is_undone(
    tmp_path, pacs, browser
):
    with Hospital(tmp_path, pacs, browser) as hospital:
        hospital.start()
        for view in (1, 2):
            header = {"SeriesInstanceUID": f"1.2.{view}", "PatientName": "Roe^Ann"}
            hospital.send(trimmed(left_leg()), instance=view, Laterality="R", **header)
        page = hospital.phone
        hospital.open(hospital.pager.next())
        before = until(lambda: len(found := pacs.objects()) == 2 and found)
        until(lambda: page.reload() and page.locator(".strip a").count() == 2)
        expect(page.locator("#patient")).to_contain_text("Roe, Ann")
        hospital.decide("Left")
        hospital.shows("written")
        until(lambda: set(before.values()).isdisjoint(pacs.objects().values()))
        until(lambda: page.reload() and "Approved" in page.inner_text(".strip a >> nth=1"))

        page.get_by_role("button", name="Withdraw").click()
        expect(page.locator("#delivery")).to_contain_text("keeps that side")
        hospital.undo()
        hospital.shows("undone")
        until(lambda: pacs.objects() == before)
        page.goto(hospital.url + "/history?of=repairs")
        expect(page.locator("tbody tr")).to_contain_text(["in the PACS"] * 2)


def test_a_sample_is_checked_and_signed(site, visit, archive):
    for name in "abc":
        put(archive, name)
    store(site.db, archive, {name: limb(L, study=name) for name in "abc"})
    page = visit("/samples")
    page.get_by_role("button", name="Draw a sample").click()
    page.get_by_role("article", name="Image 2").get_by_label("Wrong").check()
    page.get_by_role("button", name="I have checked these").click()
    page.get_by_role("button", name="Sign off as").click()
    expect(page.locator("main")).to_contain_text("Signed off by approver")
    expect(page.locator(".result").first).to_contain_text("1 of 3 wrong")
    assert [each.state for each in sidemark.list_samples(site.db)] == ["failed"]


def test_on_a_phone_the_reason_the_buttons_and_a_refusal_are_on_the_first_screen(
    site, visit, archive
):
    for name in "ab":
        put(archive, name, L, study="s", Laterality="R")
    audit(site.db, archive)
    site.alert(case_id := site.ids()["a"])
    page = visit(f"/cases/{case_id}")
    page.set_viewport_size({"width": 390, "height": 664})
    left = page.get_by_role("button", name="Left")
    for part in (page.locator(".reason"), page.locator("#patient"), left):
        expect(part).to_be_in_viewport(ratio=1)
    assert (
        page.locator(".decide").bounding_box()["y"] - page.locator(".viewer").bounding_box()["y"]
        > 200
    )

    sidemark.reject_proposals(archive / "b", by="QA", db=site.db)
    left.click()
    page.get_by_role("button", name="Confirm left").click()
    expect(page.get_by_text("Nothing was saved")).to_be_in_viewport(ratio=1)
    assert page.reload().request.method == "GET"
    assert page.goto(f"/cases/{case_id}/decision").ok
    for path in (
        f"/cases/{case_id}",
        "/",
        "/alerts",
        "/dashboard",
        "/dashboard/images",
        "/history",
    ):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
