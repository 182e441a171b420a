"""Orders that reach the running service."""

import logging
import ssl
from datetime import timedelta

import pytest
from order_samples import answer, connect, framed, message, order, segment, send_hl7
from postgres import on_both_databases
from service_samples import deliver, drained, finding, image, parsed, serving, until

import sidemark
from sidemark.errors import SettingError, StoreError
from sidemark.service.settings import Hl7Settings
from sidemark.store.alerts import list_alerts
from sidemark.store.sql import now

pytestmark = pytest.mark.usefixtures("no_model")
LEFT = "XR LEG LEFT"


def right_leg(number="A1"):
    return image(number, shows="R", AccessionNumber=number)


def alerts(service):
    with service.database.reading() as db:
        return [(alert.cause, alert.closed_as) for alert in reversed(list_alerts(db))]


@pytest.fixture
def service(db, no_model):
    with serving(db, hl7={"port": 0, "max_message_kb": 100, "max_connections": 2}) as running:
        yield running


@on_both_databases
@pytest.mark.parametrize("late", [False, True])
def test_an_order_for_the_other_side_raises_one_alert_whenever_it_comes(db, service, late):
    ds, sent = right_leg(), order("a1", LEFT)
    if late:
        deliver(service, ds)
        assert finding(db, ds).automatic
    assert send_hl7(service.hl7_port, sent, sent, order("a1", LEFT, "SC")) == ["AA"] * 3
    if not late:
        deliver(service, ds)
    assert finding(db, ds).reason.startswith("The order says left but the marker reads right")
    assert alerts(service) == [("conflict", None)]


@pytest.mark.parametrize("mending", [("XR LEG RIGHT", "XO"), (LEFT, "CA")])
def test_a_change_or_a_cancellation_judges_again(db, service, mending):
    deliver(service, ds := right_leg())
    send_hl7(service.hl7_port, order("A1", LEFT), order("A1", *mending))
    assert (finding(db, ds).automatic, alerts(service)) == (True, [("conflict", "corrected")])


@pytest.mark.parametrize(
    ("ordered", "status", "more"),
    [(LEFT, "pending", [("conflict", None)]), ("XR LEG RIGHT", "approved", [])],
)
def test_an_order_after_an_approval_asks_again_only_if_it_goes_against_it(
    db, service, ordered, status, more
):
    deliver(service, ds := image("A1", shows="R", AccessionNumber="A1", Laterality="L"))
    sidemark.approve_proposals(ds.SOPInstanceUID, by="QA", reason="seen", db=db)
    send_hl7(service.hl7_port, order("A1", ordered))
    assert [each.status for each in sidemark.list_proposals(db)] == [status]
    assert alerts(service) == [("conflict", "decided"), *more]
    assert "the order" in finding(db, ds).reason


def test_a_late_order_against_a_filled_side_raises_one_alert(db, stand_in):
    forward = {"to": stand_in.url, "fill": True, "fill_wait_seconds": 0}
    with serving(db, hl7={"port": 0}, forward=forward) as service:
        deliver(service, right_leg())
        drained(service)
        forwarded = parsed(stand_in.taken[0])
        assert "R" in (forwarded.get("Laterality"), forwarded.get("ImageLaterality"))
        send_hl7(service.hl7_port, order("A1", LEFT))
        assert alerts(service) == [("conflict", None)]


def test_the_answer_names_its_message_and_its_sender(service):
    with connect(service.hl7_port) as connection:
        connection.sendall(framed(sent := order("A1", LEFT)) + b"\n")
        acknowledged = answer(connection)
    assert acknowledged["MSA.F2"] == sent.split("|")[9]
    assert [str(acknowledged[0][n]) for n in (5, 6, 9)] == ["RIS", "HOSPITAL", "ACK^O01^ACK"]


def test_a_bad_message_is_refused_with_its_cause_and_the_next_is_taken(service, caplog):
    caplog.set_level(logging.DEBUG)
    refusals = {
        b"\xff\xfeSECRET": ("AR", "MSH segment"),
        order("A1", LEFT, kind="ADT^A01"): ("AR", "only ORM and OMI"),
        order("A1", LEFT) * 2: ("AR", "several messages"),
        order("A1", LEFT, "NW", segment("NTE", f3="x" * 300_000)): ("AR", "larger than 100 kB"),
        order("A1", LEFT, "NW", "ZZZ" + "|" * 60_000): ("AR", "50,000 fields"),
        message(*[segment("OBR", f18="A1")] * 101): ("AR", "more than 100 orders"),
        order("A1", LEFT, "NW", *["NTE|"] * 1000): ("AR", "1,000 segments"),
        order("A1", LEFT, "??"): ("AE", "ORC-1"),
        order("A1", "Hände", charset="MARTIAN"): ("AE", "MSH-18"),
        message(): ("AE", "no ORC or OBR"),
        message(segment("OBR", f2="P1", f4=LEFT)): ("AE", "no accession number"),
    }
    with connect(service.hl7_port) as connection:
        for sent, (code, cause) in refusals.items():
            connection.sendall(framed(sent))
            refused = answer(connection)
            assert (refused["MSA.F1"], cause in refused["MSA.F3"]) == (code, True), cause
            assert cause in caplog.text
        connection.sendall(framed(order("A1", LEFT)))
        assert answer(connection)["MSA.F1"] == "AA"
        connection.sendall(order("A1", LEFT).encode())
        assert "MLLP" in answer(connection)["MSA.F3"]
    status = service.status()
    assert (status.orders, status.refused_orders, status.healthy) == (1, 12, True)
    assert "SECRET" not in caplog.text


def test_what_is_not_stored_is_not_acknowledged(db, service, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is full")

    deliver(service, ds := right_leg())
    with monkeypatch.context() as broken:
        broken.setattr("sidemark.service.orders.judge_studies", fail)
        assert send_hl7(service.hl7_port, sent := order("A1", LEFT)) == ["AR"]
    assert service.status().problems == ("storing orders has stopped",)
    assert send_hl7(service.hl7_port, sent) == ["AA"]
    assert (finding(db, ds).verdict, service.status().healthy) == ("conflict", True)


def test_idle_connections_make_way_and_a_stalled_one_is_cut_off(db, service, tmp_path, caplog):
    with connect(service.hl7_port) as oldest, connect(service.hl7_port):
        assert send_hl7(service.hl7_port, order("A1", LEFT)) == ["AA"]
        assert answer(oldest) is None
    hasty = serving(tmp_path / "other.db", hl7={"port": 0, "timeout_seconds": 0.05})
    with hasty as other, connect(other.hl7_port) as stalled:
        stalled.sendall(b"\x0bMSH|")
        assert answer(stalled) is None
    assert "stalled within a message" in caplog.text


def test_only_allowed_senders_are_heard(db, caplog):
    with pytest.raises(ValueError, match="needs allowed_senders"):
        Hl7Settings(host="0.0.0.0")
    with pytest.raises(SettingError, match="--hl7-port"):
        sidemark.load_settings(hl7_port=70_000)
    with serving(db, hl7={"port": 0, "allowed_senders": "192.0.2.1"}) as service:
        with connect(service.hl7_port) as stranger:
            assert answer(stranger) is None
        until(lambda: "not among hl7.allowed_senders" in caplog.text)


def test_with_a_certificate_it_speaks_only_tls(db, certificates, caplog):
    own, peer = certificates / "sidemark", certificates / "peer"
    context = ssl.create_default_context(cafile=own)
    context.load_cert_chain(peer)
    with serving(db, hl7={"port": 0, "certificate": own, "ca_file": peer}) as service:
        with context.wrap_socket(connect(service.hl7_port), server_hostname="127.0.0.1") as sender:
            sender.sendall(framed(order("A1", LEFT)))
            assert answer(sender)["MSA.F1"] == "AA"
        with connect(service.hl7_port) as plain:
            plain.sendall(framed(order("A2", LEFT)))
            until(lambda: "TLS failed" in caplog.text)


@on_both_databases
def test_purge_removes_orders_with_their_study_their_patient_or_their_age(db, service, monkeypatch):
    def removed(**chosen):
        counted = sidemark.purge(db, **chosen).removed["orders"]
        assert sidemark.purge(db, **chosen, apply=True).removed["orders"] == counted
        return counted

    first, second = right_leg(), image("another study", shows="R", AccessionNumber="A1")
    deliver(service, first, second)
    anothers = [order(n, LEFT).replace("SECRET-ID", "OTHER") for n in ("A3", "A4")]
    cancelled = message(segment("ORC", f1="CA", f2="P-A2"))
    send_hl7(service.hl7_port, order("A1", LEFT), order("A2", LEFT), cancelled, *anothers)
    assert removed(studies=first.StudyInstanceUID) == 0
    assert removed(studies=second.StudyInstanceUID) == 1
    assert (removed(patient="SECRET-ID"), removed(accessions="a3"), removed(older_than=1)) == (
        1,
        1,
        0,
    )
    monkeypatch.setattr("sidemark.service.purge.now", lambda: now() + timedelta(2))
    assert removed(older_than=1) == 1
    with service.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM orders").scalar() == 0


def test_no_name_or_patient_id_is_stored(db, service):
    comment = segment("NTE", f3="Mr Secret has pain on the left")
    assert send_hl7(service.hl7_port, order("A1", f"{LEFT} SECRET", "NW", comment)) == ["AA"]
    stored = b"".join(
        file.read_bytes() for file in db.parent.glob("sidemark.db*") if file.is_file()
    )
    assert (LEFT.encode() in stored, b"SECRET" in stored.upper()) == (True, False)


def anothers(*arguments, **more):
    return order(*arguments, **more).replace("SECRET-ID", "OTHER-ID")


def test_another_patients_order_can_object_but_gives_no_side(db, service):
    deliver(service, unmarked := image("A1", AccessionNumber="A1"), marked := right_leg("A2"))
    send_hl7(service.hl7_port, anothers("A1", LEFT), anothers("A2", LEFT))
    assert (finding(db, unmarked).verdict, finding(db, unmarked).proposal) == ("unmarked", None)
    assert finding(db, marked).reason.startswith("An order under another Patient ID says left")
    send_hl7(service.hl7_port, order("A1", LEFT).replace("SECRET-ID", "X~00secret-id"))
    assert finding(db, unmarked).proposal == "L"


@on_both_databases
def test_a_number_that_is_used_twice_keeps_each_patients_order(db, service):
    theirs = image("theirs", shows="R", AccessionNumber="A1", PatientID="OTHER-ID")
    deliver(service, ours := right_leg(), theirs)
    send_hl7(service.hl7_port, order("A1", LEFT), anothers("A1", "XR LEG RIGHT", number="B"))
    assert (finding(db, ours).verdict, finding(db, theirs).automatic) == ("conflict", True)
    send_hl7(service.hl7_port, anothers("A1", LEFT, "CA"))
    assert finding(db, ours).verdict == "conflict"


def test_a_change_under_a_merged_patients_new_id_still_objects(db, service):
    deliver(service, ds := right_leg())
    send_hl7(service.hl7_port, order("A1", "XR LEG RIGHT"), anothers("A1", LEFT, "XO"))
    assert (finding(db, ds).verdict, alerts(service)) == ("conflict", [("conflict", None)])
