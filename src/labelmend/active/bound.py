"""The statistics of auto-labelling: a confidence threshold whose error rate is bounded.

Every image of a pool has a uniformly random key, and those with a key below some `rate` are
labelled by people. They are the calibration set. Each mistake of a model that did not train on
them is therefore seen with probability `rate`, so few mistakes seen mean few mistakes in all.

The test bounds the number of mistakes and compares it with the number of labels delivered. It
does not compare error rates, so it holds for a small pool, and after any images have left the
pool: at worst they were all right, and every mistake is among those that remain.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, expit, log_expit

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
ERRORS_AT_START = 2
LATEST_START = 0.6
"""The first test allows for up to ERRORS_AT_START errors, if this share of the pool suffices."""
PRIOR_LABELS = 8
"""The model's stated confidence counts as much as this many labels in estimating its accuracy."""


def p_value(errors_seen: ArrayLike, delivered: ArrayLike, rate: ArrayLike, limit: float) -> Floats:
    """Return the chance of seeing so few errors if more than `limit` of the delivered are wrong."""
    too_many = np.floor(limit * np.asarray(delivered)).astype(int) + 1
    return np.asarray(bdtr(np.minimum(errors_seen, too_many), too_many, rate))


def can_certify(pool_size: int, rate: float, max_error: float, risk: float) -> bool:
    """Return whether a model that makes no mistake would pass."""
    return pool_size > 0 and bool(p_value(0, pool_size, rate, max_error) <= risk)


def certified_threshold(
    pool_scores: Floats, error_scores: Floats, rate: float, max_error: float, risk: float
) -> float:
    """Return the lowest score from which the pool may be auto-labelled, or infinity for none.

    Thresholds are tested from strict to loose until one fails, so that all the tests together
    carry the risk of one (Learn-then-Test, Angelopoulos et al., 2021).

    Args:
        pool_scores: The model's score for each image that could be auto-labelled.
        error_scores: Its score for each image of the calibration set that it gets wrong.
        rate: The probability with which an image joined the calibration set.
        max_error: The largest share of the auto-labels that may be wrong.
        risk: The probability with which that share may be exceeded.
    """
    thresholds = np.unique(pool_scores)[::-1]
    delivered = _at_or_above(pool_scores, thresholds)
    passed = p_value(_at_or_above(error_scores, thresholds), delivered, rate, max_error) <= risk

    # A first test that one unlucky error could fail would lose all the looser ones too, so the
    # sequence starts as late as it can afford. The start does not depend on the errors.
    start = len(thresholds)
    for errors in range(ERRORS_AT_START + 1):
        passable = np.flatnonzero(p_value(errors, delivered, rate, max_error) <= risk)
        if len(passable) and (
            errors == 0 or delivered[passable[0]] <= LATEST_START * len(pool_scores)
        ):
            start = int(passable[0])
    passes = int(np.logical_and.accumulate(passed[start:]).sum())
    return float(thresholds[start + passes - 1]) if passes else math.inf


def more_needed(
    pool_size: int, errors: int, rate: float, max_error: float, risk: float, share: float = 1
) -> int | None:
    """Return about how many more random labels could pass a test, if none of them is an error.

    The test is of a threshold that `share` of the pool and `errors` known errors lie above. The
    result is None if the pool would be used up first.
    """
    further = np.arange(1, pool_size)
    rates = rate + (1 - rate) * further / max(1, pool_size)
    enough = p_value(errors, share * (pool_size - further), rates, max_error) <= risk
    return int(further[enough][0]) if enough.any() else None


def _at_or_above(scores: Floats, thresholds: Floats) -> NDArray[np.intp]:
    return len(scores) - np.searchsorted(np.sort(scores), thresholds)


def estimated_accuracy(
    pool_confidence: Floats, confidence: Floats, correct: Flags, weights: Floats
) -> float:
    """Estimate the accuracy on the pool, by Platt scaling of the model's confidence.

    The last three arguments describe labelled images that the model did not train on. With few of
    them, a Gaussian prior keeps the curve near the confidence that the model states.
    """
    from scipy.optimize import minimize

    def design_matrix(probabilities: Floats) -> Floats:
        log_odds = np.log(probabilities + 1e-4) - np.log(1 - probabilities + 1e-4)
        return np.stack([np.ones_like(log_odds), log_odds], 1)

    signed = design_matrix(confidence) * np.where(correct, 1, -1)[:, None]
    identity = np.array([0.0, 1.0])

    def loss(curve: Floats) -> float:
        penalty = PRIOR_LABELS / 8 * np.square(curve - identity).sum()
        return float(penalty - weights @ log_expit(signed @ curve))

    return float(expit(design_matrix(pool_confidence) @ minimize(loss, identity).x).mean())
