"""The dense head, its targets and its losses."""

import numpy as np
import pytest
import torch

from labelmend.core.dataset import Box
from labelmend.core.geometry import iou
from labelmend.models import device, training
from labelmend.models.views import WHOLE
from labelmend.tasks.boxes.head import PROJECTED_WIDTH, Head
from labelmend.tasks.boxes.losses import (
    FOREGROUND,
    IS_VALID,
    XYXY,
    detection_losses,
    make_mosaics,
    paired_iou,
    token_targets,
)
from support import MIDDLE


def test_targets_are_in_the_frame_of_the_window():
    target = token_targets([Box(label=2, xyxy=(0.5, 0.5, 0.75, 0.75))], (0.5, 0.5, 1, 1), 4).view(
        4, 4, 8
    )
    assert target[..., FOREGROUND].tolist() == [[1, 1, 0, 0]] * 2 + [[0] * 4] * 2
    assert target[0, 0].tolist() == [1, 1, 1, 2, 0, 0, 0.5, 0.5]


def test_tokens_under_a_crowd_do_not_count():
    target = token_targets([Box(label=0, xyxy=MIDDLE, ignore=True)], WHOLE, 4)
    assert (target[:, IS_VALID].sum(), target[:, FOREGROUND].sum()) == (12, 0)


def test_a_mosaic_moves_tokens_and_targets_together():
    target = token_targets([Box(label=0, xyxy=MIDDLE)], WHOLE, 4).expand(4, -1, -1)
    tokens, target = make_mosaics(torch.arange(4.0).view(4, 1, 1, 1).expand(4, 4, 4, 1), target)
    assert tokens[0, ::4, ::4, 0].tolist() == [[0, 1], [2, 3]]
    assert target.view(8, 8, 8)[1, 5, XYXY].tolist() == [0.625, 0.125, 0.875, 0.375]


def test_paired_iou_agrees_with_all_pairs():
    a, b = np.sort(np.random.default_rng(0).random((2, 50, 2, 2)), 2).reshape(2, 50, 4)
    paired = paired_iou(torch.tensor(a), torch.tensor(b))
    assert paired.numpy() == pytest.approx(iou(a, b).diagonal(), abs=1e-6)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_the_head_learns_to_box_a_patch_read_from_either_side(precision, monkeypatch):
    """bfloat16 takes the mixed-precision path, on whichever device there is."""
    for module in (device, training):
        monkeypatch.setattr(module, "precision", lambda: precision)
    box, generator = (0.125, 0.25, 0.5, 0.875), torch.Generator().manual_seed(0)
    target = token_targets([Box(label=1, xyxy=box)], WHOLE, 8)[None]
    tokens = (
        target[..., FOREGROUND, None] * torch.randn(PROJECTED_WIDTH, generator=generator)
    ).view(1, 8, 8, PROJECTED_WIDTH)
    head, mirrors = Head(2), iter([False, True] * 75)
    head.initialise(generator)
    head, tokens, target = (x.to(device.device()) for x in (head, tokens, target))
    training.fit(
        {head: 0.01}, lambda: detection_losses(head(tokens, next(mirrors)), target), 150, ""
    )
    for mirror in (False, True):
        output = head(tokens, mirror)
        best = output.confidence_logits[0].argmax()
        assert output.xyxy[0, best].tolist() == pytest.approx(box, abs=0.04)
        assert output.class_logits[0, best].argmax() == 1
