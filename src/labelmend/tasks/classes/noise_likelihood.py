"""Fit the label noise, and a calibration of the classifier, by maximum likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, softmax

from labelmend.tasks.label_noise import Floats, Indices, InstanceNoise

PRIOR_RATE = 0.05
PRIOR_LABELS = 4
"""The prior rate is worth few labels. The evidence is faint, so a firm prior would decide."""
PRIOR_SCALE = 1.3
"""Penalised regressions are underconfident, so their logits are expected to need this factor."""
SCALE_PENALTY, DEPENDENCE_PENALTY, BIAS_PENALTY, PATTERN_PENALTY = 6.0, 20.0, 4.0, 5.0
"""The precisions of Gaussian priors. The pattern is a term in the log-odds of each mistake."""
FEW_CLASSES = 25
"""Past this many classes, the flat fit raises the pattern's penalty in step with their number.

Otherwise the pattern learns single labels by heart, and the error probabilities come out too high.
"""
MAX_PATTERN_CLASSES = 200
"""With more classes than this, the pattern holds only habits."""
MAX_FITTED_DEPENDENCE = 0.3
"""The likelihood alone may set it only this high. Beyond, it blames the classifier's errors on
the labels, and the error probabilities come out too high."""
FIRST_RATE_LOGIT = -2
HABIT_PENALTY = 0.05
"""The pattern's prior expects no mistake to be far more common than others. A habit is exempt."""


@dataclass(frozen=True)
class NoiseModel:
    """The noise, and the `scale` and `bias` that calibrate the classifier's logits."""

    noise: InstanceNoise
    scale: float
    bias: Floats
    difficulty_of: Callable[[Floats], Floats] | None = None
    """Gives the noise's `difficulty` from the hardness of the images."""

    def probabilities(self, logits: Floats) -> Floats:
        """Return the probability of each true class before the label is seen."""
        return np.asarray(softmax(self.scale * logits + self.bias, 1))

    def joint(self, logits: Floats, given: Indices, hardness: Floats) -> Floats:
        """Return [images, classes]: the probability of each true class and the given label."""
        difficulty = self.difficulty_of(hardness) if self.difficulty_of else None
        return replace(self.noise, difficulty=difficulty).joint(self.probabilities(logits), given)


def maximise_likelihood(
    logits: Floats,
    given: Indices,
    flat_with_dependence: float | None = None,
    habits: NDArray[np.bool_] | None = None,
) -> NoiseModel:
    """Fit the noise, and a scale and a bias for the logits, to the given labels.

    Args:
        logits: [images, classes], each row from a classifier that did not train on that image.
        given: The label of each image.
        flat_with_dependence: If given, the dependence is fixed to it, and mistakes are equally
            common on all images.
        habits: Marks the mistakes [true, given] that may be far more common than the rest.
    """
    classes = logits.shape[1]
    is_habit = np.zeros(classes**2, bool) if habits is None else habits.ravel()
    pattern_cells = np.flatnonzero(is_habit | (classes <= MAX_PATTERN_CLASSES))
    # The parameters are the rate's logit, the scale, the dependence, the bias and the pattern.
    sizes = [1, 1, 1, classes, len(pattern_cells)]
    dependences, difficulty, pattern_penalty = (0.0, MAX_FITTED_DEPENDENCE), None, PATTERN_PENALTY
    if flat_with_dependence is not None:
        dependences, difficulty = (flat_with_dependence,) * 2, np.ones(len(given))
        pattern_penalty *= max(1, classes / FEW_CLASSES)
    penalties = [0, SCALE_PENALTY, DEPENDENCE_PENALTY, BIAS_PENALTY, pattern_penalty]
    penalties_by_parameter = np.repeat(penalties, sizes)
    centres = np.repeat([0, PRIOR_SCALE, 0, 0, 0], sizes)
    # The first three bear on every label, so the optimiser must move them in smaller units.
    units = np.repeat([0.3, 0.1, 0.03, 1, 1], sizes)
    bounds = np.repeat([(-9, 9), (0.02, 5), dependences, (-9, 9), (-9, 9)], sizes, 0)
    start = np.repeat([FIRST_RATE_LOGIT, PRIOR_SCALE, dependences[0], 0, 0], sizes)
    # A habit starts at even odds, since the likelihood has another maximum at no noise.
    exempt = 3 + classes + np.flatnonzero(is_habit[pattern_cells])
    start[exempt] = np.log(classes - 1) - FIRST_RATE_LOGIT
    penalties_by_parameter[exempt], bounds[exempt, 1] = HABIT_PENALTY, np.inf

    def model_of(parameters: Floats) -> NoiseModel:
        (rate_logit, scale, dependence), bias, pattern = np.split(parameters, [3, 3 + classes])
        odds = InstanceNoise.uniform(expit(rate_logit), classes).odds
        odds.flat[pattern_cells] *= np.exp(pattern)
        noise = InstanceNoise(odds, dependence, difficulty)
        return NoiseModel(noise, float(scale), bias)

    def loss_and_gradient(in_units: Floats) -> tuple[float, Floats]:
        parameters = in_units * units
        model, rate_logit, offsets = model_of(parameters), parameters[0], parameters - centres
        likelihood = model.noise.log_likelihood(model.probabilities(logits), given)
        log_prior = PRIOR_LABELS * (PRIOR_RATE * rate_logit - np.logaddexp(0, rate_logit))
        log_prior -= penalties_by_parameter @ offsets**2 / 2
        by_rate = likelihood.by_log_odds.sum() + PRIOR_LABELS * (PRIOR_RATE - expit(rate_logit))
        gradient = np.concatenate(
            [
                [by_rate, np.vdot(likelihood.by_logits, logits), likelihood.by_dependence],
                likelihood.by_logits.sum(0),
                likelihood.by_log_odds.ravel()[pattern_cells],
            ]
        )
        gradient -= penalties_by_parameter * offsets
        return -(likelihood.value + log_prior), -gradient * units

    best = minimize(
        loss_and_gradient,
        start / units,
        jac=True,
        bounds=bounds / units[:, None],
        options={"ftol": 1e-6, "maxiter": 100},
    )
    return model_of(best.x * units)
