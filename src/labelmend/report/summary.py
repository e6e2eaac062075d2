"""The figures of a run: `summary.json`, and what the Python API returns."""

import platform
from collections import Counter
from importlib.metadata import version
from typing import Self

from pydantic import BaseModel, Field

from labelmend.core.dataset import Answer, Dataset
from labelmend.core.errors import LabelmendError
from labelmend.core.results import Comparison, Figures, Mending, NoiseMatrix, Quality, Verdict
from labelmend.core.settings import PredictSettings, Settings
from labelmend.data.folds import Folds
from labelmend.report.history import Since
from labelmend.tasks.labels import labels_for

FORMAT_VERSION = 1
LEAST_JUDGED_SHARE = 0.5
"""A smaller share of the labels says too little about the rest."""
NEW_LABELS = ("pseudo_label", "background", "completed")
PACKAGES = ("labelmend", "torch", "timm", "numpy", "scipy", "scikit-learn", "pillow")


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {p: version(p) for p in PACKAGES}


class Cost(BaseModel):
    seconds: float
    embedded: int = 0
    trained: int = 0
    bytes_read: int = 0


class Costed(BaseModel):
    format_version: int = FORMAT_VERSION
    versions: dict[str, str] = Field(default_factory=_versions)
    seconds: dict[str, float] = {}
    """By step, summed over its folds or shards."""
    bytes_read: dict[str, int] = {}
    """From the dataset and the cache, by step likewise."""

    def set_costs(self, by_task: dict[str, Cost]) -> None:
        self.seconds, self.bytes_read = {}, {}
        for task, cost in by_task.items():
            step = task.split()[0]
            self.seconds[step] = round(self.seconds.get(step, 0) + cost.seconds, 2)
            self.bytes_read[step] = self.bytes_read.get(step, 0) + cost.bytes_read


class Counts(BaseModel):
    images: int
    unlabelled_images: int
    model_labelled_images: int = 0
    labels: int
    groups: int
    images_per_fold: list[int]
    images_per_split: dict[str, int] = {}
    flagged_images: int
    lint: int
    findings: dict[str, int]
    """By kind, lint included."""
    embedded_views: int = 0
    """Views that went through the backbone in this run, for want of stored features."""
    trained_models: int = 0


class Mended(BaseModel):
    changes: dict[str, int]
    """By kind."""
    changed_images: int
    pseudo_labelled_images: int
    images_to_review: int
    comparisons: list[Comparison]


class Summary(Costed):
    task: str
    format: str
    too_weak: str
    notes: list[str]
    counts: Counts
    estimated_errors: float
    wrong_share: float = 0
    """The share of the labels that are malformed, or are expected to be wrong or missing."""
    judged_share: float = 1
    """The share of the labels that the model could judge. `wrong_share` is estimated from those."""
    since_last_run: Since | None = None
    quality: Figures
    classes: list[Quality]
    noise: list[NoiseMatrix] = []
    mended: Mended | None = None
    settings: Settings
    dataset_digest: str

    @property
    def gate(self) -> str:
        """Say why the run fails its `fail_above`. The text is empty if it passes."""
        share, limit = self.wrong_share, self.settings.fail_above
        if limit < 1 and self.too_weak:
            return "the gate cannot pass, because the model is too weak to judge the labels"
        if limit < 1 and self.judged_share < LEAST_JUDGED_SHARE:
            return (
                "the gate cannot pass, because the model can judge only"
                f" {self.judged_share:.0%} of the labels"
            )
        if share <= limit:
            return ""
        return f"about {share:.2%} of the labels are wrong, which is above the limit of {limit:.2%}"

    def addresses(self) -> dict[str, str]:
        mended = {"Dataset": "dataset", "Model": "model"} if self.mended else {}
        files = mended | {"Report": "report.html"}
        return {name: f"{self.settings.out.rstrip('/')}/{file}" for name, file in files.items()}

    def set_costs(self, by_task: dict[str, Cost]) -> None:
        super().set_costs(by_task)
        self.counts.embedded_views = sum(cost.embedded for cost in by_task.values())
        self.counts.trained_models = sum(cost.trained for cost in by_task.values())


class GateError(LabelmendError):
    """The results are written, and more labels seem wrong than `fail_above` allows."""

    exit_status = 3

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary


class PredictionSummary(Costed):
    images: int
    detections: dict[str, int]
    """By class. For masks, the images that show it."""
    unreadable_images: dict[str, str]
    """Each with the cause."""
    settings: PredictSettings
    dataset_digest: str
    model_digest: str

    @classmethod
    def of(
        cls, settings: PredictSettings, images: Dataset, found: dict[str, Answer], model: str
    ) -> Self:
        labels = labels_for(images)
        counts = Counter(name for one in found.values() for name in labels.predicted_classes(one))
        return cls(
            images=len(images.samples),
            detections={name: counts[name] for name in images.classes},
            unreadable_images={finding.image: finding.detail for finding in images.lint},
            settings=settings,
            dataset_digest=images.digest(),
            model_digest=model,
        )


def summarise(
    task: str, settings: Settings, dataset: Dataset, folds: Folds, verdict: Verdict
) -> Summary:
    likely, samples = verdict.likely_errors(), dataset.samples
    counts = Counts(
        images=len(samples),
        unlabelled_images=sum(
            not sample.label_file or bool(sample.lone and not sample.labels) for sample in samples
        ),
        model_labelled_images=sum(sample.model_labelled for sample in samples),
        labels=sum(map(dataset.count_labels, samples)),
        groups=folds.groups,
        images_per_fold=[folds.fold.count(fold) for fold in range(settings.folds)],
        images_per_split=Counter(sample.split for sample in samples),
        flagged_images=len({finding.image for finding in likely}),
        lint=len(dataset.lint),
        findings=Counter(finding.kind for finding in likely + dataset.lint),
    )
    notes = list(dataset.notes)
    if folds.contiguous:
        notes.append(
            "There are too few groups of images for even folds, so each fold is a run of"
            " consecutive file names. An error repeated across look-alike images may stay hidden."
        )
    if counts.unlabelled_images:
        notes.append(labels_for(dataset).unlabelled_note.format(counts.unlabelled_images))
    if counts.model_labelled_images:
        notes.append(
            f"Images whose labels a model changed or made: {counts.model_labelled_images}."
            " A model is slow to find fault with a model's labels."
        )
    if rare := sum(not quality.judged for quality in verdict.classes if quality.labels):
        notes.append(f"Classes too rare or too hard to judge: {rare}.")
    expected, malformed = verdict.errors_below()[0], counts.findings.get("malformed_label", 0)
    judged_share = _judged_share(dataset, verdict)
    wrong = expected / max(judged_share, LEAST_JUDGED_SHARE) + malformed
    return Summary(
        task=task,
        format=dataset.format,
        too_weak=verdict.too_weak,
        notes=notes,
        counts=counts,
        estimated_errors=round(expected, 1),
        wrong_share=min(1, round(wrong / (counts.labels + malformed), 6)),
        judged_share=round(judged_share, 6),
        quality=verdict.quality,
        classes=verdict.classes,
        noise=verdict.noise,
        settings=settings,
        dataset_digest=dataset.digest(),
    )


def _judged_share(dataset: Dataset, verdict: Verdict) -> float:
    """Return the share of labels whose class the model knows and whose image it has seen."""
    of_known_class = sum(quality.labels for quality in verdict.classes if quality.judged)
    class_share = of_known_class / max(1, sum(quality.labels for quality in verdict.classes))
    unseen = {entry.image for entry in verdict.ranking if not entry.judged}
    counts = {sample.image: dataset.count_labels(sample) for sample in dataset.samples}
    return class_share * (1 - sum(counts[image] for image in unseen) / max(1, sum(counts.values())))


def summarise_mending(mending: Mending, compared: list[Comparison]) -> Mended:
    new = {change.image for change in mending.changes if change.kind in NEW_LABELS}
    corrected = {change.image for change in mending.changes if change.kind not in NEW_LABELS}
    return Mended(
        changes=Counter(change.kind for change in mending.changes),
        changed_images=len(corrected),
        pseudo_labelled_images=len(new),
        images_to_review=len({doubt.image for doubt in mending.doubts}),
        comparisons=compared,
    )
