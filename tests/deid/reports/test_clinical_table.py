from datetime import date, timedelta

import pytest
from report_samples import enrol, read, write

from sidemark.deid.reports.cleaned import SiteWords
from sidemark.deid.reports.table import release_table


@pytest.fixture
def release(tmp_path, dest, lookup):
    """Releases one column for two patients, and returns its cells or None, and the notes."""
    first, _ = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001", born="19270823")
    second, _ = enrol(lookup, "77412", "Hand^Tom", "XR1002", born="19800102")

    def release(heading, *cells):
        rows = [["patient_id", heading], *zip(["M1001", "77412"], cells, strict=True)]
        released = release_table(write(tmp_path / "t.csv", rows), dest, lookup)
        found = {row[0]: row[1:] for row in read(released.path)}
        return found[first] + found[second] or None, " ".join(released.notes)

    release.moved = lambda *days: [
        lookup.key.timeline(patient).move_date(day).isoformat()
        for patient, day in zip((first, second), days, strict=False)
    ]
    return release


@pytest.mark.parametrize(
    "column",
    [
        ("side", "L", "right"),
        ("body part", "Left hand", "hand"),
        ("fracture", "Colles", "Salter-Harris II"),
        ("AO type", "23-A2", "23-C1"),
        ("tilt", "-1.25E+01", "-3"),
        ("QuickDASH_1_year", "97", "N/A"),
        ("cost", "$1,234.5", "1 234,5"),
        ("number_of_falls", "0", ""),
        ("days_to_union", "1204", "2010"),
        ("bone_age_mo", "132", "96"),
        ("bone age", "132", "104"),
        ("grip_pct_of_age_norm", "104", "97.50"),
        ("age-adjusted score", "100", "91"),
        ("height_for_age", "97", "103"),
        ("Gestational age (d)", "280", "259"),
        ("implant_age_wks", "104", "520"),
        ("age_hours", "96", "120"),
        ("age", "90+", "999"),
        ("age", "", "102 days"),
        ("age", "", "497"),
        ("change", "-5%", "+1.0"),
        ("tilt", "\u22121,50", "007"),
        ("cost", "-1\u202f234,50", "1.0"),
        ("swelling", "++", "-"),
        ("old_systolic", "120", "135"),
        ("grip_age_corrected", "104", "99"),
        ("years_to_diagnosis", "2", "55"),
        ("pack_years", "100", "20"),
        ("outcome", "united", "revised for infection"),
        ("outcome", "Good", "Fair"),
        ("fracture_type", "Smith", "Barton"),
        ("Frakturtyp", "Bennett", "distal radiusfraktur"),
        ("implant_name", "Smith & Nephew", "Austin Moore"),
        ("hospital_stay_days", "3", "12"),
        ("surgeon_years", "3", "12"),
        ("discharged_home", "1", "0"),
        ("pin_site_infection", "yes", "no"),
        ("bmi", "23.456789", "30.1"),
    ],
    ids=lambda column: column[0],
)
def test_safe_columns_stay_as_they_are(release, column):
    assert release(*column) == (list(column[1:]), "")


@pytest.mark.parametrize(
    "column",
    [
        ("Surname", "Hand", "Long"),
        ("studyId", "1", "2"),
        ("op", "Brown", "Young"),
        ("op", "JS", "KM"),
        ("notes", "healed", "rang Anna"),
        ("notes", "healed", "seen 2021-03-04"),
        ("x", "1927-08-23", "1980-01-02"),
        ("x", "M1001", ""),
        ("x", "8006", "3011"),
        ("x", "2019", "2020"),
        ("x", "93", "41"),
        ("time_days", "34275", "15150"),
        ("age", "2000", "300"),
        ("age", "", "33945"),
        ("year_of_birth", "27", "80"),
        ("x", "1,234,567", "1"),
        ("x", "1.2E+06", "1"),
        ("x", "0041", "1"),
        ("x", "123-456", "1"),
        ("x", "59.32932", "18.06858"),
        ("operated", "44259", "44300"),
        ("operated", "03/04/2021", "05/06/2021"),
        ("surgery_month", "3", "11"),
        ("Dr Brown", "1", "0"),
        ("", "1", "0"),
        ("home_northing", "658.1", "640.2"),
        ("Easting", "412", "377"),
        ("home_n", "59.3", "57.7"),
        ("pt2", "59.32932", "18.06858"),
        ("hospital", "3", "12"),
        ("treating surgeon", "Smith", "Barton"),
        ("assessor", "Smith", "Barton"),
        ("implant", "Anna Kowalski", "Marta Okonkwo"),
    ],
    ids="-".join,
)
def test_a_column_not_shown_to_be_safe_is_left_out_and_named(release, column):
    cells, notes = release(*column)
    assert cells is None
    assert notes.startswith(f"Left out the column '{column[0]}'")


@pytest.mark.parametrize(
    "cells",
    [
        ("2021-04-03", "2021-04-25T10:00:00"),
        ("03/04/2021", "25/04/2021"),
        ("4/3/2021 9:30 AM", "4/25/2021"),
        ("3 Apr 2021", "20210425"),
    ],
)
def test_dates_move_with_each_patients_images(release, cells):
    assert release("operated", *cells) == (release.moved(date(2021, 4, 3), date(2021, 4, 25)), "")


def test_what_is_no_date_is_blanked_in_a_column_of_dates(release):
    cells, notes = release("operated", "2021-04-03", "ask Anna")
    assert cells == [*release.moved(date(2021, 4, 3)), ""]
    assert notes.startswith("Blanked 1 cell")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (("Age at injury", "93.5", "41"), ["90", "41"]),
        (("age", "80-89", "ninety-three"), ["80-89", "90"]),
        (("age_months", "1120", "495"), ["1080", "495"]),
        (("age", "1126", "497"), ["1080", "497"]),
        (("AgeWks", "4890", "2160"), ["4680", "2160"]),
        (("days_old", "15000", "33945"), ["15000", "32850"]),
        (("days_to_birth", "-34275", "-15150"), ["-32850", "-15150"]),
        (("months_lived", "1126", "497"), ["1080", "497"]),
        (("ageatinjury", "93", "41"), ["90", "41"]),
        (("age_at_6_months", "94", "41"), ["90", "41"]),
        (("age_at_fracture", "93", "41"), ["90", "41"]),
        (("Ålder", "93,5", "41,5"), ["90", "41,5"]),
        (("index_age", "93", "41"), ["90", "41"]),
        (("days_old", "34,275", "15,150"), ["32850", "15,150"]),
        (("age_months", "1.126", "497.125"), ["1080", "497.125"]),
        (("days_old", "", "33 945"), ["", "32850"]),
        (("age", "34,275", "41.375"), ["32850", "41.375"]),
        (("yrs", "93", "41"), ["90", "41"]),
        (("mother_age", "", "96"), ["", "90"]),
        (("age_group", "95-99", "40-44"), ["90", "40-44"]),
    ],
)
def test_ages_over_89_are_capped_in_any_unit_and_the_user_is_told(release, column, expected):
    cells, notes = release(*column)
    assert cells == expected
    assert notes.startswith(f"Capped 1 cell in the column '{column[0]}'")


@pytest.mark.parametrize(
    ("born", "row", "blanked"),
    [
        ("19270823", {"age_at_onset": "60", "years_since_onset": "33"}, "age_at_onset"),
        ("19270823", {"age_at_onset": "80", "onset": "2007-11-20"}, "age_at_onset"),
        ("19330101", {"age": "88", "died": "2026-02-03"}, "died"),
        ("", {"age": "88", "died": "2026-02-03"}, "died"),
        ("19330101", {"pain": "3", "follow_up_months": "60"}, "follow_up_months"),
        ("19330101", {"age": "88", "follow_up_months": "6", "years_smoked": "40"}, None),
        ("19270823", {"age_at_menopause": "51", "pain": "3"}, None),
    ],
)
def test_cells_do_not_add_up_to_an_age_over_89(tmp_path, dest, lookup, born, row, blanked):
    enrol(lookup, "M1001", "Okonkwo^Marta", born=born)
    source = write(tmp_path / "t.csv", [["patient_id", *row], ["M1001", *row.values()]])
    released = release_table(source, dest, lookup)
    found = dict(zip(*read(released.path), strict=True))
    assert [name for name in row if not found[name]] == ([blanked] if blanked else [])
    assert ("adding up to an age" in " ".join(released.notes)) == bool(blanked)


def test_cells_stay_text_in_a_spreadsheet(release):
    assert release("outcome", "=1+1", "-good")[0] == ["'=1+1", "'-good"]


def test_rows_need_images_and_numbers_that_agree(tmp_path, dest, lookup):
    patient, accession = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    enrol(lookup, "M1002", "Hale^Tom", "XR1002")
    rows = [["", "XR1001", "1"], ["M1001", "", "2"], ["M1001", "XR1002", "3"], ["M9", "", "4"]]
    source = write(tmp_path / "t.csv", [["MRN", "Accession", "pain"], *rows])
    released = release_table(source, dest, lookup)
    assert read(released.path) == [
        ["patient_id", "accession_number", "pain"],
        [patient, accession, "1"],
        [patient, "", "2"],
    ]
    assert [reason for _, reason in released.withheld] == [
        "its patient ID and its accession number belong to different patients",
        "no image has its patient ID",
    ]


def test_later_tables_add_rows_or_files(tmp_path, dest, lookup):
    patient, _ = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    for heading, cells in [("pain", "11"), ("grip", "5"), ("pain", "112")]:
        rows = [["patient_id", heading], *(["M1001", cell] for cell in cells)]
        release_table(write(tmp_path / "t.csv", rows), dest, lookup)
    assert read(dest / "table.csv")[1:] == [[patient, "1"], [patient, "1"], [patient, "2"]]
    assert read(dest / "table-2.csv") == [["patient_id", "grip"], [patient, "5"]]


@pytest.fixture
def released(tmp_path, dest, lookup):
    """Releases rows of one patient, whose exam was on 2021-06-25, and gives them and the notes."""
    patient, _ = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")

    def released(headings, *rows, **lists):
        rows = [["patient_id", *headings], *(["M1001", *row] for row in rows)]
        result = release_table(write(tmp_path / "t.csv", rows), dest, lookup, **lists)
        headings, *rows = read(result.path)
        return [dict(zip(headings[1:], row[1:], strict=True)) for row in rows], result.notes

    released.move = lookup.key.timeline(patient).move_date
    return released


def test_a_few_doubtful_cells_are_blanked_and_the_column_stays(released):
    cells = ["plate", "Zorvex", "nail", "Marta", "cast", "plate"]
    rows, notes = released(["implant"], *([cell] for cell in cells))
    assert [row["implant"] for row in rows] == ["plate", "", "nail", "", "cast", "plate"]
    assert notes == [
        "Blanked 2 cells in the column 'implant', for holding what may identify someone, "
        "as on line 3."
    ]


def test_a_site_chooses_its_own_words_and_columns(released):
    lists = {
        "site": SiteWords(keep=frozenset(["zorvex"])),
        "columns": SiteWords(frozenset(["hospital", "note"]), frozenset(["pain"])),
    }
    rows, _ = released(["Hospital", "pain", "x", "note"], ["4012", "3", "Zorvex", "Marta"], **lists)
    assert rows == [{"Hospital": "4012", "x": "Zorvex", "note": ""}]


@pytest.mark.parametrize(
    ("heading", "days_in_unit"), [("days_to_surgery", 1), ("delay", 1), ("wait_weeks", 7)]
)
def test_an_interval_agrees_with_the_moved_dates(released, heading, days_in_unit):
    injured, operated = date(2019, 1, 10), date(2019, 1, 10) + timedelta(700)
    (row,), notes = released(
        ["injured", "operated", heading], [injured, operated, 700 // days_in_unit]
    )
    gap = (date.fromisoformat(row["operated"]) - date.fromisoformat(row["injured"])).days
    assert gap > 700
    assert int(row[heading]) == round(gap / days_in_unit)
    assert notes == [
        f"Stretched 1 cell in the column '{heading}', for agreement with the moved dates."
    ]


def test_an_interval_with_no_date_at_its_end_is_counted_from_the_exam(released):
    exam = date(2021, 6, 25)
    (row,), _ = released(["injured", "days_to_union", "cast_days"], [exam, 900, 800])
    expected = released.move(exam + timedelta(900)) - released.move(exam)
    assert (int(row["days_to_union"]), row["cast_days"]) == (expected.days, "800")


def test_a_kept_interval_stays_as_typed(released):
    keep = SiteWords(keep=frozenset(["days_to_surgery"]))
    (row,), _ = released(["injured", "days_to_surgery"], ["2021-06-25", 900], columns=keep)
    assert row["days_to_surgery"] == "900"
