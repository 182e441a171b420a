"""The RIS's export as a witness."""

import pytest
from order_samples import import_table, write_table
from postgres import on_both_databases
from samples import L, R, limb, store

import sidemark
from sidemark.audit.order_table import check_order_table
from sidemark.common.tables import TableError
from sidemark.common.workers import unwatched
from sidemark.demo.archive import demo_files
from sidemark.laterality.orders import id_digest
from sidemark.laterality.witnesses import People
from sidemark.store.database import open_database


@pytest.fixture
def judged(db, archive, tmp_path):
    """Gives what becomes of a hand that is marked R, with these rows in the table."""

    def judge(*rows, number="A1", **table):
        store(db, archive, {"a": limb(R, accession_number=number)})
        import_table(db, write_table(tmp_path / "orders.csv", *rows, **table))
        return outcomes(db)["a"]

    return judge


def outcomes(db):
    found = sidemark.list_findings(db)
    return {f.location.name: "automatic" if f.automatic else f.verdict for f in found}


@pytest.mark.parametrize(
    ("descriptions", "expected"),
    [
        (["XR HAND LEFT 3 VIEWS"], "conflict"),
        (["XR HAND RIGHT"], "automatic"),
        (["XR HAND"], "automatic"),
        (["XR HANDS BILATERAL"], "automatic"),
        (["XR CHEST LEFT LATERAL", "XR HAND"], "missing"),
        (["Ręka lewa"], "missing"),
        (["XR HAND RIGHT", "XR KNEE LEFT"], "missing"),
        (["XR KNEE RIGHT", "XR WRIST LEFT"], "conflict"),
        (["XR HAND LEFT", "XR HAND RIGHT"], "missing"),
        (["XR HAND LEFT WITH COMPARISON VIEW"], "missing"),
    ],
)
def test_an_order_is_read_as_a_description_is(judged, descriptions, expected):
    assert judged(*(("A1", each) for each in descriptions)) == expected


@pytest.mark.parametrize(
    ("in_header", "in_table", "expected"),
    [
        ("0012345", "12345", "conflict"),
        ("0012345", '="0012345"', "conflict"),
        ("0012345", "'0012345", "conflict"),
        ("1234567", "1,234,567", "conflict"),
        ("1234567", "1\u00a0234\u00a0567,00", "conflict"),
        ("1234567", "1234567.0", "conflict"),
        ("123.456", "123.456", "conflict"),
        ("123456789012", "1.23456789012E+11", "conflict"),
        ("acc-1", " ACC-1 ", "conflict"),
        ("12345", "0012345", "automatic"),
        ("0A1", "A1", "automatic"),
        ("", "", "automatic"),
        ("0", "0", "automatic"),
    ],
)
def test_a_number_is_found_however_a_spreadsheet_wrote_it(judged, in_header, in_table, expected):
    assert judged((in_table, "XR HAND LEFT"), number=in_header) == expected


def test_the_exact_number_wins_over_one_without_its_zeros_unless_that_is_later(judged):
    assert judged(("012", "XR HAND RIGHT"), ("12", "XR HAND LEFT"), number="012") == "automatic"
    assert judged(("12", "XR HAND LT"), number="012") == "missing"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("accession_number,description\nA1,HAND\n1.23457E+11,HAND", "line 3: a spreadsheet has"),
        ("accession_number,description\n" + "2024030512345670,HAND\n" * 5, "ends in 0"),
        ("accession_number,text\nA1,HAND", "no 'description' column"),
        ("number,description\nA1,HAND", "'accession_number' column"),
        ('accession_number,description\nA1,"HAND\nA2,HAND LEFT\n', "quotation mark"),
        (f"accession_number,description\n{'9' * 200},HAND", "line 2: the accession number is too"),
    ],
)
def test_a_table_that_cannot_be_trusted_stops_the_audit_before_it_starts(
    db, archive, tmp_path, content, cause
):
    (table := tmp_path / "orders.csv").write_text(content)
    with pytest.raises(TableError, match=cause):
        sidemark.audit_folder(archive, db=db, orders=table)
    assert not db.exists()


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (("XR HAND", "L", "", "Completed", "RT123"), "conflict"),
        (("Main", "G", "", "", ""), "conflict"),
        (("XR HAND RIGHT", "Left", "", "", ""), "conflict"),
        (("XR HAND", "", "", "", "73130-LT"), "conflict"),
        (("XR HAND", "", "Pain in the left thumb", "", ""), "missing"),
        (("XR HAND LEFT", "", "", "Cancelled", ""), "automatic"),
        (("XR HAND LEFT", "", "", "Cancellation requested", ""), "conflict"),
        (("XR HAND", "N/A", "Fell", "Final", "XR0042"), "automatic"),
    ],
)
def test_other_columns_of_an_export_count_too(judged, row, expected):
    columns = ("Accession #", "Exam Description", "Laterality", "Reason for Exam", "Status")
    assert judged(("A1", *row), columns=(*columns, "Exam code")) == expected


@on_both_databases
def test_a_later_table_replaces_only_the_exams_that_it_lists(db, archive, tmp_path):
    images = {name: limb(R, study=name, accession_number=name) for name in "ab"}
    table = write_table(tmp_path / "orders.csv", ("a", "HAND LEFT"), ("b", "HAND LEFT"))
    import_table(db, table)
    store(db, archive, images)
    assert outcomes(db) == {"a": "conflict", "b": "conflict"}
    import_table(db, write_table(table, ("a", "HAND RIGHT"), ("a", "HAND RIGHT"), ("", "Total")))
    assert outcomes(db) == {"a": "automatic", "b": "conflict"}
    assert check_order_table(table).skipped == 1


def test_an_order_makes_an_approval_lapse_but_reading_it_again_does_not(db, archive, tmp_path):
    store(db, archive, {"a": limb(described=L, accession_number="A1")})
    table = write_table(tmp_path / "orders.csv", ("A1", "XR HAND RIGHT"))

    def status():
        return next(sidemark.list_proposals(db)).status

    sidemark.approve_proposals(archive / "a", by="QA", db=db)
    import_table(db, table)
    assert status() == "pending"
    sidemark.approve_proposals(archive / "a", side="L", by="QA", reason="seen", db=db)
    import_table(db, table)
    assert status() == "approved"


def test_the_command_keeps_orders_for_later_audits_and_no_name(cli, db, archive, tmp_path):
    for name, content in demo_files():
        (archive / name.replace("/", "-")).write_bytes(content)
    sidemark.audit_folder(archive, db=db, workers=1)
    image = next(each for each in sidemark.list_findings(db) if each.automatic).as_json()
    other = {"L": "RIGHT", "R": "LEFT"}[image["proposal"]]
    row = (image["accession_number"], f"XR {image['body_part']} {other} Zebedee Quux", "Quux")
    table = write_table(
        tmp_path / "o.csv", row, columns=("accession_number", "description", "name")
    )
    assert "Read 1 order. 1 study has one." in cli("audit", archive, "--orders", table).stdout
    sidemark.audit_folder(archive, db=db)
    (found,) = (each for each in sidemark.list_findings(db) if each.path == image["path"])
    assert (found.verdict, "the order says" in found.reason.lower()) == ("conflict", True)
    assert image["path"] not in {each.path for each in sidemark.plan_fix(db)}
    assert not any(b"QUUX" in file.read_bytes().upper() for file in tmp_path.glob("sidemark.db*"))


@pytest.mark.parametrize("spelt", ["0012345", "12,345", '="12345"'])
def test_a_patient_column_tells_apart_the_orders_under_one_number(db, archive, tmp_path, spelt):
    def hand(patient, *markers):
        whose = People(patient_id=id_digest(patient))
        return limb(*markers, study=patient, accession_number="A1", people=whose)

    store(db, archive, {"ordered left": hand("0012345", R), "right": hand("7", R), "no": hand("8")})
    rows = [("A1", "XR HAND LEFT", spelt), ("A1", "XR HAND RIGHT", "7")]
    import_table(db, write_table(tmp_path / "t.csv", *rows, columns=("Accession", "Exam", "MRN")))
    assert outcomes(db) == {"ordered left": "conflict", "right": "automatic", "no": "unmarked"}


def test_earlier_orders_do_not_hide_that_a_table_matches_no_study(db, archive, tmp_path, judged):
    judged(("A1", "XR HAND RIGHT"))
    table = check_order_table(write_table(tmp_path / "other.csv", ("B1", "XR HAND LEFT")))
    with open_database(db, write=True) as connection:
        assert table.matched(connection, archive).studies == 1
        table.store(connection, unwatched)
        assert "No study has one" in table.matched(connection, archive).summary()
