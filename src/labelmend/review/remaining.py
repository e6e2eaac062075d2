"""An interval for the number of wrong images that a review has not reached.

A spot check is drawn uniformly from the images that are unreviewed at that moment. If `total`
images were wrong at the start, it is wrong with probability `(total - found) / unreviewed`, in
whatever order the others were reviewed and whether or not any model sees its error. A total is
ruled out once the checks were ten times as likely under the forecasts that were made before each.
By Ville's inequality that happens to the true total in at most 10% of reviews, however often the
reviewer looks and whenever they stop.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel
from scipy.special import xlogy

from labelmend.core.geometry import Floats
from labelmend.review.learning import Answer

CONFIDENCE = 0.9


class Remaining(BaseModel):
    """How many of the unreviewed images have a wrong or missing label."""

    low: int
    high: int
    """The number lies from `low` to `high`, with a confidence of 90%."""
    unreviewed: int
    checks: int
    """The number of random checks that the interval comes from."""
    wrong_checks: int

    def sentence(self) -> str:
        """Return the interval in words."""
        if not self.unreviewed:
            return "Every labelled image has been reviewed."
        if not self.checks:
            return "It takes random checks to tell how many wrong images remain."
        return (
            f"Wrong images among the {self.unreviewed} unreviewed: {self.low} to {self.high}, with"
            f" {CONFIDENCE:.0%} confidence. Random checks: {self.checks}, of which wrong:"
            f" {self.wrong_checks}."
        )


def remaining_errors(answers: Iterable[Answer], population: int) -> Remaining:
    """Return the interval, given the answers about whole images in the order they were given.

    A check that was drawn from another population counts as an ordinary answer.
    """
    checks, unreviewed, found = [], population, 0
    for answer in answers:
        is_wrong = bool(answer.errors)
        if answer.spot_check and answer.spot_check.population == population:
            checks.append((is_wrong, found, unreviewed, answer.spot_check.expected))
        unreviewed, found = unreviewed - 1, found + is_wrong
    outcomes, found_before, pool_sizes, forecasts = np.array(checks, float).reshape(-1, 4).T

    def log_likelihood(left: int) -> float:
        return log_probability((found + left - found_before) / pool_sizes)

    def log_probability(shares: Floats) -> float:
        return float((xlogy(outcomes, shares) + xlogy(1 - outcomes, 1 - shares)).sum())

    # The likelihood is concave, so the numbers that are not ruled out lie around its peak.
    least = log_probability(forecasts) + math.log(1 - CONFIDENCE)
    peak = bisect_left(
        range(unreviewed), True, key=lambda n: log_likelihood(n + 1) < log_likelihood(n)
    )
    low = bisect_left(range(peak), True, key=lambda n: log_likelihood(n) >= least)
    above = range(peak + 1, unreviewed + 1)
    high = peak + bisect_left(above, True, key=lambda n: log_likelihood(n) < least)
    return Remaining(
        low=low, high=high, unreviewed=unreviewed, checks=len(checks), wrong_checks=outcomes.sum()
    )
