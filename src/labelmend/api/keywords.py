"""The keyword types of each verb. `make generate` writes this file."""

import os
from collections.abc import Sequence
from typing import Literal, TypedDict

Address = str | os.PathLike[str]


class CheckKeywords(TypedDict, total=False):
    endpoint: str
    task: Literal["auto", "boxes", "classes", "masks"]
    format: Literal[
        "auto",
        "yolo",
        "coco",
        "voc",
        "dota",
        "csv",
        "jsonl",
        "folders",
        "masks",
        "cvat",
        "label-studio",
        "labelme",
        "kili",
        "none",
    ]
    images: Address
    extra_columns: Literal["auto", "confidence", "keypoints", "polygon"]
    labels: str
    tag_separator: str
    masks: str
    unlabelled: str | int


class SplitKeywords(TypedDict, total=False):
    endpoint: str
    task: Literal["auto", "boxes", "classes", "masks"]
    format: Literal[
        "auto",
        "yolo",
        "coco",
        "voc",
        "dota",
        "csv",
        "jsonl",
        "folders",
        "masks",
        "cvat",
        "label-studio",
        "labelme",
        "kili",
        "none",
    ]
    images: Address
    extra_columns: Literal["auto", "confidence", "keypoints", "polygon"]
    labels: str
    tag_separator: str
    masks: str
    unlabelled: str | int
    val: float
    test: float
    group: str
    seed: int


class AuditKeywords(TypedDict, total=False):
    endpoint: str
    task: Literal["auto", "boxes", "classes", "masks"]
    format: Literal[
        "auto",
        "yolo",
        "coco",
        "voc",
        "dota",
        "csv",
        "jsonl",
        "folders",
        "masks",
        "cvat",
        "label-studio",
        "labelme",
        "kili",
        "none",
    ]
    images: Address
    extra_columns: Literal["auto", "confidence", "keypoints", "polygon"]
    labels: str
    tag_separator: str
    masks: str
    unlabelled: str | int
    cache: Address
    effort: Literal["quick", "standard", "thorough"]
    descriptions: Address
    method: Literal["auto", "dual", "anti-curriculum", "teacher-student", "negative"]
    imbalance: Literal["auto", "none", "weights", "undersample", "augment"]
    regularizer: Literal["none", "ncut", "crf", "kernel-cut"]
    folds: int
    seed: int
    backbone: Address
    tune_blocks: int | Literal["auto"]
    detector: Address
    epochs: int
    image_size: int
    score: Literal["tide", "map"]
    average: Literal["classes", "objects"]
    threshold: float
    fail_above: float
    group: str
    predictions: Address
    keep_models: bool
    decisions: Address | Sequence[Address]


class MendKeywords(TypedDict, total=False):
    endpoint: str
    task: Literal["auto", "boxes", "classes", "masks"]
    format: Literal[
        "auto",
        "yolo",
        "coco",
        "voc",
        "dota",
        "csv",
        "jsonl",
        "folders",
        "masks",
        "cvat",
        "label-studio",
        "labelme",
        "kili",
        "none",
    ]
    images: Address
    extra_columns: Literal["auto", "confidence", "keypoints", "polygon"]
    labels: str
    tag_separator: str
    masks: str
    unlabelled: str | int
    cache: Address
    effort: Literal["quick", "standard", "thorough"]
    descriptions: Address
    method: Literal["auto", "dual", "anti-curriculum", "teacher-student", "negative"]
    imbalance: Literal["auto", "none", "weights", "undersample", "augment"]
    regularizer: Literal["none", "ncut", "crf", "kernel-cut"]
    folds: int
    seed: int
    backbone: Address
    tune_blocks: int | Literal["auto"]
    detector: Address
    epochs: int
    image_size: int
    score: Literal["tide", "map"]
    average: Literal["classes", "objects"]
    threshold: float
    fail_above: float
    group: str
    predictions: Address
    keep_models: bool
    decisions: Address | Sequence[Address]
    confidence: float
    held_out: Literal["keep", "mend", "none"]


class SelectKeywords(TypedDict, total=False):
    endpoint: str
    task: Literal["auto", "boxes", "classes", "masks"]
    format: Literal[
        "auto",
        "yolo",
        "coco",
        "voc",
        "dota",
        "csv",
        "jsonl",
        "folders",
        "masks",
        "cvat",
        "label-studio",
        "labelme",
        "kili",
        "none",
    ]
    images: Address
    extra_columns: Literal["auto", "confidence", "keypoints", "polygon"]
    labels: str
    tag_separator: str
    masks: str
    unlabelled: str | int
    cache: Address
    effort: Literal["quick", "standard", "thorough"]
    descriptions: Address
    method: Literal["auto", "dual", "anti-curriculum", "teacher-student", "negative"]
    imbalance: Literal["auto", "none", "weights", "undersample", "augment"]
    regularizer: Literal["none", "ncut", "crf", "kernel-cut"]
    folds: int
    seed: int
    backbone: Address
    tune_blocks: int | Literal["auto"]
    detector: Address
    epochs: int
    image_size: int
    strategy: Literal["auto", "loss", "margin", "random"]
    max_error: float
    bound_confidence: float
    random_share: float
    start_from: Address


class PredictKeywords(TypedDict, total=False):
    endpoint: str
    min_confidence: float
    cache: Address


class LoadModelKeywords(TypedDict, total=False):
    endpoint: str
    min_confidence: float


class ExportModelKeywords(TypedDict, total=False):
    endpoint: str


class ReviewKeywords(TypedDict, total=False):
    endpoint: str
    data: Address
    host: str
    port: int


class ApplyKeywords(TypedDict, total=False):
    endpoint: str
    task: Literal["auto", "boxes", "classes", "masks"]
    format: Literal[
        "auto",
        "yolo",
        "coco",
        "voc",
        "dota",
        "csv",
        "jsonl",
        "folders",
        "masks",
        "cvat",
        "label-studio",
        "labelme",
        "kili",
        "none",
    ]
    images: Address
    extra_columns: Literal["auto", "confidence", "keypoints", "polygon"]
    labels: str
    tag_separator: str
    masks: str
    unlabelled: str | int
    cache: Address
    decisions: Address | Sequence[Address]
    from_: Address


class ExportKeywords(TypedDict, total=False):
    endpoint: str
    top: int
    data: Address
    url_prefix: str


class PushKiliKeywords(TypedDict, total=False):
    endpoint: str
    top: int
    url: str
    dry_run: bool
    add_to_review: bool


class CacheKeywords(TypedDict, total=False):
    endpoint: str
    cache: Address
    keep_days: float | None
    keep_gb: float | None
