"""The examples here are model-written, in the style of each language's order lists."""

import csv

import pytest
from dicom_samples import SHARED_DATA, header, item, needs_shared, seeded
from hypothesis import given
from hypothesis import strategies as st

from sidemark.dicom.descriptions import part_words, side_words
from sidemark.dicom.facts import header_facts
from sidemark.laterality.header import Claim
from sidemark.laterality.sides import Side

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LEFT = """
XR HAND LEFT 3 VIEWS | Hand Lt. | L WRIST | WRIST_L | LTKNEE | KneeLeft | XR KNEE (L) | L-HAND
L 5TH TOE | KNEE AP LT | KNEE LEFT LATERAL | LEFT LATERAL ANKLE | HAND LEFT OBLIQUE | T021 Hand L
LEFT HIP RIGHT POSTERIOR OBLIQUE | LEFT WRIST R/O FX | LEFT FOREARM BOTH BONES | HIP L S/P ORIF
RODILLA IZQUIERDA DECUBITO SUPINO | XR L GREAT TOE | HAND 3V L PORTABLE | Mittelfußknochen li
RIBS WITH PA CHEST, LEFT | PELVIS W/ LAT HIP LEFT | DX KNEE LEFT | KNEE LT PRE SX | LT FEMORAL NECK
LEFT KNEE FLEXION | SHOULDER L INT/EXT ROT | FOOT L D/P | KNEE 2V L | PELVIS AND L HIP | ELBOW L2V
L SPINE AND LEFT HIP | XR LEFT SESAMOIDS | HAND FOR BONE AGE LEFT | KNEE LT RE-CHECK | ANKLE,LFT
Knie links in 2 Ebenen | Rö Handgelenk li. | OSG li 2E | linke Schulter | HUEFTE LINKS | li. Fuß
Kniegelenk li a.p. | Röntgen der linken Hand | Finger D2 li | Hand D II links | Clavicula sin.
Genou gauche F+P | POIGNET G | RX DE L'EPAULE GAUCHE | Cheville G face | RADIO D UNE MAIN GAUCHE
RODILLA IZQUIERDA AP Y L | Rx muñeca izq. | HOMBRO IZDO | TOBILLO I | RX MANO IZQ SIN YESO
RX JOELHO ESQUERDO | Punho esq | MAO E | JOELHO E AP | RX PÉ ESQUERDO AP E PERFIL | OMBRO (E)
RX GINOCCHIO SX | Polso sinistro | SPALLA SIN | RX MANO SN | RX TIBIA SX | RX PIEDE SX SOTTO CARICO
RX ANCA SIN. | RX I DITO MANO SX | RX GOMITO S | RX BACINO E ANCA SX | RX COLLO DEL PIEDE SX
"""
RIGHT = """
XR RIGHT SHOULDER | Foot RT | Hip R | R. ANKLE | HANDRIGHT | RIBS RIGHT LPO | XR KNEE RT AP/LT
RIGHT HAND PA & L | HIP RIGHT, LEFT LATERAL DECUBITUS | RIGHT RIBS BOTH OBLIQUES | R TIB/FIB
RIGHT HIP AND L5-S1 | RIGHT KNEE UPRIGHT | R RADIAL HEAD | RT HIP C-ARM | RIGHT ELBOW L/M
Hand re. | Sprunggelenk rechts | re Knie | Ellenbogen re in 2 Eb. | rechter Unterarm | Femur re
Knie rechts lt. Anforderung | Schultergelenk R | Großzehe rechts | Becken und Hüfte re
Épaule droite | MAIN D | GENOU DT | Poignet Dte | RX DE L EPAULE DROITE | Col du fémur droit
RODILLA DERECHA AP L | CODO DER | Pie dcho | RX MANO D | TOBILLO DER. AP Y LAT | CADERA DCHA
MANO DERECHA SIN CONTRASTE | RX DEDO I MANO DERECHA | Tornozelo direito | JOELHO D | PUNHO DIR
MÃO E PUNHO DIREITOS | RX COTOVELO DTO | JOELHO D AP E PERFIL | RX PE D | Quadril Direito
RX GINOCCHIO DX | Caviglia destra | RX MANO DX | RX TIBIA DX | POLSO E MANO DX | FEMORE DS
"""
BOTH = """
XR HANDS BILATERAL | BILAT KNEES | B/L FEET | BOTH KNEES STANDING | KNEE L+R | R/L WRIST | BIL HIPS
LEFT AND RIGHT ANKLE | LEFT HAND RIGHT FOOT | RIGHT KNEE WITH LEFT COMPARISON | LT HAND R WRIST
KNEES BILATERAL OBLIQUE | KNEES BILATERAL VIEWS | RT & LT SHOULDER | KNEE BL | HAND R & L
Knie bds. | beide Hände | Füße beidseits | Hand re/li | Knie li u. re | Hüfte rechts und links
Genoux bilatéraux | MAINS D+G | Pieds droit et gauche | RX DES DEUX GENOUX | RX DES 2 MAINS
AMBAS RODILLAS | MANOS D/I | RX pies bilateral | Rodilla der e izq | JOELHOS D E E | ambos os pés
PUNHO D/E | GINOCCHIO DX E SX | RX MANI BILATERALE | entrambi i piedi | PIEDE DX+SX
"""
NO_SIDE = """
L-SPINE | L SPINE 2 VIEWS | L/S SPINE | L-S SPINE LEFT OBLIQUE | SPINE L4-L5 | LUMBAR L 5 | T-SPINE
ABDOMEN UPRIGHT | CHEST DECUBITUS LEFT | CHEST PA AND LEFT LATERAL | CHEST PA/LT | CHEST LEFT
SCOLIOSIS RIGHT BENDING | C-SPINE LT OBL | XR BILATERAL PELVIS | CHEST R/O LEFT RIB FRACTURE
CHEST LEFT ARM PICC | CHEST LEFT LATERAL AND RIBS | RIBS LEFT ANTERIOR OBLIQUE | RIBS RAO | DCH2
HIP LEFT SIDE DOWN | KNEE R/O FX | KNEE R O FX | HAND PA/LT | KNEE AP & LT | FOREARM BOTH BONES
KNEE DX | DX KNEE | FEMUR DX | HAND DR | KNEE POST SX | KNEE RE-CHECK | KNEE RE EVAL | FINGER(S)
KNEE RT/LT/BIL | KNEE LEFT OR RIGHT | HIP L5 | KNEE 3D | X-R KNEE | R.X. MANO | KNEE IN O.R.
SHOULDER INT R | SHOULDER I/R E/R | BRIGHT KNEE | CLEFT HAND | LEFT LATERAL | DECUB RIGHT | L | R
RIGHT HIP, LEFT LATERAL | WRIST RIGHT HANDED | KNEE UNILATERAL | KNEE TUNNEL VITAMIN D | LEFT LUNG
ELBOW AT RIGHT ANGLE | KNEE RE: PAIN | KNEES | MAIN ED CHEST LEFT | HIP LT DECUB | KNEE NOT LEFT
Thorax links anliegend | Abdomen Linksseitenlage | LWS schräg re | Röntgen der Hand | Hand D1
Knie in beiden Ebenen | Knie 2 E | Finger D III | Knie lt. Anforderung | Aufnahme Hand der Mutter
RX DE L'EPAULE | RX L EPAULE | Thorax profil gauche | Radio d'une main | RACHIS LOMBAIRE 3/4 DROIT
RODILLA AP Y L | MANO SIN CONTRASTE | RX DEDO I | TORAX LATERAL IZQUIERDO | RX RODILLA AP L
ABDOMEN DECUBITO LATERAL IZQ | CODO AMBAS PROYECCIONES | RODILLA F Y L | RX MANO I DEDO
MAO E PUNHO | JOELHO AP E PERFIL | JOELHO AP E | TIBIA E PERONIO | RX PE E TORNOZELO | RX MAO E PE
MAO E 2º DEDO | KNEE AP/OBL/L | T-L SPINE | LEFT LOWER LOBE | RX DES DEUX OS DE L'AVANT-BRAS
XR KNEE 4 OR MORE VIEWS (NON-TRAUMA, PAIN OR ARTHRITIS) AP PA, L
RX POLSO E MANO | RX RACHIDE L-S | RX COLONNA D-L | RX I DITO | RX TORACE DX | RX MANO DITO I
"""


def cases(listing):
    return [case.strip() for line in listing.strip().splitlines() for case in line.split("|")]


def side_of(description):
    claims = header_facts(header(StudyDescription=description)).described
    return claims[0].side if claims else None


@pytest.mark.parametrize(
    ("side", "listing"),
    [(Side.LEFT, LEFT), (Side.RIGHT, RIGHT), (Side.BOTH, BOTH), (None, NO_SIDE)],
    ids=["left", "right", "both", "none"],
)
def test_described_side(side, listing):
    assert {text: side_of(text) for text in cases(listing) if side_of(text) != side} == {}


@needs_shared
def test_real_descriptions_agree_with_their_model_labelled_sides():
    with (SHARED_DATA / "descriptions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 700
    assert [row for row in rows if (side_of(row["description"]) or "") != row["side"]] == []


@pytest.mark.parametrize(
    ("description", "part", "paired"),
    [
        ("XR HAND", "HAND", True),
        ("Kniegelenke", "KNEE", True),
        ("Handgelenk", "WRIST", True),
        ("AVANT-BRAS", "FOREARM", True),
        ("Dedos del pie", "TOE", True),
        ("Pé", "FOOT", True),
        ("COLLO DEL PIEDE", "ANKLE", True),
        ("NECK OF FEMUR", "HIP", True),
        ("SACROILIAC JOINTS", "SIJOINT", True),
        ("L-SpineLAT", "LSPINE", False),
        ("Beckenübersicht", "PELVIS", False),
        ("CHEST FOR PE", "CHEST", False),
        ("HIP WITH PELVIS", "HIP", None),
        ("C-ARM", None, None),
        ("", None, None),
    ],
)
def test_body_part_from_a_description(description, part, paired):
    facts = header_facts(header(StudyDescription=description))
    assert (facts.body_part, facts.paired) == (part, paired)


@pytest.mark.parametrize(
    ("examined", "series", "study", "part", "paired"),
    [
        ("hand", "", "", "HAND", True),
        ("EXTREMITY", "", "Unterschenkel", "LEG", True),
        ("EXTREMITY", "", "", "EXTREMITY", True),
        ("HIP", "", "HIP WITH PELVIS", "HIP", True),
        ("PELVIS", "", "LEFT HIP WITH PELVIS", "PELVIS", False),
        ("", "Pelvis AP", "LEFT HIP WITH PELVIS", "PELVIS", False),
        ("HIP", "Pelvis AP", "", "HIP", None),
        ("CHEST", "", "XR HAND", "CHEST", None),
        ("HAND", "", "XR CHEST", "HAND", None),
        ("CHEST", "Chest PA", "XR HAND", "CHEST", False),
    ],
)
def test_fields_together_name_the_part(examined, series, study, part, paired):
    ds = header(BodyPartExamined=examined, SeriesDescription=series, StudyDescription=study)
    facts = header_facts(ds)
    assert (facts.body_part, facts.paired) == (part, paired)


def test_every_standard_term_names_itself():
    for term in [*part_words.PAIRED, *part_words.UNPAIRED]:
        facts = header_facts(header(BodyPartExamined=term))
        assert (facts.body_part, facts.paired) == (term, term in part_words.PAIRED)


@pytest.mark.parametrize(
    ("study", "series", "side"),
    [
        ("XR KNEE", "LT LAT", Side.LEFT),
        ("XR KNEE", "AP R", Side.RIGHT),
        ("XR KNEE", "Left lateral", Side.LEFT),
        ("XR KNEE", "AP DX", None),
        ("XR CHEST", "Left lateral", None),
        ("XR CHEST", "LEFT", None),
        ("RX GINOCCHIO", "AP DX", Side.RIGHT),
        ("RX GINOCCHIO", "DX", None),
        ("RX RODILLA", "L", None),
    ],
)
def test_a_series_takes_its_part_and_language_from_the_study(study, series, side):
    claims = header_facts(header(StudyDescription=study, SeriesDescription=series)).described
    assert claims == ((Claim("Series Description", side),) if side else ())


@pytest.mark.parametrize(("part", "side"), [("HAND", "L"), ("FOOT", "R"), ("EXTREMITY", "both")])
def test_an_image_takes_the_side_of_its_own_part(part, side):
    ds = header(BodyPartExamined=part, StudyDescription="LEFT HAND AND RIGHT FOOT")
    assert header_facts(ds).described == (Claim("Study Description", Side(side)),)


@pytest.mark.parametrize(
    ("description", "side"),
    [
        ("LEFT HAND AND WRIST, RIGHT FOOT", "L"),
        ("RIGHT FOOT, LEFT WRIST AND HAND", "L"),
        ("MANO Y MUÑECA IZQ, PIE DER", "L"),
        ("HAND 3 VIEWS LEFT, FOOT 3 VIEWS RIGHT", "L"),
        ("RIGHT FOOT, LEFT AND RIGHT HAND", "both"),
        ("RIGHT HAND AND WRIST WITH LEFT COMPARISON", "both"),
        ("HAND LEFT 3 VIEWS, HAND RIGHT 3 VIEWS", "both"),
    ],
)
def test_two_exams_of_different_sides_are_not_one_bilateral_exam(description, side):
    ds = header(BodyPartExamined="HAND", StudyDescription=description)
    assert header_facts(ds).described == (Claim("Study Description", Side(side)),)


def test_each_field_is_a_witness_and_the_most_specific_comes_first():
    ds = header(
        StudyDescription="XR HAND RIGHT",
        SeriesDescription="Left hand PA",
        BodyPartExamined="HAND_L",
        ProcedureCodeSequence=[item(CodeMeaning="Hand left"), item(CodeMeaning="Hand right")],
    )
    assert [(claim.field, claim.side) for claim in header_facts(ds).described] == [
        ("Series Description", "L"),
        ("Body Part Examined", "L"),
        ("Study Description", "R"),
        ("Procedure Code", "both"),
    ]


FILLER = ["XR", "AP", "LAT", "2 VIEWS", "KNEE", "HAND", "CHEST", "L-SPINE", "R/O", "UPRIGHT", "L5"]


@seeded
@given(st.lists(st.sampled_from([*FILLER, "LEFT"]), max_size=7))
def test_left_is_never_read_as_another_side(words):
    assert side_of(" ".join(words)) in ((Side.LEFT, None) if "LEFT" in words else (None,))


@seeded
@given(st.lists(st.sampled_from([*FILLER, *side_words.SHORT_SIDE_WORDS, "/", "-"]), max_size=7))
def test_case_does_not_matter(words):
    assert side_of(" ".join(words)) == side_of(" ".join(words).lower())
