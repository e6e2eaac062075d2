"""Estimate which of the detections that match no label are real objects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from labelmend.core.geometry import Floats
from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.tasks.boxes.evidence import ObjectEvidence
from labelmend.tasks.calibration import MIN_EXAMPLES, fit_mixture, held_out_posterior

UNLABELLED_IMAGE_PRIOR = np.array([0.5, 0.5])
"""Where labels are absent or unreadable, a detection is as likely to be real as not."""


@dataclass(frozen=True)
class MissingBoxScorer:
    """Scores the unmatched detections of a dataset against examples of real and false ones."""

    positives: list[ObjectEvidence]
    """Labelled objects, measured as if their labels were missing."""
    negatives: list[ObjectEvidence]
    """Decoys, measured as if they had been detected."""
    in_labelled_images: list[ObjectEvidence]
    """Unmatched detections that are mostly false. The fraction of real ones is estimated."""
    in_unlabelled_images: list[ObjectEvidence]
    """Detections in images whose labels are absent or unreadable."""

    @property
    def candidates(self) -> list[ObjectEvidence]:
        """All the detections to score."""
        return self.in_labelled_images + self.in_unlabelled_images

    def has_enough_examples(self) -> bool:
        mostly_false = len(self.negatives) + len(self.in_labelled_images)
        return min(len(self.positives), mostly_false) >= MIN_EXAMPLES

    def scores_and_probabilities(self) -> tuple[Floats, Floats]:
        """Return each candidate's ranking score, and its probability of being a real object."""
        probabilities = np.maximum(
            self._mixture_probabilities(lambda one: one.appearance + one.prominence),
            self._clear_object_probabilities(),
        )
        # People overlook small and secondary objects, which are less prominent than labelled ones.
        # Appearance alone moves those up the ranking. It is too little evidence to report them,
        # so its score never exceeds LIKELY.
        by_appearance = self._mixture_probabilities(lambda one: one.appearance)
        return np.maximum(probabilities, by_appearance * DEFAULT_THRESHOLD), probabilities

    def _mixture_probabilities(self, features: Callable[[ObjectEvidence], list[float]]) -> Floats:
        """Return the probability that each candidate is real, by a mixture on these features."""
        feature_count = len(features(self.positives[0]))

        def matrix(objects: list[ObjectEvidence]) -> Floats:
            return np.reshape([features(one) for one in objects], (-1, feature_count))

        observed = matrix(self.in_labelled_images)
        errors, ordinary = [matrix(self.positives)], matrix(self.negatives)
        rows_per_label = len(self.in_labelled_images) / len(self.positives)
        in_labelled = held_out_posterior(observed, errors, ordinary, rows_per_label)
        mixture = fit_mixture(observed, errors, ordinary, rows_per_label)
        in_unlabelled = mixture.posterior(matrix(self.in_unlabelled_images), UNLABELLED_IMAGE_PRIOR)
        return np.vstack([in_labelled, in_unlabelled])[:, 1]

    def _clear_object_probabilities(self) -> Floats:
        """Return a score above LIKELY for each candidate that is clearly an object, and else 0.

        Where annotators skipped many objects, the mixture learns that such detections are normal.
        This rule reports them anyway, if they overlap no label and are more confident than about
        a quarter of the labelled objects.
        """
        candidates = self.candidates
        labelled_confidences = np.sort([one.confidence for one in self.positives])
        ranks = np.searchsorted(labelled_confidences, [one.confidence for one in candidates])
        quantiles = ranks / len(labelled_confidences)
        is_object = expit([one.objectness for one in candidates])
        overlaps = np.array([max(c.inside_other_box, c.contains_other_box) for c in candidates])
        scores = np.sqrt(quantiles) * is_object * (1 - overlaps)
        return np.asarray(np.where(scores > DEFAULT_THRESHOLD, scores, 0))
