"""Estimate which of the detections that match no label are real objects."""

from dataclasses import dataclass

import numpy as np

from labelmend.core.geometry import Floats
from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.tasks.boxes.evidence import ObjectEvidence
from labelmend.tasks.boxes.overlooked import overlooked_probabilities
from labelmend.tasks.boxes.skill import Skill
from labelmend.tasks.calibration import MIN_EXAMPLES, fit_mixture, held_out_posterior

UNLABELLED_IMAGE_PRIOR = np.array([0.5, 0.5])
"""Where labels are absent or unreadable, a detection is as likely to be real as not."""
CLARITY_WEIGHTS = (1, 0.2, 0.2, 0.2, 0.5)
"""The weight of each of the terms in `ObjectEvidence.clarity`."""


@dataclass(frozen=True)
class MissingBoxScorer:
    """Scores the unmatched detections of a dataset against examples of real and false ones."""

    skill: Skill
    positives: list[ObjectEvidence]
    """Labelled objects, measured as if their labels were missing."""
    negatives: list[ObjectEvidence]
    """Decoys, measured as if they had been detected."""
    backgrounds: list[ObjectEvidence]
    """Those of the decoys that lie on the background."""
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

    def probabilities(self) -> Floats:
        """Return each candidate's probability of being a real object.

        A box may have been lost by accident, or its object overlooked. Each of the two models sees
        only its own cause, so the higher probability holds.
        """
        probabilities = self._lost_probabilities()
        # A box that was plainly lost must not count as evidence that others were overlooked.
        rows = np.flatnonzero(probabilities[: len(self.in_labelled_images)] <= DEFAULT_THRESHOLD)
        if len(rows) and len(self.backgrounds) >= MIN_EXAMPLES:
            overlooked = self._overlooked_probabilities([self.in_labelled_images[r] for r in rows])
            probabilities[rows] = np.maximum(probabilities[rows], overlooked)
        return probabilities

    def _lost_probabilities(self) -> Floats:
        """Return the probability that each candidate is an object just like the labelled ones."""

        def features(one: ObjectEvidence) -> list[float]:
            return one.features + self.skill.weighted(one.opinion_features, one.class_id)

        def matrix(objects: list[ObjectEvidence]) -> Floats:
            return np.reshape(list(map(features, objects)), (-1, len(features(self.positives[0]))))

        observed = matrix(self.in_labelled_images)
        errors, ordinary = [matrix(self.positives)], matrix(self.negatives)
        rows_per_label = len(self.in_labelled_images) / len(self.positives)
        in_labelled = held_out_posterior(observed, errors, ordinary, rows_per_label)
        mixture = fit_mixture(observed, errors, ordinary, rows_per_label)
        in_unlabelled = mixture.posterior(matrix(self.in_unlabelled_images), UNLABELLED_IMAGE_PRIOR)
        return np.vstack([in_labelled, in_unlabelled])[:, 1]

    def _overlooked_probabilities(self, candidates: list[ObjectEvidence]) -> Floats:
        """Return the probability that each of these candidates was overlooked."""
        objects = self.positives + candidates + self.backgrounds
        labelled, end = len(self.positives), len(objects) - len(self.backgrounds)

        def among_labelled(values: Floats) -> Floats:
            return (values - values[:labelled].mean()) / (values[:labelled].std() + 1e-9)

        terms = np.array([one.clarity for one in objects])
        clarity = among_labelled(CLARITY_WEIGHTS @ np.array(list(map(among_labelled, terms.T))))
        if self.skill.opinion_ap50.any():
            second = among_labelled(np.array([one.opinion_features[0] for one in objects]))
            share = self.skill.opinion_share[[one.class_id for one in objects]]
            clarity = among_labelled((1 - share) * clarity + share * second)
        overlaps = np.array([one.overlap for one in objects])
        return overlooked_probabilities(
            clarity[labelled:end], overlaps[labelled:end], overlaps[:labelled], clarity[end:].mean()
        )
