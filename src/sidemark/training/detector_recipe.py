"""The settings of a detector's recipe."""

from pydantic import Field

from sidemark.training.recipe_parts import Recipe, Section, Size
from sidemark.vision.inputs import Lens
from sidemark.vision.model import Preprocessing


class Round(Section):
    steps: int = Field(ge=1)
    learning_rate: float = Field(gt=0, le=1)
    muon: bool = False
    batch: int | None = Field(default=None, ge=2, le=4096)
    """In place of the network's."""


class _Plan(Section):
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


class DetectorRecipe(Recipe):
    simulated_validation: int = Field(default=3000, ge=10, le=1_000_000)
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
