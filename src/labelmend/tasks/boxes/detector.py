"""A fold's model: a projection of the tokens, a dense head, and a close-view classifier."""

from dataclasses import fields
from typing import Self

import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.core.geometry import Floats, cover, to_window
from labelmend.models.device import autocast, device
from labelmend.models.features import Tokens
from labelmend.models.tuning import Tunable
from labelmend.models.views import Views
from labelmend.tasks.boxes.head import PROJECTED_WIDTH, Head, HeadOutput


class Detector(Tunable):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, PROJECTED_WIDTH).requires_grad_(False)
        self.head = Head(classes)
        # The last class is background.
        self.recognise = nn.Linear(width, classes + 1).requires_grad_(False)
        self.to(device())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        state = load(content)
        classes, width = state["recognise.weight"].shape
        return cls(width, classes - 1).restored(state)

    def project_tokens(self, tokens: Tensor, grid: int) -> Tensor:
        """[views, grid, grid, PROJECTED_WIDTH]"""
        return torch.unflatten(self.project(tokens[:, 1:]), 1, (grid, grid))

    @torch.inference_mode()
    def forward(self, tokens: Tensor, grid: int) -> HeadOutput:
        """The mean of the head's maps, read from the left and from the right."""
        reduced = self.project_tokens(tokens, grid)
        with autocast():
            maps = [self.head(reduced, mirror) for mirror in (False, True)]
        return HeadOutput(
            *(torch.stack([getattr(m, f.name) for m in maps]).mean(0) for f in fields(HeadOutput))
        )


def tokens_to_device(tokens: Tokens) -> Tensor:
    return torch.tensor(tokens, device=device()).float()


def pool_box_tokens(tokens: Tensor, views: Views, xyxy: Floats) -> Tensor:
    """[views, width]: the last block's class token, and its mean token within each view's box."""
    last = tokens[..., tokens.shape[2] // 2 :]
    boxes = (to_window(box[None], window) for box, window in zip(xyxy, views.windows, strict=True))
    weights = torch.stack([torch.from_numpy(cover(box, views.grid)).float() for box in boxes])
    within = (last[:, 1:] * weights.to(last.device)).sum(1)
    return torch.cat([F.normalize(last[:, 0]), F.normalize(within)], 1)
