"""The confidence of pseudo-labels, on made-up logits whose right scale is 1."""

import numpy as np
import pytest
from scipy.special import softmax

from labelmend.tasks.classes.temperature import cautious_scale


def scale_for(labels, noise, seed):
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(labels, 4))
    true = (softmax(logits, 1).cumsum(1) < rng.random((labels, 1))).sum(1)
    given = np.where(rng.random(labels) < noise, rng.integers(4, size=labels), true)
    return cautious_scale(logits, given, noise * 3 / 4)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_many_labels_give_about_the_right_scale_whatever_their_noise(noise):
    assert 0.8 < scale_for(4000, noise, seed=0) < 1.2


def test_few_labels_seldom_make_the_model_overconfident():
    scales = np.array([scale_for(40, 0, seed) for seed in range(40)])
    assert (scales > 1.2).mean() <= 0.25 and np.median(scales) > 0.6
