"""The reports and tables that `deid` has released become labels."""

import csv

import pytest
from dataset_samples import build, exam, picture, put

from sidemark.dataset.folder import DataSet
from sidemark.dataset.job import list_contradictions
from sidemark.dataset.summary import in_words
from sidemark.deid.decisions import Decision, open_decisions
from sidemark.deid.keys import METHOD, claim_folder, open_key


def pseudonym(initial, number):
    return initial + "ABCDEFGHIJ"[number] * 15


def image(number, patient=None, **attributes):
    hidden = {"PatientIdentityRemoved": "YES", "DeidentificationMethod": METHOD}
    hidden |= {"PatientID": pseudonym("P", patient or number), "StudyDescription": ""}
    return exam(number, AccessionNumber=pseudonym("A", number), **hidden | attributes)


def save(path, *rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def release(folder, images, reports):
    claim_folder(folder, open_key(folder.parent / "keys" / "key"))
    put(folder, *images)
    rows = ((pseudonym("A", number), text) for number, text in reports.items())
    save(folder / "reports.csv", ("accession_number", "text"), *rows)
    return folder


def cells(folder, *columns):
    rows = DataSet.open(folder).rows().values()
    return sorted(
        ("ABCDEFGHIJ".index(row["accession_number"][1]), *map(row.get, columns)) for row in rows
    )


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_reports_fill_the_fracture_and_say_why_where_they_do_not(tmp_path, data):
    reports = {1: "Fall. -Distal radiusfraktur.", 2: "Pas de fracture.", 3: "=Possible fracture."}
    made = build(release(tmp_path / "clean", map(image, range(1, 5)), reports), data)
    assert cells(data, "fracture", "fracture_from", "report_says", "report_sentence") == [
        (1, "1", "report", "fracture", "'-Distal radiusfraktur."),
        (2, "0", "report", "no-fracture", "Pas de fracture."),
        (3, "", "", "hedged", "'=Possible fracture."),
        (4, "", "", "", ""),
    ]
    said = "\n".join(in_words(made))
    assert "Fracture labels: 1 with a fracture, 1 without." in said
    assert "no label for: 1 hedged, 1 with no released report." in said
    assert "Nobody has checked 2 fracture labels" in (data / "README.txt").read_text()


def test_a_report_of_the_other_limb_gives_no_label_until_a_person_has_looked(tmp_path, data):
    images = [image(1), image(2), image(3, BodyPartExamined="PELVIS")]
    reports = {1: "Left radius fracture.", 2: "Right radius fracture.", 3: "Left hip fracture."}
    build(clean := release(tmp_path / "clean", images, reports), data, reads="R")
    assert cells(data, "fracture", "report_says") == [
        (1, "", "other-side"),
        (2, "1", "fracture"),
        (3, "1", "fracture"),
    ]
    [found] = list_contradictions(data)
    assert found.kind == "report-side"
    assert found.reason == "The report names L, but the marker reads R."
    with DataSet.open(data).editing() as rows:
        next(row for row in rows.values() if not row["fracture"])["marker"] = "L"
    build(clean, data)
    assert cells(data, "fracture")[0] == (1, "1")


def test_each_limb_and_each_part_of_a_study_gets_its_own_label(tmp_path, data):
    images = [image(1, instance=n, ImageLaterality=side) for n, side in enumerate(["L", "R", ""])]
    images += [image(2, instance=n, BodyPartExamined=p) for n, p in enumerate(["WRIST", "ELBOW"])]
    reports = {1: "Left: fracture of the radius.\nRight: no fracture.", 2: "Scaphoid fracture."}
    build(release(tmp_path / "clean", images, reports), data)
    assert cells(data, "side", "fracture", "report_says")[:3] == [
        (1, "", "", "sides-differ"),
        (1, "L", "1", "fracture"),
        (1, "R", "0", "no-fracture"),
    ]
    assert cells(data, "body_part", "fracture")[3:] == [(2, "elbow", ""), (2, "hand", "1")]


def test_a_later_build_follows_the_reports_but_keeps_corrections_and_other_sources(tmp_path, data):
    reports = dict.fromkeys((1, 2, 3), "No fracture.")
    build(clean := release(tmp_path / "clean", map(image, reports), reports), data)
    with DataSet.open(data).editing() as rows:
        next(row for row in rows.values() if row["accession_number"][1] == "B")["fracture"] = "1"
    build(release(clean, [], {1: "No fracture.", 2: "Torus fracture."}), data)
    expected = [(1, "1", "edited"), (2, "1", "report"), (3, "", ""), (4, "0", "report")]
    other = release(tmp_path / "other", [image(4)], {4: "Keine Fraktur."})
    for forgotten in (False, True):
        if forgotten:
            DataSet.open(data).last_built.unlink()
        build(other, data)
        assert cells(data, "fracture", "fracture_from") == expected


def test_what_is_withdrawn_or_blanked_further_leaves_the_data_set(tmp_path, data):
    reports = {1: "No fracture.", 2: "Colles fracture.", 3: "No fracture."}
    build(release(tmp_path / "other", [image(4)], {}), data)
    build(clean := release(tmp_path / "clean", map(image, reports), reports), data)
    next(clean.glob(f"{pseudonym('A', 2)}*")).unlink()
    warnings = []
    assert build(clean, data, warn=warnings.append).withdrawn == 0  # perhaps only to save space
    assert "1 file is gone" in warnings[0]
    with open_decisions(open_key(tmp_path / "keys" / "key")) as decisions:
        decisions.record(
            "content", f"./{image(2).SOPInstanceUID}", Decision(release=False, person="A")
        )
    blanked = picture([3, 1])
    blanked[:20, :30] = 0
    put(clean, image(3, pixels=blanked))
    made = build(clean, data)
    assert (made.withdrawn, made.deleted_rows, cells(data)) == (2, 0, [(1,), (3,), (4,)])
    assert len(list(data.glob("images/*"))) == 3
    kept = "".join(path.read_text() for path in [*data.glob("*.csv"), *data.glob(".build/*")])
    assert "Colles" not in kept
    assert pseudonym("P", 2) not in kept

    made = build(release(clean, [image(2)], reports), data)
    assert (made.withdrawn, cells(data, "fracture")[1]) == (0, (2, "1"))


def test_reports_that_deid_has_not_cleaned_are_never_read(tmp_path, data):
    put(tmp_path / "export", image(1))
    rows = [("accession_number", "text"), (pseudonym("A", 1), "Ann Lee has a fracture.")]
    save(tmp_path / "export" / "reports.csv", *rows)
    build(tmp_path / "export", data)
    assert cells(data, "fracture", "report_sentence") == [(1, "", "")]


def test_a_clinical_tables_columns_join_by_study_or_else_by_patient(tmp_path, data):
    clean = release(tmp_path / "clean", [image(1), image(2, patient=1), image(3), image(4)], {})
    one, three = pseudonym("P", 1), pseudonym("P", 3)
    save(
        clean / "table.csv",
        ("patient_id", "accession_number", "Age Group", "fracture"),
        (one, "", "60s", ""),
        (one, pseudonym("A", 2), "", "yes"),
        (three, "", "20s", "no"),
        (three, "", "30s", "no"),
    )
    save(clean / "table-2.csv", ("patient_id", "surgery"), (three, "1"))
    made, columns = build(clean, data), ("age_group", "table_fracture", "surgery")
    expected = [(1, "60s", "", ""), (2, "60s", "yes", ""), (3, "", "no", "1"), (4, "", "", "")]
    assert cells(data, *columns) == expected
    assert (made.table_columns, made.disputed_columns) == (list(columns), ["age_group"])

    with DataSet.open(data).editing() as rows:
        next(row for row in rows.values() if row["accession_number"][1] == "E")["surgery"] = "0"
    save(clean / "table-2.csv", ("patient_id", "surgery"), (one, "1"))
    build(clean, data)
    build(release(tmp_path / "other", [image(5)], {}), data)
    assert cells(data, "surgery") == [(1, "1"), (2, "1"), (3, ""), (4, "0"), (5, "")]


def test_a_fracture_column_that_a_person_added_to_an_earlier_data_set_stays(tmp_path, data):
    clean = release(tmp_path / "clean", [image(1), image(2)], {})
    build(clean, data)
    for table in (data / "labels.csv", DataSet.open(data).last_built):
        with table.open(newline="") as file:
            rows = [
                {name: cell for name, cell in row.items() if not name.startswith(("fra", "rep"))}
                for row in csv.DictReader(file)
            ]
        if table.name == "labels.csv":
            rows = [row | {"fracture": "1" * (row["accession_number"][1] == "B")} for row in rows]
        save(table, rows[0], *(row.values() for row in rows))
    build(release(clean, [], dict.fromkeys((1, 2), "No fracture.")), data)
    assert cells(data, "fracture", "fracture_from") == [(1, "1", "edited"), (2, "0", "report")]
