"""Blend several classifiers by how well they predict labels of which some are wrong."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from labelmend.tasks.label_noise import Floats, LabelNoise, confusion_counts

WEIGHT_PRIOR = 3.0
"""The precision of the Gaussian prior that holds the weights near their defaults."""
PRIOR_RATE = 0.05
PRIOR_LABELS = 20
"""The share of wrong labels is expected at PRIOR_RATE, as firmly as if seen in this many labels."""
PRIOR_LABELS_PER_CLASS = 10
"""Each row of the noise matrix is expected to be uniform, as firmly as if seen in this many."""
CONFIDENT_QUANTILE = 0.75
MIN_FIRST_RATE = 0.1
STEPS = 2
EM_STEPS = 3
"""Each step for the weights is followed by this many for the noise and the bias."""
NEWTON_SHARE = 0.8
"""The weights' step lies this far from EM's, which is safe but slow, towards Newton's."""


@dataclass
class Blend:
    """Logits as a weighted sum of the experts' logits, fitted together with the label noise.

    The methods take `expert_logits` as [rows, experts, classes], and `given` as class indices.
    """

    default_weights: Tensor
    weights: Tensor
    bias: Tensor
    noise: LabelNoise

    @classmethod
    def start(cls, weights: Tensor, expert_logits: Tensor, given: Tensor) -> Self:
        """Start from these weights, taking each disagreement with a confident blend for noise."""
        classes = expert_logits.shape[2]
        confidence, predicted = (weights @ expert_logits).softmax(1).max(1)
        disagrees = (predicted != given)[confidence >= confidence.quantile(CONFIDENT_QUANTILE)]
        rate = _smoothed_rate(float(disagrees.sum()), len(disagrees))
        rate = min(max(rate, MIN_FIRST_RATE), 0.95 * (1 - 1 / classes))
        return cls(weights, weights, torch.zeros(classes), LabelNoise.uniform(rate, classes))

    def improve(self, expert_logits: Tensor, given: Tensor) -> Tensor:
        """Take STEPS steps towards the labels' maximum likelihood, and return the posterior."""
        for _ in range(STEPS):
            self._step_weights(expert_logits, given)
            for _ in range(EM_STEPS):
                prior, posterior = self._prior_and_posterior(expert_logits, given)
                counts = confusion_counts(posterior.double().numpy(), given.numpy())
                self.noise = _estimate_noise(counts.T)
                self.bias += ((posterior.sum(0) + 1) / (prior.sum(0) + 1)).log()
        return posterior

    def _prior_and_posterior(self, expert_logits: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """Return the probabilities of the true class, before and after the label is seen."""
        prior = (self.weights @ expert_logits + self.bias).softmax(1)
        posterior = self.noise.posterior(prior.double().numpy(), given.numpy())
        return prior, torch.from_numpy(posterior).float()

    def _step_weights(self, expert_logits: Tensor, given: Tensor) -> None:
        """Take a damped Newton step on the labels' log-likelihood, keeping the weights >= 0.

        The derivatives are moments of the experts' logits, as in any softmax regression. Autograd
        takes about five times as long to find them.
        """
        prior, posterior = self._prior_and_posterior(expert_logits, given)
        prior_mean, prior_covariance = _moments(expert_logits, prior)
        posterior_mean, posterior_covariance = _moments(expert_logits, posterior)
        gradient = posterior_mean - prior_mean
        gradient -= WEIGHT_PRIOR * (self.weights - self.default_weights)
        hessian = prior_covariance - NEWTON_SHARE * posterior_covariance
        if torch.linalg.eigvalsh(hessian)[0] <= 0:
            hessian = prior_covariance
        hessian = hessian + WEIGHT_PRIOR * torch.eye(len(hessian))
        is_free, step = (self.weights > 0) | (gradient > 0), torch.zeros_like(gradient)
        step[is_free] = torch.linalg.solve(hessian[is_free][:, is_free], gradient[is_free])
        self.weights = (self.weights + step / step.abs().max().clamp(min=1)).clamp(min=0)


def _moments(expert_logits: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Return the experts' mean and covariance over the classes, each summed over the rows."""
    weighted = expert_logits * probabilities[:, None]
    means = weighted.sum(2)
    return means.sum(0), (weighted @ expert_logits.mT).sum(0) - means.T @ means


def _smoothed_rate(wrong: float, labels: float) -> float:
    return (wrong + PRIOR_RATE * PRIOR_LABELS) / (labels + PRIOR_LABELS)


def _estimate_noise(counts: Floats) -> LabelNoise:
    """Return uniform noise, moved towards counts [true, given] as far as chance cannot explain."""
    classes, sizes = len(counts), counts.sum(1, keepdims=True)
    rate = _smoothed_rate(float(counts.sum() - counts.trace()), counts.sum())
    uniform = LabelNoise.uniform(rate, classes).matrix()
    chi_square = ((counts - sizes * uniform) ** 2 / (sizes * uniform + 0.5)).sum()
    degrees_of_freedom = classes * (classes - 1)
    real_share = 1 - degrees_of_freedom / max(chi_square, degrees_of_freedom)
    observed = (counts + PRIOR_LABELS_PER_CLASS * uniform) / (sizes + PRIOR_LABELS_PER_CLASS)
    return LabelNoise.from_matrix(uniform + real_share * (observed - uniform))
