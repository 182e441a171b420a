import numpy as np
import pytest
import torch

from sidemark.training.losses import READER_HEADS
from sidemark.training.model_folder import restore
from sidemark.training.networks import Classifier, Finder
from sidemark.training.recipe_parts import RecipeError
from sidemark.vision.model import Model
from sidemark.vision.runtime import load_network

IMAGES = torch.randn((16, 48, 48), generator=torch.Generator().manual_seed(0))


def reader(backbone="resnet18"):
    return Classifier(backbone, 3, [*READER_HEADS.values()], pretrained=False, centred=True)


@pytest.mark.parametrize(("name", "make"), [("finder", Finder), ("reader", reader)])
def test_a_restored_network_answers_as_its_file_does_even_in_training(name, make):
    network, file = make(), Model.open().folder / f"{name}.onnx"
    restore(network, file, IMAGES.numpy())
    expected = load_network(file)(IMAGES[:1].numpy())[0]
    for training, tolerance in ((False, 1e-3), (True, 0.2)):
        answers = network.train(training)(IMAGES[:, None])[0].detach().numpy()
        np.testing.assert_allclose(answers[:1], expected, atol=tolerance)


def test_another_architecture_is_refused():
    with pytest.raises(RecipeError, match=r"reader\.onnx: its layers are not"):
        restore(reader("plain"), Model.open().folder / "reader.onnx", IMAGES.numpy())
