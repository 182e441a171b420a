"""What teaches the anatomy network a side, and what must not."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Limbs
from sidemark.training import limb_scenes
from sidemark.training.labels import Example
from sidemark.training.limb_scenes import LimbScenes, add_decoys
from sidemark.training.rounds import calibrate_side, sure_side
from sidemark.vision.anatomy import Estimate, side_confidence

UNMARKED = Example(Path("1.png"), "train", "1", "", "none", (), "femur", Limbs.ONE, "frontal", "")
MARKED = replace(UNMARKED, marker="R", boxes=(("R", (20, 140, 36, 156)),))
PAIR = replace(UNMARKED, limbs=Limbs.BOTH)
SPOTS = {60: (120, 85), 200: (120, 115), 250: (180, 115)}


def right_limb():
    """Three spots, each of its own grey, whose order tells it from its mirror image."""
    pixels = np.full((300, 200), 20, np.uint8)
    pixels[:, 70:130] = 130
    for grey, (y, x) in SPOTS.items():
        pixels[y - 8 : y + 8, x - 8 : x + 8] = grey
    return pixels


def turning(pixels):
    kernel = np.ones((5, 5), np.uint8)
    spots = (cv2.erode((pixels == grey).astype(np.uint8), kernel) for grey in SPOTS)
    first, second, third = (np.argwhere(spot).mean(0) for spot in spots)
    return np.linalg.det([second - first, third - first]) > 0


def with_marker(pixels):
    return cv2.putText(pixels, "R", (20, 156), 0, 0.7, 255, 2)


def drawn(scenes, count=150):
    return [scenes.draw(np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize(
    "image",
    [
        (MARKED, with_marker(right_limb())),
        (PAIR, np.hstack([right_limb(), np.fliplr(right_limb())])),
    ],
    ids=["marked limb", "half of a pair"],
)
def test_a_side_follows_the_bones_through_turns_and_flips(image, monkeypatch):
    monkeypatch.setattr(limb_scenes, "_processed", lambda pixels, *_: pixels)
    sided = [scene for scene in drawn(LimbScenes([image])) if scene.side]
    assert {scene.side for scene in sided} == {"L", "R"}
    for scene in sided:
        assert scene.limbs is Limbs.ONE
        assert (turning(scene.pixels) == turning(right_limb())) == (scene.side == "R")


def test_a_pair_that_lies_on_its_side_is_not_halved():
    lying = np.rot90(np.hstack([right_limb(), np.fliplr(right_limb())])).copy()
    assert {scene.limbs for scene in drawn(LimbScenes([(PAIR, lying)]), 60)} == {Limbs.BOTH}


def test_a_marker_is_painted_out_of_a_copy():
    pixels = with_marker(right_limb())
    (scene,) = LimbScenes([(MARKED, pixels)]).sided
    assert np.array_equal(scene.pixels, right_limb())
    assert np.array_equal(pixels, with_marker(right_limb()))


def test_a_marker_that_cannot_be_painted_out_teaches_no_side():
    assert not LimbScenes([(replace(MARKED, boxes=()), with_marker(right_limb()))]).sided


def test_decoys_lie_on_either_side_of_the_limb():
    outer = inner = 0
    for seed in range(200):
        pixels = right_limb()
        add_decoys(pixels, [np.full((20, 20), 200, np.float32)], np.random.default_rng(seed))
        outer, inner = outer + (pixels[:, :60] > 150).any(), inner + (pixels[:, 140:] > 150).any()
    assert min(outer, inner) > 50


def test_an_inferred_side_never_replaces_a_markers():
    scenes = LimbScenes([(MARKED, right_limb()), (UNMARKED, right_limb()), (PAIR, right_limb())])
    assert scenes.infer_sides(lambda _: Side.LEFT) == 1
    assert [scene.side for scene in scenes.sided] == ["R", "L"]


def test_a_network_that_answers_a_mirror_image_alike_teaches_no_side():

    class AlwaysRight(torch.nn.Linear):
        def forward(self, images):
            return [torch.tensor([[-9.0, 9.0]] * len(images))] * 4

    assert sure_side(AlwaysRight(1, 1), 32, right_limb()) is None


def calibrated(**leads):
    """From right limbs of each body part, in which the network sees the given log odds."""
    estimates = [
        Estimate({"body_part": {part: 1.0}}, 1.0, lead)
        for part, each in leads.items()
        for lead in each
    ]
    sided = [SimpleNamespace(pixels=estimate, side=Side.RIGHT) for estimate in estimates]
    return calibrate_side(SimpleNamespace(estimate=lambda e: e), SimpleNamespace(sided=sided))


def test_the_threshold_rises_above_sure_mistakes_for_the_parts_that_have_them():
    scaling = calibrated(knee=np.linspace(0.1, 8, 90), hand=[*np.linspace(0.1, 8, 90), -5, -5.1])
    mistaken, surer = (side_confidence(lead, scaling.temperature) for lead in (5.1, 7))
    assert scaling.thresholds["knee"] < mistaken < scaling.thresholds["hand"] < surer


def test_parts_with_too_few_limbs_to_calibrate_on_get_no_side():
    assert "hand" not in calibrated(knee=[5.0] * 60, hand=[5.0] * 20).thresholds
    assert not calibrated().thresholds
