"""A generalised linear model with Gaussian priors, which corrects a score that it starts from."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array
from scipy.special import expit

from labelmend.core.geometry import Floats

Features = Mapping[Hashable, float]
"""The features of one row. Each value is multiplied by the prior deviation of its weight."""
Rows = NDArray[np.intp]
MAX_LOG_COUNT = 8
MAX_ITERATIONS = 60


class SparseRegression:
    """Logistic or Poisson regression on named features. Every weight has a standard normal prior.

    Args:
        rows: The features of every row, whether its outcome is known yet or not.
        lower_bounds: The least weight of some features.
    """

    def __init__(self, rows: Iterable[Features], lower_bounds: Features | None = None) -> None:
        columns: dict[Hashable, int] = {}
        indices, values, starts = list[int](), list[float](), [0]
        for row in rows:
            indices += (columns.setdefault(name, len(columns)) for name in row)
            values += row.values()
            starts.append(len(indices))
        shape = len(starts) - 1, len(columns)
        self.matrix = csr_array((np.array(values), np.array(indices, int), starts), shape)
        self.lower_bounds = np.array([(lower_bounds or {}).get(name, -np.inf) for name in columns])

    def corrections(
        self, family: Literal["logistic", "poisson"], rows: Rows, outcomes: Floats, offsets: Floats
    ) -> Floats:
        """Return what the most probable weights add to the offset of every row.

        Args:
            family: Whether the outcomes are 0 or 1 and the offsets logits, or counts and logs.
            rows: The rows whose outcome is known.
            outcomes: Those outcomes.
            offsets: The prediction for each of those rows before any correction.
        """
        if not len(rows):
            return np.zeros(self.matrix.shape[0])
        known = self.matrix[rows]
        used = np.unique(known.indices)  # all other weights stay at their prior mean of 0
        known = known[:, used]
        transposed = known.T.tocsr()

        def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
            linear = offsets + known @ weights
            if family == "logistic":
                partition, mean = np.logaddexp(0, linear), expit(linear)
            else:
                partition = mean = np.exp(linear.clip(max=MAX_LOG_COUNT))
            loss = (partition - outcomes * linear).sum() + (weights**2).sum() / 2
            return loss, transposed @ (mean - outcomes) + weights

        fitted = minimize(
            loss_and_gradient,
            np.zeros(len(used)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(self.lower_bounds[used], np.inf),
            options={"maxiter": MAX_ITERATIONS, "ftol": 1e-6},
        )
        weights = np.zeros(self.matrix.shape[1])
        weights[used] = fitted.x
        return np.asarray(self.matrix @ weights)
