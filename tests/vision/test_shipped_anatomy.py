"""The shipped anatomy network's side, on a real leg that it never learned from."""

import json
import shutil

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from sidemark.common.files import file_digest
from sidemark.demo.archive import chest, trimmed, unmarked_leg
from sidemark.errors import ModelError
from sidemark.vision.anatomy import AnatomyReader
from sidemark.vision.model import Model


@pytest.fixture(scope="module")
def reader():
    return AnatomyReader(Model.open())


def right_leg():
    """The picture was published mirrored."""
    return np.fliplr(trimmed(unmarked_leg())).copy()


def test_the_bones_give_a_side_where_there_is_no_marker(cli, tmp_path):
    for name, pixels in (("1", right_leg()), ("2", np.fliplr(right_leg())), ("3", chest())):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    lines = cli("read", "1.png", "2.png", "3.png", "--json", "--workers", "1").stdout.splitlines()
    right, left, trunk = map(json.loads, lines)
    assert (right["side"], right["anatomy_side"], left["anatomy_side"]) == ("unknown", "R", "L")
    assert right["anatomy_confidence"] == left["anatomy_confidence"] > 0.9
    assert (trunk["anatomy_side"], trunk["anatomy_confidence"]) == ("unknown", 0)


@pytest.mark.parametrize("seed", range(6))
def test_a_flip_negates_the_evidence_at_any_size(reader, seed):
    rows, columns = np.random.default_rng(seed).integers(1, 60, 2)
    pixels = right_leg()[rows:, columns:]
    as_is, flipped = reader.estimate(pixels), reader.estimate(np.fliplr(pixels))
    assert as_is.rightness == -flipped.rightness != 0


@pytest.mark.parametrize("letter", "LR")
@pytest.mark.parametrize("place", [(10, 480), (350, 480), (10, 80), (350, 840)])
def test_no_marker_in_any_place_moves_it(reader, letter, place):
    marked = cv2.putText(right_leg(), letter, place, 0, 2, 255, 5)
    assert reader.describe(marked).side == "R"
    plain = reader.estimate(right_leg()).rightness
    assert reader.estimate(marked).rightness == pytest.approx(plain, rel=0.15)


def test_a_pair_has_no_side(reader):
    assert reader.describe(np.hstack([right_leg(), np.fliplr(right_leg())[:, 20:]])).side is None


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (600, 500)])
@pytest.mark.parametrize("levels", [1, 256])
def test_blanks_and_noise_have_no_side(reader, shape, levels):
    assert (
        reader.describe(np.random.default_rng(0).integers(0, levels, shape, np.uint8)).side is None
    )


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Model.open().folder, tmp_path / "model")


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_from_before_the_side_head_reads_without_one(folder, version):
    network = onnx.load(folder / "anatomy.onnx")
    del network.graph.output[3:]
    onnx.save(network, folder / "anatomy.onnx")
    manifest = json.loads((folder / "model.json").read_text()) | {"format": version}
    manifest["sha256"]["anatomy"] = file_digest(folder / "anatomy.onnx")
    for key in ("anatomy_side", "method", "whole_image")[: 3 if version == 1 else 1]:
        del manifest[key]
    (folder / "model.json").write_text(json.dumps(manifest))
    anatomy = AnatomyReader(Model.open(folder)).describe(right_leg())
    assert (anatomy.surely_one_limb, anatomy.side, anatomy.side_confidence) == (True, None, 0)


def test_a_threshold_that_would_guess_is_refused(folder):
    manifest = json.loads((folder / "model.json").read_text())
    manifest["anatomy_side"]["thresholds"]["knee"] = 0.5
    (folder / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match=r"model\.json: anatomy_side needs 0\.5 <"):
        Model.open(folder)
