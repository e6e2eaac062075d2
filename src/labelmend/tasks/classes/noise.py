"""From held-out predictions and given labels, the probability of each image's true class.

A labeller who sees class z writes y with a probability in proportion to

    noise[z, y] * p(y | image) ** sway.

With a sway of 0 that is a plain noise matrix. Above 0, mistakes favour classes that the image
resembles, as people's do, and are more common on images that are hard.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

Floats = NDArray[np.float64]
PRIOR_NOISE = 0.05
PRIOR_LABELS = 4
"""Few, since labels tell noise from an unsure model only faintly, and a firm prior would decide."""
PRIOR_SCALE = 1.3
"""Penalised regressions are less sure than they could be."""
PENALTIES = {"scale": 6.0, "sway": 20.0, "bias": 4.0, "pattern": 5.0}
MAX_SWAY = 0.5
PATTERN_CLASSES = 200
"""With more classes than this, the noise is taken to be even but for the sway."""


@dataclass(frozen=True)
class Judgement:
    prior: Floats
    posterior: Floats
    """[images, classes], before and after seeing the given label."""
    label_probabilities: Floats
    """Of each given label."""
    scale: float
    """Calibrates the model's logits."""


def fit_noise_model(logits: Floats, given: NDArray[np.int64]) -> Judgement:
    """Everything is fitted to the likelihood of the given labels."""
    classes, rows = logits.shape[1], np.arange(len(given))
    logits, apart = log_softmax(logits, 1).clip(-40), 1 - np.eye(classes)
    patterned = classes**2 * (classes <= PATTERN_CLASSES)
    sizes = [1, 1, classes, patterned]
    centre = np.append(PRIOR_SCALE, np.zeros(sum(sizes) - 1))
    penalty = np.repeat(list(PENALTIES.values()), sizes)
    # The first three bear on every label, and so take far smaller steps than the others.
    step = np.append([0.3, 0.1, 0.03], np.ones(classes + patterned))

    def explain(parameters: Floats) -> tuple[float, Floats, Judgement]:
        rate, scale, sway = parameters[:3]
        bias, pattern = parameters[3 : 3 + classes], parameters[3 + classes :]
        odds = rate - np.log(classes - 1) + (pattern.reshape(classes, -1) if patterned else 0)
        noise, log_prior = np.exp(odds * apart), log_softmax(scale * logits + bias, 1)
        prior, pull = np.exp(log_prior), np.exp(sway * log_prior)
        total = pull @ noise.T
        joint = prior * noise.T[given] * pull[rows, given][:, None] / total + 1e-300
        likelihood = joint.sum(1)
        posterior = joint / likelihood[:, None]

        # The gradient: what was seen, less what the model expects.
        share = posterior / total
        surprise = -(share @ noise) * pull
        surprise[rows, given] += 1
        by_logit = posterior - prior + sway * surprise
        by_odds = (counts(posterior, given).T - noise * (share.T @ pull)) * apart
        by_rate = by_odds.sum() + PRIOR_LABELS * (PRIOR_NOISE - expit(rate))
        by_scalar = [by_rate, (by_logit * logits).sum(), (surprise * log_prior).sum()]
        slope = np.concatenate([by_scalar, by_logit.sum(0), by_odds.ravel()[:patterned]])
        value = np.log(likelihood).sum() + PRIOR_LABELS * (
            PRIOR_NOISE * rate - np.logaddexp(0, rate)
        )
        value -= penalty @ (parameters[1:] - centre) ** 2 / 2
        slope[1:] -= penalty * (parameters[1:] - centre)
        return value, slope, Judgement(prior, posterior, likelihood, float(scale))

    def cost(steps: Floats) -> tuple[float, Floats]:
        value, slope, _ = explain(steps * step)
        return -value, -slope * step

    limits = np.array([(-9, 9), (0.02, 5), (0, MAX_SWAY), *[(-9, 9)] * (classes + patterned)])
    start = np.append(-2, centre) / step
    options = {"ftol": 1e-6, "maxiter": 100}
    best = minimize(cost, start, jac=True, bounds=limits / step[:, None], options=options)
    return explain(best.x * step)[2]


def counts(posterior: Floats, given: NDArray[np.int64]) -> Floats:
    """[given, true]: the expected number of images."""
    classes = posterior.shape[1]
    return np.stack([np.bincount(given, column, classes) for column in posterior.T], 1)
