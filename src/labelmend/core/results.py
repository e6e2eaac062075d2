"""What an audit and a mend conclude, in one form for all tasks."""

from itertools import accumulate
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from labelmend.core.dataset import Dataset, Finding, FloatArray

DEFAULT_THRESHOLD = 0.5
"""Above this probability, a label is more likely wrong than right."""
MIN_REVIEW_PROBABILITY = 0.2
"""From this probability on, a suspected error that is not fixed is listed for review."""
MIN_SHOWN_PROBABILITY = 0.02
"""Below this probability, a suspected error is not even shown in the report."""
MAX_MATRIX_CLASSES = 30
NOT_CERTAIN = "the fix is not certain enough"
MODEL_TOO_WEAK = "the model is too weak to judge"
Figures = dict[str, float | None]
"""Metrics by name, such as `accuracy`. One that cannot be computed is None."""


class ClassQuality(BaseModel):
    """How well held-out predictions agree with the given labels of one class."""

    name: str
    labels: int
    images: int
    judged: bool
    """Whether the model knows the class well enough to call one of its labels wrong."""
    figures: Figures


class ImageScore(BaseModel):
    """One image's row in the ranking. A higher score is more suspect."""

    image: str
    score: float
    reason: str
    expected_errors: float
    findings: list[Finding]
    """The suspected errors, worst first, including those below the threshold."""
    judged: bool = True
    """Whether any held-out prediction covers the image."""


class NoiseMatrix(BaseModel):
    """How often the labels of one head take each class for each other class."""

    head: str
    classes: list[str]
    counts: list[list[float]]
    """The expected number of images, by given label and then by true class."""

    @classmethod
    def of(cls, head: str, classes: list[str], counts: FloatArray) -> Self:
        """Return the matrix of these counts. Of many classes, it keeps only the most confused."""
        confused = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
        kept = np.sort(np.argsort(-confused, kind="stable")[:MAX_MATRIX_CLASSES])
        shown = counts[np.ix_(kept, kept)].round(1).tolist()
        return cls(head=head, classes=[classes[label] for label in kept], counts=shown)

    def errors(self) -> float:
        """Return the expected number of wrong labels, which is the sum off the diagonal."""
        return sum(sum(row) - row[given] for given, row in enumerate(self.counts))


class AuditResult(BaseModel):
    """The merged result of all folds."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    ranking: list[ImageScore]
    classes: list[ClassQuality]
    quality: Figures
    too_weak: str = ""
    """Why the model cannot be trusted to judge the labels. It is empty if it can."""
    threshold: float = DEFAULT_THRESHOLD
    """Above this probability, a suspected error is reported as a finding."""
    patterns: list[str] = []
    """A sentence for each error that runs through a whole class or group of labels."""
    noise: list[NoiseMatrix] = []
    scales: list[float] = []
    """For each head, the factor that calibrates the model's logits."""
    pseudo_labels: list[Finding] = []
    """The proposed labels of the images that the ranking leaves out."""
    outliers: list[Finding] = []
    """Lint about the images that are foreign to the dataset, the most foreign first."""
    files: dict[str, bytes] = {}
    """Result files that the task has made itself, by name."""

    @classmethod
    def without_labels(cls, dataset: Dataset) -> Self:
        """Return the result for a dataset that has only the names of its classes."""
        classes = [
            ClassQuality(name=name, labels=0, images=0, judged=True, figures={})
            for name in dataset.classes
        ]
        return cls(ranking=[], classes=classes, quality={}, scales=[1] * len(dataset.heads))

    def likely_errors(self) -> list[Finding]:
        """Return the findings above the threshold, worst first."""
        likely = [f for entry in self.ranking for f in entry.findings if f.score > self.threshold]
        return sorted(likely, key=lambda finding: -finding.score)

    def errors_below(self) -> list[float]:
        """Return the errors expected to remain after reviewing the first 0, 1, 2, ... images."""
        expected = (entry.expected_errors for entry in reversed(self.ranking))
        return list(accumulate(expected, initial=0.0))[::-1]


class Mending(BaseModel):
    """What `mend` has decided: the changes to make, and the findings to leave to a person."""

    changes: list[Finding]
    for_review: list[Finding]
    """The detail of each says why its fix was not made."""

    def for_training(self, threshold: float) -> Mending:
        """Return a copy that keeps for review only the findings above the threshold.

        Retraining ignores the labels that are left for review. Those with a low score are mostly
        right but hard, and a model needs hard examples most.
        """
        likely = [finding for finding in self.for_review if finding.score > threshold]
        return Mending(changes=self.changes, for_review=likely)


class Comparison(BaseModel):
    """The metrics of two models on a held-out split, against that split's labels as given."""

    split: str
    images: int
    given: Figures
    """The metrics of the model that trained on the labels as given."""
    mended: Figures
    """The metrics of the model that trained on the mended labels."""
