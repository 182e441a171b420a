"""Reads a recipe: the small TOML file that says how to train a model."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from sidemark.training.detector_recipe import DetectorRecipe
from sidemark.training.recipe_parts import Recipe, RecipeError
from sidemark.training.whole_image.recipe import WholeImageRecipe

_KINDS: dict[str, type[Recipe]] = {
    "detector": DetectorRecipe,
    "whole-image": WholeImageRecipe,
}
_BUILT_IN = Path(__file__).parent / "recipes"
_MAX_BYTES = 100_000


def read_recipe(name: str | Path) -> Recipe:
    """Reads a built-in recipe by its name, or a file."""
    built_in = {file.stem: file for file in _BUILT_IN.glob("*.toml")}
    file = built_in.get(str(name), Path(name))
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise RecipeError(f"{file}: larger than {_MAX_BYTES // 1000} kB")
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        if (kind := str(settings.pop("kind", "detector"))) not in _KINDS:
            raise RecipeError(f"{file}: kind: '{kind}' is not one of {', '.join(_KINDS)}")
        return _KINDS[kind].model_validate(settings)
    except OSError as error:
        names = ", ".join(sorted(built_in))
        raise RecipeError(f"{file}: {error.strerror}; the built-in recipes are {names}") from None
    except ValidationError as error:
        causes = (
            ": ".join(filter(None, (".".join(map(str, cause["loc"])), cause["msg"])))
            for cause in error.errors()
        )
        raise RecipeError(f"{file}: {'; '.join(causes)}".replace("Value error, ", "")) from None
    except (ValueError, RecursionError) as error:
        raise RecipeError(f"{file}: not valid UTF-8 TOML: {error}") from None
