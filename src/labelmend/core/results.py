"""What an audit and a mend conclude, whatever the task."""

from itertools import accumulate
from typing import Self

import numpy as np
from pydantic import BaseModel

from labelmend.core.dataset import Columns, Finding

LIKELY = 0.5
DOUBTFUL = 0.2
"""A suspicion of this probability is worth a person's look."""
WORTH_SHOWING = 0.02
MATRIX_CLASSES = 30
UNSURE = "the fix is not certain enough"
WEAK = "the model is too weak to judge"
Figures = dict[str, float | None]


class Quality(BaseModel):
    """How well held-out predictions agree with the given labels of one class."""

    name: str
    labels: int
    images: int
    judged: bool
    figures: Figures


class Assessment(BaseModel):
    """One image's place in the ranking."""

    image: str
    score: float
    reason: str
    expected_errors: float
    findings: list[Finding]
    """Every suspicion worth showing, worst first, including those below the threshold."""
    judged: bool = True


class NoiseMatrix(BaseModel):
    head: str
    classes: list[str]
    counts: list[list[float]]
    """The expected number of images, by given label and then by true class."""

    @classmethod
    def of(cls, head: str, classes: list[str], counts: Columns) -> Self:
        """Of many classes, only the most confused."""
        confused = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
        kept = np.sort(np.argsort(-confused, kind="stable")[:MATRIX_CLASSES])
        shown = counts[np.ix_(kept, kept)].round(1).tolist()
        return cls(head=head, classes=[classes[label] for label in kept], counts=shown)

    def errors(self) -> float:
        return sum(sum(row) - row[given] for given, row in enumerate(self.counts))


class Verdict(BaseModel):
    """The merged result of all folds."""

    ranking: list[Assessment]
    classes: list[Quality]
    quality: Figures
    too_weak: str = ""
    """Why the model cannot be trusted to judge; empty when it can."""
    threshold: float = LIKELY
    """Above this probability a suspicion is reported as a finding."""
    noise: list[NoiseMatrix] = []
    scales: list[float] = []
    """For each head, what calibrates the model's logits."""
    pseudo_labels: list[Finding] = []
    """For what the ranking leaves out."""

    def likely_errors(self) -> list[Finding]:
        """Worst first."""
        likely = [f for entry in self.ranking for f in entry.findings if f.score > self.threshold]
        return sorted(likely, key=lambda finding: -finding.score)

    def errors_below(self) -> list[float]:
        """The errors expected to remain after reviewing the first 0, 1, 2, ... images."""
        expected = (entry.expected_errors for entry in reversed(self.ranking))
        return list(accumulate(expected, initial=0.0))[::-1]


class Mending(BaseModel):
    changes: list[Finding]
    doubts: list[Finding]
    """What is left for a person, each with the cause in its detail."""

    def for_training(self, threshold: float) -> "Mending":
        """Fainter doubts are mostly of hard examples, which a model needs most."""
        return Mending(changes=self.changes, doubts=[d for d in self.doubts if d.score > threshold])


class Comparison(BaseModel):
    """Two models on one of the user's splits, measured against its labels as they were given."""

    split: str
    images: int
    given: Figures
    mended: Figures
