"""Every option, declared once. They are checked together, before any work.

The command line and the pipelines' forms are built from these classes. `make generate` writes the
Python API's keyword types and the manual's table of options from them.
"""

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
from pydantic.fields import FieldInfo

from labelmend.core.errors import InputError

Strategy = Literal["auto", "loss", "margin", "random"]
Imbalance = Literal["auto", "none", "weights", "undersample", "augment"]
TaskName = Literal["auto", "boxes", "classes", "masks"]
Tool = Literal["label-studio", "cvat", "fiftyone"]
ModelFormat = Literal["onnx"]
Regularizer = Literal["none", "ncut", "crf", "kernel-cut"]
MethodName = Literal["auto", "dual", "anti-curriculum", "teacher-student", "negative"]
ScoreName = Literal["tide", "map"]
Average = Literal["classes", "objects"]
ExtraColumns = Literal["auto", "confidence", "keypoints", "polygon"]
Effort = Literal["quick", "standard", "thorough"]
HeldOut = Literal["keep", "mend", "none"]

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
IMAGE_SIZE = 640
MIN_BOX_CONFIDENCE = 0.01
AUTO = -1
"""The value of `tune_blocks` that stands for "auto"."""
DECISIONS_HELP = (
    "A decisions.json, or the results on which `labelmend review` ran. Repeat it to merge several."
)


def option(
    default: object, description: str, *, task: str = "", path: bool = False, **limits: Any
) -> Any:
    """Declare an option.

    Args:
        default: Its value when it is not given.
        description: What `--help`, the manual and a pipeline's form say of it.
        task: The only task that it applies to, if there is one.
        path: Whether the Python API also takes an `os.PathLike` for it.
        **limits: Constraints for pydantic's `Field`, such as `ge`.
    """
    traits: dict[str, Any] = {"task": task, "path": path}
    return Field(default=default, description=description, json_schema_extra=traits, **limits)


def flag_of(name: str) -> str:
    """Return an option's name on the command line. In Python, `from` has to be `from_`."""
    return f"--{name.rstrip('_').replace('_', '-')}"


def trait(field: FieldInfo, name: Literal["task", "path"]) -> Any:
    """Return what `option` was told under that name, or None for another kind of field."""
    traits = field.json_schema_extra
    return traits.get(name) if isinstance(traits, dict) else None


def require_url(endpoint: str) -> str:
    """Check an S3 endpoint. The message leaves the value out, since it may hold a password."""
    if endpoint and not re.fullmatch(r"https?://[^\s/@?#]+/?", endpoint):
        raise ValueError("the endpoint must look like http://HOST:PORT or https://HOST")
    return endpoint


def _as_file_list(files: Any) -> Any:
    """Accept one file, or none as empty text, where a list of files is expected."""
    if isinstance(files, str | os.PathLike):
        files = [files] if files else []
    return [os.fspath(file) for file in files] if isinstance(files, list | tuple) else files


Endpoint = Annotated[str, AfterValidator(require_url)]
FileList = Annotated[list[str], BeforeValidator(_as_file_list)]
Blocks = Annotated[int, BeforeValidator(lambda blocks: AUTO if blocks == "auto" else blocks)]


class BaseOptions(BaseModel):
    """A set of options that refuses unknown names."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def parse(cls, /, **options: Any) -> Self:
        """Validate the options, and raise InputError with every fault on one line."""
        given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = (": ".join(map(str, [*f["loc"], f["msg"]])) for f in error.errors())
            # The cause is left out, because pydantic's text repeats the values.
            raise InputError("; ".join(faults).replace("Value error, ", "")) from None


class EndpointOptions(BaseOptions):
    """The option of every verb that can reach a bucket."""

    endpoint: Endpoint = option(
        "", "The URL of the S3 server. Default: AWS_ENDPOINT_URL, or else Amazon S3."
    )


class CacheOptions(EndpointOptions):
    """The options of every verb that uses the cache by default."""

    cache: str = option(
        "",
        "Where features and fold models are kept. Default: LABELMEND_CACHE, or else the user's"
        " cache folder.",
        path=True,
        validate_default=True,
    )

    @field_validator("cache")
    @classmethod
    def _default_cache(cls, address: str) -> str:
        return address or os.environ.get("LABELMEND_CACHE") or user_cache_dir("labelmend")


class PruningOptions(CacheOptions):
    """The options of `cache`."""

    keep_days: float | None = option(None, "Remove what was written more days ago.", ge=0)
    keep_gb: float | None = option(None, "Remove the oldest files until this much is left.", ge=0)


class ReadingOptions(EndpointOptions):
    """The options of `check`, which say how a dataset is read."""

    task: TaskName = option("auto", "What the labels are.")
    format: str = option("auto", "How the labels are stored.")
    images: str = option("", "Where the images are, if the labels only link to them.", path=True)
    extra_columns: ExtraColumns = option(
        "auto", "What YOLO rows with more than five values hold.", task="boxes"
    )
    labels: str = option(
        "", "The CSV's label columns, separated by commas. Default: recognised.", task="classes"
    )
    tag_separator: str = option(
        "",
        "The text between the tags in a cell, or 'none'. Default: recognised.",
        task="classes",
    )
    masks: str = option(
        "",
        "The folder, or the ending of the names, that marks the masks. Default: recognised.",
        task="masks",
    )
    unlabelled: str = option(
        "auto",
        "The value of unlabelled pixels in a mask, or 'none'. Default: 255.",
        task="masks",
        pattern=r"^(auto|none|[0-9]{1,5})$",
        coerce_numbers_to_str=True,
    )


class TrainingOptions(CacheOptions, ReadingOptions):
    """The options of every verb that trains models."""

    effort: Effort = option(
        "standard",
        "quick uses the backbone alone. standard also asks larger pretrained models where that"
        " pays, and thorough asks them in more detail, which is meant for a GPU.",
    )
    descriptions: str = option(
        "",
        "A YAML file that says in words what classes with cryptic names are, as in"
        " 'RBC: red blood cell'.",
        path=True,
    )
    method: MethodName = option(
        "auto", "How to learn from noisy or few class labels.", task="classes"
    )
    imbalance: Imbalance = option("auto", "How to make up for rare classes.", task="classes")
    regularizer: Regularizer = option(
        "crf", "The loss on the pixels that no scribble covers.", task="masks"
    )
    folds: int = option(4, "The number of cross-validation folds.", ge=2, le=50)
    seed: int = option(0, "The same seed gives the same result.", ge=0, lt=2**31)
    backbone: str = option(
        BACKBONE, "A timm model name, or a file or folder of weights.", path=True, min_length=1
    )
    tune_blocks: Blocks = option(
        0,
        "Also train this many of the backbone's last blocks, or 'auto'. Meant for a GPU.",
        ge=AUTO,
    )
    detector: str = option(
        "",
        "Train this Ultralytics YOLO model, a .pt or .yaml file, in place of a head.",
        task="boxes",
        path=True,
    )
    epochs: int = option(
        0, "The epochs of --detector (default: 100), --tune-blocks (10) or --method (4).", ge=0
    )
    image_size: int = option(
        IMAGE_SIZE,
        "The longer side of an image, in pixels, for --detector.",
        task="boxes",
        ge=64,
        le=4096,
        multiple_of=32,
    )


class AuditOptions(TrainingOptions):
    """The options of `audit`."""

    score: ScoreName = option(
        "tide", "Rank images by their likeliest error (tide) or by their mAP (map).", task="boxes"
    )
    average: Average = option(
        "objects", "Whether classes or objects count equally in an image's mAP.", task="boxes"
    )
    threshold: float = option(
        0.5, "The probability above which a suspected error is a finding.", ge=0.02, le=1
    )
    fail_above: float = option(
        1.0,
        "Write the results, then fail if a larger share of the labels seems wrong or if they"
        " cannot be judged. 1 never fails.",
        ge=0,
        le=1,
    )
    group: str = option(
        "", "Images that must share a fold: a CSV column, or a regular expression for their paths."
    )
    predictions: str = option(
        "",
        "Score the labels against these held-out predictions, and train no folds: COCO results for"
        " boxes, or a .npz or .csv file of class probabilities.",
        path=True,
    )
    keep_models: bool = option(
        False, "After label edits, reuse the last run's fold models instead of training again."
    )
    decisions: FileList = option([], DECISIONS_HELP, path=True)

    @field_validator("group")
    @classmethod
    def _valid_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern


class SplitOptions(ReadingOptions):
    """The options of `split`."""

    val: float = option(0.1, "The share of the labelled images for validation.", ge=0, le=0.9)
    test: float = option(0.1, "The share of the labelled images for testing.", ge=0, le=0.9)
    group: str = option(
        "", "Images that must share a split: a CSV column, or a regular expression for their paths."
    )
    seed: int = option(0, "The same seed gives the same result.", ge=0, lt=2**31)


class MendOptions(AuditOptions):
    """The options of `mend`."""

    confidence: float = option(0.7, "The probability that a change needs.", ge=0.5, le=1)
    held_out: HeldOut = option(
        "keep",
        "For validation and test splits: keep their labels, mend them too, or hold none out and"
        " train on all images.",
    )


class SelectOptions(TrainingOptions):
    """The options of `select`."""

    strategy: Strategy = option("auto", "How the images to label are chosen.")
    max_error: float = option(
        0.05, "The largest share of wrong auto-labels. 0 turns them off.", ge=0, le=0.5
    )
    bound_confidence: float = option(
        0.9, "The probability that the error bound holds.", ge=0.5, lt=1
    )
    random_share: float = option(
        0.25, "The share of the budget that goes to the random calibration set.", ge=0, le=1
    )
    start_from: str = option("", "A model that was saved on a similar dataset.", path=True)


class ModelOptions(EndpointOptions):
    """The options of `load_model`."""

    min_confidence: float = option(
        MIN_BOX_CONFIDENCE, "Boxes with a lower confidence are left out.", ge=0, le=1
    )


class PredictOptions(ModelOptions):
    """The options of `predict`."""

    cache: str = option(
        "", "Keep the images' features here for the next run. Default: keep none.", path=True
    )


class ReviewOptions(EndpointOptions):
    """The options of `review`."""

    data: str = option("", "The dataset, if it has moved since the run.", path=True)
    host: str = option(
        "127.0.0.1",
        "The address to listen on. Any other than loopback needs the token that is printed.",
        min_length=1,
    )
    port: int = option(8765, "The port to listen on. 0 takes a free one.", ge=0, le=65535)


class ApplyOptions(CacheOptions, ReadingOptions):
    """The options of `apply`."""

    decisions: FileList = option([], DECISIONS_HELP, path=True)
    from_: str = option(
        "", "A Label Studio, CVAT, LabelMe or Kili export of some of the images.", path=True
    )


class QueueOptions(EndpointOptions):
    """The options of every verb that sends a ranking to a labelling tool."""

    top: int = option(0, "Send only the first so many images. Default: all.", ge=0)


class ExportOptions(QueueOptions):
    """The options of `export`."""

    data: str = option("", "The dataset, if it has moved since the run.", path=True)
    url_prefix: str = option(
        "/data/local-files/?d=", "What comes before each image's path, for Label Studio."
    )


class KiliOptions(QueueOptions):
    """The options of `push kili`."""

    url: str = option(
        "https://cloud.kili-technology.com/api/label/v2/graphql",
        "Kili's GraphQL endpoint.",
        pattern=r"^https?://[^\s@]+$",
    )
    dry_run: bool = option(False, "Change nothing, and say what would be set.")
    add_to_review: bool = option(
        False, "Send finished assets to review, so that they can take a priority. It needs --top."
    )

    @model_validator(mode="after")
    def _not_everything(self) -> Self:
        if self.add_to_review and not self.top:
            raise ValueError("--add-to-review needs --top, or every finished asset would reopen")
        return self


OPTIONS_BY_VERB: dict[str, type[BaseOptions]] = {
    "check": ReadingOptions,
    "split": SplitOptions,
    "audit": AuditOptions,
    "mend": MendOptions,
    "select": SelectOptions,
    "predict": PredictOptions,
    "load_model": ModelOptions,
    "export-model": EndpointOptions,
    "review": ReviewOptions,
    "apply": ApplyOptions,
    "export": ExportOptions,
    "push kili": KiliOptions,
    "cache": PruningOptions,
}
