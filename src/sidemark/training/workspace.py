"""What a training run reads from and writes to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from sidemark.errors import SidemarkError
from sidemark.training.recipe_parts import Recipe
from sidemark.vision.model import Model


@dataclass(frozen=True)
class Workspace:
    table: Path
    folder: Path
    base: Model

    def claim(self, recipe: Recipe) -> Path:
        """The folder for checkpoints, which only the run that began them may carry on."""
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
