from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import (
    BOTH,
    CHEST,
    ONE_HAND,
    PROBABLY_ONE_HAND,
    SEVERAL_VIEWS,
    TWO_HANDS,
    L,
    R,
    damaged,
    limb,
    marker,
)

from sidemark.laterality.site import Site
from sidemark.laterality.study import judge_study
from sidemark.laterality.witnesses import UNPAIRED, Doubt, Source

SAFE = {
    "one clear marker": [limb(L)],
    "views that agree": [limb(L), limb(L, recorded=L), limb()],
    "a second, doubtful L": [limb(L, marker(L, doubt=Doubt.CUT_OFF))],
    "both sides of a bilateral study": [limb(L, described=BOTH), limb(R, described=BOTH)],
    "a chest in the same study": [limb(L), limb(R, paired=False)],
}
NEEDS_A_PERSON = {
    "no marker was read": [limb(described=L)],
    "only a single limb": [limb(L, anatomy=TWO_HANDS)],
    "does not name a paired": [limb(L, paired=None)],
    "head or trunk": [limb(L, body_part="ORBIT")],
    "overwrite what was recorded": [limb(L, recorded=UNPAIRED)],
    "not read surely": [limb(marker(L, doubt=Doubt.LOW_CONFIDENCE))],
    "cut off": [limb(marker(L, doubt=Doubt.CUT_OFF))],
    "mark on the cassette": [limb(marker(L, doubt=Doubt.IN_CORNER))],
    "other side's letter": [limb(L, marker(L, doubt=Doubt.RIVAL_LETTER))],
    "more than a single limb": [limb(L, anatomy=PROBABLY_ONE_HAND)],
    "may show more": [limb(L, described=L, anatomy=CHEST)],
    "lacks the UIDs": [limb(L, study_instance_uid="")],
    "same SOP Instance UID": [replace(limb(L), uid_reused=True)],
    "has a conflict": [limb(L, described=BOTH), limb(L, recorded=R)],
    "cannot be read": [limb(L), damaged()],
    "not described as bilateral": [limb(L), limb(L), limb(R)],
    "also holds the other side": [limb(L), limb(recorded=R)],
}


@pytest.mark.parametrize("study", SAFE.values(), ids=SAFE)
def test_a_clear_marker_on_one_limb_is_automatic(study):
    ruling = judge_study(study)[0].ruling
    assert (ruling.verdict, ruling.proposal, ruling.automatic) == ("missing", L, True)


@pytest.mark.parametrize(("cause", "study"), NEEDS_A_PERSON.items(), ids=NEEDS_A_PERSON)
def test_any_doubt_needs_a_person_and_says_why(cause, study):
    ruling = judge_study(study)[0].ruling
    assert (ruling.verdict, ruling.automatic) == ("missing", False)
    assert cause in ruling.reason


def test_a_clear_overlay_does_not_outweigh_a_suspected_letter_in_the_pixels():
    image = limb(marker(L, source=Source.OVERLAY))
    image = replace(image, reading=replace(image.reading, suspected=(L, R)))
    assert not judge_study([image])[0].ruling.automatic


@pytest.mark.parametrize(
    ("suspected", "described", "automatic"), [(R, (), False), (L, (), True), (R, BOTH, True)]
)
def test_a_likely_letter_on_another_image_counts_for_the_study(suspected, described, automatic):
    unread = limb()
    unread = replace(unread, reading=replace(unread.reading, suspected=(suspected,)))
    ruling = judge_study([limb(L, described=described), unread])[0].ruling
    assert ruling.automatic is automatic
    assert ("may carry the other side's letter" in ruling.reason) is not automatic


def test_a_hold_stops_only_its_own_station():
    held, other = judge_study([limb(L), limb(L, station="ROOM2")], Site({"ROOM1"}))
    assert (held.ruling.automatic, other.ruling.automatic) == (False, True)
    assert "on hold" in held.ruling.reason


def mostly(usual, *others):
    """Weighted, so that automatic rulings are common enough to be tested."""
    return st.sampled_from([usual] * 2 * len(others) + list(others))


markers = st.builds(
    marker, mostly(L, R), doubt=mostly(None, *Doubt), source=st.sampled_from(list(Source))
)
images = st.builds(
    lambda read, **options: limb(*read, **options),
    st.lists(markers, max_size=2),
    recorded=mostly((), L, R, BOTH, UNPAIRED, [L, R]),
    described=mostly((), L, R, BOTH, [L, BOTH], [BOTH, R]),
    anatomy=mostly(ONE_HAND, PROBABLY_ONE_HAND, TWO_HANDS, SEVERAL_VIEWS, CHEST),
    paired=mostly(True, False, None),
    series=st.integers(1, 2),
)
studies = st.lists(images, min_size=1, max_size=4)


@given(studies)
def test_no_witness_contradicts_an_automatic_side(study):
    for finding in judge_study(study):
        if not finding.ruling.automatic:
            continue
        image, side = finding.evidence, finding.ruling.proposal
        described = {claim.side for claim in image.header.described}
        assert {each.side for each in image.markers} == {side}
        assert any(each.doubt is None for each in image.markers)
        assert image.reading.anatomy == ONE_HAND
        assert image.header.paired
        assert not image.header.recorded
        assert described <= {side, BOTH}
        if BOTH not in described:
            assert {other.marker for other in study if other.in_scope} <= {side, None}


@given(studies)
def test_the_order_of_the_files_changes_nothing(study):
    assert judge_study(study[::-1]) == judge_study(study)[::-1]


@given(studies)
def test_every_reason_is_one_sentence(study):
    for finding in judge_study(study):
        reason = finding.ruling.reason
        assert reason[0].isupper()
        assert reason.index(".") == len(reason) - 1
