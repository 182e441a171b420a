"""An order that comes between a decision and its write, or after the write."""

import pytest
from order_samples import import_table, order, write_table
from repair_samples import audit, fix, put

import sidemark
from sidemark.repair import writing
from sidemark.service.hl7_messages import read_orders
from sidemark.store.database import share_database
from sidemark.store.orders import save_message


@pytest.fixture
def order_left(db, archive, tmp_path):
    put(archive, "a/1", "R", AccessionNumber="A1")
    audit(db, archive)
    table = write_table(tmp_path / "orders.csv", ("A1", "XR LEG LEFT"))
    return lambda **how: import_table(db, table, **how)


@pytest.mark.parametrize("approved", [False, True])
def test_it_stops_a_write_even_before_its_images_are_judged_again(
    db, archive, order_left, approved
):
    before = (archive / "a/1").read_bytes()
    if approved:
        sidemark.approve_proposals(archive / "a/1", by="QA", db=db)
    order_left(judge=False)
    sidemark.apply_fix(db, in_place=True)
    assert (archive / "a/1").read_bytes() == before


def test_it_stops_a_write_that_has_been_planned(db, archive, order_left, monkeypatch):
    before, lock = (archive / "a/1").read_bytes(), writing.take_write_lock

    def order_first(connection):
        with share_database(db) as database, database.writing() as other:
            save_message(other, read_orders(order("A1", "XR LEG LEFT").encode()))
        lock(connection)

    monkeypatch.setattr(writing, "take_write_lock", order_first)
    assert "its order came or changed" in fix(db)["a/1"].reason
    assert (archive / "a/1").read_bytes() == before


@pytest.mark.parametrize("approved", [False, True])
def test_after_the_write_it_hands_the_image_to_a_person(db, archive, order_left, approved):
    if approved:
        sidemark.approve_proposals(archive / "a/1", by="QA", db=db)
    fix(db)
    order_left()
    (proposal,) = sidemark.list_proposals(db)
    assert (proposal.status, proposal.case.ruling.verdict) == ("pending", "conflict")
    sidemark.approve_proposals(archive / "a/1", side="R", reason="it is right", by="QA", db=db)
    assert [each.status for each in sidemark.list_proposals(db)] == ["recorded"]
