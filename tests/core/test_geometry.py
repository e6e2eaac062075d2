"""Box geometry, compared with torchvision's on random boxes."""

import numpy as np
import pytest
import torch
from torchvision import ops

from labelmend.core.geometry import as_array, iou, non_maximum_suppression


def random_boxes(rng, count):
    top_left = rng.uniform(0, 0.6, (count, 2))
    return np.hstack([top_left, top_left + rng.uniform(0.1, 0.4, (count, 2))])


def test_iou_is_that_of_torchvision():
    rng = np.random.default_rng(0)
    a, b = random_boxes(rng, 20), random_boxes(rng, 30)
    assert iou(a, b) == pytest.approx(ops.box_iou(torch.tensor(a), torch.tensor(b)).numpy())


@pytest.mark.parametrize("threshold", [0.2, 0.5])
def test_nms_keeps_what_torchvision_keeps_and_puts_each_box_in_one_group(threshold):
    rng = np.random.default_rng(0)
    xyxy, scores = random_boxes(rng, 200), rng.random(200)
    groups = list(non_maximum_suppression(xyxy, scores, threshold))
    expected = ops.nms(torch.tensor(xyxy), torch.tensor(scores), threshold)
    assert [group[0] for group in groups] == expected.tolist()
    assert sorted(np.concatenate(groups)) == list(range(200))
    assert all(iou(xyxy[group], xyxy[group[:1]]).min() >= threshold for group in groups)


def test_nms_takes_boxes_with_no_area_and_no_boxes_at_all():
    points = as_array([(0.5, 0.5, 0.5, 0.5)] * 2)
    groups = non_maximum_suppression(points, np.ones(2), 0.5)
    assert [group.tolist() for group in groups] == [[0], [1]]
    assert not list(non_maximum_suppression(as_array([]), np.ones(0), 0.5))
