"""The loose reading, of texts and of the attributes that hold them."""
# ruff: noqa: RUF001

from io import BytesIO

import pytest
from dicom_samples import header, item
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread, uid

from sidemark.dicom.descriptions.remark_words import SIDE_WORDS
from sidemark.dicom.descriptions.remarks import sayings_in
from sidemark.dicom.facts import burnt_in_remarks, header_remarks
from sidemark.laterality.sides import Remark, Saying

# Left, right and both.
LANGUAGES = {
    "Arabic": ("الركبة اليسرى", "الركبة اليمنى", "كلتا الركبتين"),
    "Bulgarian": ("ляво коляно", "дясно коляно", "двете колена"),
    "Chinese": ("左膝关节正侧位", "右膝关节正侧位", "双膝关节"),
    "Croatian": ("lijevo koljeno", "desno koljeno", "oba koljena"),
    "Czech": ("levé koleno", "pravé koleno", "koleno oboustranně"),
    "Danish": ("venstre knæ", "højre knæ", "begge knæ"),
    "Dutch": ("linkerknie", "rechterknie", "beide knieën"),
    "Estonian": ("vasak põlv", "parem põlv", "mõlemad põlved"),
    "Finnish": ("vasemman polven", "oikean polven", "molemmat polvet"),
    "French": ("genou gauche", "genou droit", "les deux genoux"),
    "German": ("linkes Knie", "rechtes Knie", "Knie beidseits"),
    "Greek": ("ΑΡΙΣΤΕΡΟ ΓΟΝΑΤΟ", "δεξί γόνατο", "γόνατα άμφω"),
    "Hebrew": ("ברך שמאל", "ברך ימין", "ברך דו צדדי"),
    "Hindi": ("बायां घुटना", "दायां घुटना", "दोनों घुटने"),
    "Hungarian": ("bal térd", "jobb térd", "mindkét térd"),
    "Indonesian": ("lutut kiri", "lutut kanan", "kedua lutut"),
    "Italian": ("ginocchio sinistro", "ginocchio destro", "entrambe le ginocchia"),
    "Japanese": ("左膝関節", "右膝関節", "両膝"),
    "Korean": ("좌측 슬관절", "오른쪽 무릎", "양측 무릎"),
    "Latvian": ("kreisais celis", "labais celis", "abpusēji"),
    "Lithuanian": ("kairysis kelis", "dešinys kelis", "abiejų kelių"),
    "Norwegian": ("venstre kne", "høyre kne", "begge knær"),
    "Persian": ("زانوی چپ", "زانوی راست", "هر دو زانو"),
    "Polish": ("kolano lewe", "kolano prawe", "obu kolan"),
    "Portuguese": ("joelho esquerdo", "joelho direito", "ambos os joelhos"),
    "Romanian": ("genunchi stâng", "genunchi drept", "ambii genunchi"),
    "Russian": ("левое колено", "правое колено", "обоих коленей"),
    "Spanish": ("rodilla izquierda", "rodilla derecha", "ambas rodillas"),
    "Swedish": ("vänster knä", "höger knä", "båda knäna"),
    "Thai": ("เข่าซ้าย", "เข่าขวา", "เข่าทั้งสองข้าง"),
    "Turkish": ("sol diz", "sağ diz", "her iki diz"),
    "Ukrainian": ("ліве коліно", "праве коліно", "обох колін"),
    "Vietnamese": ("gối trái", "gối phải", "gối hai bên"),
}  # fmt: skip


def said(ds):
    return {(remark.field, remark.says) for remark in header_remarks(ds)}


@pytest.mark.parametrize("texts", LANGUAGES.values(), ids=LANGUAGES)
def test_each_language_has_its_words_for_left_right_and_both(texts):
    assert [sayings_in(text) for text in texts] == [{"L"}, {"R"}, {"both"}]


@pytest.mark.parametrize(
    "text",
    [
        "swollen lt knee", "do the L side only", "(L) ankle", "KneeLeft", "XRKNEELEFT", "KNEE_LT",
        "L E F T", "letf knee", "ANKLE JOINT S", "kolano l.sin.", "M25.562", "S82.102A", "73560-LT",
        "LUE pain", "DR LEFT KNEE", "Dr. Smith: left", "the patient left knee", "ＬＥＦＴ",
    ],
)  # fmt: skip
def test_a_side_counts_however_it_is_written(text):
    assert sayings_in(text) == {Saying.LEFT}


@pytest.mark.parametrize(
    ("side", "text"),
    [("L", text) for text in (
        "Left marker used", "L marker placed", "wrist L-3 views", "wrist L: 2 views", "L2 finger",
        "L: 5th finger", "wrist L - s/p ORIF", "this is 'L'", "PA and L wrist", "polso sx: dolore",
        "Wrist P.A. Left", "seen in E.D. Left wrist pain", "L. Distal radius", "L. Colles fx",
        "told Dr. Left wrist imaged", "LWrist", "WRISTL", "WristLtAP", "Lsided", "LH pain",
        "punho E com edema", "cổ tay (T)", "S52.92XA", "G56.02", "M17.12", "HANDGELENKLI",
    )] + [("R", text) for text in (
        "KNEE(R)", "all right fingers", "knee right after reduction", "Hand re: Schmerzen",
    )],
)  # fmt: skip
def test_a_side_counts_where_it_resembles_a_name_or_a_harmless_phrase(side, text):
    assert sayings_in(text) == {side}


@pytest.mark.parametrize(
    "text",
    [
        "wrng side", "sides mixed up", "not the correct side", "unaffected side", "左右反転",
        "Repeat A.P. Wrong side", "wrong position of the letter", "seitenverkehrt", "side changed",
        "student put the R on", "the non-injured arm", "strona do sprawdzenia", "Seite prüfen",
        "the R does not apply", "R cancelled", "le R est faux", "request has a different side",
        "comparison view", "marker is wrong",
        "mislabelled", "ignore the R", "it is the other knee", "NOT right",
        "R placed by accident", "check side", "right?", "Marker falsch", "マーカー間違い",
        "lado equivocado", "marker not correct", "yanlış taraf", "маркер перепутан",
    ],
)  # fmt: skip
def test_a_doubt_is_heard(text):
    assert Saying.DOUBT in sayings_in(text)


@pytest.mark.parametrize(
    "text",
    [
        "side rails up", "ulnar side pain", "compare with prior",
        "upright, portable", "cleft palate", "L-spine and L4/L5", "R/O fracture, s/p fall",
        "on 2 L O2", "W: 4096 L: 2048", "left-handed", "patient left before the last view",
        "splint left in place", "forearm, both bones", "vitamin D", "Salter Harris I", "KNEE 3V",
        "mão e punho", "rodilla sin contraste", "l'épaule", "finger(s)", "DX KNEE", "Dx: sprain",
        "seen by Dr. Links", "tech: L. Wright", "BB marker on the skin", "calibration marker",
        "marker checked and correct", "repeated: wrong exposure", "marked swelling",
        "hallux valgus correction", "손목 염좌", "3天左右", "направление врача", "fracture???",
        "left ventricular failure", "GP letter", "JS RT(R)", "cannot kneel", "Rh negative",
        "ulnar styloid", "patellar tendon", "tibial plateau",
        "could not lie on that side", "dor no punho e edema", "dolor en el lado radial",
    ],
)  # fmt: skip
def test_harmless_text_says_nothing(text):
    assert sayings_in(text) == set()


@pytest.mark.parametrize(
    "text",
    ["የግራ ጉልበት", "?? ???", "kn\ufffde", "левое".encode("cp1251").decode("latin-1"),
     "左膝".encode("gb18030").decode("latin-1"), "左膝".encode("iso2022_jp").decode("latin-1")],
)  # fmt: skip
def test_text_that_cannot_be_read_is_not_taken_for_silence(text):
    assert Saying.UNCLEAR in sayings_in(text)


@given(st.text(max_size=30), st.sampled_from(SIDE_WORDS["L"].split()), st.text(max_size=30))
def test_no_text_around_a_side_hides_it(before, word, after):
    assert sayings_in(f"{before} ; knee {word.strip('*')} ; {after}") & {"L", "both"}


def test_any_attribute_at_any_depth_is_read_and_named():
    code = item(CodeValue="X1", CodeMeaning="Pain in left knee")
    ds = header(
        VisitComments="wrong marker",
        RequestAttributesSequence=[item(), item(ReasonForRequestedProcedureCodeSequence=[code])],
        ContentSequence=[item(ContentSequence=[item(TextValue="x " * 3000 + "right knee")])],
    )
    assert said(ds) == {
        ("Visit Comments", "doubt"),
        ("Reason for Requested Procedure Code", "L"),
        ("Text Value", "R"),
    }


def test_an_id_counts_only_where_an_exams_name_was_typed_into_it():
    assert said(header(StudyID="LT WRIST", RequestedProcedureID="L-1042")) == {("Study ID", "L")}


def test_a_note_of_the_system_that_edited_the_image_is_read():
    edit = item(Manufacturer="Right Imaging", ContributionDescription="side set to left")
    assert said(header(ContributingEquipmentSequence=[edit])) == {("Contribution Description", "L")}


def test_people_places_equipment_and_positions_are_no_evidence():
    ds = header(
        PatientName="Links^Sol",
        InstitutionName="Left Bank Clinic",
        ImageComments="Sol Links, sent from Left Bank Clinic",
        PatientAddress="Rue Gauche",
        StationName="LEFT",
        DetectorDescription="left wall stand",
        ViewCodeSequence=[item(CodeMeaning="left lateral")],
    )
    assert said(ds) == set()


def test_a_name_that_is_a_side_does_not_hide_the_side():
    assert said(header(OperatorsName="LINKS^A", ImageComments="Knie links")) == {
        ("Image Comments", "L")
    }


@pytest.mark.parametrize("implicit", [False, True])
def test_a_private_text_counts_where_it_looks_like_a_persons(implicit):
    ds = header()
    block = ds.private_block(0x0019, "A VENDOR", create=True)
    for offset, text in enumerate(["LEFT", "GainCorrection", "left knee", "wrong marker: left"]):
        block.add_new(offset, "LO", text)
    ds.save_as(saved := BytesIO(), implicit_vr=implicit, little_endian=True)
    fields = {field for field, _ in said(dcmread(BytesIO(saved.getvalue()), force=True))}
    assert fields == {f"the private attribute (0019,100{n})" for n in (2, 3)}


def test_a_description_of_both_sides_is_bilateral_and_a_comment_is_not():
    ds = header(StudyDescription="KNEE LEFT AND RIGHT", ImageComments="KNEE LEFT AND RIGHT")
    assert {says for field, says in said(ds) if field == "Study Description"} == {"both"}
    assert {"L", "R"} <= {says for field, says in said(ds) if field == "Image Comments"}


def test_an_annotation_is_about_the_image_that_it_is_drawn_on():
    images = [item(ReferencedSOPInstanceUID="1.1")]
    ds = header(
        SOPClassUID=uid.GrayscaleSoftcopyPresentationStateStorage,
        ReferencedSeriesSequence=[item(ReferencedImageSequence=images)],
        GraphicAnnotationSequence=[
            item(TextObjectSequence=[item(UnformattedTextValue="left leg")])
        ],
    )
    assert header_remarks(ds) == (Remark("an annotation saved with the image", "L", "1.1"),)


def test_more_text_than_the_limit_objects():
    assert said(header(TextValue="word " * 50_000)) == {("Text Value", "unclear")}


def test_in_pixels_a_lone_letter_is_left_to_the_marker_reader():
    assert burnt_in_remarks(header(), ["L", "R JL", "L 12"], "pixels") == ()
    assert burnt_in_remarks(header(), ["L KNEE"], "pixels") == (Remark("pixels", "L"),)


def test_a_consoles_processing_parameters_name_no_side():
    for line in ("GS 0 40RN 5 RT T RE 1 5", "RN 7RT T RE 0 7 DRN 2 DRTE DRE 0 6"):
        assert burnt_in_remarks(header(), [line], "pixels") == ()
        assert burnt_in_remarks(header(), [f"{line} RT"], "pixels") == (Remark("pixels", "R"),)


def test_a_side_character_inside_a_word_of_a_long_caption_is_a_misreading():
    assert burnt_in_remarks(header(), ["249594 4774 UP左ADER SOMEONE"], "pixels") == ()
    for line in ("AP左L", "CITY HOSPITAL 2024 0105 左AP"):
        assert burnt_in_remarks(header(), [line], "pixels") == (Remark("pixels", "L"),)
