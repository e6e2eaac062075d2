"""Held-out class probabilities from any embeddings, with NumPy and scikit-learn alone.

Two ridge regressions vote, as two of the experts in `auto.py` do. One reads a Gaussian kernel, and
the other the mean of each row's nearest neighbours. A row's prediction is that of a fit without it,
which has a closed form, so there are no folds.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from labelmend.core.errors import InputError
from labelmend.tasks.classes.many_classes import random_sample
from labelmend.tasks.label_noise import Floats, Indices

WIDTH, PCA_ROWS, WHITENING = 256, 5000, 0.3
NEIGHBOUR_WIDTH, NEIGHBOURS, NEIGHBOUR_TEMPERATURE = 128, 10, 0.1
ANCHORS, MAX_REFERENCES, ROWS_AT_ONCE = 1024, 10_000, 2048
PENALTY, SOFT_LOG_FLOOR = 1.0, 0.1


def held_out_probabilities(
    embeddings: Floats, has_label: NDArray[np.bool_], given: Indices, classes: int
) -> Floats:
    """Return [labelled rows, classes], each row from a fit to the labels of the other rows.

    The rows without a label help to shape the space. `given` leaves them out.

    Raises:
        InputError: An embedding is not finite.
    """
    if not (is_finite := np.isfinite(embeddings).all(1)).all():
        raise InputError(f"row {is_finite.argmin()} of embeddings holds NaN or infinity")
    components, spreads = _principal_components(embeddings)
    whitened = _unit(components / spreads**WHITENING)
    targets, logits = np.zeros((2, len(given), classes), np.float32)
    targets[np.arange(len(given)), given] = 1
    for features in (_kernel(whitened), _smoothed(_unit(components[:, :NEIGHBOUR_WIDTH]))):
        basis = _hat_basis(features[has_label])
        leverage = np.square(basis).sum(1, keepdims=True).clip(max=0.999)
        estimates = (basis @ (basis.T @ targets) - leverage * targets) / (1 - leverage)
        # An estimate may be negative, so this logarithm levels off.
        logits += np.log(np.logaddexp(0, estimates / SOFT_LOG_FLOOR) + 0.05)
    return np.asarray(softmax(logits, 1))


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12))


def _sample(rows: Floats, size: int) -> Floats:
    return rows[random_sample(np.arange(len(rows)), size)]


def _principal_components(embeddings: Floats) -> tuple[Floats, Floats]:
    """Return the rows' strongest components in float32, and the standard deviation of each."""
    from sklearn.utils.extmath import randomized_svd  # It takes a second to import.

    centred = embeddings - embeddings.mean(0)
    centred = np.asarray(centred / max(abs(centred).max(), 1e-30), np.float32)
    sample = _sample(centred, PCA_ROWS)
    _, spreads, axes = randomized_svd(sample, min(WIDTH, *sample.shape), n_iter=2, random_state=0)
    return centred @ axes.T, spreads.clip(1e-3 * spreads[0] + 1e-12)


def _kernel(rows: Floats) -> Floats:
    """Return Nystroem features, whose dot products approximate a Gaussian kernel."""
    anchors = _sample(rows, ANCHORS)
    eigenvalues, eigenvectors = np.linalg.eigh(np.exp(anchors @ anchors.T - 1))
    return np.asarray(np.exp(rows @ anchors.T - 1) @ (eigenvectors / eigenvalues.clip(1e-3) ** 0.5))


def _smoothed(rows: Floats) -> Floats:
    """Return each row's weighted mean of its nearest neighbours, which may include itself."""
    references = _sample(rows, MAX_REFERENCES)
    count, blocks = min(NEIGHBOURS + 1, len(references)), []
    for block in np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE):
        similarity = block @ references.T
        nearest = np.argpartition(similarity, -count, 1)[:, -count:]
        weights = softmax(np.take_along_axis(similarity, nearest, 1) / NEIGHBOUR_TEMPERATURE, 1)
        blocks.append(np.einsum("rn,rnw->rw", weights, references[nearest]))
    return _unit(np.concatenate(blocks))


def _hat_basis(features: Floats) -> Floats:
    """Return B, such that B @ B.T @ targets is the fit of a ridge regression with an offset."""
    centred = features - features.mean(0)
    eigenvalues, eigenvectors = np.linalg.eigh(centred.T @ centred)
    basis = centred @ (eigenvectors / np.sqrt(eigenvalues.clip(0) + PENALTY))
    return np.pad(basis, ((0, 0), (0, 1)), constant_values=len(features) ** -0.5)
