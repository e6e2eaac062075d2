"""Calibrate a classifier's confidence on images that have no label."""

import numpy as np
from scipy.special import softmax

from labelmend.tasks.label_noise import Floats, Indices

SCALES = np.geomspace(0.05, 3, 64)
TOLERANCE = 0.1
"""A scale is plausible within this of the best log-likelihood: about half a standard error."""
MIN_WRONG_SHARE = 0.001
MAX_LABELS = 5000


def cautious_scale(logits: Floats, given: Indices, wrong_share: float) -> float:
    """Return the smallest factor for held-out logits that explains how often they are right.

    With few labels the best fit may be far too confident, above all if none of them disagrees.

    Args:
        logits: [labels, classes], each row from a classifier that did not train on that label.
        given: The class of each label.
        wrong_share: The share of the labels that are known to be wrong. It is not fitted here,
            because the classifier's own confident errors would pass for wrong labels.
    """
    step, wrong_share = 1 + len(given) // MAX_LABELS, max(wrong_share, MIN_WRONG_SHARE)
    logits, agrees = logits[::step], (logits.argmax(1) == given)[::step]

    def log_likelihood(scale: float) -> float:
        confidence = softmax(scale * logits, 1).max(1)
        by_chance = wrong_share * (1 - confidence) / (logits.shape[1] - 1)
        agreement = (1 - wrong_share) * confidence + by_chance
        return float(np.log(np.where(agrees, agreement, 1 - agreement)).sum())

    likelihoods = np.array(list(map(log_likelihood, SCALES)))
    return float(SCALES[np.argmax(likelihoods >= likelihoods.max() - TOLERANCE)])
