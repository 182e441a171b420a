"""A limb that was taken on the chest's protocol, where only the RIS knows what was ordered."""

import pytest
from order_samples import order, send_hl7, write_table
from samples import CHEST, R, marker, write
from service_samples import causes, deliver, finding, image, serving, until

import sidemark
from sidemark.laterality.witnesses import Reading

pytestmark = pytest.mark.usefixtures("no_model")


def on_chest_protocol():
    chest = {"BodyPartExamined": "CHEST", "StudyDescription": "", "SeriesDescription": "PA"}
    return image("a", shows="R", AccessionNumber="A1", **chest)


@pytest.mark.parametrize(
    ("ordered", "verdict"),
    [
        (["XR HAND LEFT"], "conflict"),
        (["XR HAND RIGHT"], "missing"),
        (["XR RIBS LEFT"], "not_applicable"),
        (["XR HAND LEFT", "XR CHEST"], "not_applicable"),
    ],
)
def test_a_later_table_has_it_read_and_judged_as_that_limb(db, archive, tmp_path, ordered, verdict):
    write(ds := on_chest_protocol(), archive / "a")
    sidemark.audit_folder(archive, db=db)
    table = write_table(tmp_path / "orders.csv", *(("A1", each) for each in ordered))
    sidemark.audit_folder(archive, db=db, orders=table)
    assert (finding(db, ds).verdict, finding(db, ds).automatic) == (verdict, False)


def test_a_real_chest_stays_out_of_scope(db, archive, tmp_path, no_model):
    no_model.read = lambda _: Reading((marker(R),), CHEST)
    write(ds := on_chest_protocol(), archive / "a")
    sidemark.audit_folder(archive, db=db, orders=write_table(tmp_path / "o", ("A1", "HAND LEFT")))
    assert finding(db, ds).verdict == "not_applicable"


def test_it_is_retrieved_from_an_archive(db, pacs, tmp_path):
    pacs.add(ds := on_chest_protocol())
    table = write_table(tmp_path / "orders.csv", ("A1", "XR HAND LEFT"))
    sidemark.audit_archive(pacs.url(), db=db, orders=table)
    assert finding(db, ds).verdict == "conflict"


@pytest.mark.parametrize("late", [False, True])
def test_the_service_raises_its_alert(db, late):
    with serving(db, hl7={"port": 0}) as service:
        steps = [
            lambda: send_hl7(service.hl7_port, order("A1", "XR HAND LEFT")),
            lambda: deliver(service, on_chest_protocol()),
        ]
        for step in reversed(steps) if late else steps:
            step()
        assert until(lambda: causes(service)) == ["conflict"]
