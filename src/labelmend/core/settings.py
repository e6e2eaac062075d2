"""Every option of a run, checked once, before any work."""

import os
import re
from typing import Annotated, Any, Literal, Self

from platformdirs import user_cache_dir
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from labelmend.core.errors import InputError

Verb = Literal["audit", "mend", "select", "check"]
Strategy = Literal["auto", "loss", "margin", "random"]
Imbalance = Literal["auto", "none", "weights", "undersample", "augment"]
TaskName = Literal["auto", "boxes", "classes", "masks"]
FormatName = Literal[
    "auto",
    "yolo",
    "coco",
    "voc",
    "csv",
    "folders",
    "masks",
    "cvat",
    "label-studio",
    "labelme",
    "kili",
]
Tool = Literal["label-studio", "cvat", "fiftyone"]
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
FORMATS = {task: (*own, "cvat", "label-studio", "labelme", "kili") for task, own in FORMATS.items()}
OWN_OPTIONS = {
    "boxes": ("extra_columns", "score", "average", "detector", "image_size", "predictions"),
    "classes": ("labels", "tag_separator", "method", "imbalance"),
    "masks": ("masks", "unlabelled", "regularizer"),
}

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
AVERAGE: Average = "objects"
CONFIDENCE = 0.7
FOLDS = 4
IMAGE_SIZE = 640
MIN_CONFIDENCE = 0.01
THRESHOLD = 0.5
AUTO = -1
FLOAT32 = "LABELMEND_FLOAT32"
"""With this variable set, networks run in full precision."""
BLOCKS_BY_LABELS = {20_000: 99, 5000: 4, 1000: 2, 0: 0}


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


class Served(Checked):
    endpoint: Endpoint = option(
        "", "The URL of the S3 server. Default: AWS_ENDPOINT_URL or Amazon S3."
    )


class Places(Served):
    """What every verb on images is given."""

    data: str
    out: str
    shards: int = Field(default=1, ge=1, le=500)


class Cached(Served):
    cache: str = option(
        "",
        "Where features are kept. Default: LABELMEND_CACHE or the user cache.",
        validate_default=True,
    )

    @field_validator("cache")
    @classmethod
    def _default_cache(cls, address: str) -> str:
        return address or os.environ.get("LABELMEND_CACHE") or user_cache_dir("labelmend")


class CacheSettings(Cached):
    keep_days: float | None = option(None, "Remove what was written longer ago.", ge=0)
    keep_gb: float | None = option(None, "Remove the oldest, until this much is left.", ge=0)


class Settings(Places, Cached):
    """Of an audit, a mend or a round of select."""

    verb: Verb = "audit"
    task: TaskName = option("auto", "What the labels are.")
    format: FormatName = option("auto", "How the labels are stored.")
    images: str = option("", "Where the images are, if the labels only link to them.")
    extra_columns: ExtraColumns = option("auto", "What YOLO rows of more than five values hold.")
    labels: str = option("", "The CSV's label columns, with commas between. Default: recognised.")
    tag_separator: str = option("", "Between the tags in a cell, or none. Default: | or ; or ,")
    method: MethodName = option("auto", "How to learn from noisy or few class labels.")
    imbalance: Imbalance = option("auto", "How rare classes get their due.")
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
    tune_blocks: Annotated[int, BeforeValidator(lambda n: AUTO if n == "auto" else n)] = option(
        0, "Train the backbone's last blocks too, or auto. Meant for a GPU.", ge=AUTO
    )
    detector: str = option("", "Train this Ultralytics YOLO instead: a .pt or .yaml file.")
    epochs: int = option(0, "Of --detector (default: 100), --tune-blocks (10) or --method.", ge=0)
    image_size: int = option(
        IMAGE_SIZE, "The longer side, in pixels, for --detector.", ge=64, le=4096, multiple_of=32
    )
    predictions: str = option("", "Judge by these held-out COCO results, and train no folds.")
    keep_models: bool = option(
        False, "After label edits, judge by the last run's fold models instead of training again."
    )
    decisions: str = option("", "A decisions.json that the report saved.")
    confidence: float = option(CONFIDENCE, "The probability that a change needs.", ge=0.5, le=1)
    held_out: HeldOut = option(
        "keep", "Val and test splits: keep as they are, mend them too, or none (train on all)."
    )
    budget: int = option(0, "How many images to ask labels for.", ge=0)
    strategy: Strategy = option("auto", "How they are chosen.")
    max_error: float = option(0.05, "Of auto-labels. With 0, there are none.", ge=0, le=0.5)
    bound_confidence: float = option(0.9, "That this bound holds.", ge=0.5, lt=1)
    random_share: float = option(0.25, "Of the budget, for the bound's random sample.", ge=0, le=1)
    start_from: str = option("", "A model that was saved on a similar dataset.")

    def for_labels(self, images: int) -> Self:
        """With `--tune-blocks auto` settled: the more labelled images, the more blocks."""
        if self.tune_blocks != AUTO:
            return self
        blocks = next(n for least, n in BLOCKS_BY_LABELS.items() if images >= least)
        epochs = self.epochs * bool(blocks or self.method != "auto")
        return self.model_copy(update={"tune_blocks": blocks, "epochs": epochs})

    @property
    def light(self) -> bool:
        """Whether models are heads on stored features, which train in seconds."""
        return not (self.detector or self.tune_blocks)

    def require_fitting(self, task: str) -> None:
        if self.strategy == "loss" and task != "classes":
            raise InputError(f"--strategy loss does not apply to {task}")
        for name in (name for other, own in OWN_OPTIONS.items() if other != task for name in own):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise InputError(f"--{name.replace('_', '-')} does not apply to {task}")

    def seed_of(self, fold: int) -> int:
        return self.seed * self.folds + fold

    def reserves(self, split: str) -> bool:
        """Whether no model of this run may train on one of the user's splits."""
        return self.verb != "audit" and split != "train" and self.held_out != "none"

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
        if 0 < self.max_error < 0.001:
            raise ValueError("--max-error is 0, or at least 0.001")
        if self.verb == "select" and self.predictions:
            raise ValueError("--predictions does not apply to select")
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


class QueueSettings(Served):
    results: str
    top: int = option(0, "Only this many images, from the first. Default: all.", ge=0)


class ExportSettings(QueueSettings):
    to: Tool
    out: str
    data: str = option("", "The dataset, if it has moved since the run.")
    url_prefix: str = option("/data/local-files/?d=", "Before each image's path, for Label Studio.")


class KiliSettings(QueueSettings):
    project: str = Field(min_length=1, description="The id of the Kili project.")
    url: str = option(
        "https://cloud.kili-technology.com/api/label/v2/graphql",
        "Kili's GraphQL endpoint.",
        pattern=r"^https?://[^\s@]+$",
    )
    dry_run: bool = option(False, "Only read, and say what would be set.")
    add_to_review: bool = option(False, "Send finished assets to review, to give them a priority.")

    @model_validator(mode="after")
    def _not_everything(self) -> Self:
        if self.add_to_review and not self.top:
            raise ValueError("--add-to-review needs --top, or every finished asset would reopen")
        return self
