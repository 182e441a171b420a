"""Writes trained networks into a model folder, and loads exported weights back."""

import hashlib
import json
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from sidemark.common.files import file_digest
from sidemark.errors import SidemarkError
from sidemark.laterality.witnesses import Method
from sidemark.training.quantisation import quantised, stored_weights
from sidemark.training.recipe_parts import Recipe, RecipeError
from sidemark.vision.inputs import Floats
from sidemark.vision.model import FORMAT, MANIFEST, NETWORKS, Model

_WORTH_HALVING = 500

Manifest = dict[str, Any]


@dataclass(frozen=True)
class Workspace:
    table: Path
    folder: Path
    base: Model

    def claim(self, recipe: Recipe) -> Path:
        """Gives the folder for checkpoints, which only the run that began them may carry on."""
        checkpoints = self.folder / "checkpoints"
        run = recipe.model_dump_json() + self.base.fingerprint
        digest = hashlib.sha256(run.encode() + self.table.read_bytes()).hexdigest()
        mark = checkpoints / f"{digest[:16]}.run"
        try:
            if not mark.exists() and self.folder.exists() and any(self.folder.iterdir()):
                cause = "it is not empty, and was not started with this recipe, table and base"
                raise SidemarkError(f"{self.folder}: {cause}; choose another folder")
            checkpoints.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError as error:
            raise SidemarkError(f"{self.folder}: {error.strerror}") from None
        return checkpoints


def export_network(
    network: nn.Module, size: int | None, file: Path, typical: Floats | None = None
) -> None:
    """Writes ONNX for batches of squares of the given size, or for one image of any size.

    Given `typical` images, it is written in 8-bit integers.
    """
    free = torch.export.Dim.DYNAMIC
    example = torch.zeros((2, 1, size, size) if size else (1, 1, 96, 128))
    program = torch.onnx.export(
        network.to(memory_format=torch.contiguous_format).eval(),
        (example,),
        input_names=["images"],
        dynamic_shapes=({0: free} if size else {2: free, 3: free},),
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    if getattr(network, "centred", False):
        _output_features(model.graph)
    if typical is not None:
        model = quantised(model, typical)
    _halve_weights(model.graph)
    _drop_source_notes(model.graph)
    onnx.save(model, file)


@torch.no_grad()
def restore(network: nn.Module, file: Path, images: Floats) -> None:
    """Makes the network give the file's answers.

    Exporting folds each batch normalisation into its convolution. It is separated again with the
    statistics of `images`, so that training starts where the file left off.
    """
    stored = {name: torch.tensor(w) for name, w in stored_weights(onnx.load(file).graph).items()}
    layers = [*network.named_modules(), ("", nn.Identity())]
    hooks = []
    for (name, layer), (_, following) in pairwise(layers):
        if not isinstance(layer, nn.Conv2d | nn.Linear):
            continue
        weights = stored.get(f"{name}.weight")
        # A head may have gained outputs since, which start afresh.
        known = slice(0 if weights is None else len(weights))
        grown = isinstance(layer, nn.Linear)
        if weights is None or weights.shape != layer.weight[known if grown else ...].shape:
            raise RecipeError(f"{file}: its layers are not those of the recipe's network")
        if isinstance(following, nn.BatchNorm2d):
            # Muon takes equal steps in every filter, which suits filters of equal length.
            lengths = weights.flatten(1).norm(dim=1).clamp(min=1e-6)
            weights = weights / lengths[:, None, None, None]
            hooks.append(_unfold(following, lengths, stored[f"{name}.weight_bias"]))
        elif layer.bias is not None:
            layer.bias[known] = stored[f"{name}.bias"]
        layer.weight[known] = weights
    network.eval()(torch.as_tensor(images)[:, None])
    for hook in hooks:
        hook.remove()


def inherit(workspace: Workspace, but: Collection[str]) -> Manifest:
    """Copies the base's networks, but for those named, and gives its manifest to amend."""
    base = workspace.base
    kept = [name for name in (*NETWORKS, *base.whole_image) if name not in but]
    for name in kept:
        shutil.copyfile(base.folder / f"{name}.onnx", workspace.folder / f"{name}.onnx")
    manifest: Manifest = json.loads((base.folder / MANIFEST).read_bytes())
    specs = {name: manifest["whole_image"][name] for name in base.whole_image if name in kept}
    return manifest | {"format": FORMAT, "method": Method.DETECTOR, "whole_image": specs}


def write_manifest(folder: Path, manifest: Manifest) -> Model:
    sums = {"sha256": {name: file_digest(folder / f"{name}.onnx") for name in NETWORKS}}
    (folder / MANIFEST).write_text(json.dumps(manifest | sums, indent=2) + "\n", encoding="utf-8")
    return Model.open(folder)


def _output_features(graph: onnx.GraphProto) -> None:
    """Adds the reader's pooled features as its last output, for `sidemark learn`."""
    pooled = next(node.input[0] for node in graph.node if "neck.0.weight" in node.input)
    graph.node.append(helper.make_node("Identity", [pooled], ["features"]))
    graph.output.append(helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, None]))


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Stores weights as 16-bit floats, which are widened once as the model loads."""
    casts = []
    for weights in graph.initializer:
        values = numpy_helper.to_array(weights)
        if values.dtype == np.float32 and values.size > _WORTH_HALVING:
            name, stored = weights.name, f"{weights.name}.half"
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored))
            casts.append(helper.make_node("Cast", [stored], [name], to=TensorProto.FLOAT))
    for cast in casts:
        graph.node.insert(0, cast)


def _drop_source_notes(graph: onnx.GraphProto) -> None:
    """Removes the exporter's stack traces, which hold the training machine's paths."""
    del graph.metadata_props[:]
    del graph.value_info[:]
    for parts in (graph.node, graph.input, graph.output, graph.initializer):
        for part in parts:
            del part.metadata_props[:]


def _unfold(norm: nn.BatchNorm2d, scale: Tensor, bias: Tensor) -> torch.utils.hooks.RemovableHandle:
    """Has the layer take its next input's statistics, and still scale and shift as given."""

    def adopt(_: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        norm.running_mean, norm.running_var = mean, variance
        norm.weight.copy_(scale * (variance + norm.eps).sqrt())
        norm.bias.copy_(bias + scale * mean)

    return norm.register_forward_pre_hook(adopt)
