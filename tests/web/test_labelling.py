"""A data set's labels, corrected in the site."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect
from review_samples import HEIGHT, WIDTH, data_set, picture, plain_table, review, rows_of
from site_samples import MARKUP, PASSWORD, serving

import sidemark
from sidemark.dataset.labelling.rows import id_of
from sidemark.dataset.labelling.session import open_session
from sidemark.labels import boxes_of
from sidemark.service.settings import WebSettings
from sidemark.service.status import ServiceStatus
from sidemark.web.app import create_app
from sidemark.web.context import Site
from sidemark.web.guard import OPEN_PATHS

expect.set_options(timeout=30_000)
READS_R = {"proposed_marker": "R", "proposed_confidence": "0.9", "proposed_boxes": "R 9 9 49 49"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Each test has a split of its own."""
    folder = tmp_path_factory.mktemp("data")
    rows = [{"split": "keys"}, {"split": "keys"} | READS_R, {"split": "boxes"}]
    rows += [{"split": "blind"}, {"split": "guard"}, {"split": MARKUP, "view": MARKUP}]
    rows += [{"split": "slips"}, {"split": "drafts"}, {"split": "drafts"}, {"split": "report"}]
    rows[-1] |= {
        "report_says": "hedged",
        "report_side": "L",
        "report_sentence": f"Fraktur? {MARKUP}",
    }
    files = data_set(folder, *rows, {"split": "missing"})
    picture(folder / files[2], size=(10 * WIDTH, 10 * HEIGHT))
    (folder / files[-1]).unlink()
    with (
        open_session(folder) as labelling_session,
        serving(folder / "site.db", labelling_session=labelling_session) as served,
    ):
        served.labelling_session, served.files = labelling_session, files
        served.paths = [f"/images/{id_of(file)}" for file in files]
        yield served


@contextmanager
def signed_in(browser, site, path):
    page, faults = browser.new_page(base_url=site.url), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    name, secret = next(iter(site.person().cookies.items()))
    page.context.add_cookies([{"name": name, "value": secret, "url": site.url}])
    page.goto(path)
    yield page
    page.close()
    assert faults == []


def press(page, *keys):
    """The last leads to another page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def at_image(page, file):
    expect(page.locator("#file")).to_have_text(file)
    expect(page.locator("#save")).to_be_enabled()


def written(site, file):
    site.labelling_session.write()
    return rows_of(site.labelling_session.table)[file]


def answer(client, path, **labels):
    seen = re.search(r'name="seen" value="(\w*)"', client.get(path).text)[1]
    return client.post(path, data={"csrf": client.csrf, "seen": seen, "marker": "L"} | labels)


def test_two_reviewers_answer_by_keyboard_and_settle_their_disagreement(browser, site):
    usual, doubted = site.files[:2]
    with signed_in(browser, site, "/?split=keys") as page:
        press(page, "n")
        at_image(page, doubted)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("Choose the marker first.")
        press(page, "g", "v", "v", "m", "f", "f", "p", "k", "Enter", "Enter")
        at_image(page, usual)
        page.dispatch_event("body", "keydown", {"key": "Enter", "repeat": True})
        press(page, "x", "u", "u")
        at_image(page, doubted)
        expect(page.get_by_label("Body part").last).to_have_value("knee")
        press(page, "n")
        at_image(page, usual)
        press(page, "l", "Enter")
        expect(page.get_by_text("No image is waiting for your answer")).to_be_visible()

    with signed_in(browser, site, site.paths[1] + "?split=keys") as page:
        at_image(page, doubted)
        assert page.locator("[name=marker]:checked, .film rect").count() == 0
        press(page, "r", "v", "v", "Enter")
        at_image(page, usual)
        press(page, "Enter")
        page.get_by_role("link", name="1 disagreement").click()
        assert page.locator(".differs th").all_inner_texts() == [
            f"{name} ≠" for name in ("Body part", "Limbs", "Fracture", "Boxes")
        ]
        assert page.locator(".agreement tbody tr").first.inner_text().split() == [
            *("Marker", "2", "2100%", "1.00", "1", "1100%")
        ]
        assert [written(site, doubted)[name] for name in ("marker", "body_part")] == ["R", ""]
        press(page, "n")
        at_image(page, doubted)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("Choose the body part first.")
        press(page, "1", "f", "Enter")
        expect(page.get_by_text("Nothing to settle")).to_be_visible()
    expected = {"marker": "R", "side": "", "body_part": "knee", "view": "lateral", "limbs": "one"}
    expected |= {"boxes": "R 9 9 49 49", "review": "settled", "original_marker": "L"}
    assert expected.items() <= written(site, doubted).items()
    assert written(site, usual)["review"] == "agreed"


def test_boxes_are_drawn_moved_and_deleted_in_stored_pixels(browser, site):
    with signed_in(browser, site, site.paths[2]) as page:
        at_image(page, site.files[2])

        def drag(*points):
            frame = page.locator(".film img").bounding_box()
            scale = frame["height"] / (10 * HEIGHT)
            left = frame["x"] + frame["width"] / 2 - 5 * WIDTH * scale
            for (x, y), act in zip(points, (page.mouse.down, page.mouse.up), strict=True):
                page.mouse.move(left + x * scale, frame["y"] + y * scale, steps=2)
                act()

        def holds(*expected):
            found = boxes_of({"boxes": page.locator("[name=boxes]").input_value()})
            assert found == tuple((side, pytest.approx(box, abs=12)) for side, box in expected)

        drag((600, 700), (200, 300))
        holds(("L", (200, 300, 600, 700)))
        drag((400, 500), (-200, 600))
        holds(("L", (0, 400, 400, 800)))
        drag((400, 800), (500, 1000))
        holds(("L", (0, 400, 500, 1000)))
        for key in "++":
            page.keyboard.press(key)
        drag((1500, 2000), (1800, 2300))
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Give each box its letter")
        page.keyboard.press("r")
        holds(("L", (0, 400, 500, 1000)), ("R", (1500, 2000, 1800, 2300)))
        expect(page.locator("[name=marker]:checked")).to_have_value("both")
        for key in ("ArrowRight", "ArrowRight", "Shift+ArrowDown", "Shift+ArrowDown", "x"):
            page.keyboard.press(key)
        holds()
        for key in ("b", "s", "Delete", "a", "Delete", "r"):
            page.keyboard.press(key)
        holds(("R", (1522, 2000, 1822, 2322)))
        press(page, "Enter")
    [given] = site.labelling_session.under_review(id_of(site.files[2])).progress.answers
    assert given.labels.boxes == (("R", pytest.approx((1522, 2000, 1822, 2322), abs=12)),)


def chosen(page, *names):
    return tuple(page.evaluate("name => labels.elements[name].value", name) for name in names)


def keys(page, *pressed):
    for key in pressed:
        page.keyboard.press(key)


def drag_on_screen(page, start, end):
    """The points are shares of the viewer's width and height, in whose middle the image lies."""
    frame = page.locator(".viewer").bounding_box()
    for (x, y), act in zip((start, end), (page.mouse.down, page.mouse.up), strict=True):
        page.mouse.move(frame["x"] + x * frame["width"], frame["y"] + y * frame["height"], steps=3)
        act()


def test_a_slip_of_a_key_or_the_mouse_leaves_the_labels_consistent(browser, site):
    with signed_in(browser, site, site.paths[6]) as page:
        at_image(page, site.files[6])
        page.locator("[name=body_part]").focus()
        page.select_option("[name=body_part]", "knee")
        keys(page, "f")
        assert chosen(page, "body_part", "fracture") == ("knee", "0")
        keys(page, "p", "f", "e", "f")
        assert chosen(page, "body_part", "fracture") == ("femur", "1")
        keys(page, "p", "k", "n", "e", "e", "i")
        expect(page.locator("[data-view=invert]")).to_have_attribute("aria-pressed", "true")
        assert chosen(page, "body_part", "side") == ("knee", "L")

        keys(page, "r")
        assert chosen(page, "marker", "side") == ("R", "")
        keys(page, "l")
        assert chosen(page, "marker", "side") == ("L", "L")

        drag_on_screen(page, (0.02, 0.2), (0.08, 0.6))
        drag_on_screen(page, (0.5, 0.2), (0.5, 0.6))
        assert chosen(page, "boxes") == ("",)
        drag_on_screen(page, (0.3, 0.2), (0.4, 0.3))
        drag_on_screen(page, (0.6, 0.2), (0.7, 0.3))
        keys(page, "r", "Escape")
        marker, both = chosen(page, "marker", "boxes")
        left, right = both.split(";")
        keys(page, "l")
        assert (marker, *chosen(page, "boxes")) == ("both", left)
        keys(page, "b", "s", "Delete")
        assert chosen(page, "marker", "boxes", "side") == ("R", right, "")


def test_unsaved_work_outlasts_a_skip_and_the_end_of_a_session(browser, site):
    with signed_in(browser, site, site.paths[7] + "?split=drafts") as page:
        at_image(page, site.files[7])
        keys(page, "r", "a", "n")
        expect(page.get_by_role("alert")).to_contain_text("Your changes are not saved")
        work = chosen(page, "marker", "boxes")
        press(page, "n")
        at_image(page, site.files[8])
        press(page, "u")
        at_image(page, site.files[7])
        expect(page.get_by_role("alert")).to_contain_text("restored")

        name = page.locator("#labels").get_attribute("data-draft").split()[0]
        page.context.clear_cookies()
        press(page, "Enter")
        page.fill("[name=name]", name)
        page.fill("[name=password]", PASSWORD)
        press(page, "Enter")
        at_image(page, site.files[7])
        assert chosen(page, "marker", "boxes") == work
        press(page, "Enter")
        page.goto("/")
        expect(page.locator("#waiting")).to_contain_text("not in the table until a second reviewer")
        assert "up to date" not in page.inner_text("main")
        page.goto(site.paths[7])
        assert chosen(page, "marker", "boxes") == work
        expect(page.get_by_role("alert")).to_have_count(0)


def test_the_reports_sentence_is_shown_as_text_and_its_doubts_have_a_queue(browser, site):
    with signed_in(browser, site, "/") as page:
        with page.expect_navigation():
            page.get_by_role("link", name="Report in doubt 1").click()
        press(page, "n")
        at_image(page, site.files[9])
        expect(page.locator("#report q")).to_have_text(f"Fraktur? {MARKUP}")
        expect(page.locator("#report small")).to_have_text(
            "The report is not sure. Its side: left."
        )


def test_no_page_differs_by_what_the_first_reviewer_answered(site):
    first, path = site.person(), site.paths[3]
    pages = (path, "/?queue=all&split=blind", "/disagreements?split=blind")
    others, seen = (site.person(), site.program("viewer")), []
    for labels in ({"body_part": "hand", "side": "L"}, {"marker": "R", "boxes": "R 1 2 33 44"}):
        assert answer(first, path, **labels).status_code == 303
        texts = (client.get(each).text for client in others for each in pages)
        seen.append([re.sub('id="written">.*', "", text) for text in texts])
    assert seen[0] == seen[1]
    assert "R 1 2 33 44" in first.get(path).text


def test_the_guard_roles_and_access_log_cover_every_route(site):
    app = create_app(Site(WebSettings(), None, ServiceStatus, None, None, site.labelling_session))
    routes = [(m, route.path) for route in iter_route_contexts(app.routes) for m in route.methods]
    assert ("POST", "/images/{image}") in routes
    for method, path in routes:
        if path not in OPEN_PATHS:
            refusal = site.client().request(method, re.sub(r"\{\w+\}", "1", path))
            assert refusal.status_code == 401 or refusal.headers["location"].startswith("/login")
    viewer, path = site.person(site.account("viewer")), site.paths[4]
    assert answer(viewer, path).status_code == 403
    assert answer(site.person(), path, csrf="").status_code == 403
    assert 'id="save"' not in viewer.get(path).text
    viewer.get("/"), viewer.get("/disagreements")
    logged = [(a.event, a.case_id) for a in sidemark.list_accesses(site.db, account=viewer.name)]
    assert logged[1:] == [
        ("viewed_dataset_image", id_of(site.files[4])),
        ("viewed_dataset", None),
        ("viewed_disagreements", None),
    ]


def test_what_cannot_be_saved_is_explained(site):
    person, missing = site.person(), site.paths[-1]
    refused = answer(person, site.paths[4], boxes="R 1 1 9 9")
    assert (refused.status_code, "A box says R" in refused.text) == (400, True)
    assert 'value="R 1 1 9 9"' in refused.text
    assert answer(person, site.paths[4], boxes="L nan 1 9 9").status_code == 400
    assert answer(person, site.paths[4], seen="old").status_code == 409
    assert answer(person, site.paths[4], marker="").status_code == 303
    assert "Its file is missing" in person.get(missing).text
    assert answer(person, missing).status_code == 409
    statuses = [person.get(path).status_code for path in ("/images/1", f"{site.paths[4]}/old.jpg")]
    assert statuses == [404, 410]


def test_the_tables_text_stays_text(site):
    review(site.labelling_session, site.files[5], MARKUP)
    review(site.labelling_session, site.files[5], "bob", view="lateral")
    person = site.person()
    for path in ("/?queue=all", "/disagreements", site.paths[5]):
        assert "&lt;img src=x" in (text := person.get(path).text)
        assert MARKUP not in text
    assert answer(person, site.paths[5], view=MARKUP).status_code == 303


def test_a_lone_reviewer_corrects_a_plain_table_with_no_dicom_port(tmp_path, db):
    table = plain_table(tmp_path, "file,marker\na.png,L\n")
    sidemark.add_account("ann", password=PASSWORD, role="approver", db=db)
    options = ["--dataset", table, "--reviewers", "1", "--http-port", "0", "--db", db]
    command = [sys.executable, "-m", "sidemark.cli", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if "site is at" in line).split()[-1]
            client = httpx.Client(base_url=url, trust_env=False, timeout=60)
            client.post("/login", data={"name": "ann", "password": PASSWORD})
            client.csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/").text)[1]
            assert answer(client, f"/images/{id_of('a.png')}", marker="R").status_code == 303
            assert client.get("/health").status_code == 200
        finally:
            process.send_signal(signal.SIGTERM)
        assert "label table is up to date" in process.stderr.read()
    assert process.returncode == 0
    assert not db.with_name(f"{db.name}-received").exists()
    assert rows_of(table)["a.png"]["marker"] == "R"
