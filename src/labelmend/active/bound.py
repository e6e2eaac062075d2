"""Learn-then-Test: a threshold above which auto-labels keep an error rate, with a guarantee."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, expit

Floats = NDArray[np.float64]
STEPS = 100
PRIOR_LABELS = 8


def least_sample(max_error: float, confidence: float, errors: int = 0) -> int:
    """The fewest accepted images among which this many errors still pass."""
    size = math.ceil(math.log(1 - confidence) / math.log(1 - max_error))
    while bdtr(errors, size, max_error) > 1 - confidence:
        size += 1
    return size


def more_needed(wrong: NDArray[np.bool_], max_error: float, confidence: float) -> int:
    """The fewest further labels that could pass a test. `wrong` has the surest image first."""
    before_error = [*np.flatnonzero(wrong).tolist(), len(wrong)][:3]
    lacking = (least_sample(max_error, confidence, k) - n for k, n in enumerate(before_error))
    return max(1, min(lacking))


def certified_threshold(
    pool: Floats, sample: Floats, wrong: NDArray[np.bool_], max_error: float, confidence: float
) -> float:
    """The lowest certified score, or infinity. `sample` holds the scores of a random sample.

    Thresholds are tested from strict to loose until one fails, so that all the tests together
    are as safe as one. Where they start depends on no label.
    """
    passed = math.inf
    # A first test that one unlucky error could fail would lose all the looser ones too.
    sizes = [least_sample(max_error, confidence, errors) for errors in range(3)]
    start = max(size for size in sizes if size == sizes[0] or size <= len(sample) / 2)
    for threshold in np.quantile(pool, np.linspace(1, 0, STEPS + 1)) if len(pool) else ():
        accepted = sample >= threshold
        if accepted.sum() >= start:
            if bdtr(wrong[accepted].sum(), accepted.sum(), max_error) > 1 - confidence:
                break
            passed = float(threshold)
    return passed


def estimated_accuracy(
    pool: Floats, seen: Floats, right: NDArray[np.bool_], weight: Floats
) -> float:
    """The pool's mean chance of being right, by a logistic curve through held-out confidences."""

    def rows(confidence: Floats) -> Floats:
        odds = np.log(confidence + 1e-4) - np.log(1 - confidence + 1e-4)
        return np.stack([np.ones_like(odds), odds], 1)

    known, as_stated = rows(seen), np.array([0.0, 1.0])
    curve = as_stated.copy()
    for _ in range(25):
        chance = expit(known @ curve)
        slope = known.T @ (weight * (right - chance)) - (curve - as_stated) * PRIOR_LABELS / 4
        bend = (known.T * weight * chance * (1 - chance)) @ known + np.eye(2) * PRIOR_LABELS / 4
        curve += np.linalg.solve(bend, slope).clip(-0.5, 0.5)
    return float(expit(rows(pool) @ curve).mean())
