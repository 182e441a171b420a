"""Defines the settings of a detector's recipe."""

from typing import Literal, Self

from pydantic import Field, model_validator

from sidemark.training.recipe_parts import Recipe, Section, Size
from sidemark.vision.inputs import Lens
from sidemark.vision.model import Preprocessing

PATCH = 72


class Round(Section):
    steps: int | None = Field(default=None, ge=1)
    epochs: int | None = Field(default=None, ge=1, le=10_000)
    """In place of `steps`. An epoch draws as many examples as there are images to learn from."""
    learning_rate: float = Field(gt=0, le=1)
    decay: float | None = Field(default=None, gt=0, le=1)
    """Multiplies the rate after each epoch, in place of a warm-up and a cosine."""
    weight_decay: float = Field(default=0.02, ge=0, le=1)
    muon: bool = False
    batch: int | None = Field(default=None, ge=2, le=4096)
    """In place of the network's."""

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs")
        return self


class Plan(Section):
    batch: int = Field(ge=2, le=4096)
    rounds: tuple[Round, ...] = Field(min_length=1, max_length=100)


class FinderPlan(Plan):
    backbone: Literal["plain", "googlenet"] = "plain"
    pretrained: bool = True
    patch: int = Field(default=PATCH, ge=48, le=1200, multiple_of=8)
    """The side of the squares that it learns from."""
    pyramid: tuple[Size, ...] = Field(min_length=1, max_length=8)
    candidates: int = Field(ge=1, le=64)

    @model_validator(mode="after")
    def _fits_the_backbone(self) -> Self:
        if self.backbone == "googlenet" and self.patch % 16:
            raise ValueError("patch: GoogLeNet needs a multiple of 16")
        return self


class BackbonePlan(Plan):
    backbone: str
    """The name of a timm model, "googlenet" or "plain"."""
    pretrained: bool = True
    stage: int = Field(default=4, ge=0, le=4)
    frozen: tuple[str, ...] = ()
    size: Size


class ReaderPlan(BackbonePlan):
    focus: float = Field(ge=1.5, le=8)
    context: float = Field(ge=1.5, le=8)


class DetectorRecipe(Recipe):
    simulated_validation: int = Field(default=3000, ge=10, le=1_000_000)
    from_base: bool = False
    """Start the finder and the reader from the base model's weights."""
    base_share: float = Field(default=0, ge=0, lt=1)
    """Average their final weights with those that they started from, which have this share."""
    int8: bool = False
    """Store the finder and the reader as integers, which is faster and a little less exact."""
    finder: FinderPlan
    reader: ReaderPlan
    anatomy: BackbonePlan | None = None
    """Without it, the base model's network is kept."""

    @model_validator(mode="after")
    def _has_a_base_to_share(self) -> Self:
        if self.base_share and not self.from_base:
            raise ValueError("base_share needs from_base")
        return self

    @property
    def lens(self) -> Lens:
        reader = self.reader
        return Lens(reader.size, min(reader.focus, reader.context), reader.context)

    @property
    def pyramid(self) -> tuple[int, ...]:
        return tuple(sorted(self.finder.pyramid, reverse=True))

    def preprocessing(self, base: Preprocessing) -> Preprocessing:
        lens, anatomy_size = self.lens, self.anatomy.size if self.anatomy else base.anatomy_size
        return Preprocessing(
            self.pyramid, self.finder.candidates, lens.size, lens.focus, lens.context, anatomy_size
        )
