"""Turn the evidence of all folds into the probability of each kind of box error.

No label is known to be right or wrong, so the models here learn from constructed examples:

- Misplaced and spurious boxes: a mixture model compares the labels with the decoys.
- Wrong classes: a noise model compares the given classes with the predicted ones.
- Missing boxes: `missing_boxes` compares unmatched detections with labelled objects and decoys.
- Duplicates need no model, only the overlap of two labels.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from labelmend.core.dataset import Box, Dataset, Finding, Sample, Xyxy
from labelmend.core.duplicate_boxes import find_repeats
from labelmend.core.geometry import Floats, area
from labelmend.tasks.boxes.evidence import BoxEvidence, Evidence, ObjectEvidence
from labelmend.tasks.boxes.missing_boxes import MissingBoxScorer
from labelmend.tasks.boxes.noisy_ensemble import NoisyEnsemble, fit_noisy_ensemble
from labelmend.tasks.calibration import (
    MIN_EXAMPLES,
    fit_mixture,
    held_out_posterior,
)


class _Fix(NamedTuple):
    """The box that a finding proposes."""

    class_id: int
    xyxy: Xyxy


class BoxErrorScorer:
    """Scores every label and every unmatched detection of a dataset, on one scale for all folds.

    Args:
        dataset: The dataset that is audited.
        evidence: The evidence on each of its samples, in order.
        is_learnable: For each class, whether it has enough images to be learned. Labels of the
            other classes are checked only for duplicates.
        reliability: For each class, a factor from 0 to 1 on the scores that rest on the model.

    Attributes:
        separation: The AUC with which labels are told from decoys. `score_all` sets it, unless
            there are too few of either.
    """

    def __init__(
        self,
        dataset: Dataset,
        evidence: list[Evidence],
        is_learnable: list[bool],
        reliability: Mapping[int, float],
    ) -> None:
        self.dataset, self.is_learnable, self.reliability = dataset, is_learnable, reliability
        self.images = list(zip(dataset.samples, evidence, strict=True))
        self.separation: float | None = None
        self._ensemble: NoisyEnsemble | None = None

    def score_all(self) -> list[Finding]:
        """Return a finding for every possible error, however improbable."""
        # The labels come first, because they fit the noise model that classifies missing objects.
        return [*self._score_labels(), *self._score_missing(), *self._score_duplicates()]

    def _score_labels(self) -> Iterator[Finding]:
        """Yield the most probable error of each label."""
        scored = [
            (sample, box, label)
            for sample, evidence in self.images
            if not evidence.skipped
            for box, label in zip(sample.objects, evidence.labels, strict=True)
            if self.is_learnable[box.label]
        ]
        decoy_features = self._decoy_features_by_kind()
        if not scored or not decoy_features:
            return
        labels = [label for _, _, label in scored]
        label_features = np.array([label.features for label in labels])
        # [labels, 1 + kinds of decoy]. Column 0 is the probability that the box fits its object.
        posterior = held_out_posterior(label_features, list(decoy_features.values()))
        self.separation = _separation(label_features, list(decoy_features.values()))
        wrong_class = self._fit_wrong_class_probabilities(labels, weights=posterior[:, 0])

        for row, (sample, box, label) in enumerate(scored):
            placement = dict(zip(["fits", *decoy_features], posterior[row], strict=True))
            probabilities = _error_probabilities(label, placement, wrong_class[row])
            yield self._label_finding(sample, box, label, probabilities)

    def _decoy_features_by_kind(self) -> dict[str, Floats]:
        """Return [decoys, features] for each kind of error that has enough decoys."""
        decoys = [
            decoy
            for _, evidence in self.images
            for decoy in evidence.decoys
            if self.is_learnable[decoy.query.label]
        ]
        by_kind = {
            kind: np.array([decoy.features for decoy in decoys if decoy.query.role == kind])
            for kind in ("misplaced", "spurious")
        }
        return {kind: rows for kind, rows in by_kind.items() if len(rows) >= MIN_EXAMPLES}

    def _fit_wrong_class_probabilities(self, labels: list[BoxEvidence], weights: Floats) -> Floats:
        """Fit the class-noise model, and return the probability that each class is wrong."""
        if len(self.dataset.classes) < 2:
            return np.zeros(len(labels))
        given_classes = np.array([label.query.label for label in labels])
        # [labels, classifiers, classes]
        log_probabilities = np.array([label.class_log_probabilities for label in labels])
        self._ensemble = fit_noisy_ensemble(log_probabilities, given_classes, weights)
        return self._ensemble.error_probabilities(log_probabilities, given_classes)

    def _label_finding(
        self, sample: Sample, box: Box, label: BoxEvidence, probabilities: dict[str, float]
    ) -> Finding:
        """Return a finding of the most probable kind. Its score is the probability of any error."""
        kind = max(probabilities, key=probabilities.__getitem__)
        class_id, class_probability = box.label, 1.0
        if kind in ("wrong_class", "wrong_class_misplaced"):
            class_id, class_probability = self._most_probable_class(label, excluding=box.label)
        xyxy = label.proposed_xyxy if kind in ("misplaced", "wrong_class_misplaced") else box.xyxy
        # To notice a wrong class, the model need only know one of the two classes well.
        reliability = max(self.reliability[box.label], self.reliability[class_id])
        return self._finding(
            sample,
            kind,
            score=reliability * sum(probabilities.values()),
            certainty=reliability * class_probability * probabilities[kind],
            given=box,
            fix=None if kind == "spurious" else _Fix(class_id, xyxy),
        )

    def _score_missing(self) -> Iterator[Finding]:
        """Yield a `missing` finding for each detection that no label accounts for."""
        labelled = [(sample, evidence) for sample, evidence in self.images if sample.trainable]
        unlabelled = [
            (sample, evidence) for sample, evidence in self.images if not sample.trainable
        ]
        scorer = MissingBoxScorer(
            positives=[one for _, evidence in labelled for one in evidence.labelled_objects],
            negatives=[one for _, evidence in labelled for one in evidence.decoy_detections],
            in_labelled_images=[one for _, e in labelled for one in e.unmatched_detections],
            in_unlabelled_images=[one for _, e in unlabelled for one in e.unmatched_detections],
        )
        if not scorer.has_enough_examples():
            return
        samples = [sample for sample, e in labelled + unlabelled for _ in e.unmatched_detections]
        for sample, candidate, score, probability in zip(
            samples, scorer.candidates, *scorer.scores_and_probabilities(), strict=True
        ):
            class_id, class_probability = self._most_probable_class(candidate)
            if self.is_learnable[class_id]:
                yield self._finding(
                    sample,
                    "missing",
                    score=self.reliability[class_id] * score,
                    certainty=self.reliability[class_id] * class_probability * probability,
                    fix=_Fix(class_id, candidate.xyxy),
                )

    def _score_duplicates(self) -> Iterator[Finding]:
        """Yield a `duplicate` finding for each label that overlaps an earlier one of its class."""
        for sample in self.dataset.samples:
            for repeat in find_repeats(sample.objects):
                yield self._finding(
                    sample, "duplicate", repeat.probability, repeat.certainty, given=repeat.box
                )

    def _most_probable_class(
        self, evidence: BoxEvidence | ObjectEvidence, excluding: int | None = None
    ) -> tuple[int, float]:
        """Return the best class other than `excluding`, and its probability among those others."""
        log_probabilities = np.array(evidence.class_log_probabilities)  # [classifiers, classes]
        if self._ensemble:
            probabilities = self._ensemble.probabilities(log_probabilities[None])[0]
        else:
            probabilities = softmax(log_probabilities.mean(0))
        probabilities = probabilities + 1e-300  # all the other classes may have underflowed to 0
        if excluding is not None:
            probabilities[excluding] = 0
        return int(probabilities.argmax()), float(probabilities.max() / probabilities.sum())

    def _finding(
        self,
        sample: Sample,
        kind: str,
        score: float,
        certainty: float,
        given: Box | None = None,
        fix: _Fix | None = None,
    ) -> Finding:
        class_names = self.dataset.classes
        return Finding(
            image=sample.image,
            kind=kind,
            score=min(1.0, score),
            certainty=min(1.0, certainty),
            file=sample.label_file,
            where=given.where if given else "",
            given_label=class_names[given.label] if given else "",
            given_xyxy=given.xyxy if given else None,
            proposed_label=class_names[fix.class_id] if fix else "",
            proposed_xyxy=fix.xyxy if fix else None,
        )


def _error_probabilities(
    label: BoxEvidence, placement: dict[str, float], wrong_class: float
) -> dict[str, float]:
    """Return the probability of each kind of error of one label. The kinds exclude each other.

    Args:
        label: The evidence on the label.
        placement: The probabilities that its box `fits`, is `misplaced` or is `spurious`. A kind
            with too few decoys is absent.
        wrong_class: The probability that its class is wrong, which is taken to be independent.
    """
    misplaced, spurious = placement.get("misplaced", 0), placement.get("spurious", 0)
    if not area(np.array(label.proposed_xyxy)):  # there is no object to move the box to
        misplaced, spurious = 0, misplaced + spurious
    return {
        "misplaced": misplaced * (1 - wrong_class),
        "spurious": spurious,
        "wrong_class": placement["fits"] * wrong_class,
        "wrong_class_misplaced": misplaced * wrong_class,
    }


def _separation(label_features: Floats, decoy_features: list[Floats]) -> float:
    """Return the AUC with which a mixture model tells labels from decoys.

    It is fitted on the even rows and measured on the odd rows, so that overfitting cannot raise it.
    """
    test_labels = label_features[1::2]
    if not len(test_labels):
        return 0.0
    mixture = fit_mixture(label_features[::2], [rows[::2] for rows in decoy_features])
    test_rows = np.concatenate([test_labels, *(rows[1::2] for rows in decoy_features)])
    is_label = np.arange(len(test_rows)) < len(test_labels)
    return float(roc_auc_score(is_label, mixture.posterior(test_rows)[:, 0]))
