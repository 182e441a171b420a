"""The examples here are model-written, in the style of each language's order lists."""

import csv
from types import SimpleNamespace

import pytest
from dicom_samples import SHARED_DATA, header, item, needs_shared, seeded
from hypothesis import given
from hypothesis import strategies as st
from pydicom.sr.codedict import codes

from sidemark.dicom.descriptions import vocabulary
from sidemark.dicom.descriptions.words import split
from sidemark.dicom.facts import header_facts
from sidemark.laterality.alerts import Cause, concerns_about
from sidemark.laterality.evidence import Evidence, needs_pixels
from sidemark.laterality.findings import Verdict
from sidemark.laterality.sides import Side
from sidemark.laterality.study import judge_study
from sidemark.laterality.witnesses import Anatomy, Claim, Limbs, Marker, Reading
from sidemark.review.decisions import why_no_side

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
Vänster handled | Knä vä | Röntgen höftled vänster | Fotled sin. | Axelled sin | Vä armbåge
Tumme SIN | Finger dig V sin | Stortå vänster | Hälben sin | Revben SIN | Höftprotes SIN
VANSTER KNA | Axel sin | Fot vä belastad | Handleden vänster | Knäskål sin | X-pols li
X-hand links | X-elleboog L | X linker knie | linkerpols | X-onderbeen li
Röntgenfoto linkerschouder | X-duim li. | X-teen links | X-bovenarm li | X-sleutelbeen L
CR Enkel L | X-Bekken en heup li | X-vinger dig 2 li | X-voorvoet li belast | Kniegewricht links
X-OSG li | Rtg. håndled, ve. | Røntgen af venstre knæ | RU af skulder, sin. | Rtg ankel sin
RG Kne VE | RG Håndledd V | Venstre albue | Hofte venstre | Rtg fod ve | XANKL | XSHOL | XELBL
XFOOL | XHANL | XHIPL | XHUML | XFEML | XCLAL | XTHUL | XTOEL | XCALL | XWRIL XR Wrist Lt
XR FNGR 2V LT | HC XR SHLDR MIN 2 VWS LT | XR TIB-FIB 2VW LT | XR FOREARM 2V-LT | XR ELB 3V LT
XR HUM LT 2V | XR OS CALCIS LT | XR LLE INFANT | RADEX WRIST COMPL MINIMUM 3 VIEWS LT | 73110-LT
XR ANKL 3+ VW LT | XR HIP UNI W PELV 2-3V LT | XR UPPER EXTREM INFANT LT | XR KNEE JT L 2V
XR FT 3V LT | XR CLAVICAL LT | XR SCAP COMP LT | XR LT PATELA | XR KNEE LT UP TO 2 VWS
XR ARM LT UP TO 2 VIEWS | XR Knee - left AP and Lateral and Right oblique and Left oblique
XR Ribs - left AP and Right oblique | XR Radius and Ulna - left 2 Views | LEFT KNEE L→R
KNEE LT LAT R->L | GENU S | MANUS SIN | Genu l. sin. | Hüftgelenk li | Glenohumeralgelenk li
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
Höger knä | Knä hö | Handled dx | Hö fotled | Höft DX | Axel höger | Lillfinger höger
Underben dx. | Armbåge HÖ | Tå dx | Mellanfot DX | Hand höger | Knäled H | Hand, fingrar DX
HOEGER AXEL | X-heup rechts | X-voet R | X-knie re | rechterenkel | X-onderarm re
X-bovenbeen rechts | X-hiel re | X-schouder R 2 richtingen | Rechter pink | X-hand/pols re
X-grote teen re | X-scaphoid re | Rtg. knæ, hø. | Røntgen af højre hånd | Rtg skulder dxt.
RG Ankel HØ | RG Hofte H | Høyre legg | Rtg håndled dxt | Rtg fodled dxt | XWRIR | XKNER | XSHOR
XFOOR | XHIPR | XELBR | XFINR | XRIBR | XTIBR | XPATR | XR WRST 3V RT | XR KNE 3V RT
XR SHOULDR RT | XR RUE INFANT | HC XR EXTREMITY LOWER INFANT RT | XR RT FORARM
XR TOE(S) MIN 2V RT | 73562 RT | XR HEEL 2V RT | XR RIBS UNI W CXR RT | XR HIP RT BI-POLAR
XR FEMER RT 2V | XR ANKLE RT BI-MALLEOLAR | DX LOW EXT RT | XR Hand - right PA and Left oblique
CRURIS D | Pedis dextra | XR KNEE 3V RT
"""
BOTH = """
XR HANDS BILATERAL | BILAT KNEES | B/L FEET | BOTH KNEES STANDING | KNEE L+R | R/L WRIST | BIL HIPS
LEFT AND RIGHT ANKLE | LEFT HAND RIGHT FOOT | RIGHT KNEE WITH LEFT COMPARISON | LT HAND R WRIST
KNEES BILATERAL OBLIQUE | KNEES BILATERAL VIEWS | RT & LT SHOULDER | KNEE BL | HAND R & L
Knie bds. | beide Hände | Füße beidseits | Hand re/li | Knie li u. re | Hüfte rechts und links
Genoux bilatéraux | MAINS D+G | Pieds droit et gauche | RX DES DEUX GENOUX | RX DES 2 MAINS
AMBAS RODILLAS | MANOS D/I | RX pies bilateral | Rodilla der e izq | JOELHOS D E E | ambos os pés
PUNHO D/E | GINOCCHIO DX E SX | RX MANI BILATERALE | entrambi i piedi | PIEDE DX+SX
Knän bilat | Båda händerna | Höftleder bilateralt | Fötter dx+sin | Knä hö och vä | Händer DX/SIN
X-handen bdz | X-knie li+re | X-voeten beiderzijds | beide heupen | X-knie links en rechts
Begge knæ | Rtg hofter bilat. | RG Kne begge sider | XHANB | XFOOB | XHIPB | XANKB
XR KNEES BI STANDING | XR HANDS 2V BI | XR BI HIPS | XR FEET BILTRL | XR KNEE BI-LAT
XR Sacroiliac joint - bilateral Views | XR Hand - bilateral Views | XR BLE INFANT | XR SHOULDER BLT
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
Lungor | Ländrygg | Buköversikt vänster sidoläge | Lungor sin | Bäcken | Handled | Finger V | Tå V
Knä i 2 plan | Halsrygg vridning dx | X-thorax | X-LWK li | X-BOZ linker zijligging | X-bekken
X-knie 2 richtingen | X-heup hoger | X-pols re-controle | X-knie links of rechts
Knä höger eller vänster | XCHES | XSKUL | XSACR | XSTER | XABDO | XPELV | XLSPN | XANKLE | XRAY
XFER | XTRAL | XR KNEE 3 V | XR HIP HO | XR KNEE BI-PLANE | XR CHEST BI V PACER | XR HIP BI-POLAR
RT PLANNING | XR CHEST AP/LT | KNEE L→R | KNEE R->L | KNEE LAT L>R | R→L KNEE | KNEE L-R LAT
Knie li→re | Knie von links nach rechts | KNEE LEFT TO RIGHT | KNEE R←L | GENOU D→G
XR Knee Right oblique and Left oblique | XR Chest Right oblique | Aufnahme lt. Anforderung
DR AXEL BEN | XR C SPINE FLEX EXT LT | XR SKULL LT LAT | XR MANDIBLE RT OBL | KNEE 3V DX
KNEE 3 V D | RTG FEMUR V AP | TART | BENGEL | XFEMRL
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


@pytest.mark.parametrize("lost", ["\ufffd", "?"])
@pytest.mark.parametrize(
    ("description", "side"),
    [
        ("Röntgen Knie", None),
        ("Rö Knie", None),
        ("Lårben DX", "R"),
        ("Hüfte li", "L"),
        ("Vänster handled", "L"),
        ("Höger fotled", "R"),
        ("RX MÃO E", "L"),
        ("MUÑECA I", "L"),
        ("KNEE L→R", None),
    ],
)
def test_a_letter_lost_in_decoding_makes_no_side_and_hides_none(description, side, lost):
    assert side_of("".join(c if c.isascii() else lost for c in description)) == side


@needs_shared
@pytest.mark.parametrize("table", ["descriptions.csv", "../faults/missed-descriptions.csv"])
def test_real_descriptions_agree_with_their_model_labelled_sides(table):
    with (SHARED_DATA / table).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 70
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
        ("Axelled", "SHOULDER", True),
        ("Axel DX", "SHOULDER", True),
        ("X-pols", "WRIST", True),
        ("XR SHOULDE 2V", "SHOULDER", True),
        ("XR EXT LWR INFANT", "LOWERLIMB", True),
        ("XWRIL", "WRIST", True),
        ("XSKUL", "SKULL", False),
        ("Ländrygg", "LSPINE", False),
        ("XR AP VIEW SHOULD BE REPEATED", None, None),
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
        ("PELVIS", "", "LEFT HIP WITH PELVIS", "PELVIS", None),
        ("CHEST", "Chest PA", "LEFT RIBS WITH CHEST", "CHEST", False),
        ("HIP", "Pelvis AP", "", "HIP", None),
        ("CHEST", "", "XR HAND", "CHEST", None),
        ("HAND", "", "XR CHEST", "HAND", None),
        ("CHEST", "Chest PA", "XR HAND", "CHEST", None),
    ],
)
def test_fields_together_name_the_part(examined, series, study, part, paired):
    ds = header(BodyPartExamined=examined, SeriesDescription=series, StudyDescription=study)
    facts = header_facts(ds)
    assert (facts.body_part, facts.paired) == (part, paired)


def test_every_standard_term_names_itself():
    for term in [*vocabulary.PAIRED, *vocabulary.UNPAIRED]:
        facts = header_facts(header(BodyPartExamined=term))
        assert (facts.body_part, facts.paired) == (term, term in vocabulary.PAIRED)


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
        ("Handled", "Hand DX", Side.RIGHT),
        ("XR WRIST", "Hand DX", None),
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


@pytest.mark.parametrize(
    ("terms", "paired"),
    [
        ("LOWERLEG UPPERARM SESAMOID ILIUM CALF EYE IAC OPTICCANAL", True),
        ("LSSPINE TLSPINE CTSPINE ABDOMENPELVIS CHESTABDOMEN HEADNECK NECKCHESTABDPELV", False),
        ("CHESTABDPELVIS ESOPHAGUS COLON BLADDER FACE NOSE SELLA MANDIBLE THORAX", False),
    ],
)
def test_todays_terms_are_known(terms, paired):
    found = {term: header_facts(header(BodyPartExamined=term)).paired for term in terms.split()}
    assert found == dict.fromkeys(terms.split(), paired)


def coded(value, scheme="99LOCAL", meaning="nieznany"):
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


@pytest.mark.parametrize(
    ("value", "scheme", "part", "paired"),
    [
        ("72696002", "SCT", "KNEE", True),
        ("T-D9200", "SRT", "KNEE", True),
        ("T-15460", "SNM3", "WRIST", True),
        ("T-D8300", "SRT", "ELBOW", True),
        ("30518006", "SCT", "WRIST", True),
        ("T-D3000", "SRT", "CHEST", False),
        ("1217253001", "SCT", "LSPINE", False),
        ("71854001", "SCT", "ABDOMEN", False),
        ("72696002", "99LOCAL", None, None),
    ],
)
def test_an_anatomic_region_is_known_by_its_value(value, scheme, part, paired):
    facts = header_facts(header(AnatomicRegionSequence=coded(value, scheme)))
    assert (facts.body_part, facts.paired) == (part, paired)


def test_the_standards_regions_for_radiography_are_known_and_name_no_side():
    unknown = set()
    for region in codes.cid4009.concepts.values():
        facts = header_facts(header(AnatomicRegionSequence=coded(region.value, "SCT")))
        assert facts.described == ()
        if facts.paired is None:
            unknown.add(region.meaning)
    assert unknown == {"Breast", "Entire body", "Pelvis and lower extremities", "Phantom"}


def holding(path, value):
    *sequences, keyword = path.split(">")
    attributes = {keyword: value}
    for sequence in reversed(sequences):
        attributes = {sequence: [item(**attributes)]}
    return header(BodyPartExamined="WRIST", **attributes)


ORDER_CODES = [
    "ProcedureCodeSequence",
    "RequestedProcedureCodeSequence",
    "RequestAttributesSequence>RequestedProcedureCodeSequence",
    "RequestAttributesSequence>ScheduledProtocolCodeSequence",
    "ScheduledProcedureStepSequence>ScheduledProtocolCodeSequence",
    "ReferencedRequestSequence>RequestedProcedureCodeSequence",
]
LEFT_WRISTS = [
    ("1234", "99LOCAL", "XR WRIST LEFT"),
    ("XWRIL", "NICIP", ""),
    ("XWRIL", "L", "XR Wrist"),
    ("XWRIL", "NICIP", "XR Wrist Lt"),
    ("73110-LT", "C4", "X-RAY EXAM OF WRIST"),
]


@pytest.mark.parametrize("path", ORDER_CODES)
def test_an_orders_code_gives_its_side_by_meaning_or_value(path):
    for code in LEFT_WRISTS:
        claims = header_facts(holding(path, coded(*code))).described
        assert [claim.side for claim in claims] == [Side.LEFT]


def test_a_code_whose_value_contradicts_its_meaning_is_not_bilateral():
    ds = holding("ProcedureCodeSequence", coded("XWRIL", "NICIP", "XR Wrist Rt"))
    assert [claim.side for claim in header_facts(ds).described] == [Side.RIGHT, Side.LEFT]


def test_of_two_orders_an_image_takes_that_for_its_own_part():
    orders = [item(RequestedProcedureDescription=text) for text in ("KNEE RT", "WRIST LT")]
    ds = holding("RequestAttributesSequence", orders)
    assert header_facts(ds).described == (Claim("Request", Side.LEFT),)


@pytest.mark.parametrize(
    ("order", "seen", "limbs", "surely", "verdict", "part"),
    [
        ("XR WRIST LEFT", "hand", Limbs.ONE, True, Verdict.CONFLICT, "WRIST"),
        ("XR WRIST RIGHT", "hand", Limbs.ONE, True, Verdict.MISSING, "WRIST"),
        ("XR CHEST AND LEFT WRIST", "hand", Limbs.ONE, False, Verdict.CONFLICT, "WRIST"),
        ("XR HUMERUS LEFT", "humerus", Limbs.ONE, False, Verdict.CONFLICT, "HUMERUS"),
        ("XR WRIST LEFT", "trunk", Limbs.BOTH, False, Verdict.NOT_APPLICABLE, "CHEST"),
        ("XR WRIST RIGHT", "trunk", Limbs.BOTH, False, Verdict.NOT_APPLICABLE, "CHEST"),
        ("XR WRIST LEFT", "humerus", Limbs.ONE, False, Verdict.NOT_APPLICABLE, "CHEST"),
        ("XR FEMUR LEFT", "femur", Limbs.BOTH, False, Verdict.NOT_APPLICABLE, "CHEST"),
    ],
)
def test_on_the_chest_protocol_the_pixels_decide(order, seen, limbs, surely, verdict, part):
    ds = header(BodyPartExamined="CHEST", ProtocolName="Chest", StudyDescription=order)
    marker = Marker(Side.RIGHT, None, 1.0, mirrored=False)
    image = Evidence(header_facts(ds), Reading((marker,), Anatomy(seen, limbs, "frontal", surely)))
    (finding,) = judge_study([image])
    assert needs_pixels(image.header)
    assert (finding.ruling.verdict, image.body_part) == (verdict, part)
    assert not finding.ruling.automatic
    assert (finding.ruling.proposal is None) == (verdict is Verdict.NOT_APPLICABLE)
    refusal = why_no_side(SimpleNamespace(header=image.header, ruling=finding.ruling))
    assert bool(refusal) == (verdict is Verdict.NOT_APPLICABLE)
    alerts = [concern.cause for concern in concerns_about(finding)]
    assert alerts == [Cause.CONFLICT] * (verdict is Verdict.CONFLICT)


@pytest.mark.parametrize(
    ("seen", "surely", "checked"),
    [("hand", True, True), ("hand", False, False), ("knee", True, False)],
)
def test_on_a_skull_protocol_the_image_must_surely_be_the_ordered_limb(seen, surely, checked):
    facts = header_facts(header(BodyPartExamined="SKULL", StudyDescription="XR WRIST LEFT"))
    reading = Reading((), Anatomy(seen, Limbs.ONE, "frontal", surely))
    assert Evidence(facts, reading).in_scope == checked


@pytest.mark.parametrize("name", ["AXEL", "BEN", "BENGEL", "PATEL", "COLON", "POLS", "HUM"])
def test_a_persons_name_is_no_part(name):
    assert [word.part for word in split(name)] == [None]


FILLER = ["XR", "AP", "LAT", "2 VIEWS", "KNEE", "HAND", "CHEST", "L-SPINE", "R/O", "UPRIGHT", "L5"]


@seeded
@given(st.lists(st.sampled_from([*FILLER, "LEFT"]), max_size=7))
def test_left_is_never_read_as_another_side(words):
    assert side_of(" ".join(words)) in ((Side.LEFT, None) if "LEFT" in words else (None,))


@seeded
@given(st.lists(st.sampled_from([*FILLER, *vocabulary.SHORT_SIDE_WORDS, "/", "-"]), max_size=7))
def test_case_does_not_matter(words):
    assert side_of(" ".join(words)) == side_of(" ".join(words).lower())


EXPECT_BOTH = """
WRIST LEFT WITH COMPARISON VIEW | XR LT ELBOW W/ COMPARISON | KNEE RT + COMPARISON VIEWS
ELBOW LEFT INCL. CONTRALATERAL SIDE | Handgelenk links mit Gegenseite | Knie re im Seitenvergleich
Poignet gauche avec cliché comparatif | HANDS ARTHRITIS SERIES | XR FEET WEIGHT BEARING | DX FEET 3V
HANDS AND WRISTS PA | Röntgen der Hände | RX GENOUX EN CHARGE | PELVIS AND HIPS | XR KNEES STANDING
"""
EXPECT_LEFT = """
WRIST LEFT, COMPARISON WITH PRIOR | WRIST LEFT WITH COMPARISON TO 2019 | WRIST LEFT FOR COMPARISON
WRIST LEFT W/O COMPARISON | WRIST LEFT NO COMPARISON VIEW | COMPARISON VIEW LEFT WRIST | LEFT HANDS
Handgelenk links im Vergleich zur Voraufnahme
"""
EXPECT_NEITHER = """
XR FINGERS 3 VIEWS | XR TOES | XR RIBS 2V | XR HAND(S) 2V | HIPS UNILATERAL 2V | HANDS LT OR RT
CHEST WITH COMPARISON VIEW | HANDS AND WRIST | Röntgen des Handgelenks | Röntgen av handen
"""


@pytest.mark.parametrize(
    ("side", "listing"), [("both", EXPECT_BOTH), ("L", EXPECT_LEFT), (None, EXPECT_NEITHER)]
)
def test_a_comparison_view_or_a_pair_of_limbs_expects_both_sides(side, listing):
    assert {text: side_of(text) for text in cases(listing) if side_of(text) != side} == {}


def both_wrists(**texts):
    """The rulings on a study of a left and a right wrist, and whether either raises an alert."""
    anatomy, study = Anatomy("hand", Limbs.ONE, "frontal", surely_one_limb=True), []
    for side in (Side.LEFT, Side.RIGHT):
        ds = header(BodyPartExamined="WRIST", **texts)
        ds.StudyInstanceUID, ds.SeriesInstanceUID = "1", f"2.{ord(side)}"
        ds.SOPInstanceUID = f"3.{ord(side)}"
        reading = Reading((Marker(side, (0, 0, 9, 9), 0.999, mirrored=False),), anatomy)
        study.append(Evidence(header_facts(ds), reading))
    found = judge_study(study)
    alerted = any(list(concerns_about(each)) for each in found)
    return [each.ruling.tier.value for each in found], alerted


@pytest.mark.parametrize("other", [{}, {"RequestedProcedureDescription": "XR WRIST LEFT"}])
@pytest.mark.parametrize("ordered", ["WRIST LEFT WITH COMPARISON VIEW", "WRIST LT W COMPARISON"])
def test_the_compared_limb_raises_no_alert_and_neither_is_automatic(ordered, other):
    assert both_wrists(StudyDescription=ordered, **other) == (["to_confirm"] * 2, False)


def test_a_plural_is_bilateral_only_where_it_names_the_exam_and_nothing_names_one_side():
    plural = "HANDS ARTHRITIS SERIES"
    assert both_wrists(StudyDescription=plural) == (["automatic"] * 2, False)
    assert both_wrists(ProtocolName=plural) == (["to_confirm"] * 2, False)
    assert both_wrists(StudyDescription=plural, ImageComments="left only")[0][1] == "to_confirm"
    one_side = both_wrists(StudyDescription=plural, RequestedProcedureDescription="XR HAND LEFT")
    assert one_side == (["to_confirm", "conflict"], True)
