"""From the reader's chances to markers, with no network."""

import numpy as np
import pytest

from sidemark.laterality.marks import Thresholds, markers_among
from sidemark.laterality.sides import Alphabet, Side
from sidemark.laterality.witnesses import Doubt, Source
from sidemark.vision.finder import Candidate
from sidemark.vision.letters import LETTERS, LetterDetection
from sidemark.vision.markers import marks_of
from sidemark.vision.model import Calibration

CALIBRATION = Calibration(temperature=1, finder_weight=0, report=0.7, automatic=0.97, one_limb=0.9)


def seen(letter, chance, x=200, y=300, height=30, cut_off=False, may_be_initial=False):
    chances = np.full(len(LETTERS), 1e-9, np.float32)
    chances[0], chances[LETTERS.index(letter)] = 1 - chance, chance
    return LetterDetection(
        Candidate(x, y, height, 0.9), np.log(chances), False, cut_off, may_be_initial=may_be_initial
    )


def decide(*detections, brightness=255):
    pixels = np.zeros((1000, 800), np.uint8)
    pixels[:, 350:450] = 220
    for detection in detections:
        x, y = detection.place.x, detection.place.y
        pixels[y - 10 : y + 10, x - 3 : x + 3] = brightness
    marks = marks_of(list(detections), pixels, CALIBRATION, Source.PIXELS)
    odds = [(mark, mark.odds([Alphabet.L_R])) for mark in marks]
    markers, _ = markers_among(odds, Thresholds(CALIBRATION.report, CALIBRATION.automatic))
    return [(marker.side, marker.doubt) for marker in markers]


def test_two_thresholds_part_unknown_reported_and_automatic():
    assert decide(seen("L", 0.6)) == []
    assert decide(seen("L", 0.9)) == [("L", Doubt.LOW_CONFIDENCE)]
    assert decide(seen("L", 0.99)) == [("L", None)]


def test_a_cut_letter_is_never_automatic():
    assert decide(seen("R", 0.999, cut_off=True)) == [("R", Doubt.CUT_OFF)]


@pytest.mark.parametrize(("x", "y"), [(40, 40), (760, 40), (40, 960), (760, 960)])
def test_a_small_faint_letter_in_a_corner_is_the_cassettes(x, y):
    assert decide(seen("L", 0.999, x, y), brightness=50) == []
    assert decide(seen("L", 0.999, x, y, height=70), brightness=50) == [("L", Doubt.IN_CORNER)]
    assert decide(seen("L", 0.999, x, y)) == [("L", None)]


def test_a_white_letter_on_a_gray_box_in_a_corner_is_a_marker():
    pixels = np.zeros((1000, 800), np.uint8)
    pixels[:, 350:450], pixels[15:65, 15:65], pixels[26:54, 36:44] = 220, 180, 255
    (mark,) = marks_of([seen("L", 0.999, 40, 40)], pixels, CALIBRATION, Source.PIXELS)
    assert mark.doubt is None


def test_what_may_be_a_cassettes_letter_displaces_no_marker():
    corner, code = seen("L", 0.999, 100, 100), seen("R", 0.999, may_be_initial=True)
    assert sorted(side for side, _ in decide(corner, code, brightness=50)) == ["L", "R"]


def test_a_faint_letter_away_from_the_corners_is_a_marker():
    assert decide(seen("L", 0.999), brightness=50) == [("L", None)]


def test_a_possible_letter_of_the_other_side_stops_an_automatic_write():
    assert decide(seen("L", 0.999), seen("R", 0.6, x=600)) == [("L", Doubt.RIVAL_LETTER)]


def test_a_small_letter_on_the_same_holder_is_an_initial():
    assert [side for side, _ in decide(seen("L", 0.99), seen("R", 0.9, y=335, height=15))] == ["L"]


def test_a_doubtful_large_shape_does_not_overrule_a_clear_marker():
    assert len(decide(seen("L", 0.75, height=90), seen("R", 0.99, y=335))) == 2


def test_two_markers_apart_are_both_reported():
    assert [side for side, _ in decide(seen("L", 0.99), seen("R", 0.99, x=600))] == ["L", "R"]


@pytest.mark.parametrize("alphabet", Alphabet)
def test_the_model_has_a_letter_for_each_side_of_each_alphabet(alphabet):
    assert {alphabet.side_of(letter) for letter in LETTERS} == {Side.LEFT, Side.RIGHT, None}


def test_a_faint_r_in_a_corner_is_no_cassettes_but_is_doubted():
    assert decide(seen("R", 0.999, 40, 40), brightness=50) == [("R", Doubt.IN_CORNER)]


def test_a_letter_that_may_start_three_initials_is_read_but_never_automatic():
    assert decide(seen("L", 0.999, may_be_initial=True)) == [("L", Doubt.LOW_CONFIDENCE)]


def test_three_letters_are_initials_where_the_other_side_is_named_more_plainly():
    initials = seen("R", 0.999, x=600, may_be_initial=True)
    assert decide(seen("L", 0.99), initials) == [("L", Doubt.RIVAL_LETTER)]
    assert decide(seen("L", 0.6), initials) == []
    assert len(decide(seen("L", 0.99, may_be_initial=True), initials)) == 2
