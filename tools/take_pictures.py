"""Takes the manual's pictures of the report and the review site, in Chromium.

They show what `sidemark demo --serve` makes: made-up headers around radiographs from the
pydicom-data package (MIT licence). Run it with `make pictures`.
"""

import io
import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Locator, Page, expect, sync_playwright

import sidemark
from sidemark.service.settings import Settings

PICTURES = Path(__file__).parents[1] / "docs/pictures"
WINDOW = {"width": 1280, "height": 760}


def save(page: Page, name: str, last: Locator | None = None) -> None:
    """Writes the window, or the page down to the element `last`, as a palette PNG."""
    page.mouse.move(0, 0)
    box = last and last.bounding_box()
    clip = {"x": 0, "y": 0, **WINDOW} | ({"height": box["y"] + box["height"]} if box else {})
    picture = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True))).convert("RGB")
    palette = picture.quantize(256, Image.Quantize.MAXCOVERAGE)
    palette.save(PICTURES / f"{name}.png", optimize=True)


def picture_report(page: Page, report: Path) -> None:
    """Pictures the report's totals, with a relative name in place of the temporary folder's."""
    page.set_content(report.read_text().replace(str(report.parent), "sidemark-demo"))
    save(page, "report", page.locator("table").first)


def picture_site(page: Page, db: Path) -> None:
    password = secrets.token_urlsafe(15)
    sidemark.add_account("demo", role="approver", password=password, db=db)
    settings = Settings.model_validate({"db": db, "dicom": {"port": 0}, "web": {"port": 0}})
    with sidemark.serving(settings) as served:
        page.goto(served.url)
        page.get_by_label("Name").fill("demo")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("tbody tr").first).to_be_visible()
        save(page, "worklist", page.locator("tbody tr").nth(12))
        page.locator("tbody tr", has_text="PAST").filter(has_text="Leg").locator("a").first.click()
        expect(page.get_by_role("button", name="Left L")).to_be_enabled(timeout=60_000)
        save(page, "case")
        page.get_by_role("link", name="Dashboard").click()
        page.wait_for_url("**/dashboard")
        save(page, "dashboard", page.locator("table").nth(1))


def picture_committee(page: Page, folder: Path) -> None:
    db = sidemark.run_demo(folder).db
    sidemark.learn(db)
    sample = sidemark.draw_sample(60, db=db, report=folder / "sample.html")
    sidemark.sign_off_sample(sample.id, by="YOUR NAME", db=db)
    sidemark.write_committee_page(file := folder / "committee.html", db)
    page.goto(file.as_uri())
    save(page, "committee", page.locator("footer"))


def take_pictures(report: Path, db: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=WINDOW)
        picture_report(page, report)
        picture_site(page, db)
        picture_committee(page, db.parent / "learnt")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        demo = sidemark.run_demo(Path(folder).resolve(), history=True)
        take_pictures(demo.report, demo.db)
