"""The certainty of a completed mask follows its objects, however sure its background is."""

import numpy as np

from labelmend.tasks.masks.certainty import estimated_miou


def with_object(probability, around=0.0):
    foreground = np.zeros((100, 100), np.float32)
    foreground[35:65, 35:65] = around
    foreground[45:55, 45:55] = probability
    return np.stack([1 - foreground, foreground], 2)


def test_a_sure_mask_is_certain():
    assert estimated_miou(with_object(1), {0, 1}) > 0.99


def test_an_object_that_may_be_far_larger_lowers_the_certainty():
    probabilities = with_object(0.95, around=0.3)
    assert probabilities.max(2).mean() > 0.97
    assert estimated_miou(probabilities, {0, 1}) < 0.7


def test_a_class_that_was_drawn_but_is_not_in_the_mask_lowers_it():
    assert estimated_miou(with_object(0), {0, 1}) < 0.6 < estimated_miou(with_object(0), {0})
