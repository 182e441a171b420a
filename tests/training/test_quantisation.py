import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from sidemark.training.model_folder import export_network, restore
from sidemark.training.networks import Finder
from sidemark.vision.model import SHIPPED
from sidemark.vision.runtime import load_network

IMAGES = np.random.default_rng(0).standard_normal((16, 48, 48), np.float32)


def integer_weights(file):
    stored = map(numpy_helper.to_array, onnx.load(file).graph.initializer)
    return [each for each in stored if each.dtype == np.int8 and each.ndim == 4]


def test_a_network_in_integers_answers_alike_and_can_be_trained_further(tmp_path):
    torch.manual_seed(0)
    network, restored, file = Finder(), Finder(), tmp_path / "finder.onnx"
    restore(network, SHIPPED / "finder.onnx", IMAGES)
    export_network(network, None, file, IMAGES)
    restore(restored, file, IMAGES)
    image = torch.as_tensor(IMAGES[:1, None])
    expected = network(image)[0].detach().numpy()
    assert max(np.abs(each).max() for each in integer_weights(file)) <= 64
    assert np.abs(load_network(file)(IMAGES[:1])[0] - expected).mean() < 0.1
    assert np.abs(restored(image)[0].detach().numpy() - expected).mean() < 0.02


@pytest.mark.parametrize("name", ["finder", "reader", "text_detector"])
def test_shipped_integers_cannot_overflow_on_a_cpu_without_vnni(name):
    largest = max(int(np.abs(each).max()) for each in integer_weights(SHIPPED / f"{name}.onnx"))
    assert 2 * 255 * largest < 2**15
