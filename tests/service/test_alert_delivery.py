"""From findings to a real webhook, by a clock that the test moves."""

import logging
import re
import shutil
import string
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mail_server import MailServer
from samples import L, R, limb
from webhook import Webhook

from sidemark.errors import StoreError
from sidemark.laterality.study import judge_study
from sidemark.service.alerts import AlertQueue
from sidemark.service.notifications import Dispatcher, plain_name
from sidemark.service.settings import AlertSettings
from sidemark.service.status import Monitor
from sidemark.store.alerts import (
    Closure,
    close_alert,
    count_open_alerts,
    count_undelivered,
    list_alerts,
)
from sidemark.store.arrivals import Exposure, record_arrival, set_storage_folder
from sidemark.store.database import share_database

SITE = "https://sidemark.example"
_studies = count(100)


class Ward:
    def __init__(self, database, **settings):
        self.database, self.monitor = database, Monitor()
        self.now, self.lag = datetime(2024, 3, 10, 12), timedelta()
        self.restart(**settings)

    def restart(self, **settings):
        self.settings = AlertSettings(**settings)
        clocks = (lambda: self.now, lambda: self.now - self.lag)
        self.dispatcher = Dispatcher(self.database, self.settings, SITE, self.monitor, *clocks)

    def judge(self, *images):
        with self.database.writing() as db:
            paths = (Path("/received", i.header.sop_instance_uid) for i in images)
            ids = [record_arrival(db, path, "1", self.now, Exposure())[0] for path in paths]
            judged = list(zip(ids, judge_study(images), strict=True))
            AlertQueue(db, self.settings, self.now).raise_alerts(judged)
        return judged

    def conflict(self, **header):
        return self.judge(limb(R, recorded=L, study=next(_studies), **header))[0][0]

    def after(self, seconds=0):
        self.now += timedelta(seconds=seconds)
        self.dispatcher.poll()
        self.dispatcher.wait()

    def read(self, query, **options):
        with self.database.reading() as db:
            return query(db, **options)


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("alerts") / "sidemark.db"
    with share_database(path) as database, database.writing() as db:
        set_storage_folder(db, path.parent)
    return path


@pytest.fixture
def hook():
    with Webhook() as server:
        yield server


@pytest.fixture
def other_hook():
    with Webhook() as server:
        yield server


@pytest.fixture
def ward(empty_database, db, hook):
    with share_database(shutil.copy(empty_database, db)) as database:
        yield Ward(database, notify=hook.url)


def titles(hook):
    return [message["title"] for message in hook.drain()]


def test_a_conflict_names_the_station_time_part_and_reason_and_no_patient(ward, hook):
    case = ward.conflict(accession_number="SECRET")
    ward.after()
    (message,) = hook.drain()
    reason, station, time, part, link = message["message"].splitlines()
    assert message["title"] == "Side conflict at ROOM1"
    assert reason.startswith("Image Laterality says left but the marker reads right")
    assert (station, part, link) == ("Station: ROOM1", "Body part: HAND", f"{SITE}/cases/{case}")
    assert re.fullmatch(r"Time: 2024-03-\d\d \d\d:\d\d:00 \S+", time)
    assert "SECRET" not in str(message)


def test_a_study_alerts_once_for_each_cause_even_across_a_restart(ward, hook):
    study = [limb(R, recorded=L), limb(R, recorded=L), limb(recorded=L), limb(recorded=L)]
    for size in (1, 1, 2, 3, 4):
        ward.judge(*study[:size])
        ward.after(31)
        ward.restart(notify=hook.url)
    assert titles(hook) == ["Side conflict at ROOM1", "Missing marker at ROOM1"]


def test_images_with_no_study_alert_each(ward, hook):
    for _ in range(2):
        ward.judge(limb(R, recorded=L, study_instance_uid=""))
    ward.after()
    assert len(hook.drain()) == 2


def test_an_old_study_raises_nothing(ward):
    ward.conflict(study_date="2024-03-07")
    assert ward.read(list_alerts) == []


def test_a_missing_marker_waits_thirty_seconds_and_outlasts_a_restart(ward, hook):
    ward.judge(limb(recorded=L))
    ward.after(29)
    assert titles(hook) == ward.read(list_alerts) == []
    ward.restart(notify=hook.url)
    ward.after(1)
    assert titles(hook) == ["Missing marker at ROOM1"]


def test_a_marker_that_comes_in_time_calls_the_alert_off_and_the_next_image_has_its_own_wait(
    ward, hook
):
    second = limb(recorded=L)
    ward.judge(limb(recorded=L, sop_instance_uid="1"))
    ward.after(20)
    *_, (case, _) = ward.judge(limb(L, recorded=L, sop_instance_uid="1"), second)
    ward.after(29)
    assert titles(hook) == []
    ward.after(1)
    assert hook.next()["message"].endswith(f"/cases/{case}")


def test_a_missing_marker_waits_for_what_is_still_to_be_judged(ward, hook):
    ward.judge(limb(recorded=L))
    ward.lag = timedelta(seconds=50)
    ward.after(60)
    assert titles(hook) == []
    ward.after(20)
    assert titles(hook) == ["Missing marker at ROOM1"]


def test_missing_markers_can_be_turned_off(ward, hook):
    ward.restart(notify=hook.url, missing_markers=False)
    ward.judge(limb(recorded=L))
    ward.after(60)
    assert titles(hook) == []


def test_a_contradicted_fill_alerts_however_old_the_study(ward, hook):
    ((case, finding),) = ward.judge(limb(L, study_date="2001-01-01"))
    with ward.database.writing() as db:
        AlertQueue(db, ward.settings, ward.now).raise_contradiction(case, finding, L)
    ward.after()
    assert hook.next()["message"].startswith("Sidemark filled in left")


def test_a_route_hears_its_own_stations_and_a_url_given_twice_hears_once(ward, hook, other_hook):
    routes = [{"stations": ["ed *", "[X]"], "notify": [other_hook.url, hook.url]}]
    ward.restart(notify=hook.url, routes=routes)
    for station in ("ED 1", "X", "[x]", ""):
        ward.conflict(station=station)
    ward.after()
    assert titles(other_hook) == ["Side conflict at ED 1", "Side conflict at x"]
    assert len(hook.drain()) == 4


@pytest.mark.parametrize("status", [500, 302])
def test_a_failure_is_retried_with_rests_and_the_log_holds_no_url(
    ward, db, hook, other_hook, caplog, status
):
    caplog.set_level(logging.DEBUG)
    hook.status = status
    ward.restart(notify=[hook.url, other_hook.url])
    ward.conflict()
    for _ in range(8):
        ward.after(1)
    assert hook.attempts == 4
    assert ward.monitor.read()[1] == ["alerting to alerts.notify[1] has stopped"]
    assert ward.read(list_alerts)[0].undelivered
    hook.status = 200
    ward.after(30)
    ward.after(30)
    assert titles(hook) == titles(other_hook) == ["Side conflict at ROOM1"]
    assert (ward.monitor.read()[1], ward.read(count_undelivered)) == ([], 0)
    ours = [record.getMessage() for record in caplog.records if record.name == "sidemark"]
    assert f"status {status}" in ours[0] + ours[1]
    assert "SECRET" not in str(ours)
    assert b"SECRET" not in b"".join(f.read_bytes() for f in db.parent.iterdir())


@pytest.fixture
def mail(monkeypatch):
    monkeypatch.setattr("apprise.plugins.email.NotifyEmail.request_rate_per_sec", 0)
    with MailServer() as server:
        yield server


@pytest.mark.parametrize(
    "recipients", ["to=a@x.org,b@x.org,c@x.org", "to=a@x.org&cc=b@x.org&bcc=c@x.org"]
)
def test_each_recipient_gets_each_alert_once_though_another_is_refused(ward, mail, recipients):
    ward.restart(notify=mail.url(recipients))
    mail.refused, expected = {"b", "c"}, []
    for number in range(3):
        ward.conflict(station=f"ROOM{number}")
        expected.append(f"Side conflict at ROOM{number}")
        ward.after()
        assert mail.subjects == {"a": expected}
        ward.restart(notify=mail.url(recipients))
        ward.after(30)
        ward.after(2)
        assert ward.monitor.read()[1] == ["alerting to alerts.notify[1] has stopped"]
    for mail.refused in ({"b"}, set()):
        ward.after(30)
        ward.after(30)
        assert mail.subjects == {name: expected for name in "abc" if name not in mail.refused}
    assert (ward.monitor.read()[1], ward.read(count_undelivered)) == ([], 0)


def test_a_mistyped_address_costs_one_try_a_round_and_its_mending_repeats_nothing(ward, mail):
    ward.restart(notify=mail.url("to=a@x.org,typo@x.org"))
    mail.refused = {"typo"}
    for _ in range(7):
        ward.conflict()
        ward.after(61)
    before = mail.sessions
    ward.after(30)
    assert mail.sessions == before + 1
    ward.restart(notify=mail.url("to=a@x.org,b@x.org"))
    ward.after()
    digest = "Side conflict in 7 studies at ROOM1"
    assert mail.subjects == {"a": ["Side conflict at ROOM1"] * 7, "b": [digest]}


def test_another_services_targets_each_get_every_part_of_a_message(ward, hook, monkeypatch):
    def parts(topic):
        return [each["message"] for each in taken if each["topic"] == topic]

    monkeypatch.setattr("apprise.plugins.ntfy.NotifyNtfy.body_maxlen", 100)
    monkeypatch.setattr("apprise.plugins.ntfy.NotifyNtfy.request_rate_per_sec", 0)
    ward.restart(notify=f"ntfy://127.0.0.1:{hook.server_port}/a/b/c?mode=private&overflow=split")
    hook.refuses = lambda m: m["topic"] == "b" or (m["topic"] == "c" and SITE in m["message"])
    ward.conflict()
    ward.after()
    hook.refuses = lambda _: False
    ward.after(1)
    taken = hook.drain()
    assert len(set(parts("a"))) == len(parts("a")) > 1
    assert parts("a") == parts("b") == parts("c")[-len(parts("a")) :]


def test_destinations_that_hang_delay_no_other(ward, hook, other_hook):
    hook.answering.clear()
    ward.restart(notify=[*(f"{hook.url}{n}?rto=300" for n in range(40)), other_hook.url])
    ward.conflict()
    ward.dispatcher.poll()
    assert other_hook.next()["title"] == "Side conflict at ROOM1"
    assert hook.taken.empty()
    ward.dispatcher.stopping.set()
    hook.answering.set()
    ward.dispatcher.wait()


def test_what_was_owed_to_a_mistyped_url_goes_to_the_mended_one(ward, hook, other_hook):
    hook.status = 404
    ward.conflict()
    ward.after()
    ward.restart()
    ward.after()
    ward.restart(notify=other_hook.url)
    ward.after()
    assert titles(other_hook) == ["Side conflict at ROOM1"]
    assert ward.read(count_undelivered) == 0


def test_a_burst_becomes_a_digest_and_holds_back_no_other_station(ward, hook):
    for _ in range(20):
        last = ward.conflict()
        ward.after(1)
    ward.conflict(station="ROOM2")
    ward.after()
    assert titles(hook) == ["Side conflict at ROOM1"] * 5 + ["Side conflict at ROOM2"]
    ward.after(45)
    (digest,) = hook.drain()
    assert digest["title"] == "Side conflict in 15 studies at ROOM1"
    assert f"/cases/{last}\n" in digest["message"]
    assert digest["message"].endswith(f"And 5 more:\n{SITE}/alerts")
    ward.after(60)
    ward.conflict()
    ward.after()
    assert titles(hook) == ["Side conflict at ROOM1"]


def test_a_burst_of_missing_markers_holds_back_no_conflict(ward, hook):
    for _ in range(8):
        ward.judge(limb(study=next(_studies)))
    ward.after(30)
    ward.conflict()
    ward.after()
    assert titles(hook) == ["Missing marker at ROOM1"] * 5 + ["Side conflict at ROOM1"]


def test_what_piled_up_in_an_outage_comes_as_a_digest(ward, hook):
    for _ in range(7):
        ward.conflict()
        ward.now += timedelta(minutes=5)
    ward.after()
    assert titles(hook) == ["Side conflict in 7 studies at ROOM1"]


@pytest.mark.parametrize("form", ["text", "html", "markdown"])
def test_a_stations_name_stays_text_in_every_format(ward, hook, form):
    ward.restart(notify=f"{hook.url}?format={form}")
    ward.conflict(station="<b>@all\r\n[x](a.io) _y_ :z:")
    ward.after()
    message = hook.next()
    assert message["title"] == "Side conflict at b all x a io y z"
    assert "b all x a io y z" in message["message"].replace("&nbsp;", " ")


def test_a_link_can_be_followed_in_markdown(ward, hook):
    ward.restart(notify=f"{hook.url}?format=markdown")
    link = f"{SITE}/cases/{ward.conflict()}"
    ward.after()
    assert hook.next()["message"].endswith(f"Body part: HAND\n\n[{link}]({link})")


@given(st.text(string.printable + "é\u202e\u2028\0"))
@example("CR_ROOM-1 __x__")
def test_a_plain_name_holds_only_words(station):
    word = r"(?:[^\W_]|-|(?<=[^\W_])_(?=[^\W_]))+"
    assert re.fullmatch(f"{word}( {word})*", plain_name(station))


@pytest.mark.parametrize("name", ["CR_ROOM-1", "Röntgen 2", "放射線1"])
def test_an_ordinary_name_is_kept(name):
    assert plain_name(name) == name


def test_an_alert_is_closed_by_name(ward):
    ward.conflict()
    (alert,) = ward.read(list_alerts, open_only=True)
    with ward.database.writing() as db:
        closed = close_alert(db, alert.id, Closure.REPEATED, "qa")
        with pytest.raises(StoreError, match="no alert"):
            close_alert(db, 2**70, Closure.REPEATED, "qa")
    assert (closed.closed_as, closed.closed_by) == ("repeated", "qa")
    assert (ward.read(list_alerts), ward.read(count_open_alerts)) == ([closed], 0)
