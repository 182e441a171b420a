"""Turns a recipe and a label table into a model folder."""

from pathlib import Path

from sidemark.training.detector import train_detector
from sidemark.training.detector_recipe import DetectorRecipe
from sidemark.training.model_folder import Workspace
from sidemark.training.recipe import read_recipe
from sidemark.training.whole_image.job import train_whole_image
from sidemark.training.whole_image.recipe import WholeImageRecipe
from sidemark.vision.model import Model


def train(
    recipe: str | Path, labels: str | Path, output: str | Path, base: str | Path | None = None
) -> Model:
    """Train, calibrate and write a model folder. Called again, it carries on where it stopped.

    What the recipe does not train comes from the model `base`, or else from the shipped one.

    Returns the model.
    """
    plan = read_recipe(recipe)
    workspace = Workspace(Path(labels), Path(output), Model.open(Path(base) if base else None))
    if isinstance(plan, WholeImageRecipe):
        return train_whole_image(plan, workspace)
    assert isinstance(plan, DetectorRecipe)
    return train_detector(plan, workspace)
