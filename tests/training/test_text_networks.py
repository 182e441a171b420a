from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sidemark.training import text_scenes
from sidemark.training.glyphs import typefaces
from sidemark.training.recipe_parts import Recipe
from sidemark.training.text_networks import train_text_networks
from sidemark.vision.text import CHARACTERS, TextReader


def test_training_gives_networks_that_the_text_reader_loads(tmp_path, monkeypatch):
    fonts = sorted(Path("/usr/share/fonts").glob("**/DejaVuSans.ttf"))
    if not fonts:
        pytest.skip("Debian's package fonts-dejavu-core is not installed")
    monkeypatch.setattr(text_scenes, "_font_files", lambda *_: fonts)
    monkeypatch.setattr(Recipe, "faces", lambda _: typefaces(fonts))
    pixels = np.random.default_rng(0).integers(40, 60, (200, 200), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    Image.fromarray(pixels.T).save(tmp_path / "b.png")
    rows = "file,split,marker\na.png,train,none\nb.png,validation,none\n"
    (tmp_path / "labels.csv").write_text(rows)
    train_text_networks(tmp_path / "labels.csv", tmp_path / "out", steps=2)
    assert set("".join(TextReader(tmp_path / "out").read(pixels))) <= set(CHARACTERS)
    assert sorted(file.name for file in (tmp_path / "out").glob("*.onnx")) == [
        "row_speller.onnx",
        "text_detector.onnx",
        "text_recogniser.onnx",
    ]
