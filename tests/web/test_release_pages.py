"""The review of a release, in Chromium."""

import numpy as np
import pytest
from deid.review_export import Export
from playwright.sync_api import expect
from pydicom import dcmread
from site_samples import PASSWORD, Served

from sidemark.service.settings import Settings
from sidemark.store.database import share_database
from sidemark.web.serving import serving_release

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return Export.made(tmp_path_factory.mktemp("release"))


@pytest.fixture
def export(made):
    return made.restored()


@pytest.fixture
def served(export, tmp_path):
    settings = Settings(db=tmp_path / "db", web={"port": 0})
    with (
        serving_release(settings, export.dest, export.key, None) as url,
        share_database(settings.db) as database,
    ):
        yield Served(url, database, settings.db)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_an_image_and_two_reports_are_decided_by_keyboard(browser, served, export):
    page, faults = browser.new_page(base_url=served.url), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.goto("/")
    page.get_by_label("Name").fill(served.account())
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Enter")
    expect(page.locator("[data-row]")).to_have_text(["Image", "Report", "Report"])
    press(page, "n")

    release = page.get_by_role("button", name="Release")
    expect(page.locator("#left")).to_have_text("1 of 1 still to answer.")
    expect(release).to_be_disabled()
    page.keyboard.press("k")
    to_screen = """([x, y]) => {
        const matrix = document.querySelector('#after svg').getScreenCTM();
        const point = new DOMPoint(x, y).matrixTransform(matrix);
        return [point.x, point.y];
    }"""
    page.mouse.move(*page.evaluate(to_screen, [230, 120]))
    page.mouse.wheel(0, -100)
    expect(page.locator("#before svg")).not_to_have_attribute("viewBox", "0 0 348 400")
    for corners in ([(200, 100), (260, 140)], [(200, 200), (260, 240)]):
        page.mouse.move(*page.evaluate(to_screen, corners[0]))
        page.mouse.down()
        page.mouse.move(*page.evaluate(to_screen, corners[1]))
        page.mouse.up()
    page.keyboard.press("u")
    expect(release).to_be_enabled()
    press(page, "Enter")
    (pixels,) = [each for f in export.images() if len(each := dcmread(f).pixel_array) == 400]
    assert (pixels[:80, :160] == 255).any()
    assert np.ptp(pixels[101:139, 201:259]) == 0 < np.ptp(pixels[201:239, 201:259])

    page.keyboard.press("b")
    piece = page.locator("#before [data-start]").first.bounding_box()
    page.mouse.dblclick(piece["x"] + 45, piece["y"] + 8)
    after = page.locator("#after .report")
    expect(after).to_contain_text("No [REMOVED] of the right tibia")
    expect(after).not_to_contain_text("Zorvath")
    expect(release).to_be_enabled()
    shown = after.inner_text()
    press(page, "Enter")
    # The same word was all that held the other report.
    expect(page.locator("main")).to_contain_text("Nothing waits for a person")
    assert export.rows()[1] == shown and "Zorvath" not in export.rows()[0]

    press(page, "p")
    expect(after).to_have_text(shown)
    press(page, "w")
    assert len(export.rows()) == 1
    page.get_by_role("link", name="Words").click()
    page.get_by_role("button", name="Keep it instead").click()
    expect(page.get_by_role("button", name="Remove it instead")).to_be_visible()
    assert "Zorvath splint is in place <b>" in export.rows()[0]

    page.get_by_role("link", name="Withdrawn patients").click()
    page.get_by_label("Patient ID").fill("5001")
    press(page, "Enter")
    expect(page.get_by_role("status")).to_contain_text("deleted 1 file and 2 rows")
    assert (len(export.images()), export.rows(), faults) == (1, [], [])
    page.close()


def test_strangers_see_nothing_and_viewers_decide_nothing(served, export):
    with served.client() as stranger:
        for path in ("/", "/items/1", "/items/1/before.jpg", "/words", "/patients"):
            assert stranger.get(path).headers["location"].startswith("/login")
    viewer = served.person(served.account("viewer"))
    assert viewer.get("/items/1/before.jpg").content.startswith(b"\xff\xd8")
    assert 'value="release"' not in viewer.get("/items/1").text
    form = {"csrf": viewer.csrf, "seen": "", "action": "withhold", "patient": "5001"}
    for path in ("/items/1", "/patients", "/words"):
        assert viewer.post(path, data=form).status_code == 403
    missing = ("/items/99", "/items/3/after.jpg", "/api/cases")
    assert [viewer.get(path).status_code for path in missing] == [404] * 3
    viewer.close()

    approver = served.person()
    stale = approver.post("/items/1", data=form | {"csrf": approver.csrf, "seen": "0"})
    assert (stale.status_code, "Nothing was changed" in stale.text) == (409, True)
    assert len(export.images()) == 1
    approver.close()
