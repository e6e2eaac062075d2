"""The settings of one run: a verb's options together with its inputs and its output."""

from typing import Literal, Self

from pydantic import Field, model_validator

from labelmend.core.errors import InputError
from labelmend.core.options import (
    AUTO,
    BACKBONE,
    IMAGE_SIZE,
    EndpointOptions,
    ExportOptions,
    KiliOptions,
    MendOptions,
    ModelFormat,
    ModelOptions,
    PredictOptions,
    SelectOptions,
    Tool,
    option,
    trait,
)

Verb = Literal["audit", "mend", "select", "check"]
BLOCKS_BY_LABELS = {20_000: 99, 5000: 4, 1000: 2, 0: 0}
"""How many blocks `--tune-blocks auto` trains, from each number of labelled images upwards."""


class InputOutput(EndpointOptions):
    """The input and the output of a verb that works on images."""

    data: str
    out: str
    shards: int = Field(default=1, ge=1, le=500)


class Settings(SelectOptions, MendOptions, InputOutput):
    """Everything that decides one run of `check`, `audit`, `mend` or `select`."""

    verb: Verb = "audit"
    budget: int = option(0, "How many images to ask labels for.", ge=0)

    def with_tune_blocks_for(self, images: int) -> Self:
        """Resolve `--tune-blocks auto`: more blocks train when more images are labelled."""
        if self.tune_blocks != AUTO:
            return self
        blocks = next(n for least, n in BLOCKS_BY_LABELS.items() if images >= least)
        epochs = self.epochs if blocks or self.method != "auto" else 0
        return self.model_copy(update={"tune_blocks": blocks, "epochs": epochs})

    @property
    def trains_heads_only(self) -> bool:
        """Whether the models are only heads on stored features, which train in seconds."""
        return not (self.detector or self.tune_blocks)

    def require_options_apply_to(self, task: str) -> None:
        """Raise InputError if an option was given that belongs to another task."""
        if self.strategy == "loss" and task != "classes":
            raise InputError(f"--strategy loss does not apply to {task}")
        if self.predictions and task == "masks":
            raise InputError("--predictions does not apply to masks")
        for name, field in type(self).model_fields.items():
            if (
                trait(field, "task") not in (None, "", task)
                and getattr(self, name) != field.default
            ):
                raise InputError(f"--{name.replace('_', '-')} does not apply to {task}")

    def fold_seed(self, fold: int) -> int:
        """Return the seed of one fold's model."""
        return self.seed * self.folds + fold

    def is_held_out(self, split: str) -> bool:
        """Return whether no model of this run may train on one of the user's splits."""
        return self.verb != "audit" and split != "train" and self.held_out != "none"

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.detector and (self.tune_blocks or self.backbone != BACKBONE):
            raise ValueError("--detector takes the place of --backbone and --tune-blocks")
        if self.epochs and self.trains_heads_only and self.method == "auto":
            raise ValueError("--epochs needs --detector or --tune-blocks, or a --method")
        if 0 < self.max_error < 0.001:
            raise ValueError("--max-error is 0, or at least 0.001")
        if self.verb == "select" and self.predictions:
            raise ValueError("--predictions does not apply to select")
        if self.image_size != IMAGE_SIZE and not self.detector:
            raise ValueError("--image-size needs --detector")
        return self


class PredictSettings(PredictOptions, InputOutput):
    """Everything that decides one run of `predict`."""

    model: str


class LoadModelSettings(ModelOptions):
    """Everything that decides one call of `load_model`."""

    model: str


class ExportModelSettings(EndpointOptions):
    """Everything that decides one run of `export-model`."""

    model: str
    to: ModelFormat
    out: str


class ExportSettings(ExportOptions):
    """Everything that decides one run of `export`."""

    results: str
    to: Tool
    out: str


class KiliSettings(KiliOptions):
    """Everything that decides one run of `push kili`."""

    results: str
    project: str = Field(min_length=1, description="The id of the Kili project.")
