import json

import pytest
from PIL import Image

from sidemark.training.recipe import RecipeError, read_recipe
from sidemark.vision.model import Model

RECIPE = """\
simulated_validation = 10
int8 = true

[finder]
pyramid = [96]
candidates = 2
batch = 10
rounds = [{ steps = 2, learning_rate = 1e-3, muon = true }]

[reader]
backbone = "plain"
size = 32
focus = 2.5
context = 4
batch = 14
rounds = [{ steps = 2, learning_rate = 1e-3 }, { steps = 2, learning_rate = 1e-3 }]

[anatomy]
backbone = "plain"
size = 32
batch = 4
rounds = [{ steps = 2, learning_rate = 1e-3 }]
"""
LABELS = """\
file,split,marker,boxes,body_part,limbs
limb.png,train,none,,tibia,one
limb.png,train,R,R 10 10 30 30,tibia,one
broken.png,train,none,,tibia,one
held.png,validation,none,,tibia,one
never-opened.png,external,L,,hand,one
"""
TRAIN = ("train", "recipe.toml", "--labels", "labels.csv", "--output", "model")


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "recipe.toml").write_text(RECIPE)
    (tmp_path / "labels.csv").write_text(LABELS)
    for name in ("limb.png", "held.png"):
        Image.radial_gradient("L").save(tmp_path / name)
    (tmp_path / "broken.png").write_bytes(b"no picture")


def test_a_trained_model_can_be_used_to_read(inputs, cli, tmp_path):
    log = cli(*TRAIN).stderr
    assert "broken.png is left out" in log
    assert "never-opened" not in log
    reading = json.loads(cli("read", "limb.png", "--json", "--model", "model").stdout)
    assert reading["side"] == "unknown"
    for file in (tmp_path / "model").glob("*.onnx"):
        assert b".py" not in file.read_bytes()[:2000]
    assert "looking for mistakes" in log
    assert "looking for mistakes" not in cli(*TRAIN).stderr


def test_starting_from_a_base_of_another_architecture_is_refused(inputs, cli, tmp_path):
    (tmp_path / "recipe.toml").write_text("from_base = true\n" + RECIPE)
    assert "reader.onnx: its layers are not" in cli(*TRAIN, status=1).stderr


def test_a_folder_with_other_files_is_not_written_to(inputs, cli, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.json").write_text("last month's")
    assert "choose another folder" in cli(*TRAIN, status=1).stderr
    assert (tmp_path / "model" / "model.json").read_text() == "last month's"


def test_a_missing_image_is_refused_by_name(inputs, cli, tmp_path):
    (tmp_path / "held.png").unlink()
    assert "no such image: held.png" in cli(*TRAIN, status=1).stderr
    assert not (tmp_path / "model").exists()


def test_the_shipped_model_was_made_by_the_shipped_recipe():
    manifest = json.loads((Model.open().folder / "model.json").read_text())
    recipe = read_recipe("shipped")
    assert type(recipe)(**manifest["recipe"], licence=recipe.licence) == recipe


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("candidates", "candidate", "finder.candidate: Extra"),
        ("int8 = true", "base_share = 0.5", "base_share needs from_base"),
        ("batch = 4", "batch = 0", "anatomy.batch"),
        ("[finder]", "[finder", "not valid"),
        ("[finder]", "kind = 'oracle'\n[finder]", "kind: 'oracle' is not one of"),
    ],
)
def test_a_bad_recipe_names_the_setting(tmp_path, old, new, cause):
    (tmp_path / "recipe.toml").write_text(RECIPE.replace(old, new))
    with pytest.raises(RecipeError, match=rf"recipe\.toml: .*{cause}"):
        read_recipe(tmp_path / "recipe.toml")
