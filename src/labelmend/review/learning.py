"""Learn from a reviewer's answers which of the other images are wrong. No fold is trained again.

Three small regressions correct the audit's probabilities: whether a finding's fix is accepted,
whether an image has any error, and how many errors it has if so. With no answers they change
nothing. The constants are the prior deviations of their weights, in logits.
"""

import math
import posixpath
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.geometry import Floats
from labelmend.core.results import ImageScore
from labelmend.review.decisions import SpotCheck
from labelmend.review.regression import Features, SparseRegression

MIN_ANSWERS = 5
"""The model is fitted from this many answers on, and again after as many more."""
LEAST_PROBABILITY = 1e-4
INTERCEPT = 1.5
SLOPE = 0.3
LEAST_SLOPE = 0.2
"""Answers may flatten the audit's scores to this share of their slope, but never reverse them."""
KIND = 1.0
CLASS = 0.5
CLASS_PAIR = 0.7
CLASS_IN_IMAGE = 1.0
ORIGIN = 0.4
"""A folder or a group, since one annotator or one source tends to make the same mistake again."""
AMOUNT = 0.4
"""The logarithm of the number of labels, and that of the errors expected beside the first."""
BOUNDS: Features = {"slope": (LEAST_SLOPE - 1) / SLOPE}


@dataclass
class Answer:
    """What reviewers have said about one image."""

    errors: int | None
    """The number of its labels that are wrong or missing, or None if only fixes were judged."""
    accepted: dict[int, bool] = field(default_factory=dict)
    """Whether the fix was right, by the position of each finding that was judged."""
    spot_check: SpotCheck | None = None


@dataclass(frozen=True)
class Estimates:
    """What is believed about every image and finding after some answers."""

    wrong: Floats
    """The probability that an image has an error."""
    errors: Floats
    """The number of errors that it is expected to have."""
    findings: Floats
    """The probability of each finding, in the order of the images and then of their findings."""


def _logit(probabilities: Floats | list[float]) -> Floats:
    return np.asarray(logit(np.clip(probabilities, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)))


class ErrorModel:
    """Recalibrates a ranking from answers about some of its images.

    Args:
        entries: The ranking. An answer names its image by its position here.
        dataset: The dataset that was ranked.
    """

    def __init__(self, entries: list[ImageScore], dataset: Dataset) -> None:
        samples = {sample.image: sample for sample in dataset.samples}
        findings = [finding for entry in entries for finding in entry.findings]
        counts = np.array([len(entry.findings) for entry in entries], int)
        self.first_finding = np.cumsum(counts) - counts
        self.has_findings = counts > 0
        self.image_logits = _logit([entry.score for entry in entries])
        self.finding_logits = _logit([finding.score for finding in findings])
        self.counts_errors = dataset.task == "boxes" or len(dataset.heads) > 1
        self.of_findings = SparseRegression(
            (
                _score_features(value) | _finding_features(finding)
                for finding, value in zip(findings, self.finding_logits.tolist(), strict=True)
            ),
            BOUNDS,
        )
        self.of_images = SparseRegression(
            (
                _score_features(value) | _image_features(entry, samples[entry.image], dataset)
                for entry, value in zip(entries, self.image_logits.tolist(), strict=True)
            ),
            BOUNDS,
        )

    def estimate(self, answers: Mapping[int, Answer]) -> Estimates:
        """Return the probabilities after these answers."""
        finding_logits = self._finding_logits(answers)
        counted = {row: one.errors for row, one in answers.items() if one.errors is not None}
        rows, errors = np.array(list(counted), int), np.array(list(counted.values()), float)
        logits = self.image_logits.copy()
        if len(counted) < len(answers):  # Answers about single fixes tell only of findings.
            logits[self.has_findings] += self._best(finding_logits) - self._best(
                self.finding_logits
            )
        logits += self.of_images.corrections("logistic", rows, errors.clip(max=1), logits[rows])
        wrong, per_wrong_image = expit(logits), np.ones(len(logits))
        if self.counts_errors and (errors > 1).any():
            further = errors[errors > 0] - 1
            offset = math.log(further.mean())
            offsets = np.full(len(further), offset)
            log_further = self.of_images.corrections("poisson", rows[errors > 0], further, offsets)
            per_wrong_image += np.exp(offset + log_further).clip(max=further.max())
        return Estimates(wrong, wrong * per_wrong_image, expit(finding_logits))

    def _finding_logits(self, answers: Mapping[int, Answer]) -> Floats:
        judged = {
            self.first_finding[row] + position: is_right
            for row, answer in answers.items()
            for position, is_right in answer.accepted.items()
        }
        rows, outcomes = np.array(list(judged), int), np.array(list(judged.values()), float)
        offsets = self.finding_logits[rows]
        return self.finding_logits + self.of_findings.corrections(
            "logistic", rows, outcomes, offsets
        )

    def _best(self, of_findings: Floats) -> Floats:
        """Return the highest value among the findings of each image that has any."""
        return np.maximum.reduceat(of_findings, self.first_finding[self.has_findings])


def _score_features(score_logit: float) -> dict[Hashable, float]:
    return {"intercept": INTERCEPT, "slope": SLOPE * score_logit}


def _finding_features(finding: Finding) -> dict[Hashable, float]:
    head, given, proposed = finding.head, finding.given_label, finding.proposed_label
    return {
        ("kind", head, finding.kind): KIND,
        ("given", head, given): CLASS,
        ("proposed", head, proposed): CLASS,
        ("pair", head, given, proposed, finding.kind): CLASS_PAIR,
    }


def _image_features(entry: ImageScore, sample: Sample, dataset: Dataset) -> dict[Hashable, float]:
    features = _finding_features(entry.findings[0]) if entry.findings else {}
    class_ids = sample.class_ids
    features |= {("class", one): CLASS_IN_IMAGE / math.sqrt(len(class_ids)) for one in class_ids}
    features["folder", posixpath.dirname(sample.image)] = ORIGIN
    if sample.group:
        features["group", sample.group] = ORIGIN
    if dataset.task != "classes":
        features["labels"] = AMOUNT * math.log1p(len(sample.boxes) or len(class_ids))
    features["further"] = AMOUNT * math.log1p(sum(one.score for one in entry.findings[1:]))
    return features
