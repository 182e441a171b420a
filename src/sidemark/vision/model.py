"""Opens a model folder: ONNX files, and one JSON file that says how to use them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sidemark.common.files import file_digest
from sidemark.errors import ModelError
from sidemark.laterality.witnesses import Method

FORMAT = 4
"""In format 3 the reader gives no features. Format 2 also has no `anatomy_side`, and format 1 no
`method` and no `whole_image`."""
MANIFEST = "model.json"
NETWORKS = ("finder", "reader", "anatomy")
"""The detector's, which every folder has."""
WHOLE_IMAGE_NETWORKS = ("classifier", "fracture")
ANATOMY_HEADS = ("body_part", "limbs", "view")
SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class Preprocessing:
    pyramid: tuple[int, ...]
    """The sizes at which the finder sees the image, largest first."""
    candidates: int
    """The most places that the reader looks at."""
    lens_size: int
    lens_focus: float
    lens_context: float
    anatomy_size: int


@dataclass(frozen=True)
class Calibration:
    temperature: float
    """Divides the reader's logits, so that a confidence is a probability."""
    finder_weight: float
    """Of the finder's log odds, beside the reader's."""
    report: float
    automatic: float
    one_limb: float


@dataclass(frozen=True)
class SideCalibration:
    """Calibrates the side that the anatomy network sees in the bones."""

    temperature: float
    thresholds: dict[str, float]
    """For each body part that is given a side, the confidence from which it is."""

    def __post_init__(self) -> None:
        if not (self.temperature > 0 and all(0.5 < t <= 1 for t in self.thresholds.values())):
            raise ValueError("anatomy_side needs 0.5 < thresholds <= 1, and a temperature above 0")


@dataclass(frozen=True)
class Framing:
    """Says how a whole image becomes a square."""

    size: int
    stretch: bool
    """Fill the square, and do not keep the aspect ratio."""
    border: int
    """Black pixels added on every side."""
    crop: int
    """The side of the central part that the network sees."""


@dataclass(frozen=True)
class WholeImageSpec:
    """Describes a network that looks at the whole image at once."""

    framing: Framing
    classes: dict[str, tuple[str, ...]]
    """For each of its heads, in the order of its outputs: some of `side` (L, R, unknown),
    `fracture` (0, 1), `body_part` and `view`."""
    threshold: float | None
    """With a `side` head: the confidence from which it decides in the ensemble."""
    sha256: str


@dataclass(frozen=True)
class Model:
    folder: Path
    preprocessing: Preprocessing
    calibration: Calibration
    classes: dict[str, tuple[str, ...]]
    """For `letter`, `body_part`, `limbs` and `view`, in the order of the networks' outputs."""
    fingerprint: str
    """Changes whenever the weights or settings do."""
    whole_image: dict[str, WholeImageSpec]
    """Those of `WHOLE_IMAGE_NETWORKS` that the folder has."""
    method: Method
    """The one to use when none is asked for."""
    anatomy_side: SideCalibration | None = None
    """None where the anatomy network has no side head."""

    @classmethod
    def open(cls, folder: Path | None = None) -> Self:
        """Opens the model in a folder, or else the one that Sidemark ships with."""
        folder = folder or SHIPPED
        try:
            text = (folder / MANIFEST).read_bytes()
            manifest = json.loads(text)
            if manifest["format"] not in range(1, FORMAT + 1):
                raise ModelError(f"{folder}: the model is of a later format; upgrade Sidemark")
            for name in NETWORKS:
                verified(folder / f"{name}.onnx", manifest["sha256"][name])
            specs, side = manifest.get("whole_image", {}), manifest.get("anatomy_side")
            return cls(
                folder,
                *_settings(manifest),
                hashlib.sha256(text).hexdigest()[:16],
                {name: _spec(specs[name]) for name in WHOLE_IMAGE_NETWORKS if name in specs},
                Method(manifest.get("method", Method.DETECTOR)),
                SideCalibration(**side) if side else None,
            )
        except OSError as error:
            raise ModelError(f"{error.filename}: {error.strerror}; not a model folder") from None
        except KeyError as error:
            raise ModelError(f"{folder / MANIFEST}: {error} is missing") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{folder / MANIFEST}: {error}") from None


def usable_method(model: Model, asked: Method | None) -> Method:
    """Gives the method asked for, or else the model's own, if the model has what it needs."""
    spec = model.whole_image.get("classifier")
    # One with no side head was trained for its other heads, and leaves the side to the detector.
    method = asked or (Method.CLASSIFIER if spec and "side" not in spec.classes else model.method)
    if method is not Method.DETECTOR:
        if not spec or (method is Method.ENSEMBLE and "side" not in spec.classes):
            raise ModelError(f"{model.folder}: no side classifier, which the {method} method needs")
        verified(model.folder / "classifier.onnx", spec.sha256)
    return method


def verified(file: Path, sha256: str) -> Path:
    try:
        if file_digest(file) != sha256:
            raise ModelError(f"{file}: damaged, or from another model")
    except OSError as error:
        raise ModelError(f"{file}: {error.strerror}; not a model folder") from None
    return file


def _settings(
    manifest: dict[str, Any],
) -> tuple[Preprocessing, Calibration, dict[str, tuple[str, ...]]]:
    sizes = manifest["preprocessing"]
    calibration = Calibration(**manifest["calibration"])
    if not (
        0.5 <= calibration.report <= calibration.automatic <= 1 and calibration.temperature > 0
    ):
        raise ValueError("needs 0.5 <= report <= automatic <= 1, and a temperature above 0")
    if not 0.5 <= calibration.one_limb <= 1:
        raise ValueError("needs 0.5 <= one_limb <= 1")
    classes = {head: tuple(manifest["classes"][head]) for head in ("letter", *ANATOMY_HEADS)}
    return Preprocessing(**sizes | {"pyramid": tuple(sizes["pyramid"])}), calibration, classes


def _spec(entry: dict[str, Any]) -> WholeImageSpec:
    classes = {head: tuple(names) for head, names in entry["classes"].items()}
    if "side" in classes and not 0.5 <= entry["threshold"] <= 1:
        raise ValueError("needs 0.5 <= threshold <= 1")
    return WholeImageSpec(Framing(**entry["framing"]), classes, entry["threshold"], entry["sha256"])
