"""Turn held-out measurements into probabilities of error, with no clean labels to learn from.

A row holds the measurements of one label. Rows come from three kinds of source:

- `observed` rows are the user's labels, of which an unknown share are errors;
- `errors` are planted on purpose, with one array for each kind of error;
- `ordinary` rows are known to be no error.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from labelmend.core.errors import LabelmendError

Floats = NDArray[np.float64]

PRIOR_RATE = 0.02
PRIOR_LABELS = 50
"""Each kind of error is expected at PRIOR_RATE, as firmly as if seen in this many labels."""
MIN_EXAMPLES = 5
"""A kind of error needs this many planted examples to be modelled."""
FOLDS = 5
PENALTY = 1.0
RESCALING_PENALTY = 0.003
ORDINARY_WEIGHT = 20
"""Rows known to be ordinary are easy ones, so all together they count as only this many."""
MAX_LOG_RATIO = 60
MAX_SHARE_LOGIT = 12
OBSERVED, ORDINARY = 0, 1
"""The numbers of the first two sources. Those of the planted errors follow."""


@dataclass(frozen=True)
class Mixture:
    """Tells ordinary rows (component 0) from each kind of error (components 1 and up)."""

    mean: Floats
    scale: Floats
    """These two standardise the measurements."""
    coefficients: Floats
    intercepts: Floats
    shares: Floats
    """The share of each component among the observed rows."""

    def log_ratios(self, rows: Floats) -> Floats:
        """Return [rows, kinds of error]: log-likelihood ratios against an ordinary row."""
        return np.asarray((rows - self.mean) / self.scale @ self.coefficients + self.intercepts)

    def posterior(self, rows: Floats, shares: Floats | None = None) -> Floats:
        """Return [rows, components]: probabilities under the fitted shares, or under these."""
        log_prior = np.log(self.shares if shares is None else shares)
        return _component_softmax(self.log_ratios(rows), log_prior)


def fit_mixture(
    observed: Floats,
    errors: list[Floats],
    ordinary: Floats | None = None,
    rows_per_label: float = 1,
    penalty: float = PENALTY,
) -> Mixture:
    """Explain `observed` as ordinary rows with an unknown share of errors among them.

    Each kind's log-likelihood ratio is linear in the row. Ratios and shares are fitted together,
    to the likelihood of the source that each row came from. So an observed row that looks like an
    error raises the share of errors, instead of teaching the model that such rows are ordinary.

    Args:
        observed: [rows, measurements].
        errors: Planted examples of each kind of error, with the same columns.
        ordinary: Rows known to be no error.
        rows_per_label: How many observed rows there are for each label. It scales the prior.
        penalty: The strength of the L2 penalty on the coefficients.

    Raises:
        LabelmendError: If a measurement is not finite.
    """
    sources = [observed, observed[:0] if ordinary is None else ordinary, *errors]
    rows = np.concatenate(sources)
    if not np.isfinite(rows).all():
        raise LabelmendError("a measurement of the labels is not finite (NaN or infinity)")
    mean, scale = rows.mean(0), rows.std(0) + 1e-6
    loss = _MixtureLoss((rows - mean) / scale, [*map(len, sources)], rows_per_label, penalty)
    start, kinds = loss.start(), len(errors)
    bounds = [(-MAX_SHARE_LOGIT, MAX_SHARE_LOGIT)] * kinds + [(None, None)] * (len(start) - kinds)
    shares, linear = loss.unpack(minimize(loss, start, jac=True, bounds=bounds).x)
    return Mixture(mean, scale, linear[:-1], linear[-1], shares)


def held_out_posterior(
    observed: Floats,
    errors: list[Floats],
    ordinary: Floats | None = None,
    rows_per_label: float = 1,
) -> Floats:
    """Return [observed rows, components]: cross-validated probabilities of each kind of error.

    The arguments are those of `fit_mixture`. Its penalty keeps many measurements from overfitting,
    but it also shrinks the share of errors towards none. So a second mixture, fitted to the
    held-out log-ratios with almost no penalty, sets the scale.
    """
    sources = [observed, observed[:0] if ordinary is None else ordinary, *errors]
    observed_ratios, ordinary_ratios, *error_ratios = _held_out_log_ratios(sources, rows_per_label)
    rescaled = fit_mixture(
        observed_ratios, error_ratios, ordinary_ratios, rows_per_label, RESCALING_PENALTY
    )
    return rescaled.posterior(observed_ratios)


def _held_out_log_ratios(sources: list[Floats], rows_per_label: float) -> list[Floats]:
    """Return the log-ratios of each source's rows, each by a mixture fitted without that row."""
    log_ratios = [np.zeros((len(source), len(sources) - 2)) for source in sources]
    for fold in range(FOLDS):
        held_out = np.s_[fold::FOLDS]
        observed, ordinary, *errors = (np.delete(source, held_out, 0) for source in sources)
        mixture = fit_mixture(observed, errors, ordinary, rows_per_label)
        for source_ratios, source in zip(log_ratios, sources, strict=True):
            source_ratios[held_out] = mixture.log_ratios(source[held_out])
    return log_ratios


class _MixtureLoss:
    """The negative log-posterior that `fit_mixture` minimises, with its gradient.

    The gradient is written out because scoring must run without torch, and finite differences
    would take one more evaluation for each parameter.
    """

    def __init__(
        self, rows: Floats, source_sizes: list[int], rows_per_label: float, penalty: float
    ) -> None:
        self.kinds = len(source_sizes) - 2
        self.rows = np.column_stack([rows, np.ones(len(rows))])
        self.penalties = np.append(np.full(rows.shape[1], penalty), 0)[:, None]
        self.source = np.repeat(range(len(source_sizes)), source_sizes)
        ordinary_weight = ORDINARY_WEIGHT / max(ORDINARY_WEIGHT, source_sizes[ORDINARY])
        self.weights = np.where(self.source == ORDINARY, ordinary_weight, 1.0)
        self.source_totals = np.bincount(self.source, self.weights, len(source_sizes))
        self.prior_counts = np.full(self.kinds + 1, PRIOR_RATE * PRIOR_LABELS)
        self.prior_counts[0] = max(1, PRIOR_LABELS * rows_per_label - self.prior_counts[1:].sum())

    def start(self) -> Floats:
        """Return the parameters for the prior's shares and for log-ratios of zero."""
        share_logits = np.log(self.prior_counts[1:] / self.prior_counts[0])
        return np.append(share_logits, np.zeros(self.rows.shape[1] * self.kinds))

    def unpack(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the shares, and the coefficients with the intercepts as their last row."""
        share_logits, linear = np.split(parameters, [self.kinds])
        return _component_softmax(share_logits), linear.reshape(-1, self.kinds)

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        shares, linear = self.unpack(parameters)
        composition = np.vstack([shares, np.eye(self.kinds + 1)])  # [sources, components]
        component_totals = self.source_totals @ composition
        densities = _component_softmax((self.rows @ linear).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
        in_its_source = densities * composition[self.source]
        in_any_source = densities * component_totals
        loss = self.weights @ np.log(in_any_source.sum(1) / in_its_source.sum(1))
        loss += (self.penalties * linear**2).sum() / 2 - self.prior_counts @ np.log(shares)

        # Each gradient is a component's count as the model expects it, less its count once the
        # source of every row is known.
        known, expected = (
            self.weights[:, None] * joint / joint.sum(1, keepdims=True)
            for joint in (in_its_source, in_any_source)
        )
        excess = expected.sum(0) * self.source_totals[OBSERVED] * shares / component_totals
        excess -= known[self.source == OBSERVED].sum(0) + self.prior_counts
        share_gradient = (excess - shares * excess.sum())[1:]
        linear_gradient = self.rows.T @ (expected - known)[:, 1:] + self.penalties * linear
        return loss, np.append(share_gradient, linear_gradient)


def _component_softmax(error_logits: Floats, log_prior: Floats | float = 0) -> Floats:
    """Return probabilities over all components, given logits relative to the ordinary one."""
    return np.asarray(softmax(np.insert(error_logits, 0, 0, axis=-1) + log_prior, -1))
