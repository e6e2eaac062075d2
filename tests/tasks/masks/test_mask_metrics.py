"""The measures of a segmentation model equal scikit-learn's."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, jaccard_score, recall_score

from labelmend.core.dataset import UNLABELLED
from labelmend.tasks.masks import metrics
from labelmend.tasks.masks.evidence import Cells

CLASSES = 5


def test_measures_equal_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    mask = rng.choice([0, 1, 3, UNLABELLED], (60, 90), p=[0.5, 0.2, 0.1, 0.2]).astype(np.uint8)
    cells = Cells(mask)
    given = mask.ravel()[cells.pixels]
    guesses = rng.integers(CLASSES - 1, size=len(given))
    predicted = np.where(rng.random(len(given)) < 0.6, given, guesses)
    cells.set_prediction(np.eye(CLASSES, dtype=np.float32)[predicted])
    confusion = metrics.confusion_matrix([cells.confusion()], CLASSES)

    per_class = {"labels": range(CLASSES), "average": None, "zero_division": 0}
    ious = jaccard_score(given, predicted, **per_class)
    assert confusion.sum() == (mask != UNLABELLED).sum()
    assert metrics.class_ious(confusion) == pytest.approx(ious)
    assert metrics.class_recalls(confusion) == pytest.approx(
        recall_score(given, predicted, **per_class)
    )
    expected = {"miou": ious[[0, 1, 3]].mean(), "accuracy": accuracy_score(given, predicted)}
    assert metrics.overall_metrics(confusion) == pytest.approx(expected)
