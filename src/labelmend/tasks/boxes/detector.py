"""The model that a fold trains on backbone tokens."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Self

import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.core.dataset import Xyxy
from labelmend.core.geometry import Floats, as_array, to_window, token_coverage
from labelmend.models.device import autocast, device, to_device
from labelmend.models.tuning import Tunable
from labelmend.tasks.boxes.head import PROJECTED_WIDTH, Head, HeadOutput
from labelmend.tasks.boxes.plan import CLOSE_GRID


class Detector(Tunable):
    """A projection of the tokens, a dense head, and a classifier of close views.

    The attributes' names are keys in saved weights, so they cannot change.

    Attributes:
        project: A PCA of the backbone's tokens, down to PROJECTED_WIDTH channels.
        head: Predicts a box and a class at each projected token.
        recognise: A linear classifier on `pool_box_tokens`. Its last class is background.
    """

    def __init__(self, token_width: int, class_count: int) -> None:
        super().__init__()
        self.project = nn.Linear(token_width, PROJECTED_WIDTH).requires_grad_(False)
        self.head = Head(class_count)
        self.recognise = nn.Linear(token_width, class_count + 1).requires_grad_(False)
        self.to(device())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Load a detector from the safetensors that `to_bytes` wrote."""
        state = load(content)
        classes_with_background, token_width = state["recognise.weight"].shape
        return cls(token_width, classes_with_background - 1).restored(state)

    def project_tokens(self, tokens: Tensor, grid: int) -> Tensor:
        """Drop the class token, and return the rest as [views, grid, grid, PROJECTED_WIDTH]."""
        return torch.unflatten(self.project(tokens[:, 1:]), 1, (grid, grid))

    @torch.inference_mode()
    def forward(self, tokens: Tensor, grid: int) -> HeadOutput:
        """Return the mean of the head's outputs with and without a horizontal flip.

        `tokens` is [views, 1 + grid * grid, token_width].
        """
        projected = self.project_tokens(tokens, grid)
        with autocast():
            outputs = [self.head(projected, mirror) for mirror in (False, True)]
        means = {
            field.name: torch.stack([getattr(output, field.name) for output in outputs]).mean(0)
            for field in fields(HeadOutput)
        }
        return HeadOutput(**means)


def pool_box_tokens(tokens: Tensor, windows: Sequence[Xyxy], xyxy: Floats) -> Tensor:
    """Return one vector for each close view, which is the input of the close-view classifier.

    Args:
        tokens: [views, 1 + grid * grid, token_width]. Each token joins the outputs of two blocks
            of the backbone, and only the last block's half is used.
        windows: The part of its image that each view shows.
        xyxy: The box that each view shows, [views, 4], in fractions of the image.

    Returns:
        [views, token_width]: the class token and the mean token within the box, each of length 1.
    """
    last_block = tokens[..., tokens.shape[2] // 2 :]
    boxes = as_array([to_window(box, window) for box, window in zip(xyxy, windows, strict=True)])
    coverage = token_coverage(boxes, CLOSE_GRID).T[..., None]  # [views, grid * grid, 1]
    weights = to_device(torch.from_numpy(coverage).float())
    class_token, box_token = last_block[:, 0], (last_block[:, 1:] * weights).sum(1)
    return torch.cat([F.normalize(class_token), F.normalize(box_token)], 1)
