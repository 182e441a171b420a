"""Reviews are kept, and those that count reach the table."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import InProcessWorkers
from review_samples import data_set, picture, plain_table, review, rows_of

from sidemark.common.tables import TableError
from sidemark.dataset.labelling.answers import Labels
from sidemark.dataset.labelling.journal import journal_of
from sidemark.dataset.labelling.pictures import sha256_of
from sidemark.dataset.labelling.rows import id_of, rewrite
from sidemark.dataset.labelling.session import (
    LabellingQueue,
    NotRecordedError,
    autosave,
    count_queues,
    open_session,
    stream_queue,
)
from sidemark.errors import OutputError, SettingError

TABLE = "file,marker,view,note\na.png,L,frontal,one\nb.png,l,frontal+lateral,two\nc.png,R,,three\n"


@pytest.fixture(autouse=True)
def drawing_in_this_process(monkeypatch):
    """A worker takes longer to start than all these tests to run."""
    monkeypatch.setattr("sidemark.vision.previews.Workers", InProcessWorkers)


@pytest.fixture
def table(tmp_path):
    return plain_table(tmp_path, TABLE)


def written(session, file, *columns):
    session.write()
    return tuple(rows_of(session.table)[file].get(column) for column in columns)


def test_only_agreed_or_settled_corrections_reach_the_table(table):
    with open_session(table) as session:
        review(session, "a.png", "ann", marker="R", boxes=(("R", (10, 10, 50, 50)),))
        review(session, "b.png", "ann", marker="R")
        review(session, "b.png", "bob", marker="none")
        assert written(session, "a.png", "marker", "review") == ("L", "")
        assert written(session, "b.png", "marker", "review") == ("", "disputed")
        assert [each[:8] for each in session.what_waits()] == [
            "1 answer",
            "1 image ",
        ]
        counts = [list(count_queues(session, person, "").values()) for person in ("ann", "bob")]
        assert counts == [[1, 0, 0, 1, 1, 0, 3], [2, 0, 0, 0, 1, 0, 3]]
        review(session, "a.png", "bob", marker="R", boxes=(("R", (12, 14, 52, 54)),))
        columns = ("marker", "boxes", "original_marker", "review", "note")
        assert written(session, "a.png", *columns) == ("R", "R 11 12 51 52", "L", "agreed", "one")
        review(session, "b.png", "cat", marker="other")
        assert written(session, "b.png", *columns) == ("other", "", "l", "settled", "two")
        assert written(session, "b.png", "view") == ("frontal+lateral",)
        review(session, "a.png", "bob")
        assert written(session, "a.png", *columns) == ("L", "", "L", "settled", "one")
        assert written(session, "c.png", *columns) == ("R", "", "", "", "three")
        figures = session.agreements()["ann", "bob"][0]
        assert (figures.column, figures.images, figures.agreed) == ("marker", 2, 1)


def test_a_lone_answer_counts_until_a_second_contradicts_it(table):
    with open_session(table) as session:
        review(session, "a.png", "ann", marker="R")
    with open_session(table, 1) as session:
        assert written(session, "a.png", "marker", "review") == ("R", "single")
    with open_session(table) as session:
        review(session, "c.png", "ann", marker="none")
        review(session, "c.png", "ann", marker="both")
        assert written(session, "c.png", "marker", "original_marker") == ("both", "R")
    with open_session(table, 2) as session:
        assert session.under_review(id_of("a.png")).visible("bob") == [Labels("L", view="frontal")]
        review(session, "a.png", "bob", marker="none")
        assert written(session, "a.png", "marker", "review") == ("", "disputed")
        assert written(session, "c.png", "marker") == ("both",)


def test_where_one_is_enough_a_second_person_sees_the_answer_and_what_both_give_stays(table):
    with open_session(table, 1) as session:
        review(session, "a.png", "ann", marker="R", boxes=(("R", (1, 1, 9, 9)),), fracture="1")
        theirs = session.labels_for(session.item(id_of("a.png")), "bob")
        assert (theirs.marker, theirs.fracture) == ("R", "1")
        review(
            session, "a.png", "bob", **theirs.cells() | {"boxes": theirs.boxes, "view": "oblique"}
        )
        columns = ("marker", "boxes", "fracture", "view", "review")
        assert written(session, "a.png", *columns) == ("R", "R 1 1 9 9", "1", "", "disputed")
        assert session.agreements() == {}


def test_the_table_may_be_edited_and_sorted_meanwhile(table):
    with open_session(table, 1) as session:
        review(session, "a.png", "ann", marker="R")
        session.write()
        review(session, "c.png", "ann", view="oblique")
        header, *rows = table.read_text().replace("a.png,R", "a.png,unsure").splitlines()
        table.write_text("\n".join([header, *reversed(rows)]))
        assert written(session, "a.png", "marker") == ("unsure",)
        assert written(session, "c.png", "marker", "view") == ("R", "oblique")


def test_a_spreadsheets_table_keeps_its_form(tmp_path):
    title = "\ufeffHands, 2024\r\n\r\nFile;;Marker;;Seen By"
    rows = 'a.png;1;L;2;"x;\r\n""y"""\r\nFile;;Marker;;Seen By\r\nb.png;3;R;4;=1+1\r\na.png;5;L\r\n'
    table = plain_table(tmp_path, f"{title}\r\n{rows}")
    table.chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(table)
    with open_session(link, 1) as session:
        review(session, "a.png", "ann", marker="R")
        session.write()
        name = session.progress(session.item(id_of("a.png"))).latest.id
    added = ";review;review_id;original_marker\r\n"
    assert table.read_bytes().decode() == (
        f'{title}{added}a.png;1;R;2;"x;\r\n""y""";single;{name};L\r\nFile;;Marker;;Seen By{added}'
        f"b.png;3;R;4;=1+1;;;\r\na.png;5;R;;;single;{name};L\r\n"
    )
    assert link.is_symlink()
    assert [stat.S_IMODE(p.stat().st_mode) for p in (table, journal_of(link))] == [0o640, 0o600]


@settings(max_examples=25)
@given(st.lists(st.text('a ;,"\né', max_size=6), min_size=1, max_size=4))
def test_rewriting_changes_no_other_cell(tmp_path_factory, notes):
    table = tmp_path_factory.mktemp("table") / "t.csv"
    quoted = (note.replace('"', '""') for note in notes)
    lines = (f'{number},"{note}"\n' for number, note in enumerate(quoted))
    table.write_text("file,note\n" + "".join(lines))
    before, last = rows_of(table), str(len(notes) - 1)
    rewrite(table, lambda row: row | {"marker": "L"} if row["file"] == last else None)
    assert rows_of(table) == {k: v | {"marker": "L" * (k == last)} for k, v in before.items()}


def test_a_table_that_is_saved_during_the_write_is_not_overwritten(table):
    def change(row):
        table.write_text(TABLE.replace("one", "mine"))
        return row | {"marker": "R"}

    with pytest.raises(OutputError, match="another program"):
        rewrite(table, change)
    assert table.read_text() == TABLE.replace("one", "mine")


def test_a_data_set_has_its_contradictions_first_and_learns_where_labels_came_from(tmp_path):
    reading = {"proposed_marker": "R", "proposed_confidence": "0.9", "proposed_boxes": "R 1 1 9 9"}
    fine, unmarked, wrong = data_set(tmp_path, {}, {"proposed_marker": "none"}, reading)
    with open_session(tmp_path, 1) as session:
        assert [i.file for i in stream_queue(session, LabellingQueue.TO_DO, "ann", "")] == [
            wrong,
            unmarked,
            fine,
        ]
        review(session, wrong, "ann", marker="R", boxes=(("R", (1, 1, 9, 9)),))
        review(session, fine, "ann")
        columns = ("marker", "marker_from", "boxes_from", "original_marker_from")
        assert written(session, wrong, *columns) == ("R", "review", "proposal", "header")
        assert written(session, fine, *columns) == ("L", "review", "", "header")
        assert list(rows_of(tmp_path / "contradictions.csv")) == [unmarked]
        assert [item.file for item in session.items().ordered] == [wrong, unmarked, fine]
        review(session, wrong, "bob")
        assert written(session, wrong, *columns) == ("", "review", "review", "header")


def test_a_review_says_nothing_of_another_image_under_its_name(table):
    with open_session(table) as session:
        review(session, "a.png", "ann", marker="R")
        review(session, "b.png", "ann", marker="R")
        review(session, "b.png", "bob", marker="R")
        shown = session.under_review(id_of("a.png"))
        for name in ("a.png", "b.png"):
            picture(table.parent / name, seed=1)
        with pytest.raises(NotRecordedError, match="file has changed"):
            session.record(shown.item.id, Labels("R"), "bob", shown.seen)
        review(session, "a.png", "bob", marker="R")
    with open_session(table) as session:
        session.write()
        assert table.read_text() == TABLE


def test_of_many_at_once_two_answer_and_none_settles_unawares(table):
    with open_session(table) as session, ThreadPoolExecutor(6) as pool:
        shown = session.under_review(id_of("a.png"))
        tries = [
            pool.submit(session.record, shown.item.id, Labels("R"), p, shown.seen) for p in "abcdef"
        ]
        assert sum(isinstance(each.exception(), NotRecordedError) for each in tries) == 4
        assert session.progress(shown.item).state == "agreed"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"boxes": (("R", (1, 1, 9, 9)),)}, "a box says R"),
        ({"marker": "none", "boxes": (("L", (1, 1, 9, 9)),)}, "a box says L"),
        ({"boxes": (("L", (300, 1, 309, 9)),)}, "outside the image"),
        ({"boxes": (("L", (1, 1, 9, 9)),) * 51}, "at most 50"),
        ({"marker": "both", "boxes": (("L", (1, 1, 9, 9)),)}, "only L has a box"),
        ({"view": "=1+1"}, "'view' must be one of"),
    ],
)
def test_an_answer_that_cannot_be_right_is_refused(table, changes, cause):
    with open_session(table) as session, pytest.raises(SettingError, match=cause):
        review(session, "a.png", "ann", **changes)
    assert journal_of(table).read_text() == ""


def test_reviews_of_format_1_open_whole_also_after_a_crash(table):
    journal_of(table).write_text(
        '{"sidemark_reviews": 1}\n{"kind":"quorum","at":"2025-01-02T03:04:05Z","reviewers":1}\n'
        '{"kind":"answer","id":"r1","at":"2025-01-02T03:04:06Z","by":"ann","file":"a.png",'
        f'"sha256":"{sha256_of(table.parent / "a.png")}","width":300,"height":400,"labels":'
        '{"marker":"R","body_part":"knee","view":"","limbs":"one","fracture":"1","side":"",'
        '"boxes":"R 1 2 30 40"}}\n{"kind":"answer","id":"r2","a'
    )
    with open_session(table) as session:
        review(session, "c.png", "ann", marker="L")
    with open_session(table) as session:
        columns = ("marker", "body_part", "view", "limbs", "fracture", "boxes")
        assert written(session, "a.png", *columns) == ("R", "knee", "", "one", "1", "R 1 2 30 40")
        assert written(session, "c.png", "marker") == ("L",)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("labels.reviews.jsonl", '{"sidemark_reviews": 2}\n', "newer Sidemark"),
        ("labels.reviews.jsonl", "[]\n", "not a file of Sidemark's reviews"),
        ("labels.reviews.jsonl", '{"sidemark_reviews": 1}\n{}\n', "line 2: it is damaged"),
        ("labels.csv", "file,boxes\na.png,L 1 2\n", "line 2: the box"),
        ("labels.csv", 'file,note\na.png,"x\nb.png,y\n', "quotation mark"),
        ("labels.csv", "file,review\na.png,mine\n", "overwrite the column 'review'"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(table, file, text, cause):
    (table.parent / file).write_text(text)
    with pytest.raises(TableError, match=f"{file}.*{cause}"), open_session(table):
        pass
    assert (table.parent / file).read_text() == text


def test_one_site_at_a_time(table):
    with (
        open_session(table),
        pytest.raises(OutputError, match="another review site"),
        open_session(table),
    ):
        pass


def test_reviews_outlast_a_table_that_cannot_be_written(table):
    with open_session(table, 1) as session:
        review(session, "a.png", "ann", marker="R")
        table.unlink()
        with pytest.raises(OutputError, match="The reviews are kept"), autosave(session):
            pass
    table.write_text(TABLE)
    with open_session(table) as session, autosave(session):
        pass
    assert rows_of(table)["a.png"]["marker"] == "R"
