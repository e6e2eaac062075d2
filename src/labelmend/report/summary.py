"""The summary of `audit` and `mend`."""

from collections import Counter

from pydantic import BaseModel, Field

from labelmend.core.dataset import Dataset
from labelmend.core.errors import LabelmendError
from labelmend.core.results import (
    AuditResult,
    ClassQuality,
    Comparison,
    Figures,
    Mending,
    NoiseMatrix,
)
from labelmend.core.settings import Settings
from labelmend.data.change_kinds import NEW_LABEL_KINDS
from labelmend.data.folds import Folds
from labelmend.data.groups import duplicate_keys, shared_keys
from labelmend.report.base_summary import BaseSummary, CountTable, StepCost
from labelmend.report.data_frames import Rows
from labelmend.report.duplicate_groups import duplicates_sentences
from labelmend.report.error_rates import ErrorRate, difference_sentences, error_rates
from labelmend.report.history import RunDifference
from labelmend.tasks.labels import labels_for

MIN_SCORED_SHARE = 0.5
"""If the model can score a smaller share of the labels, it says too little about the rest."""
METRIC_TITLES = {
    "map50": "mAP50",
    "map50_95": "mAP50\N{EN DASH}95",
    "ap50": "AP50",
    "ap50_95": "AP50\N{EN DASH}95",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "recall": "recall",
    "auc": "AUC",
    "miou": "mIoU",
    "iou": "IoU",
    "outline_iou": "outline IoU",
}
"""The metrics that readers are shown, by their names in `summary.json`."""


class Counts(BaseModel):
    """The size of the dataset, of what was found in it, and of the work that this took."""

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
    """The number of findings of each kind, lint included."""
    duplicate_images: int = 0
    duplicate_groups: int = 0
    """The numbers of images and of groups in `duplicates.csv`."""
    embedded_views: int = 0
    """The views that went through the backbone in this run, because they were not cached."""
    trained_models: int = 0


class MendSummary(BaseModel):
    """What `mend` changed, and how a model trained on the result compares."""

    changes: dict[str, int]
    """The number of changes of each kind."""
    changed_images: int
    pseudo_labelled_images: int
    images_to_review: int
    comparisons: list[Comparison]

    def sentences(self) -> list[str]:
        sentences = [
            f"Images corrected: {self.changed_images}."
            f" Pseudo-labelled: {self.pseudo_labelled_images}."
            f" Left for review: {self.images_to_review}."
        ]
        for comparison in self.comparisons:
            metric = next(iter(comparison.given))
            sentences.append(
                f"On {comparison.split}, {METRIC_TITLES[metric]} is {comparison.given[metric]:.3f}"
                f" trained on the given labels, and {comparison.mended[metric]:.3f} on the mended."
            )
        return sentences

    def metrics(self) -> dict[str, float | None]:
        metrics = self.model_dump(exclude={"changes", "comparisons"})
        for comparison in self.comparisons:
            for name, value in comparison.mended.items():
                metrics[f"{comparison.split}_{name}"] = value
        return metrics


class Summary(BaseSummary):
    """What an audit found and, after `mend`, what was changed."""

    task: str
    format: str
    too_weak: str
    """The reason why the model cannot be trusted. It is empty if the model can."""
    patterns: list[str] = Field(default_factory=list)
    """A sentence for each error that runs through a whole class or group of labels."""
    notes: list[str]
    counts: Counts
    estimated_errors: float
    """The sum of all error probabilities. Lint is not included."""
    wrong_share: float = 0
    """The share of the labels that are malformed, or are expected to be wrong or missing."""
    judged_share: float = 1
    """The share of the labels that the model could score. `wrong_share` is estimated from those."""
    since_last_run: RunDifference | None = None
    quality: Figures
    """How well the held-out predictions agree with the given labels."""
    classes: list[ClassQuality]
    noise: list[NoiseMatrix] = Field(default_factory=list)
    error_rates: list[ErrorRate] = Field(default_factory=list)
    """How often labels are wrong by annotator, by split and by each column of metadata."""
    mended: MendSummary | None = None
    settings: Settings
    dataset_digest: str

    @property
    def gate_failure(self) -> str:
        share, limit = self.wrong_share, self.settings.fail_above
        if limit < 1 and self.too_weak:
            return "the gate cannot pass, because the model is too weak to judge the labels"
        if limit < 1 and self.judged_share < MIN_SCORED_SHARE:
            return (
                "the gate cannot pass, because the model can judge only"
                f" {self.judged_share:.0%} of the labels"
            )
        if share <= limit:
            return ""
        return f"about {share:.2%} of the labels are wrong, which is above the limit of {limit:.2%}"

    def all_notes(self) -> list[str]:
        """Return the patterns of error, the notes, and what has changed since the last run."""
        notes = self.patterns + difference_sentences(self.error_rates) + self.notes
        if not self.since_last_run:
            return notes
        return [*notes, self.since_last_run.describe(self.estimated_errors)]

    def sentences(self) -> list[str]:
        counts, sentences = self.counts, []
        if self.too_weak:
            sentences.append(f"The model is too weak to judge this dataset. {self.too_weak}")
        sentences.append(
            f"{counts.images} images, {counts.labels} labels."
            f" Images flagged: {counts.flagged_images}."
            f" Errors expected in all: {self.estimated_errors}. Lint findings: {counts.lint}."
        )
        if self.too_weak or self.judged_share < MIN_SCORED_SHARE:
            sentences.append(
                "The share of wrong labels cannot be estimated, as too few of them can be judged."
            )
        else:
            sentences.append(f"Estimated share of wrong labels: {self.wrong_share:.1%}.")
        sentences += duplicates_sentences(counts.duplicate_images, counts.duplicate_groups)
        sentences += self.all_notes()
        if self.mended:
            sentences += self.mended.sentences()
        return sentences

    def addresses(self) -> dict[str, str]:
        outputs = {"Dataset": "dataset", "Model": "model"} if self.mended else {}
        outputs["Report"] = "report.html"
        return {title: f"{self.settings.out.rstrip('/')}/{name}" for title, name in outputs.items()}

    def metrics(self) -> dict[str, float | None]:
        metrics = self.quality | self.model_dump(include={"estimated_errors", "wrong_share"})
        metrics |= self.counts.model_dump(include={"images", "labels", "flagged_images", "lint"})
        if self.mended:
            metrics |= self.mended.metrics()
        return {name: round(value, 6) for name, value in metrics.items() if value is not None}

    def count_tables(self) -> list[CountTable]:
        return [CountTable(("kind", "findings"), self.counts.findings)]

    def summary_tables(self) -> dict[str, Rows]:
        return {
            "classes": [c.model_dump(exclude={"figures"}) | c.figures for c in self.classes],
            "noise": [
                {"head": matrix.head, "given_label": given, "true_label": true, "images": images}
                for matrix in self.noise
                for given, row in zip(matrix.classes, matrix.counts, strict=True)
                for true, images in zip(matrix.classes, row, strict=True)
            ],
            "error_rates": [rate.model_dump() for rate in self.error_rates],
        }

    def set_costs(self, costs: dict[str, StepCost]) -> None:
        super().set_costs(costs)
        self.counts.embedded_views = sum(cost.embedded for cost in costs.values())
        self.counts.trained_models = sum(cost.trained for cost in costs.values())


class GateError(LabelmendError):
    """The results are written, but the run does not pass its `fail_above`."""

    exit_status = 3

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary


def summarise(
    task: str, settings: Settings, dataset: Dataset, folds: Folds, result: AuditResult
) -> Summary:
    """Return the summary of an audit. The caller adds the costs and the last run's difference."""
    counts = _count(settings, dataset, folds, result)
    expected_errors = result.errors_below()[0]
    malformed = counts.findings.get("malformed_label", 0)
    scored_share = _scored_share(dataset, result)
    # The labels that the model could not score are taken to be wrong as often as the others.
    wrong_labels = expected_errors / max(scored_share, MIN_SCORED_SHARE) + malformed
    return Summary(
        task=task,
        format=dataset.format,
        too_weak=result.too_weak,
        patterns=result.patterns,
        notes=_notes(dataset, folds, result, counts),
        counts=counts,
        estimated_errors=round(expected_errors, 1),
        wrong_share=min(1, round(wrong_labels / max(1, counts.labels + malformed), 6)),
        judged_share=round(scored_share, 6),
        quality=result.quality,
        classes=result.classes,
        noise=result.noise,
        error_rates=error_rates(dataset, result),
        settings=settings,
        dataset_digest=dataset.digest(),
    )


def _count(settings: Settings, dataset: Dataset, folds: Folds, result: AuditResult) -> Counts:
    likely_errors, samples = result.likely_errors(), dataset.samples
    lint, duplicates = result.outliers + dataset.lint, shared_keys(duplicate_keys(dataset))
    return Counts(
        images=len(samples),
        unlabelled_images=sum(
            not sample.label_file or bool(sample.pending_cells and not sample.labels)
            for sample in samples
        ),
        model_labelled_images=sum(sample.model_labelled for sample in samples),
        labels=sum(map(dataset.count_labels, samples)),
        groups=folds.groups,
        images_per_fold=[folds.fold.count(fold) for fold in range(settings.folds)],
        images_per_split=Counter(sample.split for sample in samples),
        flagged_images=len({finding.image for finding in likely_errors}),
        lint=len(lint),
        findings=Counter(finding.kind for finding in likely_errors + lint),
        duplicate_images=sum(map(len, duplicates)),
        duplicate_groups=len(duplicates),
    )


def _notes(dataset: Dataset, folds: Folds, result: AuditResult, counts: Counts) -> list[str]:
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
            " Errors in those are found less often, because models tend to agree with each other."
        )
    if unscored := sum(not quality.judged for quality in result.classes if quality.labels):
        notes.append(f"Classes too rare or too hard to judge: {unscored}.")
    return notes


def _scored_share(dataset: Dataset, result: AuditResult) -> float:
    """Return the share of labels whose class the model knows and whose image it has seen."""
    of_known_class = sum(quality.labels for quality in result.classes if quality.judged)
    class_share = of_known_class / max(1, sum(quality.labels for quality in result.classes))
    unseen = {entry.image for entry in result.ranking if not entry.judged}
    counts = {sample.image: dataset.count_labels(sample) for sample in dataset.samples}
    return class_share * (1 - sum(counts[image] for image in unseen) / max(1, sum(counts.values())))


def summarise_mending(mending: Mending, comparisons: list[Comparison]) -> MendSummary:
    """Return the part of the summary that only `mend` has."""
    added = {change.image for change in mending.changes if change.kind in NEW_LABEL_KINDS}
    corrected = {change.image for change in mending.changes if change.kind not in NEW_LABEL_KINDS}
    return MendSummary(
        changes=Counter(change.kind for change in mending.changes),
        changed_images=len(corrected),
        pseudo_labelled_images=len(added),
        images_to_review=len({finding.image for finding in mending.for_review}),
        comparisons=comparisons,
    )
