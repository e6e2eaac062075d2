"""The one model of wrong class labels, for images and for boxes.

An example has a true class z, to which a classifier gives the probability p[z] before any label is
seen. A labeller then writes the label y with a probability that `LabelNoise` states. Bayes' rule
gives the posterior: the probability of each true class once the label is known.

Throughout, `probabilities` is p as [rows, classes], and `given` holds the label of each row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

TINY = 1e-300


@dataclass(frozen=True)
class LabelNoise:
    """A labeller whose mistakes depend on the true class alone."""

    odds: Floats
    """[true, given]: the odds of each wrong label against the right one, and 0 on the diagonal."""

    @classmethod
    def uniform(cls, rate: float, classes: int) -> Self:
        """Return the noise in which this share of the labels name any other class at random."""
        return cls((1 - np.eye(classes)) * rate / (1 - rate) / (classes - 1))

    @classmethod
    def from_matrix(cls, matrix: Floats) -> Self:
        """Return the noise with these probabilities [true, given]."""
        return cls(matrix / matrix.diagonal()[:, None] - np.eye(len(matrix)))

    def matrix(self) -> Floats:
        """Return [true, given]: the probability of each label for each true class."""
        weights = self.odds + np.eye(len(self.odds))
        return np.asarray(weights / weights.sum(1, keepdims=True))

    def joint(self, probabilities: Floats, given: Indices) -> Floats:
        """Return [rows, classes]: the probability of each true class and the given label."""
        return probabilities * self.matrix().T[given] + TINY

    def posterior(self, probabilities: Floats, given: Indices) -> Floats:
        """Return [rows, classes]: the probability of each true class once the label is seen."""
        joint = self.joint(probabilities, given)
        return np.asarray(joint / joint.sum(1, keepdims=True))


@dataclass(frozen=True)
class InstanceNoise(LabelNoise):
    """A labeller whose mistakes favour the classes that an example resembles, as people's do.

    A mistake on the true class z names y in proportion to `odds[z, y] * p[y] ** dependence`. With a
    dependence of 0 and no difficulty, this is `LabelNoise`.
    """

    dependence: float = 0.0
    difficulty: Floats | None = None
    """[rows]: a factor on each example's odds of a mistake.

    Without it, the right label competes with the wrong ones, with the weight `p[z] ** dependence`.
    Mistakes then all but vanish on examples that the classifier is sure of.
    """

    def joint(self, probabilities: Floats, given: Indices) -> Floats:
        return self._joint(probabilities, given, *self._terms(probabilities))

    def log_likelihood(self, probabilities: Floats, given: Indices) -> LogLikelihood:
        """Return the log-likelihood of the given labels, with its gradients.

        They are written out because ranking must run without torch, and finite differences would
        take one more evaluation for each pair of classes.
        """
        resemblance, wrong_weight, error_odds = self._terms(probabilities)
        joint = self._joint(probabilities, given, resemblance, wrong_weight, error_odds)
        label_probabilities = joint.sum(1)
        posterior = joint / label_probabilities[:, None]
        mistakes = without_given(posterior, given)

        # Each gradient is a count under the posterior, less the count that the model expects.
        by_log_error_odds = mistakes - posterior * error_odds / (1 + error_odds)
        by_log_wrong_weight, by_log_resemblance = -mistakes, np.zeros_like(posterior)
        by_log_odds = confusion_counts(mistakes, given).T
        if self.difficulty is None:
            by_log_wrong_weight += by_log_error_odds
            by_log_resemblance -= by_log_error_odds
        else:
            by_log_odds += self.odds * (by_log_error_odds.sum(0) / self.odds.sum(1))[:, None]
        by_wrong_weight = by_log_wrong_weight / wrong_weight
        by_log_odds += self.odds * (by_wrong_weight.T @ resemblance)
        by_log_resemblance += resemblance * (by_wrong_weight @ self.odds)
        by_log_resemblance[np.arange(len(given)), given] += mistakes.sum(1)
        return LogLikelihood(
            value=np.log(label_probabilities).sum(),
            by_logits=posterior - probabilities + self.dependence * by_log_resemblance,
            by_log_odds=by_log_odds,
            by_dependence=(by_log_resemblance * np.log(probabilities + TINY)).sum(),
        )

    def _terms(self, probabilities: Floats) -> tuple[Floats, Floats, Floats]:
        """Return p ** dependence, all wrong labels' summed weight, and the odds of a mistake.

        Each is [rows, classes], where the class is the true one for the last two.
        """
        resemblance = (probabilities + TINY) ** self.dependence
        wrong_weight = resemblance @ self.odds.T
        if self.difficulty is None:
            return resemblance, wrong_weight, wrong_weight / resemblance
        return resemblance, wrong_weight, np.outer(self.difficulty, self.odds.sum(1))

    def _joint(
        self,
        probabilities: Floats,
        given: Indices,
        resemblance: Floats,
        wrong_weight: Floats,
        error_odds: Floats,
    ) -> Floats:
        labels = np.arange(len(given)), given
        label_odds = error_odds / wrong_weight * self.odds.T[given] * resemblance[labels][:, None]
        label_odds[labels] = 1
        return np.asarray(probabilities * label_odds / (1 + error_odds) + TINY)


@dataclass(frozen=True)
class LogLikelihood:
    """The log-likelihood of the given labels, and its gradient by each input."""

    value: float
    by_logits: Floats
    """[rows, classes], for the logits whose softmax is p."""
    by_log_odds: Floats
    by_dependence: float


def without_given(posterior: Floats, given: Indices) -> Floats:
    """Return the posterior with 0 at each given label. A row sums to the error probability."""
    alternatives = posterior.copy()
    alternatives[np.arange(len(given)), given] = 0
    return alternatives


def confusion_counts(posterior: Floats, given: Indices) -> Floats:
    """Return [given, true]: the expected number of rows."""
    classes = posterior.shape[1]
    return np.stack([np.bincount(given, column, classes) for column in posterior.T], 1)


def row_sums(matrix: Floats) -> Floats:
    """Return `matrix.sum(1)`. On short rows, this product is several times as fast."""
    return np.asarray(matrix @ np.ones(matrix.shape[1], matrix.dtype))
