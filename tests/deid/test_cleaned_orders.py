"""Whatever gives an image its part and side before cleaning gives the same afterwards."""

import pytest
from deid_samples import KEY, PSEUDONYMS, coded, item
from pydicom.sr.codedict import codes

from sidemark.deid.header import cleaned_header
from sidemark.deid.identifiers import IdentifierSearch
from sidemark.deid.pixels.markers import may_be_a_name
from sidemark.dicom.facts import header_facts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def cleaned(**attributes):
    ds = item(**attributes)
    return cleaned_header(ds, IdentifierSearch(ds), KEY, PSEUDONYMS)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("Handled SIN", "LEFT WRIST"),
        ("X-knie bdz", "BILATERAL KNEE"),
        ("XANKR", "RIGHT ANKLE"),
        ("XR EXT LWR RT INFANT", "RIGHT LOWERLIMB"),
        ("KNEE L->R", "KNEE"),
        ("HIP RT POST OP FROG LEG", "RIGHT HIP POST OP FROG LEG"),
        ("Knee L cross table lateral, pre-op", "LEFT KNEE CROSS TABLE LATERAL PRE OP"),
        ("Wrist left out of cast, Dr Post", "LEFT WRIST OUT OF CAST"),
        ("Frog leg pelvis", "FROG LEG PELVIS"),
    ],
)
def test_descriptions_are_written_anew_in_english(given, written):
    assert cleaned(StudyDescription=given).StudyDescription == written


@pytest.mark.parametrize("meaning", ["", "XR Wrist", "XR Wrist Lt", "Quixley"])
@pytest.mark.parametrize(
    "holder",
    ["RequestAttributesSequence", "ScheduledProcedureStepSequence", "ReferencedRequestSequence"],
)
def test_a_replaced_code_leaves_its_side_in_the_meaning(holder, meaning):
    order = item(ScheduledProtocolCodeSequence=coded("XWRIL", "NICIP", meaning))
    out = cleaned(BodyPartExamined="CHEST", **{holder: [order]})
    assert out[holder][0].ScheduledProtocolCodeSequence[0].CodeMeaning == "LEFT WRIST"
    assert header_facts(out).ordered_limb == "WRIST"


def test_a_region_stays_known_by_its_value():
    regions = [(region.value, "SCT") for region in codes.cid4009.concepts.values()]
    for value, scheme in [*regions, ("T-D8300", "SRT"), ("T-D9200", "SRT")]:
        region = {"AnatomicRegionSequence": coded(value, scheme, "nieznany")}
        before, after = header_facts(item(**region)), header_facts(cleaned(**region))
        assert (after.body_part, after.paired) == (before.body_part, before.paired)


@pytest.mark.parametrize("name", ["AXEL", "BEKKEN", "VOET", "MANUS"])
def test_a_name_that_is_a_part_somewhere_is_still_a_name_beside_a_marker(name):
    assert may_be_a_name([name])
