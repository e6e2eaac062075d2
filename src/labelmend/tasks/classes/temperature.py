"""Calibrate a classifier's confidence on images that have no label."""

import numpy as np
from scipy.special import softmax

from labelmend.tasks.label_noise import Floats, Indices

SCALES = np.geomspace(0.05, 3, 48)
NOISE_RATES = np.array([0.001, *np.linspace(0.2, 0.9, 15)])
"""A lower rate of disagreement on confident predictions may be the classifier's own. So it is
not taken for noise, and lowers the scale."""
TOLERANCE = 0.5
"""A scale is plausible within this of the best log-likelihood, which is one standard error."""
MAX_LABELS = 5000


def cautious_scale(logits: Floats, given: Indices) -> float:
    """Return the smallest factor for held-out logits that still explains how often they are right.

    A few labels cannot tell a confident model and wrong labels from an unsure model and right
    ones. The best fit may then be far too confident, so the least confident plausible one is taken.

    Args:
        logits: [labels, classes], each row from a classifier that did not train on that label.
        given: The class of each label, of which any share may have been drawn at random.
    """
    step = 1 + len(given) // MAX_LABELS
    logits, given = logits[::step], given[::step]
    agrees = (logits.argmax(1) == given)[:, None]

    def log_likelihood(scale: float) -> float:
        confidence = softmax(scale * logits, 1).max(1, keepdims=True)
        agreement = (1 - NOISE_RATES) * confidence + NOISE_RATES / logits.shape[1]
        return float(np.log(np.where(agrees, agreement, 1 - agreement)).sum(0).max())

    likelihoods = np.array(list(map(log_likelihood, SCALES)))
    return float(SCALES[np.argmax(likelihoods >= likelihoods.max() - TOLERANCE)])
