import json
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models import GoogLeNet_Weights

from sidemark import training
from sidemark.common.files import file_digest
from sidemark.dicom.pictures import load_radiograph
from sidemark.training import detector
from sidemark.training.job import train
from sidemark.training.recipe import read_recipe
from sidemark.training.recipe_parts import RecipeError
from sidemark.training.schedules import round_schedule
from sidemark.vision.model import Model
from sidemark.vision.reader import Reader
from sidemark.vision.runtime import load_network

RECIPE = (Path(training.__file__).parent / "recipes" / "paper-detector.toml").read_text()
TINY = {
    "pretrained = true": "pretrained = false",
    "[1200, 566, 267, 126, 60]": "[60]",
    "patch = 256": "patch = 48",
    "size = 96": "size = 32\nstage = 1",
    "batch = 12": "batch = 2",
    "batch = 24": "batch = 2",
    "epochs = 200": "epochs = 2",
    "= 2000": "= 10",
}


@pytest.fixture
def boxes_only(tmp_path):
    for name in ("limb.png", "held.png"):
        Image.radial_gradient("L").save(tmp_path / name)
    rows = "file,split,boxes\nlimb.png,train,R 10 10 30 30\nheld.png,validation,L 10 10 30 30\n"
    (tmp_path / "labels.csv").write_text(rows)
    return tmp_path / "labels.csv"


def test_the_recipe_has_the_papers_settings():
    recipe = read_recipe("paper-detector")
    assert (recipe.finder.backbone, recipe.pyramid[0]) == ("googlenet", 1200)
    schedule = round_schedule(recipe.finder, 1, images=1018)
    assert (schedule.epoch, schedule.steps) == (85, 200 * 85)
    rates = [schedule.rate(step, []) for step in (0, 84, 85, schedule.steps - 1)]
    assert rates == pytest.approx([1e-4, 1e-4, 0.98e-4, 1e-4 * 0.98**199])
    (adam,) = schedule.optimizers([torch.nn.Parameter(torch.zeros(1))])
    assert isinstance(adam, torch.optim.Adam)
    assert adam.defaults["weight_decay"] == 0


def test_boxes_alone_train_a_googlenet_detector_that_reads(boxes_only, tmp_path, monkeypatch):
    text, networks, build = RECIPE, {}, detector.new_networks
    for old, new in TINY.items():
        text = text.replace(old, new)
    (tmp_path / "tiny.toml").write_text(text)
    monkeypatch.setattr(
        detector, "new_networks", lambda plan: networks.update(build(plan)) or networks
    )
    model, base = train(tmp_path / "tiny.toml", boxes_only, tmp_path / "model"), Model.open()

    for name, shape in (("finder", (1, 75, 133)), ("reader", (3, 32, 32))):
        images, file = np.random.default_rng(0).standard_normal(shape, np.float32), f"{name}.onnx"
        exported = load_network(model.folder / file)(images)
        trained = networks[name](torch.tensor(images)[:, None])
        assert len(exported) == len(trained) + (name == "reader")  # which gives its features too
        for ours, theirs in zip(trained, exported, strict=False):
            assert np.abs(ours.detach().numpy() - theirs).max() < 2e-3
    assert file_digest(model.folder / "anatomy.onnx") == file_digest(base.folder / "anatomy.onnx")
    assert model.calibration.one_limb == base.calibration.one_limb
    image = load_radiograph(tmp_path / "limb.png")
    reading = Reader(model).read(image)
    assert (reading.side, reading.anatomy) == (None, Reader(base).read(image).anatomy)
    assert json.loads((model.folder / "model.json").read_text())["recipe"]["anatomy"] is None


def test_a_failed_download_says_what_to_do(boxes_only, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(GoogLeNet_Weights, "get_state_dict", offline)
    with pytest.raises(RecipeError, match=r"'googlenet' cannot be downloaded.*pretrained = false"):
        train("paper-detector", boxes_only, tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epochs = 200", "epochs = 200, steps = 9", "either steps or epochs"),
        ("epochs = 200,", "", "either steps or epochs"),
        ("patch = 256", "patch = 72", "multiple of 16"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, old, new, cause):
    (tmp_path / "recipe.toml").write_text(RECIPE.replace(old, new))
    with pytest.raises(RecipeError, match=cause):
        read_recipe(tmp_path / "recipe.toml")
