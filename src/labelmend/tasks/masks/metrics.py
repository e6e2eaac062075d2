"""Measure a segmentation model from its confusion matrix over the labelled pixels.

Each measure is one line on the matrix. scikit-learn has them too, but its import alone would add a
second to every rerun. The tests check that the two agree.
"""

from collections.abc import Iterable

import numpy as np

from labelmend.core.results import Figures
from labelmend.tasks.calibration import Floats
from labelmend.tasks.masks.evidence import ConfusionEntries

MIN_RECALL = 0.2
"""A model is too weak unless it reaches this recall on two classes or more."""
MIN_INFORMEDNESS = 1 / 3
"""It is also too weak if its recall less its false positive rate is lower. Guessing gives 0."""


def confusion_matrix(images: Iterable[ConfusionEntries], classes: int) -> Floats:
    """Return the pixels of all the images, by given class and then by predicted class."""
    matrix = np.zeros((classes, classes))
    for entries in images:
        for given, predicted, pixels in entries:
            matrix[given, predicted] += pixels
    return matrix


def class_ious(confusion: Floats) -> Floats:
    """Return each class's intersection over union."""
    correct = confusion.diagonal()
    return np.asarray(correct / np.maximum(confusion.sum(0) + confusion.sum(1) - correct, 1e-9))


def class_recalls(confusion: Floats) -> Floats:
    """Return the share of each class's pixels that is predicted as that class."""
    return np.asarray(confusion.diagonal() / np.maximum(confusion.sum(1), 1e-9))


def overall_metrics(confusion: Floats) -> Figures:
    """Return the pixel accuracy, and the mean IoU over the classes that have labelled pixels."""
    return {
        "miou": class_ious(confusion)[confusion.any(1)].mean(),
        "accuracy": float(confusion.trace() / confusion.sum()),
    }


def is_too_weak(confusion: Floats, images: list[int]) -> bool:
    """Return whether held-out predictions are little better than guesses.

    `images` says how many images show each class, with 0 for a class that is too rare to count.
    """
    recall = class_recalls(confusion)
    if np.count_nonzero(images * (recall >= MIN_RECALL)) < 2:
        return True
    negatives = np.maximum(confusion.sum() - confusion.sum(1), 1e-9)
    false_positive_rate = (confusion.sum(0) - confusion.diagonal()) / negatives
    return bool(np.average(recall - false_positive_rate, weights=images) < MIN_INFORMEDNESS)
