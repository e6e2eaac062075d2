"""Turn held-out measurements into probabilities of error, with no clean labels to learn from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

Floats = NDArray[np.float64]

PRIOR_RATE = 0.02
PRIOR_WEIGHT = 50
"""Each kind of error is expected at PRIOR_RATE, as firmly as if seen in this many labels."""
MIN_EXAMPLES = 5
PARTS = 5
RIDGE = 1.0
SCALING_RIDGE = 0.003
ANCHORS = 20
"""Rows known to be ordinary are easy ones, so all together they count as only this many."""


@dataclass(frozen=True)
class Mixture:
    """Tells ordinary rows (component 0) from each kind of error (components 1 and up)."""

    mean: Floats
    scale: Floats
    slopes: Floats
    offsets: Floats
    shares: Floats

    def ratios(self, rows: Floats) -> Floats:
        """[rows, kinds of error]: log-likelihood ratios against an ordinary row."""
        return np.asarray((rows - self.mean) / self.scale @ self.slopes + self.offsets)

    def posterior(self, rows: Floats, shares: Floats | None = None) -> Floats:
        """[rows, components]"""
        prior = np.log(self.shares if shares is None else shares)
        return np.asarray(softmax(_with_zero(self.ratios(rows)) + prior, 1))


def auc(positives: Floats, negatives: Floats) -> float:
    """The chance that a positive scores above a negative. A tie counts half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives) + np.searchsorted(ordered, positives, "right")
    return float(below.sum() / 2 / max(1, len(positives) * len(negatives)))


def _with_zero(logits: Floats) -> Floats:
    return np.insert(logits, 0, 0, axis=-1)


def fit_mixture(
    observed: Floats,
    errors: list[Floats],
    ordinary: Floats | None = None,
    rows_per_label: float = 1,
    penalty: float = RIDGE,
) -> Mixture:
    """Explain `observed` as ordinary rows with an unknown share of errors among them.

    `errors` holds known examples of each kind, and `ordinary` rows known to be no error. Each
    kind's log-likelihood ratio is linear in the row. Ratios and shares are fitted together, by
    the likelihood of the pile that each row came from: so an observed row that looks like an error
    raises the share of errors, instead of teaching the model that such rows are ordinary.
    """
    piles = [observed, observed[:0] if ordinary is None else ordinary, *errors]
    rows, kinds = np.concatenate(piles), len(errors)
    mean, scale = rows.mean(0), rows.std(0) + 1e-6
    rows = np.column_stack([(rows - mean) / scale, np.ones(len(rows))])
    pile = np.repeat(range(len(piles)), [len(p) for p in piles])
    weight = np.where(pile == 1, ANCHORS / max(ANCHORS, len(piles[1])), 1.0)
    totals = np.bincount(pile, weight, len(piles))
    prior = np.full(kinds + 1, PRIOR_RATE * PRIOR_WEIGHT)  # imagined rows of each component
    prior[0] = max(1, PRIOR_WEIGHT * rows_per_label - prior[1:].sum())
    ridge = np.append(np.full(len(mean), penalty), 0)[:, None]

    def cost(parameters: Floats) -> tuple[float, Floats]:
        shares, linear = (
            softmax(_with_zero(parameters[:kinds])),
            parameters[kinds:].reshape(-1, kinds),
        )
        make_up = np.vstack([shares, np.eye(kinds + 1)])  # [piles, components]
        ratios = softmax(_with_zero((rows @ linear).clip(-60, 60)), 1)
        own, anywhere = ratios * make_up[pile], ratios * (totals @ make_up)
        value = weight @ np.log(anywhere.sum(1) / own.sum(1))
        value += (ridge * linear**2).sum() / 2 - prior @ np.log(shares)
        # The gradient: each component's count by the model, less its count given the piles.
        own, anywhere = (weight[:, None] * x / x.sum(1, keepdims=True) for x in (own, anywhere))
        excess = anywhere.sum(0) * totals[0] * shares / (totals @ make_up)
        excess -= own[pile == 0].sum(0) + prior
        by_linear = rows.T @ (anywhere - own)[:, 1:] + ridge * linear
        return value, np.append((excess - shares * excess.sum())[1:], by_linear)

    start = np.append(np.log(prior[1:] / prior[0]), np.zeros(rows.shape[1] * kinds))
    bounds = [(-12, 12)] * kinds + [(None, None)] * (len(start) - kinds)
    best = minimize(cost, start, jac=True, bounds=bounds).x
    linear = best[kinds:].reshape(-1, kinds)
    return Mixture(mean, scale, linear[:-1], linear[-1], softmax(_with_zero(best[:kinds])))


def held_out_ratios(
    observed: Floats, errors: list[Floats], ordinary: Floats, rows_per_label: float
) -> list[Floats]:
    """For each pile, each row by a mixture fitted without it, which cannot have learned it."""
    piles = [observed, ordinary, *errors]
    ratios = [np.zeros((len(pile), len(errors))) for pile in piles]
    for part in range(PARTS):
        seen, known, *wrong = (np.delete(pile, np.s_[part::PARTS], 0) for pile in piles)
        mixture = fit_mixture(seen, wrong, known, rows_per_label)
        for own, pile in zip(ratios, piles, strict=True):
            own[part::PARTS] = mixture.ratios(pile[part::PARTS])
    return ratios


def held_out_posterior(
    observed: Floats,
    errors: list[Floats],
    ordinary: Floats | None = None,
    rows_per_label: float = 1,
) -> Floats:
    """[observed, components]

    The penalty that keeps many measurements from overfitting also shrinks the share of errors
    towards none. So a second mixture, fitted freely to the held-out ratios, sets the scale.
    """
    known = observed[:0] if ordinary is None else ordinary
    seen, known, *wrong = held_out_ratios(observed, errors, known, rows_per_label)
    return fit_mixture(seen, wrong, known, rows_per_label, SCALING_RIDGE).posterior(seen)


@dataclass(frozen=True)
class ClassNoise:
    """Blends several classifiers, given that a share of the labels name a random other class."""

    weights: Floats
    rate: float

    def blend(self, log_probabilities: Floats) -> Floats:
        """[rows, classifiers, classes] to [rows, classes]"""
        return np.asarray(softmax(self.weights @ log_probabilities, 1))

    def explanations(
        self, log_probabilities: Floats, given: NDArray[np.int64]
    ) -> tuple[Floats, Floats]:
        """The probability of seeing each given label and its being right; and its being wrong."""
        chances = self.blend(log_probabilities)
        own = chances[np.arange(len(given)), given]
        return (1 - self.rate) * own, self.rate * (1 - own) / (chances.shape[1] - 1)

    def wrong(self, log_probabilities: Floats, given: NDArray[np.int64]) -> Floats:
        right, wrong = self.explanations(log_probabilities, given)
        return np.asarray(wrong / (right + wrong))


def fit_class_noise(
    log_probabilities: Floats, given: NDArray[np.int64], weights: Floats
) -> ClassNoise:
    def noise(parameters: Floats) -> ClassNoise:
        return ClassNoise(parameters[1:], float(expit(parameters[0])))

    def cost(parameters: Floats) -> float:
        candidate = noise(parameters)
        right, wrong = candidate.explanations(log_probabilities, given)
        prior = PRIOR_RATE * np.log(candidate.rate) + (1 - PRIOR_RATE) * np.log1p(-candidate.rate)
        return float(-weights @ np.log(right + wrong) - PRIOR_WEIGHT * prior)

    count = log_probabilities.shape[1]
    start = [logit(PRIOR_RATE), *[1 / count] * count]
    return noise(minimize(cost, start, bounds=[(-10, 0), *[(0, 3)] * count]).x)
