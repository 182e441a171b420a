import numpy as np
import pytest
import torch

from sidemark.training.losses import READER_HEADS
from sidemark.training.model_folder import restore
from sidemark.training.networks import Classifier, Finder, average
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
    for training in (False, True):  # the file also rounds each layer's output to 8 bits
        answers = network.train(training)(IMAGES[:, None])[0].detach().numpy()
        assert np.abs(answers[:1] - expected).mean() < 0.05 * expected.std()


def test_an_average_takes_its_share_of_weights_and_of_statistics():
    network, base = Finder(), Finder()
    for each, value in ((network, 1), (base, 5)):
        each.head.weight.data.fill_(value)
        each.body[0][1].running_mean.fill_(value)
    average(network, base, 0.25)
    assert network.head.weight.unique() == network.body[0][1].running_mean.unique() == 2


def test_another_architecture_is_refused():
    with pytest.raises(RecipeError, match=r"reader\.onnx: its layers are not"):
        restore(reader("plain"), Model.open().folder / "reader.onnx", IMAGES.numpy())
