"""A small hospital around a real `sidemark serve`: Orthanc, DCMTK, a RIS, a pager and a phone."""

import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from datetime import date
from io import BytesIO

import httpx
import pytest
from order_samples import order, send_hl7
from orthanc import free_ports
from playwright.sync_api import expect
from pydicom import dcmread
from samples import radiograph, write
from webhook import Webhook

import sidemark

STORESCU = shutil.which("storescu", path="/usr/bin")  # pynetdicom has a namesake
PHONE = {"width": 390, "height": 844}
_PASSWORD = "correct horse battery"
_SECONDS = 120
_SETTINGS = """
db = "sidemark.db"
workers = 1
dicom = {{ port = {dicom}, min_free_mb = 0 }}
hl7.port = {hl7}
web.port = {web}
forward.to = "{forward}"
alerts.notify = ["{pager}"]
[pacs]
url = "{url}"
write_back = true
delay_seconds = {delay}
"""


def until(condition):
    deadline = time.monotonic() + _SECONDS
    while not (met := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return met


class Hospital(ExitStack):
    def __init__(self, folder, pacs, browser, way="dicomweb", delay=1):
        if not STORESCU:
            pytest.skip("needs the Debian package dcmtk")
        super().__init__()
        self.folder, self.pacs, self.db = folder, pacs, folder / "sidemark.db"
        self.ports = dict(zip(("dicom", "hl7", "web"), free_ports(3), strict=True))
        self.url, self.pager = (
            f"http://127.0.0.1:{self.ports['web']}",
            self.enter_context(Webhook()),
        )
        places = {"forward": pacs.url("c-get"), "url": pacs.url(way), "pager": self.pager.url}
        self._settings = _SETTINGS.format(**self.ports, **places, delay=delay)
        self.phone = self.enter_context(browser.new_context(viewport=PHONE)).new_page()
        self.phone.set_default_timeout(_SECONDS * 1000)
        self.client = self.enter_context(httpx.Client(base_url=self.url, trust_env=False))
        self.service = None
        self.callback(self.kill)

    def start(self, nightly=False, before=""):
        """`before` is Python for the service's process to run first."""
        hours = 'catch_up_hours = "00:00-23:59"' if nightly else "catch_up = false"
        (self.folder / "site.toml").write_text(self._settings + hours)
        program = f"{before}\nimport sidemark.cli; sidemark.cli.main()"
        command = [sys.executable, "-c", program, "serve", "--settings", self.folder / "site.toml"]
        with (self.folder / "log").open("a") as log:
            self.service = subprocess.Popen(command, stderr=log)
        until(lambda: self.health() or self.service.poll() is not None)

    def kill(self):
        if self.service:
            self.service.kill()
            self.service.wait()

    def health(self):
        with suppress(httpx.TransportError):
            return self.client.get("/health", timeout=_SECONDS).json()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def order(self, description):
        assert send_hl7(self.ports["hl7"], order("ACC1", description)) == ["AA"]

    def send(self, pixels, **header):
        """As a console would, which took the side from the order."""
        today = {"AccessionNumber": "ACC1", "StudyDate": f"{date.today():%Y%m%d}"}
        self.image = radiograph(pixels, **today | header)
        command = [STORESCU, "-aec", "SIDEMARK", "127.0.0.1", str(self.ports["dicom"])]
        subprocess.run([*command, write(self.image, self.folder / "sent")], check=True)

    def stored(self):
        """The one image that the PACS holds."""
        (content,) = until(self.pacs.objects).values()
        return content

    def side(self):
        ds = dcmread(BytesIO(self.stored()))
        return ds.get("ImageLaterality") or ds.get("Laterality")

    def open(self, alert):
        sidemark.add_account("reviewer", role="approver", password=_PASSWORD, db=self.db)
        self.phone.goto(re.search(r"http\S+", alert["message"])[0])
        self.phone.get_by_label("Name").fill("reviewer")
        self.phone.get_by_label("Password").fill(_PASSWORD)
        self._press(self.phone.get_by_role("button", name="Sign in"))

    def decide(self, side):
        """With one press, since it is the marker's side."""
        self._press(self.phone.get_by_role("button", name=re.compile(f"^{side}")))

    def undo(self):
        self._press(self.phone.get_by_role("button", name="Undo"))

    def shows(self, state):
        """Waits for the page to say so by itself, and gives its words."""
        delivery = self.phone.locator("#delivery")
        expect(delivery).to_have_attribute("data-state", state, timeout=_SECONDS * 1000)
        return delivery.inner_text()

    def counts(self):
        """Of findings, of images in the dashboard's rates, and of alerts."""
        rates, alerts = (
            self.phone.request.get(f"{self.url}/api/{path}").json()
            for path in ("rates", "alerts?closed=true")
        )
        return len(list(sidemark.list_findings(self.db))), rates["total"]["checked"], len(alerts)

    def _press(self, button):
        with self.phone.expect_navigation():
            button.click()
