import tracemalloc

import pytest
from pydicom import Dataset, uid
from report_samples import enrol, read, write

from sidemark.common.tables import TableError
from sidemark.deid.reports.cleaned import SiteWords
from sidemark.deid.reports.files import release_reports
from sidemark.deid.reports.sources import check_reports
from sidemark.errors import OutputError

HEADER = ["accession_number", "text"]


def test_only_matched_reports_are_released(tmp_path, dest, lookup):
    _, accession = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    enrol(lookup, "M1002", "Hale^Tom", "SHARED", "00712")
    enrol(lookup, "M1003", "Ito^Ken", "SHARED", "0712")
    rows = [["xr1001", "Marta, XR1001:\nleft wrist"], ["XR9", "a"], ["SHARED", "b"], ["", "c"]]
    source = write(tmp_path / "r.csv", [HEADER, *rows, ["712", "d"], ["1.2E+11", "e"]])
    released = release_reports(source, dest, lookup)
    assert read(released.path) == [HEADER, [accession, "[NAME], [NUMBER]:\nleft wrist"]]
    assert released.count == 1
    assert [where for where, _ in released.withheld] == [f"{source}, line {n}" for n in range(4, 9)]
    reasons = ["no image has", "two patients", "has no accession", "two patients", "rounded"]
    assert all(part in why for part, (_, why) in zip(reasons, released.withheld, strict=True))


def test_leading_zeros_count_only_where_they_tell_numbers_apart(tmp_path, dest, lookup):
    _, padded, bare, twin = enrol(lookup, "M1001", "Okonkwo^Marta", "00712", "55", "055")
    rows = [["00712", "Left"], ["712", "Right"], ["000712", "Both"], ["55", "Hip"], ["055", "Rib"]]
    released = release_reports(write(tmp_path / "r.csv", [HEADER, *rows]), dest, lookup)
    assert [read(released.path).count([a, t]) for a, t in [(bare, "Hip"), (twin, "Rib")]] == [1, 1]
    assert [t for a, t in read(released.path) if a == padded] == ["Left", "Right", "Both"]


def test_a_later_batch_adds_rows_and_repeats_none(tmp_path, dest, lookup):
    _, first, second = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001", "XR1002")
    one = write(tmp_path / "1.csv", [HEADER, ["XR1001", '=Left; "wrist"\n\n+ hand']])
    two = write(tmp_path / "2.csv", [HEADER, ["XR1002", "Healed"], ["XR1001", "Addendum"]] * 2)
    for source in (one, two, one, two):
        release_reports(source, dest, lookup)
    rows = [[first, "'=Left; \"wrist\"\n\n'+ hand"], [first, "Addendum"], [second, "Healed"]]
    assert read(dest / "reports.csv") == [HEADER, *sorted(rows, key=lambda row: row[0])]
    assert [path.name for path in dest.iterdir()] == ["reports.csv"]


def test_earlier_rows_outlast_a_batch_that_fails(tmp_path, dest, lookup):
    enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    release_reports(write(tmp_path / "1.csv", [HEADER, ["XR1001", "Left"]]), dest, lookup)
    before = (dest / "reports.csv").read_bytes()
    (tmp_path / "2.csv").write_text('accession_number,text\nXR1001,Right\nXR1001,"open')
    with pytest.raises(TableError, match="line 3"):
        release_reports(tmp_path / "2.csv", dest, lookup)
    assert (dest / "reports.csv").read_bytes() == before


def test_someone_elses_file_is_not_replaced(tmp_path, dest, lookup):
    write(dest / "reports.csv", [[*HEADER, "label"], ["A", "b", "c"]])
    with pytest.raises(OutputError, match="other columns"):
        release_reports(write(tmp_path / "1.csv", [HEADER]), dest, lookup)


def test_a_folder_is_matched_by_file_name_or_by_a_labelled_line(tmp_path, dest, lookup):
    _, *accessions = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001", "XR1002", "XR1003")
    folder = tmp_path / "reports"
    (folder / "sub").mkdir(parents=True)
    (folder / "XR1001.txt").write_text("\ufeffLeft", encoding="utf-8")
    (folder / "sub" / "Okonkwo_XR1002.TXT").write_text("Right")
    (folder / "third.txt").write_text("Accession: XR1003\nBoth")
    (folder / "XR1001 copy.txt").write_text("Accession: XR1002\nMisfiled")
    (folder / "XR1002.txt").write_bytes("Left".encode("utf-16"))
    (folder / "XR1003.pdf").write_text("%PDF")
    released = release_reports(folder, dest, lookup)
    texts = ["Left", "Right", "Accession: [NUMBER]\nBoth"]
    assert dict(read(released.path)[1:]) == dict(zip(accessions, texts, strict=True))
    assert [reason for _, reason in released.withheld] == [
        "its name and its text give more than one accession number",
        "it is not UTF-8 text",
        "it is neither a .txt file nor DICOM",
    ]


def test_a_spreadsheets_export_is_read(tmp_path, dest, lookup):
    _, accession = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    source = tmp_path / "r.csv"
    source.write_bytes(
        b"\xef\xbb\xbfExport\r\n\r\nText;Name;Accession Number\r\nL\x0cfoot;x;XR1001\r\n"
    )
    assert read(release_reports(source, dest, lookup).path)[1:] == [[accession, "L foot"]]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"id,text\n1,a", "no header row with an 'accession_number' column"),
        (b"accession_number,body\n1,a", "no 'text' column"),
        (b"accession_number,text\n1,a,b", "line 2: more cells"),
        (b'accession_number,text\n1,"a\n2,b\n', "line 2: .* stray quotation mark"),
        (b"accession_number,text\n1,M\xfcller", "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_beforehand(tmp_path, content, problem):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(TableError, match=problem):
        check_reports(tmp_path / "r.csv")


def test_a_folder_without_reports_is_refused(dest):
    with pytest.raises(TableError, match=r"no \.txt files"):
        check_reports(dest)


def test_a_report_in_doubt_is_not_released_unless_someone_decides(tmp_path, dest, lookup):
    _, accession = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    source = write(tmp_path / "r.csv", [HEADER, ["XR1001", "Left wrist, Zorvex plate."]])
    assert release_reports(source, dest, lookup).count == 0
    release_reports(source, dest, lookup, decide=lambda r: r.cleaned.text(r.cleaned.doubts))
    assert read(dest / "reports.csv")[1:] == [[accession, "Left wrist, [REMOVED] plate."]]


def test_sections_join_the_text_and_other_columns_are_named(tmp_path, dest, lookup):
    enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    headings = [*HEADER, "Impression", "radiologist", "addendum", "side", "ward"]
    source = write(
        tmp_path / "r.csv",
        [headings, ["XR1001", "Wrist.", "Marta: normal", "Osei", "", "left", "4"]],
    )
    columns = SiteWords(keep=frozenset(["side"]), remove=frozenset(["ward"]))
    released = release_reports(source, dest, lookup, columns=columns)
    assert read(released.path)[1][1] == "Wrist.\nImpression: [NAME]: normal\nside: left"
    assert [note.split(" of")[0] for note in released.notes] == [
        "Left out the column 'radiologist'"
    ]


def test_memory_does_not_follow_the_unmatched_rows(tmp_path, dest, lookup):
    peaks = []
    for count in (1_500, 9_000):
        source = write(tmp_path / "r.csv", [HEADER, *([f"X{n}", "Normal."] for n in range(count))])
        tracemalloc.start()
        released = release_reports(source, dest, lookup)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (released.reasons.total(), len(released.withheld)) == (count, 1_000)
    assert peaks[1] < peaks[0] + 100_000


def item(kind, name, relationship="CONTAINS", code="1", **more):
    def coded(meaning, value):
        entry = Dataset()
        entry.update({"CodeValue": value, "CodingSchemeDesignator": "99X", "CodeMeaning": meaning})
        return [entry]

    ds = Dataset()
    ds.update({"ValueType": kind, "RelationshipType": relationship})
    ds.ConceptNameCodeSequence = coded(name, code)
    if "meaning" in more:
        ds.ConceptCodeSequence = coded(more.pop("meaning"), "2")
    if "number" in more:
        ds.MeasuredValueSequence = [Dataset()]
        ds.MeasuredValueSequence[0].NumericValue = more.pop("number")
        ds.MeasuredValueSequence[0].MeasurementUnitsCodeSequence = coded("millimeter", "mm")
    ds.update(more)
    return ds


def structured_report(path, content, kind=uid.ComprehensiveSRStorage, **more):
    ds = item("CONTAINER", "Radiology Report", ContentSequence=content)
    ds.update({"SOPClassUID": kind, "SOPInstanceUID": uid.generate_uid(), "Modality": "SR"})
    ds.update({"SpecificCharacterSet": "ISO_IR 100", "PatientID": "M1001"} | more)
    path.parent.mkdir(exist_ok=True)
    ds.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def test_a_structured_report_is_released_as_text(tmp_path, dest, lookup):
    _, accession = enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    side = item("CODE", "Laterality", "HAS CONCEPT MOD", meaning="Left")
    findings = [
        item("TEXT", "Finding", TextValue="Keine Fraktur, laut Zorvex.", ContentSequence=[side]),
        item("NUM", "Distance", number="2.5"),
        item("DATE", "Date", Date="20210625"),
    ]
    content = [
        item("CODE", "Language", "HAS CONCEPT MOD", code="121049", meaning="Deutsch"),
        item("PNAME", "Observer", "HAS OBS CONTEXT", PersonName="Zorvex^Jörg"),
        item("TEXT", "Organization", "HAS OBS CONTEXT", TextValue="Mercy"),
        item("CONTAINER", "Findings", ContentSequence=findings),
    ]
    path = structured_report(tmp_path / "sr" / "SR000", content, AccessionNumber="XR1001")
    text = "Findings:\nKeine Fraktur, laut [NAME].\nLaterality: Left\nDistance: 2.5 mm"
    for source, among_images in [(path.parent, [path]), (path, []), (None, [path])]:
        released = release_reports(source, dest, lookup, structured=among_images)
        assert (read(released.path)[1:], released.count) == ([[accession, text]], 1)


def test_a_structured_report_must_be_whole_and_of_its_patient(tmp_path, dest, lookup):
    enrol(lookup, "M1001", "Okonkwo^Marta", "XR1001")
    enrol(lookup, "M1002", "Hale^Tom", "XR1002")
    content, folder = [item("TEXT", "Finding", TextValue="No fracture. " * 20)], tmp_path / "sr"
    structured_report(folder / "a.dcm", content, AccessionNumber="XR1002")
    structured_report(folder / "b.dcm", content, uid.XRayRadiationDoseSRStorage)
    whole = structured_report(folder / "c.dcm", content, AccessionNumber="XR1001")
    whole.write_bytes(whole.read_bytes()[:-100])
    released = release_reports(folder, dest, lookup)
    assert released.count == 0
    assert [why.split()[-1] for _, why in released.withheld] == ["patients", "damaged"]
