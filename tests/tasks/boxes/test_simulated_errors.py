"""The statistics of overlooked objects and of false alarms, on numbers whose truth is known."""

import numpy as np
import pytest

from labelmend.tasks.boxes.false_alarms import discounts
from labelmend.tasks.boxes.overlooked import overlooked_probabilities

LABELLED_OVERLAPS = np.zeros(1000)


@pytest.mark.parametrize("overlooked", [40, 400])
def test_probabilities_of_overlooked_objects_hold(overlooked):
    rng = np.random.default_rng(0)
    clarity = np.append(rng.normal(-0.8, 1, overlooked), rng.normal(-3.5, 1, 300))
    is_real = np.arange(len(clarity)) < overlooked
    probabilities = overlooked_probabilities(clarity, 0 * clarity, LABELLED_OVERLAPS, -6)
    is_flagged = probabilities > 0.5
    assert 0.75 < probabilities.sum() / overlooked < 1.3
    assert abs(probabilities[is_flagged].mean() - is_real[is_flagged].mean()) < 0.1
    assert is_flagged[is_real].mean() > 0.6


def test_clear_detections_on_labels_are_not_overlooked_objects():
    clarity = np.random.default_rng(0).normal(-1, 1, 300)
    assert overlooked_probabilities(clarity, np.full(300, 0.9), LABELLED_OVERLAPS, -6).max() < 0.5


def test_a_weak_models_false_detections_are_not_overlooked_objects():
    """They lie as near the labelled objects as a strong model's overlooked ones do."""
    clarity = np.random.default_rng(0).normal(-1.1, 0.7, 1000)
    assert (overlooked_probabilities(clarity, 0 * clarity, LABELLED_OVERLAPS, -2) > 0.5).sum() < 10


def test_disputes_are_discounted_only_where_they_pile_up_on_unclear_objects():
    rng = np.random.default_rng(0)
    clarity = rng.random(2000)
    is_wrong = rng.random(2000) < 0.05
    assert discounts(is_wrong.astype(float), clarity).min() > 0.8
    is_disputed = is_wrong | (rng.random(2000) < 0.6 * (clarity < 0.25))
    probabilities = is_disputed * discounts(is_disputed.astype(float), clarity)
    assert probabilities[clarity < 0.2].max() < 0.2 and probabilities[clarity > 0.3].max() == 1
