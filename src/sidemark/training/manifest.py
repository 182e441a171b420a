"""Completes a model folder: what it keeps of its base, and its JSON file."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sidemark.laterality.reading import Method
from sidemark.training.workspace import Workspace
from sidemark.vision.model import FORMAT, MANIFEST, NETWORKS, Model, checksum

Manifest = dict[str, Any]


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
    sums = {"sha256": {name: checksum(folder / f"{name}.onnx") for name in NETWORKS}}
    (folder / MANIFEST).write_text(json.dumps(manifest | sums, indent=2) + "\n", encoding="utf-8")
    return Model.open(folder)
