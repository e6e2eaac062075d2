"""The outline head: a small network that predicts the mask of the object that a box points at.

Like the mask head of Mask R-CNN (He et al., 2017), it predicts a small raster around each box. It
knows no classes, so a rare class gains from the others, and a wrong class does not mislead it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.tasks.boxes.head import PROJECTED_WIDTH
from labelmend.tasks.boxes.plan import CLOSE_GRID

FINE_GRID = 2 * CLOSE_GRID
"""The wide view is resampled to this many tokens across a close view's window."""
CHANNELS, FINE_CHANNELS = 48, 24
DILATIONS = (1, 2, 1)
FINE_LAYERS = 2
BOX_CHANNELS = 5
EDGE_STEEPNESS = 8


class OutlineHead(nn.Module):
    """Residual convolutions on a close view, then on twice its resolution with the wide view.

    A close view shows a small object in more detail than the wide view, and a large one in less.
    """

    def __init__(self) -> None:
        super().__init__()
        self.enter_close = nn.Linear(PROJECTED_WIDTH + BOX_CHANNELS, CHANNELS)
        self.enter_wide = nn.Linear(PROJECTED_WIDTH, FINE_CHANNELS)
        self.reduce_wide = nn.Conv2d(FINE_CHANNELS, CHANNELS, 2, stride=2)
        self.describe_object = nn.Linear(CHANNELS, CHANNELS + FINE_CHANNELS)
        self.coarse = nn.ModuleList(
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.enlarge = nn.Conv2d(CHANNELS, 4 * FINE_CHANNELS, 1)
        self.fine = nn.ModuleList(
            nn.Conv2d(FINE_CHANNELS, FINE_CHANNELS, 3, padding=1) for _ in range(FINE_LAYERS)
        )
        self.leave = nn.Conv2d(FINE_CHANNELS, 4, 1)

    def forward(self, close: Tensor, wide: Tensor, xyxy: Tensor) -> Tensor:
        """Return the logits of each window's mask, [views, 4 * CLOSE_GRID, 4 * CLOSE_GRID].

        Args:
            close: The close views, [views, CLOSE_GRID, CLOSE_GRID, PROJECTED_WIDTH].
            wide: The same windows of the wide view, [views, FINE_GRID, FINE_GRID, PROJECTED_WIDTH].
            xyxy: The box in each window, in fractions of it, [views, 4].
        """
        place = _place_in_box(xyxy)
        detail = self.enter_wide(wide).permute(0, 3, 1, 2)
        hidden = self.enter_close(torch.cat([close, place], 3)).permute(0, 3, 1, 2)
        hidden = F.gelu(hidden + self.reduce_wide(detail))

        # The mean within the box tells every token what kind of object is meant.
        inside = place[:, None, :, :, -1]
        described = self.describe_object((hidden * inside).sum((2, 3)) / inside.sum((2, 3)))
        offset, gain = described[..., None, None].split([CHANNELS, FINE_CHANNELS], 1)
        hidden = hidden + offset
        for convolve in self.coarse:
            hidden = hidden + F.gelu(convolve(F.group_norm(hidden, 1)))

        hidden = F.gelu(detail * (1 + gain) + F.pixel_shuffle(self.enlarge(hidden), 2))
        for convolve in self.fine:
            hidden = hidden + F.gelu(convolve(hidden))
        return F.pixel_shuffle(self.leave(hidden), 2)[:, 0].float()


def _place_in_box(xyxy: Tensor) -> Tensor:
    """Return where each token lies, [views, CLOSE_GRID, CLOSE_GRID, BOX_CHANNELS].

    The channels are its x and y, which are -1 and 1 at the box's edges, their magnitudes, and how
    far it is within the box, from 0 to 1.
    """
    centres = (torch.arange(CLOSE_GRID, device=xyxy.device) + 0.5) / CLOSE_GRID
    low, high = xyxy[:, :2, None], xyxy[:, 2:, None]
    x, y = ((2 * centres - low - high) / (high - low).clamp(min=1 / CLOSE_GRID)).unbind(1)
    position = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), 3)
    inside = torch.sigmoid(EDGE_STEEPNESS * (1 - position.abs().amax(3, keepdim=True)))
    return torch.cat([position, position.abs(), inside], 3)


def outline_losses(logits: Tensor, covered: Tensor) -> dict[str, Tensor]:
    """Return the loss terms by name, given the covered fraction of each cell of the masks."""
    probabilities = logits.sigmoid()
    shared = (probabilities * covered).sum((1, 2))
    union = (probabilities + covered).sum((1, 2)) - shared
    return {
        "cells": F.binary_cross_entropy_with_logits(logits, covered),
        "iou": 1 - (shared / union.clamp(min=1)).mean(),
    }
