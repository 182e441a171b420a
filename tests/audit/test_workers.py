from itertools import count

import pytest
from crashing_jobs import each_misbehaving, misbehave

from sidemark.common.workers import Failure, Workers
from sidemark.errors import ModelError


def test_a_bad_file_costs_only_itself():
    with Workers(2) as pool:
        outcomes = list(pool.map(misbehave, ["a", "crash", "print", "unreadable", "quote", "b"]))
    assert outcomes == [
        ("a", "a"),
        ("crash", Failure("the decoder crashed on this file")),
        ("print", "print"),
        ("unreadable", Failure("it is damaged")),
        ("quote", Failure("reading it failed unexpectedly with ValueError")),
        ("b", "b"),
    ]


def test_a_bad_file_costs_nothing_to_those_that_were_taken_with_it():
    items = ["a", "crash", "b", "unreadable", "c", "d", "e"]
    with Workers(2) as pool:
        assert list(pool.map_together(each_misbehaving, items, 3)) == [*pool.map(misbehave, items)]


def test_a_decoder_that_never_ends_is_stopped():
    with Workers(1, seconds=0.3) as pool:
        assert "did not end" in pool.call(misbehave, "hang").cause


def test_an_error_that_is_not_the_files_fault_stops_the_run():
    with Workers(1) as pool, pytest.raises(ModelError):
        pool.call(misbehave, "model")


def test_only_a_few_items_are_taken_ahead():
    endless = count()
    with Workers(1) as pool:
        assert next(pool.map(str, endless)) == (0, "0")
    assert next(endless) < 20
