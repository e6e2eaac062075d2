"""The one model of wrong class labels, for images and for boxes.

An example has a true class z, to which a classifier gives the probability p[z] before any label is
seen. A labeller then writes the label y with a probability that `LabelNoise` states. Bayes' rule
gives the posterior: the probability of each true class once the label is known.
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
    """How a labeller errs."""

    matrix: Floats
    """[true, given]: the probability of each label for each true class."""

    @classmethod
    def uniform(cls, rate: float, classes: int) -> Self:
        """Return the noise in which this share of labels name any other class at random."""
        matrix = np.full((classes, classes), rate / (classes - 1))
        np.fill_diagonal(matrix, 1 - rate)
        return cls(matrix)

    def joint(self, probabilities: Floats, given: Indices) -> Floats:
        """Return [rows, classes]: the probability of each true class and the given label."""
        return probabilities * self.matrix.T[given] + TINY

    def posterior(self, probabilities: Floats, given: Indices) -> Floats:
        """Return [rows, classes]: the probability of each true class once the label is seen."""
        joint = self.joint(probabilities, given)
        return np.asarray(joint / joint.sum(1, keepdims=True))


def confusion_counts(posterior: Floats, given: Indices) -> Floats:
    """Return [given, true]: the expected number of rows."""
    classes = posterior.shape[1]
    return np.stack([np.bincount(given, column, classes) for column in posterior.T], 1)
