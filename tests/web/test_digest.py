"""The monthly digest, as a webhook receives it."""

import re
from datetime import date, timedelta

import pytest
from samples import L, R, limb, store
from webhook import Webhook

import sidemark
from sidemark.laterality.witnesses import People
from sidemark.review.digest import DigestSender
from sidemark.service.settings import DigestSettings, Settings
from sidemark.service.status import Monitor
from sidemark.store.database import share_database

URL = "https://sidemark.example.org"


@pytest.fixture
def database(db, archive):
    def exam(number, day, name, *read, **header):
        people = People(name)
        return limb(*read, study=number, study_date=day, people=people, **header)

    found = {"feb": exam(0, "2024-02-29", "ZWICKY, ANN", L, recorded=R)}
    for n in range(1, 25):
        side = (L, R)[n % 2]
        found[str(n)] = exam(n, "2024-03-31", "ZWICKY, ANN", side, recorded=side)
    found["new"] = exam(30, "2024-03-01", "@QUIST, <b>", L, recorded=R, station="[x](y)")
    store(db, archive, found)
    with share_database(db) as shared:
        yield shared


def sender(database, monitor=None, **settings):
    return DigestSender(database, DigestSettings(**settings), URL, monitor or Monitor())


def test_only_the_approvers_digest_has_names(database, caplog):
    caplog.set_level("INFO")
    with Webhook() as staff, Webhook() as approvers:
        urls = {"notify": staff.url, "approvers": [approvers.url, staff.url]}
        sender(database, **urls).send_due(date(2024, 4, 2))
        [open_], [named] = staff.drain(), approvers.drain()
    assert open_["title"] == "Side markers in March 2024"
    lines = open_["message"].splitlines()
    assert lines[:3] == [
        "Sidemark checked 25 limb images in 25 studies.",
        "Conflicting: 1, or 4.0% (1\N{EN DASH}20%). The month before: 100%.",
        f"{URL}/dashboard/images?since=2024-03-01&until=2024-03-31&fault=conflicting",
    ]
    assert "x y, 1 image: conflicting 1; side missing 0; no marker 0." in lines
    assert not re.search("ZWICKY|QUIST|SECRET", open_["message"] + caplog.text)
    [code] = re.findall(r"Technologist (\w+), 24 images: conflicting 0% ", open_["message"])
    assert f"ZWICKY ANN ({code}), 24 images" in named["message"]
    assert not re.search("[@<]", named["message"])


def test_each_month_goes_out_once_on_its_day_even_through_an_outage_and_a_restart(database):
    monitor = Monitor()
    with Webhook() as hook:

        def titles(*day):
            sender(database, monitor, notify=hook.url).send_due(date(*day))
            return [each["title"].split()[3] for each in hook.drain()]

        assert (titles(2024, 3, 20), titles(2024, 4, 1)) == (["February"], [])
        hook.status = 500
        assert titles(2024, 4, 2) == []
        assert monitor.read()[1] == ["the digest to digest.notify[1] has stopped"]
        hook.status = 200
        assert (titles(2024, 4, 9), titles(2024, 4, 10)) == (["March"], [])
        assert (monitor.read()[1], titles(2024, 5, 2)) == ([], [])  # April has no images


def test_the_service_sends_it(db, archive):
    last_month = date.today().replace(day=1) - timedelta(days=1)
    store(db, archive, {"a": limb(L, recorded=R, study_date=str(last_month))})
    with Webhook() as hook:
        ports, digest = {"port": 0}, {"notify": hook.url, "day": 1}
        with sidemark.serving(Settings(db=db, dicom=ports, web=ports, digest=digest, workers=1)):
            assert "Conflicting: 1" in hook.next()["message"]
