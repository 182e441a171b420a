"""What is read from an HL7 message, and which orders then stand."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from order_samples import import_table, message, order, requested, segment, write_table
from postgres import on_both_databases
from samples import limb

from sidemark.laterality.orders import with_orders
from sidemark.service.hl7_messages import RefusalError, acknowledgement, read_orders
from sidemark.store.database import open_database
from sidemark.store.orders import load_exams, save_message


def procedure(sent, encoding="utf-8"):
    (found,) = read_orders(sent.encode(encoding))
    return found.order.procedure


@pytest.fixture
def ordered(db):
    """Stores messages, and gives the sides that are then claimed for a hand."""
    with open_database(db, write=True, create=True):
        pass

    def claims(*messages, number="A1"):
        with open_database(db, write=True) as connection:
            for each in messages:
                save_message(connection, read_orders(each.encode()))
            connection.commit()
            exam = load_exams(connection, [number])[number]
        return [claim.side for claim in with_orders(limb(), exam.orders).header.described]

    return claims


@pytest.mark.parametrize(
    ("description", "fields", "sides"),
    [
        ("XR HAND LEFT", {}, ["L"]),
        ("XR HAND", {"f15": "^^^^R"}, ["R"]),
        ("XR HAND", {"f15": "^^^HAND^L&Left&HL70495"}, ["L"]),
        ("XR HAND", {"f45": "26^Professional~LT^Left side"}, ["L"]),
        ("XR HAND", {"f46": "24028007^^SCT"}, ["R"]),
        ("XR HAND", {"f46": "R^Routine"}, []),
        ("XR HAND", {"f45": "50"}, ["both"]),
        ("XR HAND LEFT", {"f46": "R^Right"}, ["L", "R"]),
        ("XR HAND LEFT WITH COMPARISON VIEW", {"f46": "L"}, ["both"]),
        ("", {"f4": "XHANL"}, ["L"]),
        ("", {"f4": "XR HAND LEFT"}, ["L"]),
        ("", {"f4": "RT123^XR HAND"}, []),
        ("", {"f4": "^^^P1^Hand PA right", "f44": "9^XR HAND RIGHT"}, ["R"]),
        (r"XR WRIST \T\ HAND\.br\LEFT", {}, ["L"]),
        (r"XR HAND\LEFT", {}, ["L"]),
        (r"XR HAND \H\L\X45\FT\N\ \.sp999999999999\ 2V", {}, ["L"]),
        ("XR WRIST & HAND LEFT", {}, ["L"]),
    ],
)
def test_the_side_is_read_from_the_description_and_the_modifiers(
    ordered, description, fields, sides
):
    assert ordered(order("A1", description, obr=fields)) == sides


@pytest.mark.parametrize(
    ("charset", "encoding", "text", "says"),
    [
        ("8859/1", "latin-1", "Hand vänster", "L"),
        ("", "cp1252", "Hånd højre", "R"),
        ("", "utf-8", "Hånd højre", "R"),
        ("8859/1", "utf-8", "Hånd højre", "R"),
        ("UNICODE UTF-8", "utf-8", r"H\XC3A5\nd h\XC3B8\jre", "R"),
        ("8859/5", "iso8859-5", "Левая кисть", "L"),
        ("~ISO IR87", "iso2022_jp", "左手関節 2方向", "L"),
        ("GB 18030-2000", "gb18030", "右手", "R"),
        ("", "cp1251", "Левая кисть", "unclear"),
    ],
)
def test_text_is_decoded_by_the_character_set(charset, encoding, text, says):
    read = procedure(order("A1", text, charset=charset), encoding)
    assert [remark.says for remark in read.remarks] == [says]


@pytest.mark.parametrize(
    "comment",
    [
        segment("NTE", f3="It is really\nthe left one"),
        segment("DG1", f3="S62.102A^Fracture"),
        segment("OBX", f2="TX", f5="pain~left thumb"),
    ],
)
def test_a_comment_can_only_object(comment):
    read = procedure(order("A1", "XR HAND", "NW", comment))
    assert not read.sides
    assert ("a comment on the order", "L") in {(r.field, r.says) for r in read.remarks}


def test_only_words_about_the_exam_are_kept():
    text = "XR Hand left 3 views, for Ben Links (Dr. Quux) born 1/2/61 tel 5550100"
    read = procedure(order("A1", text, obr={"f13": "Ben Links fell"}, name="Links^Ben"))
    assert read.text == "XR Hand left 3 views, for … (Dr. …"
    assert [each.field for each in read.remarks] == ["the order"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_other_line_endings_and_separators_are_read(ordered, ending):
    assert ordered(order("A1", "HAND LEFT").replace("\r", ending).replace("|", "#")) == ["L"]


def test_each_order_of_a_message_has_its_own_number_and_comments(ordered):
    first, second = (segment("IPC", f1=f"{number}^RIS") for number in ("A1", "A2"))
    both = message(
        *requested("", "XR HAND LEFT", number="1"), first,
        *requested("", "XR HAND RIGHT", number="2"), segment("NTE", f3="left"), second,
        kind="OMI^O23^OMI_O23",
    )  # fmt: skip
    assert (ordered(both), ordered(number="A2")) == (["L"], ["R"])
    assert [len(each.order.procedure.remarks) for each in read_orders(both.encode())] == [1, 2]


@on_both_databases
def test_the_result_does_not_depend_on_repeats_or_the_order_of_arrival(ordered):
    for number, arrival in enumerate(permutations(range(3))):
        exam = f"E{number}"
        changes = [("HAND LEFT", "NW"), ("HAND BILATERAL", "XO"), ("HAND RIGHT", "XO")]
        sent = [order(exam, *each) for each in changes]
        assert ordered(*(sent[at] for at in (*arrival, 0, 1)), number=exam) == ["R"]


def test_within_one_tick_of_the_clock_a_new_order_does_not_undo_its_change(ordered):
    new, change = (order("A1", *e, at="202403051200") for e in (("HAND LEFT",), ("HAND RT", "XO")))
    assert ordered(change, new) == ["R"]


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(
    "cancelling",
    [
        requested("A1", "XR HAND LEFT", "CA"),
        [segment("ORC", f1="CA", f2="P-A1")],
        [segment("ORC", f1="DC", f3="F-A1")],
        [segment("ORC", f1="SC", f2="P-A1", f5="CA")],
    ],
)
def test_a_cancellation_finds_its_order_by_any_number(ordered, cancelling, early):
    sent = [order("A1", "XR HAND LEFT"), message(*cancelling)]
    assert ordered(order("A2", "XR HAND LEFT"), *(reversed(sent) if early else sent)) == []
    assert ordered(number="A2") == ["L"]
    assert ordered(order("A1", "XR HAND RIGHT")) == ["R"]


def test_one_of_an_exams_orders_is_changed_without_the_others(ordered):
    assert ordered(*(order("A1", f"HAND {side}", number=side) for side in ("LT", "RT"))) == ["both"]
    assert ordered(order("A1", "HAND", "CA", number="RT")) == ["L"]
    same_numbers = message(*requested("A2", "HAND LEFT"), *requested("A2", "HAND RIGHT"))
    assert ordered(same_numbers, order("A2", "KNEE RIGHT"), number="A2") == ["both"]
    assert ordered(order("A2", "HAND LEFT", "CA"), number="A2") == ["R"]


def test_news_of_progress_keeps_the_side_and_changes_nothing(db, ordered):
    assert ordered(order("A1", "XR HAND", obr={"f46": "L"})) == ["L"]
    with open_database(db, write=True) as connection:
        before = load_exams(connection, ["A1"])["A1"]
        for news in (order("A1", "XR HAND", "SC"), message(segment("ORC", f1="SC", f2="P-A1"))):
            assert save_message(connection, read_orders(news.encode())) == set()
        assert load_exams(connection, ["A1"])["A1"].changed_at == before.changed_at


def test_a_message_overtakes_an_export_and_a_later_export_can_only_contradict_it(
    db, ordered, tmp_path
):
    table = write_table(tmp_path / "orders.csv", ("A1", "XR HAND LEFT"))
    import_table(db, table)
    assert ordered(order("A1", "XR HAND RIGHT", "XO")) == ["R"]
    import_table(db, table)
    assert ordered() == ["R", "L"]
    assert ordered(message(segment("ORC", f1="CA", f2="P-A1"))) == []


def test_a_message_leaves_the_exported_orders_that_it_is_not_about(db, ordered, tmp_path):
    rows = [(number, "XR HAND LEFT") for number in ("A1", "F-A1", "F-9")]
    import_table(db, write_table(tmp_path / "orders.csv", *rows))
    by_filler = [message(segment("ORC", f1="CA", f3=number)) for number in ("F-A1", "F-9")]
    assert ordered(order("A1", "XR ELBOW"), order("A1", "XR ELBOW", "CA")) == ["L"]
    assert (ordered(*by_filler, number="F-A1"), ordered(number="F-9")) == (["L"], [])


def test_the_accession_number_is_the_fillers_unless_a_field_holds_it():
    sent = order("", "XR HAND", number="7", obr={"f20": "A20"}).encode()
    numbers = [read_orders(sent, field)[0].order.accession_number for field in (None, "OBR-20")]
    assert numbers == ["F-7", "A20"]


@given(st.lists(st.tuples(st.integers(0, 300), st.binary(max_size=3)), max_size=4))
def test_a_damaged_message_is_read_or_refused_and_always_answered(damage):
    block = bytearray(order("A1", r"XR HAND \T\ WRIST LEFT", at="20240305120000+0100").encode())
    for at, junk in damage:
        block[at : at + 2] = junk
    try:
        read_orders(bytes(block))
    except RefusalError as refusal:
        answer = acknowledgement(bytes(block), refusal)
        assert (b"SECRET" in answer.partition(b"\r")[2], answer.count(b"\r")) == (False, 3)
    else:
        assert acknowledgement(bytes(block)).count(b"\r") == 2
