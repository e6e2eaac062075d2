"""What the head should say for given boxes, and the loss terms that hold it to that."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Box, Xyxy
from labelmend.core.geometry import area, centrality, corners, cover, to_window
from labelmend.tasks.boxes.head import HeadOutput

BEYOND_THE_VIEW = 0.25
"""How far outside a view the head is asked to place the edges of an object that is cut off."""


def token_targets(boxes: list[Box], window: Xyxy, grid: int) -> Tensor:
    """[tokens, 8]: whether the token counts, its cover, centrality, class, and its object's box."""
    xyxy = to_window(corners(boxes), window)
    ignored = np.array([box.ignore for box in boxes], bool)
    shown = ~ignored & (area(xyxy.clip(0, 1)) > 0)
    found = np.tile([1.0, 0, 0, 0, 0, 0, 1, 1], (grid * grid, 1))
    if shown.any():
        weight = centrality(xyxy[shown], grid)
        owner = np.flatnonzero(shown)[weight.argmax(1)]
        found[:, 1] = cover(xyxy[shown], grid).max(1)
        found[:, 2] = weight.max(1)
        found[:, 3] = np.array([box.label for box in boxes])[owner]
        found[:, 4:] = xyxy[owner].clip(-BEYOND_THE_VIEW, 1 + BEYOND_THE_VIEW)
    found[:, 0] = cover(xyxy[ignored], grid).max(1, initial=0) <= found[:, 1]
    return torch.from_numpy(found).float()


def make_mosaics(tokens: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Join each four views into a mosaic, so that the head does not expect one object in a view."""
    grid = tokens.shape[1]
    target = target.reshape(-1, 4, grid * grid, 8)
    shift = target.new_tensor([[0, 0], [1, 0], [0, 1], [1, 1]]).repeat(1, 2)[:, None]
    target = torch.cat([target[..., :4], (target[..., 4:] + shift) / 2], 3)

    def joined(views: Tensor) -> Tensor:
        blocks = views.reshape(-1, 2, 2, grid, grid, views.shape[-1]).transpose(2, 3)
        return blocks.flatten(3, 4).flatten(1, 2)

    return joined(tokens), joined(target).flatten(1, 2)


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    def size(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).clamp(min=0).unbind(-1)
        return width * height

    shared = size(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    return shared / (size(a[..., :2], a[..., 2:]) + size(b[..., :2], b[..., 2:]) - shared + 1e-9)


def laplace_loss(found: Tensor, log_spread: Tensor, wanted: Tensor) -> Tensor:
    """Negative log-likelihood of the edges, as shares of the object's size; it sets the spread."""
    size = (wanted[..., 2:] - wanted[..., :2]).clamp(min=1e-2).repeat(1, 1, 2)
    return (((found - wanted) / size).abs() / log_spread.exp() + log_spread).mean(-1)


def detection_losses(maps: HeadOutput, target: Tensor) -> dict[str, Tensor]:
    counts, inside, central, label = target[..., :4].unbind(-1)
    wanted = target[..., 4:]
    overlap = paired_iou(maps.xyxy, wanted)
    # Large objects have more tokens; the root keeps them from drowning out the small ones.
    weight = central / central.sum(1, keepdim=True).clamp(min=1).sqrt()
    weight = weight / weight.sum().clamp(min=1e-3)
    binary = F.binary_cross_entropy_with_logits
    wrong_class = -maps.classes.log_softmax(2).gather(2, label.long()[..., None])[..., 0]
    return {
        "inside": 4 * binary(maps.inside, inside[..., None].expand(-1, -1, 2), counts[..., None]),
        "centre": 4 * binary(maps.centre, central * overlap.detach(), counts),
        "overlap": 2 * (weight * (1 - overlap)).sum(),
        "edges": 0.2 * (weight * laplace_loss(maps.xyxy, maps.log_spread, wanted)).sum(),
        "class": (weight * wrong_class).sum(),
    }
