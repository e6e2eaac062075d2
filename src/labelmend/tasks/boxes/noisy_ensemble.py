"""Blend several classifiers of boxes, given that some labels name a random other class."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from labelmend.tasks.calibration import PRIOR_LABELS, PRIOR_RATE
from labelmend.tasks.label_noise import Floats, Indices, LabelNoise, without_given

MAX_WEIGHT = 3


@dataclass(frozen=True)
class NoisyEnsemble:
    """`log_probabilities` are [rows, classifiers, classes], and `probabilities` their blend."""

    weights: Floats
    noise: LabelNoise

    def probabilities(self, log_probabilities: Floats) -> Floats:
        """Return [rows, classes]: the probability of each true class before a label is seen."""
        return np.asarray(softmax(self.weights @ log_probabilities, 1))

    def alternatives(self, probabilities: Floats, given: Indices) -> Floats:
        """Return [rows, classes]: the probability of each true class but the given one."""
        return without_given(self.noise.posterior(probabilities, given), given)


def fit_noisy_ensemble(
    log_probabilities: Floats, given: Indices, row_weights: Floats
) -> NoisyEnsemble:
    """Fit the classifiers' weights and the share of wrong labels to the labels' likelihood.

    Args:
        log_probabilities: [rows, classifiers, classes], from classifiers that did not see the rows.
        given: The label of each row.
        row_weights: How much each row counts.
    """
    _, classifiers, classes = log_probabilities.shape

    def ensemble(parameters: Floats) -> NoisyEnsemble:
        return NoisyEnsemble(parameters[1:], LabelNoise.uniform(expit(parameters[0]), classes))

    def loss(parameters: Floats) -> float:
        candidate, rate = ensemble(parameters), expit(parameters[0])
        joint = candidate.noise.joint(candidate.probabilities(log_probabilities), given)
        log_prior = PRIOR_LABELS * (PRIOR_RATE * np.log(rate) + (1 - PRIOR_RATE) * np.log1p(-rate))
        return float(-row_weights @ np.log(joint.sum(1)) - log_prior)

    start = [logit(PRIOR_RATE), *[1 / classifiers] * classifiers]
    bounds = [(-10, 0), *[(0, MAX_WEIGHT)] * classifiers]
    return ensemble(minimize(loss, start, bounds=bounds).x)
