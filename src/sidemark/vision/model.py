"""A model folder: three ONNX files, and one JSON file that says how to use them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sidemark.errors import ModelError

FORMAT = 1
MANIFEST = "model.json"
NETWORKS = ("finder", "reader", "anatomy")
ANATOMY_HEADS = ("body_part", "limbs", "view")
_SHIPPED = Path(__file__).parent / "shipped"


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
class Model:
    folder: Path
    preprocessing: Preprocessing
    calibration: Calibration
    classes: dict[str, tuple[str, ...]]
    """For `letter`, `body_part`, `limbs` and `view`, in the order of the networks' outputs."""
    fingerprint: str
    """Changes whenever the weights or settings do."""

    @classmethod
    def open(cls, folder: Path | None = None) -> Self:
        """The model in a folder, or else the one that Sidemark ships with."""
        folder = folder or _SHIPPED
        try:
            text = (folder / MANIFEST).read_bytes()
            manifest = json.loads(text)
            if manifest["format"] != FORMAT:
                raise ModelError(f"{folder}: the model is of a later format; upgrade Sidemark")
            for name in NETWORKS:
                if checksum(folder / f"{name}.onnx") != manifest["sha256"][name]:
                    raise ModelError(f"{folder / name}.onnx: damaged, or from another model")
            return cls(folder, *_settings(manifest), hashlib.sha256(text).hexdigest()[:16])
        except OSError as error:
            raise ModelError(f"{error.filename}: {error.strerror}; not a model folder") from None
        except KeyError as error:
            raise ModelError(f"{folder / MANIFEST}: {error} is missing") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{folder / MANIFEST}: {error}") from None


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
