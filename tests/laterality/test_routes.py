"""How the marker, the order, the siblings and the bones add up."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import BOTH, PROBABLY_ONE_HAND, SEVERAL_VIEWS, L, R, limb, marker

from sidemark.laterality.findings import Obstacle, Route, Verdict
from sidemark.laterality.sides import Remark, Saying
from sidemark.laterality.site import Dimension, Site, SiteRule
from sidemark.laterality.study import judge_study
from sidemark.laterality.witnesses import Bones, Doubt


def unsure(side, doubt=Doubt.LOW_CONFIDENCE):
    return marker(side, confidence=0.9, doubt=doubt)


def with_bones(image, side, *, may_object=True, sure=True, **reading):
    bones = side and Bones(side, may_object, sure and may_object)
    return replace(image, reading=replace(image.reading, bones=bones, **reading))


def ruling(*study, site=Site()):  # noqa: B008
    return judge_study(study, site)[0].ruling


def test_an_unsure_marker_needs_a_second_witness():
    assert ruling(limb(unsure(L))).obstacle is Obstacle.UNSURE_MARKER
    assert ruling(limb(unsure(L)), limb(unsure(L))).obstacle is Obstacle.UNSURE_MARKER
    for study, clause in (
        ([limb(unsure(L), described=L)], "the order agrees"),
        ([limb(unsure(L)), limb(L)], "another image's marker agrees"),
        ([with_bones(limb(unsure(L)), L, may_object=False)], "the bones agree"),
    ):
        found = ruling(*study)
        assert (found.automatic, found.route) == (True, Route.CONFIRMED_MARKER)
        assert clause in found.reason


def test_in_a_bilateral_study_only_the_bones_confirm():
    image, sibling = limb(unsure(L), described=BOTH), limb(L, described=BOTH)
    assert not ruling(image, sibling).automatic
    assert ruling(with_bones(image, L), sibling).automatic


def test_an_order_does_not_confirm_what_may_be_the_cassettes_letter():
    image = limb(unsure(L, Doubt.IN_CORNER), described=L)
    assert not ruling(image, limb(L)).automatic
    assert ruling(with_bones(image, L)).automatic


def test_bones_that_only_confirm_stop_an_unsure_marker_and_not_a_sure_one():
    assert not ruling(with_bones(limb(unsure(L), described=L), R, may_object=False)).automatic
    assert ruling(with_bones(limb(L), R, may_object=False)).route is Route.SURE_MARKER


def test_an_unmarked_view_needs_sure_bones_and_the_order_or_a_sibling():
    assert ruling(with_bones(limb(), L)).verdict is Verdict.UNMARKED
    assert not ruling(limb(described=L), limb(L)).automatic
    assert not ruling(with_bones(limb(described=L), L, sure=False)).automatic
    for study in ([with_bones(limb(described=L), L)], [with_bones(limb(), L), limb(L)]):
        assert (ruling(*study).route, ruling(*study).proposal) == (Route.UNMARKED_VIEW, L)


def test_an_objection_stops_an_unmarked_view():
    image = limb(described=L, remarks=(Remark("Image Comments", Saying.RIGHT),))
    assert ruling(with_bones(image, L)).obstacle is Obstacle.OBJECTION


def test_bones_show_that_a_doubtful_image_is_of_one_limb():
    assert not ruling(limb(L, described=L, anatomy=PROBABLY_ONE_HAND)).automatic
    assert ruling(with_bones(limb(L, anatomy=PROBABLY_ONE_HAND), L)).automatic
    assert not ruling(with_bones(limb(L, anatomy=SEVERAL_VIEWS), L)).automatic


@pytest.mark.parametrize("recorded", [(), L])
def test_trusted_bones_against_a_marker_are_a_conflict_though_the_header_agrees(recorded):
    found = ruling(with_bones(limb(L, recorded=recorded, described=L), R))
    assert (found.verdict, found.proposal) == (Verdict.CONFLICT, None)
    assert "the marker may be wrong or the image flipped" in found.reason


def test_a_view_for_comparison_is_not_given_the_ordered_side():
    comparison, marked = with_bones(limb(described=L), R), limb(L, described=L)
    assert ruling(comparison, marked).verdict is Verdict.CONFLICT
    assert ruling(marked, comparison).obstacle is Obstacle.OTHER_SIDE
    assert ruling(with_bones(marked, L), comparison).automatic


@pytest.mark.parametrize(
    ("rule", "header", "obstacle"),
    [
        (SiteRule.DEFAULT_UNPAIRED, {"recorded": "unpaired"}, Obstacle.RECORDED_UNPAIRED),
        (SiteRule.NO_BODY_PART, {"body_part": None, "paired": None}, Obstacle.NO_BODY_PART),
    ],
)
def test_a_site_rule_releases_only_its_own_station(rule, header, obstacle):
    site = Site(rules=frozenset([(rule, "ROOM1")]))
    assert ruling(limb(L, **header)).obstacle is obstacle
    assert ruling(limb(L, **header), site=site).automatic
    assert ruling(limb(L, station="ROOM2", **header), site=site).obstacle is obstacle


def test_a_failed_route_leaves_the_others_automatic():
    site = Site(failed=frozenset([(Dimension.ROUTE, Route.CONFIRMED_MARKER)]))
    assert ruling(limb(unsure(L), described=L), site=site).obstacle is Obstacle.SELF_TEST
    assert ruling(limb(L), site=site).automatic


SIDES = st.sampled_from([None, L, R])


@st.composite
def images(draw):
    side = draw(SIDES)
    markers = [marker(side, doubt=draw(st.sampled_from([None, *Doubt])))] if side else []
    image = limb(*markers, described=draw(SIDES) or ())
    trust = {"may_object": draw(st.booleans()), "sure": draw(st.booleans())}
    return with_bones(image, draw(SIDES), **trust, suspected=(side,) if side else ())


@given(st.lists(images(), min_size=1, max_size=3))
def test_an_automatic_side_rests_on_its_own_pixels_and_goes_against_no_witness(study):
    for image, finding in zip(study, judge_study(study), strict=True):
        if finding.ruling.automatic:
            side, bones = finding.ruling.proposal, image.bones
            assert image.marker is side or (bones.side is side and bones.sure)
            assert {each.marker for each in study} | {each.described for each in study} <= {
                side,
                None,
            }
            assert not (bones and bones.may_object and bones.side is not side)
