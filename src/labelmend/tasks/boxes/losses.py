"""The dense head's training targets and its loss terms."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Box, Xyxy
from labelmend.core.geometry import area, corners, to_window, token_centrality, token_coverage
from labelmend.tasks.boxes.head import HeadOutput

MAX_OVERHANG = 0.25
"""How far outside a view the head is asked to place the edges of an object that is cut off."""

# The columns of a token's target.
IS_VALID = 0
"""0 if the token lies mostly under an ignored box, and otherwise 1."""
FOREGROUND = 1
"""The fraction of the token that lies on an object."""
CENTRALITY = 2
"""How central the token is to its object, which is the one that it is most central to."""
CLASS_ID = 3
XYXY = slice(4, 8)
"""The box of the token's object, in fractions of the view."""
BACKGROUND_TARGET = [1.0, 0, 0, 0, 0, 0, 1, 1]


def token_targets(boxes: list[Box], window: Xyxy, grid: int) -> Tensor:
    """Return the target of each token of one view, [tokens, 8], in the columns named above."""
    xyxy = to_window(corners(boxes), window)
    is_ignored = np.array([box.ignore for box in boxes], bool)
    is_visible = ~is_ignored & (area(xyxy.clip(0, 1)) > 0)
    target = np.tile(BACKGROUND_TARGET, (grid * grid, 1))
    if is_visible.any():
        centrality = token_centrality(xyxy[is_visible], grid)  # [tokens, visible boxes]
        box_of_token = np.flatnonzero(is_visible)[centrality.argmax(1)]
        target[:, FOREGROUND] = token_coverage(xyxy[is_visible], grid).max(1)
        target[:, CENTRALITY] = centrality.max(1)
        target[:, CLASS_ID] = np.array([box.label for box in boxes])[box_of_token]
        target[:, XYXY] = xyxy[box_of_token].clip(-MAX_OVERHANG, 1 + MAX_OVERHANG)
    fraction_ignored = token_coverage(xyxy[is_ignored], grid).max(1, initial=0)
    target[:, IS_VALID] = fraction_ignored <= target[:, FOREGROUND]
    return torch.from_numpy(target).float()


def make_mosaics(tokens: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Join every four views into a 2 x 2 mosaic, so that the head learns to expect several objects.

    Args:
        tokens: [views, grid, grid, channels]. The number of views must be a multiple of 4.
        target: [views, grid * grid, 8].

    Returns:
        The tokens and the targets of a quarter as many views, whose grid is twice as large.
    """
    grid = tokens.shape[1]
    target = target.reshape(-1, 4, grid * grid, len(BACKGROUND_TARGET))
    offsets = _mosaic_offsets(target.device)
    target = torch.cat([target[..., : XYXY.start], (target[..., XYXY] + offsets) / 2], 3)

    def join(views: Tensor) -> Tensor:
        # [mosaics, 2, grid, 2, grid, channels]: the view's row and the token's, then the columns.
        blocks = views.reshape(-1, 2, 2, grid, grid, views.shape[-1]).transpose(2, 3)
        return blocks.flatten(3, 4).flatten(1, 2)

    return join(tokens), join(target).flatten(1, 2)


@cache
def _mosaic_offsets(device: torch.device) -> Tensor:
    """Return what is added to the `xyxy` of each of a mosaic's views, [4, 1, 4]."""
    return torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], device=device).repeat(1, 2)[:, None]


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of each box of `a` with the box at the same index of `b`. Each is [..., 4]."""
    shared = _area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return shared / (union + 1e-9)


def _area(top_left: Tensor, bottom_right: Tensor) -> Tensor:
    width, height = (bottom_right - top_left).clamp(min=0).unbind(-1)
    return width * height


def laplace_loss(predicted_xyxy: Tensor, log_spread: Tensor, target_xyxy: Tensor) -> Tensor:
    """Return the negative log-likelihood of the true edges under Laplace distributions.

    Errors are relative to the object's size. This is the term that trains the predicted spread.
    The arguments are [views, tokens, 4], and the result is [views, tokens].
    """
    size = (target_xyxy[..., 2:] - target_xyxy[..., :2]).clamp(min=1e-2).repeat(1, 1, 2)
    error = ((predicted_xyxy - target_xyxy) / size).abs()
    return (error / log_spread.exp() + log_spread).mean(-1)


def detection_losses(output: HeadOutput, target: Tensor) -> dict[str, Tensor]:
    """Return the weighted loss terms by name, for a target of [views, tokens, 8]."""
    is_valid, centrality = target[..., IS_VALID], target[..., CENTRALITY]
    foreground = target[..., FOREGROUND, None].expand_as(output.foreground_logits)
    class_ids, xyxy = target[..., CLASS_ID, None].long(), target[..., XYXY]
    ious = paired_iou(output.xyxy, xyxy)  # [views, tokens]

    # Large objects have more tokens. The square root keeps them from drowning out small ones.
    weights = centrality / centrality.sum(1, keepdim=True).clamp(min=1).sqrt()
    weights = weights / weights.sum().clamp(min=1e-3)

    bce = F.binary_cross_entropy_with_logits
    cross_entropy = -output.class_logits.log_softmax(2).gather(2, class_ids)[..., 0]
    return {
        "foreground": 4 * bce(output.foreground_logits, foreground, is_valid[..., None]),
        "confidence": 4 * bce(output.confidence_logits, centrality * ious.detach(), is_valid),
        "iou": 2 * (weights * (1 - ious)).sum(),
        "edges": 0.2 * (weights * laplace_loss(output.xyxy, output.log_edge_spread, xyxy)).sum(),
        "class": (weights * cross_entropy).sum(),
    }
