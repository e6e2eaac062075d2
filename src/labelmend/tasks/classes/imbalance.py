"""Remedies for unequal class sizes. `labels` is [images, heads], with -1 for no label."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Head
from labelmend.core.settings import Settings

Labels = NDArray[np.int64]
WEIGHT_POWERS = {"weights": 1.0, "softened": 0.75, "faint": 0.5}
"""The remedies that weigh classes, each with the power to which it raises `class_weights`."""


def chosen_remedy(settings: Settings) -> str:
    """Return the remedy that the settings ask for, with "auto" resolved for the verb."""
    if settings.imbalance != "auto":
        return settings.imbalance
    return "softened" if settings.verb == "select" else "none"


def class_weights(labels: Labels, heads: list[Head]) -> NDArray[np.float64]:
    """Return, for the classes of all heads, the median class size divided by the class's size.

    The weights multiply the trained model's odds. A weighted loss would converge to the same, but
    it would distort the estimate of label noise.
    """
    weights = []
    for head_labels, head in zip(labels.T, heads, strict=True):
        sizes, median = _sizes_and_median(head_labels, len(head.classes))
        weights.append(median / np.where(sizes, sizes, median))
    return np.concatenate(weights)


def undersampled(labels: Labels) -> Labels:
    """Return the labels with each class cut to the median size, or of two classes the smaller."""
    kept = labels.copy()
    for head_labels in kept.T:
        sizes, median = _sizes_and_median(head_labels)
        limit = int(sizes[sizes > 0].min() if np.count_nonzero(sizes) == 2 else median)
        for label in range(len(sizes)):
            head_labels[np.flatnonzero(head_labels == label)[limit:]] = -1
    return kept


def rows_to_augment(labels: Labels, copies: int) -> list[int]:
    """Return the rows whose class stays below the median size with this many copies of each."""
    is_rare = np.zeros(len(labels), bool)
    for head_labels in labels.T:
        sizes, median = _sizes_and_median(head_labels)
        is_rare |= np.isin(head_labels, np.flatnonzero(sizes * copies < median))
    return np.flatnonzero(is_rare).tolist()


def _sizes_and_median(head_labels: Labels, classes: int = 0) -> tuple[Labels, float]:
    """Return the size of each class, and the median size of the classes that have labels."""
    sizes = np.bincount(head_labels[head_labels >= 0], minlength=classes)
    return sizes, float(np.median(sizes[sizes > 0])) if sizes.any() else 1
