"""Which candidates are read, with a network that takes a bright crop for L and a dark one for R."""

import numpy as np

from sidemark.vision.finder import Candidate
from sidemark.vision.inputs import Lens
from sidemark.vision.letters import LETTERS, detect_letters

BRIGHT, DARK, BLANK = 100, 200, 300


def network(crops):
    middle = crops[:, 15:17, 15:17].mean((1, 2))
    logits = np.zeros((len(crops), len(LETTERS)), np.float32)
    logits[np.arange(len(crops)), np.select([middle > 0.3, middle < -0.3], [1, 2], 0)] = 12
    return logits, *(np.zeros((len(crops), width), np.float32) for width in (1, 1, 3))


def letters_seen(*candidates, height=20):
    pixels = np.full((200, 400), 128, np.uint8)
    pixels[99:101, BRIGHT - 1 : BRIGHT + 1] = 255
    pixels[99:101, DARK - 1 : DARK + 1] = 0
    places = [Candidate(x, 100, height, score) for x, score in candidates]
    detections = detect_letters(network, Lens(32, 2.5, 4), pixels, places, [1, 2])
    return {
        LETTERS[detection.logits.argmax()] for detection in detections if not detection.passed_over
    }


def test_a_second_promising_letter_is_read_beside_a_plain_one():
    assert letters_seen((BRIGHT, 0.9), (BLANK, 0.8), (DARK, 0.5)) == {"L", "R"}


def test_unpromising_places_are_read_until_a_letter_is_found():
    assert letters_seen((BLANK, 0.9), (DARK, 0.35)) == {"R"}
    assert letters_seen((DARK, 0.35)) == {"R"}
    assert letters_seen((BRIGHT, 0.9), (DARK, 0.35)) == {"L"}
    assert letters_seen() == set()


def test_a_few_pixels_are_no_letter():
    assert letters_seen((BRIGHT, 0.9), height=7) == {"L"}
    assert letters_seen((BRIGHT, 0.9), height=4) == set()


def test_a_letter_that_is_small_for_its_image_needs_more_evidence():
    def odds(side):
        pixels = np.full((side, side), 128, np.uint8)
        pixels[99:101, 99:101] = 255
        (seen,) = detect_letters(
            network, Lens(32, 2.5, 4), pixels, [Candidate(100, 100, 20, 1)], [1]
        )
        return seen.logits[1] - seen.logits[0]

    assert odds(400) == odds(1000) > odds(1400) > odds(2000) == odds(4000) > odds(400) - 2
