"""The noise model of `noise.py` for many classes, in a form that takes a few passes over the rows.

Among many classes, there are too few labels of each pair to learn a matrix of mistakes from. This
form does without that and without a bias. What is left are three numbers: the classifier's scale,
the dependence, and the rate of mistakes on the clearest images.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from labelmend.tasks.classes.arrays import Probabilities
from labelmend.tasks.classes.noise import (
    CLEAR_SHARE,
    DEPENDENCE_SHARE,
    MAX_DEPENDENCE,
    growth_at,
    measure_dependence,
)
from labelmend.tasks.classes.noise_likelihood import PRIOR_LABELS, PRIOR_RATE
from labelmend.tasks.label_noise import TINY, Floats, Indices, row_sums

FITTED_SHARE = 0.6
"""The fit reads this share of the images, the most confident. On the others, a classifier that has
learned to expect the wrong labels explains them better than any noise does. Mistakes with
little dependence cannot be learned, so they are fitted again on all images."""
FITTED_ROWS, DEPENDENCE_ROWS = 2000, 1000
MIN_SCALE, MAX_SCALE = 0.02, 30
MIN_RATE_LOGIT, MIN_SCALED_LOGIT = -9, -60
CELLS_AT_ONCE = 1 << 17
"""Blocks of this size stay in the processor's cache."""
MAX_REPEAT_SHARE = 0.4
"""Above this share, the mistakes on a class are too much alike to do without their matrix."""
MIN_PAIRS = 200


def random_sample(rows: Indices, size: int) -> Indices:
    """Return at most `size` of the rows, in order. The same rows always give the same sample."""
    if len(rows) <= size:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False, shuffle=False))


@dataclass(frozen=True)
class ManyClassNoise:
    """Held-out predictions and their labels. `hardness` is as `noise.hardness_of` gives it."""

    probabilities: Probabilities
    given: Indices
    predicted: Indices
    hardness: Floats

    def has_pattern(self) -> bool:
        """Return whether two disputed labels of one predicted class are often the same label."""
        rows, classes = self._disputed(DEPENDENCE_SHARE), self.probabilities.values.shape[1]
        predicted = self.predicted[rows]
        pairs, repeats = (
            (counts := np.unique_counts(keys).counts) @ (counts - 1)
            for keys in (predicted, predicted * classes + self.given[rows])
        )
        return bool(pairs >= MIN_PAIRS and repeats > MAX_REPEAT_SHARE * pairs)

    def fit(self) -> tuple[Floats, Floats, float]:
        """Return each label's probability, that of its being wrong, and the classifier's scale."""
        scale, dependence, rate_logit = self._parameters(FITTED_SHARE)
        if dependence < MAX_DEPENDENCE / 2:
            scale, dependence, rate_logit = self._parameters(1)
        images, classes = self.probabilities.values.shape
        as_right, as_mistake = np.empty((2, images))
        step = max(1, CELLS_AT_ONCE // classes)
        for rows in (slice(first, first + step) for first in range(0, images, step)):
            as_right[rows], as_mistake[rows] = self._likelihoods(
                self._logits(rows), rows, scale, dependence
            )
        rates = expit(rate_logit + growth_at(dependence) * self.hardness)
        label_probabilities = (1 - rates) * as_right + rates * as_mistake + TINY
        return label_probabilities, rates * as_mistake / label_probabilities, scale

    def _parameters(self, share: float) -> tuple[float, float, float]:
        """Return the scale, the dependence, and the log-odds of a mistake on the clearest image."""
        rows = random_sample(self._disputed(DEPENDENCE_SHARE), DEPENDENCE_ROWS)
        logits = self._logits(rows)
        # The scale is not known yet, so this measures its product with the dependence.
        limit = MIN_SCALED_LOGIT / float(logits.min(initial=-1))
        product = measure_dependence(logits, self.given[rows], limit)
        # No more labels of clear images can be wrong than are disputed.
        disputed = len(self._disputed(CLEAR_SHARE)) + PRIOR_RATE * PRIOR_LABELS
        max_rate = disputed / ((self.hardness < CLEAR_SHARE).sum() + PRIOR_LABELS)
        rate_bounds = MIN_RATE_LOGIT, max(logit(max_rate), MIN_RATE_LOGIT + 1)
        rows = random_sample(np.flatnonzero(self.hardness < share), FITTED_ROWS)
        logits, fits = self._logits(rows), []

        def loss_at_best_rate(log_scale: float) -> float:
            scale = float(np.exp(log_scale))
            dependence = min(MAX_DEPENDENCE, product / scale)
            as_right, as_mistake = self._likelihoods(logits, rows, scale, dependence)
            rise = growth_at(dependence) * self.hardness[rows]

            def loss(rate_logit: float) -> float:
                rates = expit(rate_logit + rise)
                return float(-np.log((1 - rates) * as_right + rates * as_mistake + TINY).sum())

            best = minimize_scalar(loss, bounds=rate_bounds, options={"xatol": 0.02})
            fits.append((best.fun, (scale, dependence, best.x)))
            return float(best.fun)

        scale_bounds = np.log([MIN_SCALE, MAX_SCALE])
        minimize_scalar(loss_at_best_rate, bounds=scale_bounds, options={"xatol": 0.05})
        return min(fits)[1]

    def _disputed(self, share: float) -> Indices:
        """Return the rows among this share of the most confident whose label is not predicted."""
        return np.flatnonzero((self.hardness < share) & (self.predicted != self.given))

    def _logits(self, rows: Indices | slice) -> Floats:
        """Return the rows' logits in float32, with 0 for the predicted class."""
        logits = self.probabilities.logits(rows, np.float32)
        logits -= logits[np.arange(len(logits)), self.predicted[rows], None]
        return logits

    def _likelihoods(
        self, logits: Floats, rows: Indices | slice, scale: float, dependence: float
    ) -> tuple[Floats, Floats]:
        """Return the probability of each given label if it is right, and if it is a mistake.

        As in `InstanceNoise`, a mistake names each other class in proportion to its resemblance.
        Where the true class is not the predicted one, its own small resemblance is not taken out
        of their sum, so that sums over a row are all it takes.
        """
        positions, given, predicted = np.arange(len(logits)), self.given[rows], self.predicted[rows]

        def given_and_rest(factor: float) -> tuple[Floats, Floats]:
            """Return p ** factor for the label, and its sum over all but the predicted class."""
            powers = logits * factor
            if factor * np.log(self.probabilities.floor) < MIN_SCALED_LOGIT:
                powers.clip(MIN_SCALED_LOGIT, out=powers)  # float32 would run out of exponents.
            np.exp(powers, out=powers)
            of_given = powers[positions, given]
            powers[positions, predicted] = 0
            return of_given.astype(float), row_sums(powers).astype(float)

        # Both are relative to the predicted class, which has 1.
        weight, rest_weight = given_and_rest(scale)
        resemblance, rest_resemblance = given_and_rest(scale * dependence)
        differs = given != predicted
        from_predicted = differs / rest_resemblance
        from_rest = (rest_weight - differs * weight).clip(0) / (1 + rest_resemblance)
        total = 1 + rest_weight
        return weight / total, resemblance * (from_predicted + from_rest) / total
