import csv
from io import BytesIO

import numpy as np
import pytest
from deid_samples import (
    KEY,
    PSEUDONYMS,
    SHARED_DATA,
    as_bytes,
    coded,
    exam,
    item,
    needs_shared,
    released,
    state_of,
)
from dicomanonymizer.dicom_anonymization_databases.dicomfields_2026c import ALL_TAGS
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.datadict import DicomDictionary

from sidemark.deid.descriptors import VOCABULARY
from sidemark.deid.header import cleaned_header
from sidemark.deid.identifiers import MAX_DEPTH, IdentifierSearch
from sidemark.deid.keys import SIDE_WAS_FIXED, is_deidentified
from sidemark.deid.release import check_for_leaks
from sidemark.dicom.facts import header_facts
from sidemark.dicom.recorded import state_texts
from sidemark.errors import UnreadableError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE = [tag[0] << 16 | tag[1] for tag in ALL_TAGS if len(tag) == 2 and tag[0] > 2]
PLANTS = {
    "AS": "097Y",
    "DA": "20210304",
    "DS": "918273.6",
    "DT": "20210304101547",
    "IS": "91827364",
    "OB": b"PLANTED!",
    "TM": "101547",
    "UI": "1.2.918273.64",
    "UN": b"PLANTED!",
    "US": 0x5A51,
}
TRACES = [b"PLANTED", b"097Y", b"20210304", b"918273", b"101547", b"QZ\0", b"QUIXLEY"]


def planted(tags):
    ds = Dataset()
    for tag in tags:
        vr = DicomDictionary.get(tag, ["LO"])[0]
        inner = [item(PersonName="PLANTED^X", CodeMeaning="PLANTED", LUTExplanation="PLANTED")]
        ds.add_new(tag, vr, inner if vr == "SQ" else PLANTS.get(vr, f"PLANTED{tag % 997}"))
    return ds


def traces_in(ds):
    return [trace for trace in TRACES if trace in as_bytes(ds)]


def test_nothing_planted_in_any_attribute_of_the_table_at_any_depth_is_left():
    tags = [tag for tag in TABLE if tag < 0xFFFC_0000]
    ds = exam()
    ds.update(planted(tags))
    ds.AnatomicRegionSequence = [planted(tags)]
    ds.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = [planted(tags)]
    ds.ReferencedImageSequence = [item(PurposeOfReferenceCodeSequence=[planted(tags)])]
    assert len(tags) > 640
    out = released(ds)
    assert traces_in(out) == []
    assert out.AnatomicRegionSequence[0].AnatomicRegionModifierSequence[0].StudyDate < "2020"


def test_nothing_is_left_in_free_text_that_the_table_does_not_list():
    texts = ("AE", "LO", "LT", "OB", "PN", "SH", "ST", "UC", "UR", "UT")
    tags = [
        t for t, entry in DicomDictionary.items() if entry[0] in texts and 8 <= t >> 16 < 0x7FE0
    ]
    ds = exam()
    ds.update(planted(tags))
    ds.PatientName = "PLANTED^X"
    assert traces_in(released(ds)) == []


def test_private_and_unknown_attributes_curves_icons_and_the_preamble_go():
    ds = exam(IconImageSequence=[item(Rows=1)], ViewCodeSequence=coded("Q1", "QUIXLEY", "PLANTED"))
    ds.preamble = b"PLANTED".ljust(128)
    ds.file_meta.SourceApplicationEntityTitle = "PLANTED"
    for place in (ds, ds.ViewCodeSequence[0]):
        place.private_block(0x0029, "PLANTED", create=True).add_new(1, "DS", "918273")
        for tag in (0x0018_0FF1, 0x5000_0022, 0x6002_0022, 0x6002_1500):
            place.add_new(tag, "LO", "PLANTED")
    out = released(ds)
    assert traces_in(out) == []
    assert "IconImageSequence" not in out
    assert [e.tag for e in out.iterall() if not e.keyword] == []


@pytest.mark.parametrize("number", [20210304, 210304, 4032021, 30421, 2021030401, 101500])
@pytest.mark.parametrize("keyword", ["SeriesNumber", "InstanceNumber", "AcquisitionNumber"])
def test_a_count_that_may_be_a_date_or_a_time_is_emptied(keyword, number):
    assert released(exam(**{keyword: number})).get(keyword) is None
    assert released(exam(**{keyword: 1001})).get(keyword) == 1001


@pytest.mark.parametrize(
    "keyword", ["SoftwareVersions", "Manufacturer", "ManufacturerModelName", "PlateType"]
)
def test_only_the_words_of_equipment_are_kept_and_a_pseudonym_tells_the_rest_apart(keyword):
    def kept(value):
        return released(exam(**{keyword: value})).get(keyword)

    for value in ["GE Healthcare", "DRX-Revolution", "VB20A 5.7.412", "Optima XR220amx"]:
        assert kept(value) == value
    strangers = ["v2.1 Tavik Wuson", "Lee", "wuson2", "0701234567"]
    assert len({kept(value) for value in strangers * 2}) == len(strangers)
    assert all(kept(value) == KEY.pseudonym("C", value) for value in strangers)
    assert kept("04.03.2021") == "REMOVED"


def test_an_identifier_is_taken_out_of_what_is_otherwise_kept():
    out = released(
        exam(
            SpecificCharacterSet="ISO_IR 100",
            OtherPatientNames="Bärwinkel^Orsolya",
            Manufacturer="for BARWINKEL",
            ManufacturerModelName="CR500",
            SoftwareVersions=["4.50", "mrn 7712-0345", "04 acc550981"],
            ImageType=["ORIGINAL", "PRIMARY", "OQUIXLEY", "20210304"],
            SeriesNumber="77120345",
            InstanceNumber=3,
            BodyPartExamined="QUIXLEY HAND",
            ViewPosition="PA QUIXLEY",
        )
    )
    assert (out.Manufacturer, out.ManufacturerModelName) == ("REMOVED", "CR500")
    assert out.SoftwareVersions == ["4.50", "REMOVED", "REMOVED"]
    assert out.ImageType == ["ORIGINAL", "PRIMARY", "", ""]
    assert (out.SeriesNumber, out.InstanceNumber) == (None, 3)
    assert (out.BodyPartExamined, out.ViewPosition) == ("HAND", "PA")


@pytest.mark.parametrize(
    "name", ["HAND^LIN", "LEFT^MO", "LI^PA", "NO^YES", "A^B", "Sidemark^Profile", "Image^Clean"]
)
@pytest.mark.parametrize("number", ["1", "96", "1024", "113100"])
def test_a_short_or_common_identifier_costs_nothing(name, number):
    kept = {
        "BodyPartExamined": "HAND",
        "ViewPosition": "PA",
        "SeriesDescription": "LEFT WRIST PA",
        "PixelIntensityRelationship": "LIN",
        "WindowWidth": 1024,
        "SeriesNumber": 1,
        "Rows": 96,
    }
    out = released(exam(PatientName=name, PatientID=number, StationName="CR", **kept))
    assert {keyword: out.get(keyword) for keyword in kept} == kept


def test_the_output_says_what_was_done():
    out = released(exam(OriginalAttributesSequence=[item(ModifyingSystem="Sidemark 0.1.0")]))
    assert is_deidentified(out)
    assert (out.PatientID, out.PatientName) == (PSEUDONYMS.patient,) * 2
    assert (out.PatientSex, out.PatientAge) == ("F", "059Y")
    assert out.LongitudinalTemporalInformationModified == "MODIFIED"
    codes = [int(each.CodeValue) for each in out.DeidentificationMethodCodeSequence]
    assert codes == [113100, 113101, 113103, 113105, 113107, 113108]
    assert SIDE_WAS_FIXED in out.DeidentificationMethod
    assert SIDE_WAS_FIXED not in released(exam()).DeidentificationMethod


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("XR WRIST LT 2V PA/LAT for Jo Bloggs 12.3.21", "LEFT WRIST PA AND LATERAL"),
        ("Handgelenk re. seitl., Dr. Unbekannt", "RIGHT WRIST LATERAL"),
        ("left hand and right foot", "LEFT HAND AND RIGHT FOOT"),
        ("RODILLA IZQUIERDA AP Y L", "LEFT KNEE AP AND LATERAL"),
        ("ankle, non weight bearing", "ANKLE NWB"),
        ("right wrist for Ann Foot", "RIGHT WRIST"),
        ("left wrist, Mrs. Foot", "LEFT WRIST"),
        ("Foot R", "RIGHT FOOT"),
        ("Shoulder Lt Grashey", "LEFT SHOULDER GRASHEY"),
        ("山田 太郎", None),
    ],
)
def test_a_description_keeps_part_side_and_view_and_nothing_else(description, expected):
    ds = exam(
        SpecificCharacterSet="ISO_IR 192", PatientName="Foot^Ann", StudyDescription=description
    )
    assert released(ds).get("StudyDescription") == expected


def test_a_clinic_that_is_named_after_parts_takes_none_from_a_description():
    ds = exam(ReferringPhysicianName="FOOT^ANKLE CLINIC", StudyDescription="XR foot ankle left")
    assert released(ds).StudyDescription == "LEFT FOOT AND ANKLE"


def cleaned(**attributes):
    """Raises if the part or a side that the header gives has changed."""
    ds = item(**attributes)
    return cleaned_header(ds, IdentifierSearch(ds), KEY, PSEUDONYMS)


words = "left R li dx sin both and / hand knee hip pelvis chest épaule mano lat obl ap Bloggs 5"
descriptions = st.lists(st.sampled_from(words.split()), max_size=4).map(" ".join)


@given(descriptions, descriptions)
def test_any_description_comes_out_of_the_vocabulary_with_the_same_side(study, series):
    out = cleaned(StudyDescription=study, SeriesDescription=series)
    said = f"{out.get('StudyDescription') or ''} {out.get('SeriesDescription') or ''}"
    assert set(said.split()) <= VOCABULARY


@needs_shared
def test_real_descriptions_keep_their_side():
    with (SHARED_DATA / "descriptions.csv").open() as file:
        for text in (row["description"] for row in csv.DictReader(file)):
            before = header_facts(item(StudyDescription=text))
            assert header_facts(cleaned(StudyDescription=text)).described == before.described


def test_codes_keep_what_the_standard_lists_and_every_witness_of_a_side():
    region = coded("T-D8700", "SRT", "Hand")
    region[0].AnatomicRegionModifierSequence = coded("7771000", "SCT", "rechts")
    ds = exam(
        AnatomicRegionSequence=region,
        ProcedureCodeSequence=coded("QUIXLEY1", "WENDREDA", "Hand li. (Quixley)"),
        RequestAttributesSequence=[
            item(RequestedProcedureID="PLANTED", RequestedProcedureDescription="hand right")
        ],
        PrimaryAnatomicStructureSequence=coded("74670003", "SCT", "Pols"),
        ImageComments="L",
    )
    out = released(ds)
    assert traces_in(out) == []
    before, after = header_facts(ds), header_facts(out)
    assert (after.recorded, after.described) == (before.recorded, before.described)
    assert len(after.recorded + after.described) == 4
    assert out.AnatomicRegionSequence[0].CodeValue == "T-D8700"
    assert out.PrimaryAnatomicStructureSequence[0].CodeValue == "74670003"
    assert out.ImageComments == "L"


def test_a_presentation_state_keeps_its_side_marker_and_its_references():
    image = exam()
    state = released(state_of(image, "r standing", "QUIXLEY", "R Quixley"))
    assert traces_in(state) == []
    assert b"IGNATZ" not in as_bytes(state)
    drawn = [(text.sop_instance_uid, text.text) for text in state_texts(state)]
    assert drawn == [(released(image).SOPInstanceUID, "R STANDING")]
    (annotation,) = state.GraphicAnnotationSequence
    assert annotation.GraphicLayer == state.GraphicLayerSequence[0].GraphicLayer


def test_a_big_endian_table_and_a_number_of_the_wrong_type_keep_their_values():
    table = item(LUTDescriptor=[2, 0, 16])
    table["LUTDescriptor"].VR = "US"
    table.add_new("LUTData", "OW", b"\1\2\3\4")
    ds = item(VOILUTSequence=[table])
    ds.add_new("Rows", "IS", "96")
    dcmwrite(buffer := BytesIO(), ds, implicit_vr=False, little_endian=False)
    source = dcmread(BytesIO(buffer.getvalue()), force=True)
    out = cleaned_header(source, IdentifierSearch(source), KEY, PSEUDONYMS)
    assert (out.Rows, out["Rows"].VR, out.VOILUTSequence[0].LUTData) == (96, "US", b"\2\1\4\3")


def test_a_header_past_the_limit_of_nesting_is_withheld():
    ds = Dataset()
    for _ in range(MAX_DEPTH + 1):
        ds = item(SourceImageSequence=[ds])
    with pytest.raises(UnreadableError, match="nested too deeply"):
        IdentifierSearch(ds)


@pytest.mark.parametrize(
    ("fault", "place"),
    [
        ({"StudyID": "acc 550981"}, "Study ID"),
        ({"SourceImageSequence": [item(ImageComments="see quixley")]}, "Image Comments"),
        ({"ViewCodeSequence": coded("7771000", "SCT", "Vanterpool")}, "Code Meaning"),
        ({"StudyDate": "20210304"}, "Study Date"),
        ({"ImageComments": "born 1961-04-17"}, "Image Comments"),
        ({"FrameOfReferenceUID": exam().StudyInstanceUID}, "Frame of Reference UID"),
        ({"SeriesNumber": 77120345}, "Series Number"),
        ({"ICCProfile": bytes(100) + b"QUIXLEY\0"}, "spelt out"),
    ],
)
def test_the_leak_check_stops_what_a_faulty_cleaner_would_leave(fault, place):
    source = exam()
    out = released(source)
    out.update(fault)
    with pytest.raises(UnreadableError, match=place) as caught:
        check_for_leaks(as_bytes(out), source, IdentifierSearch(source))
    assert "quixley" not in str(caught.value).lower()


def test_the_leak_check_takes_a_number_in_dark_noise_for_chance():
    source = exam(PatientID="771203")
    out = released(source)
    noise = np.random.default_rng(0).integers(48, 58, (2000, 2000), np.uint8)
    out.set_pixel_data(noise, "MONOCHROME2", 8, generate_instance_uid=False)
    out.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    assert b"771203" in out.PixelData
    check_for_leaks(as_bytes(out), source, IdentifierSearch(source))
