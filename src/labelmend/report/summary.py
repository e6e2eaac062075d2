"""The figures of a run: `summary.json`, and what the Python API returns."""

import platform
from collections import Counter
from importlib.metadata import version

from pydantic import BaseModel

from labelmend.dataset import Dataset
from labelmend.folds import Folds
from labelmend.settings import Settings
from labelmend.verdict import Quality, Verdict

FORMAT_VERSION = 1
PACKAGES = ("labelmend", "torch", "timm", "numpy", "scipy", "scikit-learn", "pillow")


class Cost(BaseModel):
    seconds: float
    embedded: int


class Counts(BaseModel):
    images: int
    unlabelled_images: int
    labels: int
    groups: int
    images_per_fold: list[int]
    flagged_images: int
    lint: int
    findings: dict[str, int]
    """By kind, lint included."""
    embedded_views: int = 0
    """Views that went through the backbone in this run, for want of stored features."""


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    task: str
    format: str
    too_weak: str
    notes: list[str]
    counts: Counts
    estimated_errors: float
    quality: dict[str, float | None]
    classes: list[Quality]
    settings: Settings
    dataset_digest: str
    versions: dict[str, str]
    seconds: dict[str, float] = {}
    """By step, summed over its folds or shards."""

    def add_costs(self, by_task: dict[str, Cost]) -> None:
        for task, cost in by_task.items():
            step = task.split()[0]
            self.seconds[step] = round(self.seconds.get(step, 0) + cost.seconds, 2)
            self.counts.embedded_views += cost.embedded


def summarise(
    task: str, settings: Settings, dataset: Dataset, folds: Folds, verdict: Verdict
) -> Summary:
    likely = verdict.likely_errors()
    counts = Counts(
        images=len(dataset.samples),
        unlabelled_images=sum(not sample.label_file for sample in dataset.samples),
        labels=sum(len(sample.objects) for sample in dataset.samples),
        groups=folds.groups,
        images_per_fold=[folds.fold.count(fold) for fold in range(settings.folds)],
        flagged_images=len({finding.image for finding in likely}),
        lint=len(dataset.lint),
        findings=Counter(finding.kind for finding in likely + dataset.lint),
    )
    notes = []
    if folds.contiguous:
        notes.append(
            "There are too few groups of images for even folds, so each fold is a run of"
            " consecutive file names. An error repeated across look-alike images may stay hidden."
        )
    if counts.unlabelled_images:
        notes.append(
            f"Images with no label file: {counts.unlabelled_images}. They are ranked, and not"
            " trained on. An empty label file marks an image as background."
        )
    if rare := sum(not quality.judged for quality in verdict.classes if quality.labels):
        notes.append(f"Classes too rare to judge: {rare}.")
    return Summary(
        task=task,
        format=dataset.format,
        too_weak=verdict.too_weak,
        notes=notes,
        counts=counts,
        estimated_errors=round(verdict.errors_below()[0], 1),
        quality=verdict.quality,
        classes=verdict.classes,
        settings=settings,
        dataset_digest=dataset.digest(),
        versions={"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
    )
