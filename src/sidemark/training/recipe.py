"""A recipe: the small TOML file that says how to train a model."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sidemark.errors import SidemarkError
from sidemark.vision.inputs import Lens
from sidemark.vision.model import Preprocessing

_BUILT_IN = Path(__file__).parent / "recipes"
_MAX_BYTES = 100_000

Size = Annotated[int, Field(ge=32, le=2048)]


class RecipeError(SidemarkError):
    """A recipe cannot be used. The message names the file, the setting and the cause."""


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Round(_Section):
    steps: int = Field(ge=1)
    learning_rate: float = Field(gt=0, le=1)
    muon: bool = False
    batch: int | None = Field(default=None, ge=2, le=4096)
    """In place of the network's."""


class _Plan(_Section):
    batch: int = Field(ge=2, le=4096)
    rounds: tuple[Round, ...] = Field(min_length=1, max_length=100)


class FinderPlan(_Plan):
    pyramid: tuple[Size, ...] = Field(min_length=1, max_length=8)
    candidates: int = Field(ge=1, le=64)


class BackbonePlan(_Plan):
    backbone: str
    """The name of a pretrained timm model, or "plain"."""
    stage: int = Field(default=4, ge=0, le=4)
    frozen: tuple[str, ...] = ()
    size: Size


class ReaderPlan(BackbonePlan):
    focus: float = Field(ge=1.5, le=8)
    context: float = Field(ge=1.5, le=8)


class Recipe(_Section):
    seed: int = Field(default=0, ge=0)
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    simulated_validation: int = Field(default=3000, ge=10, le=1_000_000)
    fonts: tuple[str, ...] = ()
    licence: str = ""
    finder: FinderPlan
    reader: ReaderPlan
    anatomy: BackbonePlan

    @property
    def lens(self) -> Lens:
        reader = self.reader
        return Lens(reader.size, min(reader.focus, reader.context), reader.context)

    @property
    def preprocessing(self) -> Preprocessing:
        pyramid, lens = tuple(sorted(self.finder.pyramid, reverse=True)), self.lens
        return Preprocessing(
            pyramid, self.finder.candidates, lens.size, lens.focus, lens.context, self.anatomy.size
        )


def read_recipe(name: str | Path) -> Recipe:
    """A built-in recipe by its name, or a file."""
    built_in = {file.stem: file for file in _BUILT_IN.glob("*.toml")}
    file = built_in.get(str(name), Path(name))
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise RecipeError(f"{file}: larger than {_MAX_BYTES // 1000} kB")
        return Recipe.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        names = ", ".join(sorted(built_in))
        raise RecipeError(f"{file}: {error.strerror}; the built-in recipes are {names}") from None
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise RecipeError(f"{file}: {'; '.join(causes)}") from None
    except (ValueError, RecursionError) as error:
        raise RecipeError(f"{file}: not valid UTF-8 TOML: {error}") from None
