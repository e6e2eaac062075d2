"""Ways to give rare classes their due. `labels` is [images, heads], with -1 for no label."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Head
from labelmend.core.settings import Settings

Labels = NDArray[np.int64]
POWERS = {"weights": 1.0, "softened": 0.75, "faint": 0.5}


def chosen(settings: Settings) -> str:
    if settings.imbalance != "auto":
        return settings.imbalance
    return "softened" if settings.verb == "select" else "none"


def _sizes(own: Labels, classes: int = 0) -> tuple[Labels, float]:
    sizes = np.bincount(own[own >= 0], minlength=classes)
    return sizes, float(np.median(sizes[sizes > 0])) if sizes.any() else 1


def class_weights(labels: Labels, heads: list[Head]) -> NDArray[np.float64]:
    """The median frequency over each class's own. They multiply the model's odds.

    That is what a loss with these weights converges to, and it leaves the fit to noise as it was.
    """
    counted = (_sizes(own, len(head.classes)) for own, head in zip(labels.T, heads, strict=True))
    return np.concatenate([median / np.where(sizes, sizes, median) for sizes, median in counted])


def undersampled(labels: Labels) -> Labels:
    """No class keeps more labels than the median one has, or of two classes the smaller."""
    kept = labels.copy()
    for own in kept.T:
        sizes, median = _sizes(own)
        most = int(sizes[sizes > 0].min() if np.count_nonzero(sizes) == 2 else median)
        for label in range(len(sizes)):
            own[np.flatnonzero(own == label)[most:]] = -1
    return kept


def lacking(labels: Labels, copies: int) -> list[int]:
    """The images of classes that would be below the median even with so many copies of each."""
    rare = np.zeros(len(labels), bool)
    for own in labels.T:
        sizes, median = _sizes(own)
        rare |= np.isin(own, np.flatnonzero(sizes * copies < median))
    return np.flatnonzero(rare).tolist()
