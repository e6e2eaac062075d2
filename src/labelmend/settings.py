"""Every option of a run, checked once, before any work."""

import os
import re
from typing import Annotated, Any, Literal, Self

from platformdirs import user_cache_dir
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from labelmend.errors import InputError

Verb = Literal["audit", "mend"]
TaskName = Literal["auto", "boxes", "classes", "masks"]
FormatName = Literal["auto", "yolo", "coco", "voc", "csv", "folders", "masks"]
Regularizer = Literal["none", "ncut", "crf", "kernel-cut"]
MethodName = Literal["auto", "dual", "anti-curriculum", "teacher-student", "negative"]
ScoreName = Literal["tide", "map"]
Average = Literal["classes", "objects"]
ExtraColumns = Literal["auto", "confidence", "keypoints", "polygon"]
HeldOut = Literal["keep", "mend", "none"]

FORMATS: dict[str, tuple[str, ...]] = {
    "boxes": ("yolo", "coco", "voc"),
    "classes": ("csv", "folders"),
    "masks": ("masks",),
}
FORMATS["auto"] = tuple(name for names in FORMATS.values() for name in names)
OWN_OPTIONS = {
    "boxes": ("extra_columns", "score", "average", "detector", "image_size", "predictions"),
    "classes": ("labels", "tag_separator", "method"),
    "masks": ("masks", "unlabelled", "regularizer"),
}

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
AVERAGE: Average = "objects"
CONFIDENCE = 0.7
FOLDS = 4
IMAGE_SIZE = 640
MIN_CONFIDENCE = 0.01
THRESHOLD = 0.5


def option(default: object, description: str, **limits: Any) -> Any:
    return Field(default=default, description=description, **limits)


def require_url(endpoint: str) -> str:
    """The message leaves the value out, since it may hold a password."""
    if endpoint and not re.fullmatch(r"https?://[^\s/@?#]+/?", endpoint):
        raise ValueError("the endpoint must look like http://HOST:PORT or https://HOST")
    return endpoint


Endpoint = Annotated[str, AfterValidator(require_url)]


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def checked(cls, /, **options: Any) -> Self:
        given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = (": ".join(map(str, [*f["loc"], f["msg"]])) for f in error.errors())
            # Not chained: pydantic's own text repeats the values.
            raise InputError("; ".join(faults).replace("Value error, ", "")) from None


class Places(Checked):
    """What every verb is given."""

    data: str
    out: str
    endpoint: Endpoint = option(
        "", "The URL of the S3 server. Default: AWS_ENDPOINT_URL or Amazon S3."
    )
    shards: int = Field(default=1, ge=1, le=500)


class Settings(Places):
    """Of an audit, or of a mend."""

    verb: Verb = "audit"
    cache: str = option(
        "",
        "Where features are kept. Default: LABELMEND_CACHE or the user cache.",
        validate_default=True,
    )
    task: TaskName = option("auto", "What the labels are.")
    format: FormatName = option("auto", "How the labels are stored.")
    extra_columns: ExtraColumns = option("auto", "What YOLO rows of more than five values hold.")
    labels: str = option("", "The CSV's label columns, with commas between. Default: recognised.")
    tag_separator: str = option("", "Between the tags in a cell, or none. Default: | or ; or ,")
    method: MethodName = option("auto", "How to learn from noisy or few class labels.")
    masks: str = option("", "The folder that holds the masks. Default: recognised.")
    unlabelled: str = option(
        "auto",
        "The value of unlabelled pixels in a mask, or none. Default: 255.",
        pattern=r"^(auto|none|[0-9]{1,5})$",
        coerce_numbers_to_str=True,
    )
    regularizer: Regularizer = option("crf", "The loss on the pixels that no stroke covers.")
    score: ScoreName = option("tide", "Rank by the likeliest error (tide) or by per-image mAP.")
    average: Average = option(AVERAGE, "In an image's mAP, what counts equally.")
    threshold: float = option(THRESHOLD, "The probability that makes a finding.", ge=0.02, le=1)
    fail_above: float = option(
        1.0, "Fail, with the results written, if a larger share of labels seems wrong.", ge=0, le=1
    )
    folds: int = option(FOLDS, "Folds of the cross-validation.", ge=2, le=50)
    group: str = option("", "What shares a fold: a CSV column, or a regular expression for paths.")
    seed: int = option(0, "The same seed gives the same result.", ge=0, lt=2**31)
    backbone: str = option(BACKBONE, "A timm name, or a file or folder of weights.", min_length=1)
    tune_blocks: int = option(0, "Train the backbone's last blocks too. Meant for a GPU.", ge=0)
    detector: str = option("", "Train this Ultralytics YOLO instead: a .pt or .yaml file.")
    epochs: int = option(0, "Of --detector (default: 100), --tune-blocks (10) or --method.", ge=0)
    image_size: int = option(
        IMAGE_SIZE, "The longer side, in pixels, for --detector.", ge=64, le=4096, multiple_of=32
    )
    predictions: str = option("", "Judge by these held-out COCO results, and train no folds.")
    confidence: float = option(CONFIDENCE, "The probability that a change needs.", ge=0.5, le=1)
    held_out: HeldOut = option(
        "keep", "Val and test splits: keep as they are, mend them too, or none (train on all)."
    )

    @property
    def light(self) -> bool:
        """Whether models are heads on stored features, which train in seconds."""
        return not (self.detector or self.tune_blocks)

    def require_fitting(self, task: str) -> None:
        for name in (name for other, own in OWN_OPTIONS.items() if other != task for name in own):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise InputError(f"--{name.replace('_', '-')} does not apply to {task}")

    def seed_of(self, fold: int) -> int:
        return self.seed * self.folds + fold

    def reserves(self, split: str) -> bool:
        """Whether no model of this run may train on one of the user's splits."""
        return self.verb == "mend" and split != "train" and self.held_out != "none"

    @field_validator("cache")
    @classmethod
    def _default_cache(cls, address: str) -> str:
        return address or os.environ.get("LABELMEND_CACHE") or user_cache_dir("labelmend")

    @field_validator("group")
    @classmethod
    def _valid_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.detector and (self.tune_blocks or self.backbone != BACKBONE):
            raise ValueError("--detector takes the place of --backbone and --tune-blocks")
        if self.epochs and self.light and self.method == "auto":
            raise ValueError("--epochs needs --detector or --tune-blocks, or a --method")
        if self.format not in ("auto", *FORMATS[self.task]):
            raise ValueError(f"--format {self.format} holds no {self.task}")
        if self.image_size != IMAGE_SIZE and not self.detector:
            raise ValueError("--image-size needs --detector")
        return self


class PredictSettings(Places):
    model: str
    cache: str = option("", "Keep the images' features here, for the next time. Default: nowhere.")
    min_confidence: float = option(
        MIN_CONFIDENCE, "Boxes of less confidence are left out.", ge=0, le=1
    )
