import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sidemark.laterality.witnesses import Limbs
from sidemark.training.glyphs import typefaces
from sidemark.training.labels import Example
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.marker_scenes import MarkerScenes, Target
from sidemark.training.real_places import LabelledPatch, bent_limb
from sidemark.vision.finder import Candidate
from sidemark.vision.letters import LETTERS, LetterDetection
from sidemark.vision.rows import RowSpeller


def example(marker="none", boxes=()):
    return Example(Path("1.png"), "train", "1", "", marker, boxes, "hand", Limbs.ONE, "frontal", "")


@pytest.fixture(scope="module")
def limb():
    pixels = np.full((400, 300), 20, np.uint8)
    pixels[60:, 110:190] = 170
    return pixels


@pytest.fixture(scope="module")
def scenes(limb):
    return MarkerScenes([(example(), limb)], typefaces([]))


def draw(scenes, seed, markers=0.8):
    return scenes.draw(96, (40, 52), 20, np.random.default_rng(seed), markers)


def test_a_seed_gives_one_scene(scenes):
    assert np.array_equal(draw(scenes, 1)[0], draw(scenes, 1)[0])
    assert not np.array_equal(draw(scenes, 1)[0], draw(scenes, 2)[0])


def test_every_letter_is_drawn_where_it_was_asked_for_and_either_way_round(scenes):
    targets = [draw(scenes, seed)[1] for seed in range(900)]
    assert {target.letter for target in targets} == set(LETTERS)
    for target in targets:
        assert (target.x, target.y, target.height) == pytest.approx((40, 52, 20), abs=0.01)
    kinds = Counter((t.letter, t.mirrored) for t in targets if t.letter in ("L", "R"))
    assert len(kinds) == 4
    assert min(kinds.values()) > 15


def test_a_letter_cut_too_far_may_go_unread_but_keeps_its_name(scenes):
    targets = [draw(scenes, seed, markers=1)[1] for seed in range(400)]
    optional = [target for target in targets if target.optional and not target.starts_row]
    assert {"L"} <= {target.letter for target in optional} <= set(LETTERS) - {"none"}
    assert max(target.visible for target in optional) < 0.9


def test_a_letter_that_starts_a_row_is_taught_with_the_rows_direction(scenes):
    targets = [draw(scenes, seed, markers=1)[1] for seed in range(300)]
    rows = [target for target in targets if target.starts_row]
    assert len(rows) > 20
    assert {target.letter for target in rows} == {"L", "R"}
    assert len({round(math.atan2(*target.direction)) for target in rows}) > 4


def test_the_spellers_rows_say_what_the_shipped_speller_sees(scenes):
    """A wrong turn or mirroring in levelling a row would leave next to none readable."""
    rng, speller, agreed = np.random.default_rng(0), RowSpeller(), []
    for _ in range(80):
        pixels, row = scenes.row(104, (14, 52), 15, rng)
        if row:
            start = LetterDetection(Candidate(14, 52, 15, 1), np.zeros(3), False, False)
            agreed.append(speller.spell(start, row[0], pixels)[row] > 0.5)
    assert 60 < len(agreed) < 80
    assert np.mean(agreed) > 0.6


def test_a_lookalike_is_never_labelled_a_side(scenes):
    for seed in range(200):
        _, target, letters = draw(scenes, seed, markers=0)
        assert letters == []
        # A word may pass for its first letter only where it is marked to be spelt.
        assert target.letter == "none" or (target.optional and target.starts_row)


@pytest.mark.parametrize("seed", range(20))
def test_a_real_letters_label_moves_with_its_pixels(seed):
    pixels = np.full((300, 300), 10, np.uint8)
    pixels[95:105, 195:205] = 200
    letter = Target(200, 100, 30, "R")
    place = LabelledPatch(pixels, letter, (letter,))
    patch, target, _ = place.patch(96, (30, 60), 20, np.random.default_rng(seed))
    assert (target.x, target.y, target.height) == pytest.approx((30, 60, 20))
    assert target.optional or np.ptp(patch[54:67, 24:37]) > 60


def test_a_real_letter_that_an_edge_cuts_too_far_may_go_unread():
    letter = Target(150, 150, 30, "L")
    place = LabelledPatch(np.full((300, 300), 120, np.uint8), letter, (letter,))
    drawn = [place.patch(96, (48, 48), 20, np.random.default_rng(seed)) for seed in range(300)]
    assert 3 < sum(target.optional for _, target, _ in drawn) < 40
    assert all(target.letter == "L" for _, target, _ in drawn)


def test_a_bent_limb_runs_along_two_sides_like_an_l(limb):
    bright = bent_limb(limb, np.random.default_rng(0)) > 100
    assert (bright != bright.T).mean() < 0.02
    assert bright[40].any()
    assert not bright[:60, :60].any()


def test_pairs_are_composed_from_single_limbs(limb):
    scenes = LimbScenes([(example(), limb)])
    drawn = Counter(scenes.draw(np.random.default_rng(seed)).limbs for seed in range(120))
    assert drawn[Limbs.ONE] > drawn[Limbs.BOTH] > 10
