"""The segmentation head. It answers at any pixel, from nearby tokens of a like colour."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.models.tuning import Tunable

REDUCED = 128
WIDTH = 64
DETAIL = 8
"""Channels that tokens hand on to the layers which see single pixels."""
PIXEL_WIDTH = 32
FLAT = 0.002
"""Squared differences of colour are relative to those nearby, but below this they are noise."""
ABSENT = -1e4


@dataclass(frozen=True)
class Points:
    """Pixels of a batch of images, each with what lies around it: [images, points, ...]."""

    xy: Tensor
    colour: Tensor
    tokens: Tensor
    """The nine nearest, numbered through the batch. The two distances below are to those."""
    apart: Tensor
    unlike: Tensor
    contrast: Tensor

    @classmethod
    def at(cls, xy: Tensor, colour: Tensor, cells: Tensor) -> Self:
        """`xy` and `colour` run from 0 to 1. `cells` is [images, tokens, 3]: mean colours."""
        grid, place = math.isqrt(cells.shape[1]), xy * math.isqrt(cells.shape[1])
        near = place.floor()[..., None] + torch.arange(-1, 2, device=xy.device)
        across, down = (near + 0.5 - place[..., None]).square().unbind(2)
        x, y = near.clamp(0, grid - 1).long().unbind(2)
        first = torch.arange(len(xy), device=xy.device)[:, None, None] * grid**2
        tokens = first + (y[..., None] * grid + x[..., None, :]).flatten(2)
        difference = F.embedding(tokens, cells.flatten(0, 1)) - colour[:, :, None]
        unlike = torch.einsum("ipnc,ipnc->ipn", difference, difference).float()
        unlike = unlike / (unlike.mean(2, keepdim=True) + FLAT)
        apart = (down[..., None] + across[..., None, :]).flatten(2)
        return cls(xy, colour, tokens, apart, unlike, difference.mean(2))

    def after(self, first: int) -> Self:
        return type(self)(*(getattr(self, field.name)[:, first:] for field in fields(self)))

    def read(self, maps: Tensor, sharpness: Tensor) -> Tensor:
        """[images, tokens, channels] to [images, points, channels]: joint bilateral upsampling."""
        weights = (-sharpness[0] * self.apart - sharpness[1] * self.unlike).softmax(2)
        mixed = F.embedding_bag(
            self.tokens.flatten(0, 1),
            maps.flatten(0, 1).float(),
            per_sample_weights=weights.flatten(0, 1),
            mode="sum",
        )
        return torch.unflatten(mixed, 0, (len(maps), -1))


def cell_colours(image: Image.Image, grid: int) -> Tensor:
    return torch.tensor(np.asarray(image.resize((grid, grid), Image.Resampling.BOX))).view(-1, 3)


def picked(image: NDArray[np.uint8], pixels: NDArray[np.intp]) -> tuple[Tensor, Tensor]:
    """The positions and colours of pixels that are numbered row by row."""
    height, width, _ = image.shape
    xy = (np.stack([pixels % width, pixels // width], 1) + 0.5) / (width, height)
    return torch.from_numpy(xy).float(), torch.from_numpy(image.reshape(-1, 3)[pixels])


class Segmenter(Tunable):
    known: Tensor
    """For each class, whether training showed it."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, REDUCED).requires_grad_(False)
        self.direct = nn.Linear(REDUCED, classes)
        self.widen = nn.Linear(REDUCED, WIDTH)
        self.around = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.narrow = nn.Linear(WIDTH, classes + DETAIL)
        self.pixel = nn.Linear(DETAIL + 6, PIXEL_WIDTH)
        self.correct = nn.Linear(PIXEL_WIDTH, classes)
        self.sharpness = nn.Parameter(torch.tensor([1.0, 2.0]).log())
        self.register_buffer("known", torch.ones(classes, dtype=torch.bool))

    def initialise(self, generator: torch.Generator) -> None:
        """Folds train side by side, so none may draw from the global generator."""
        last = (self.direct, self.narrow, self.correct)
        for layer in (self.widen, self.around, self.mix, self.pixel, *last):
            bound = layer.weight[0].numel() ** -0.5 * (0.1 if layer in last else 1)
            for own in layer.parameters():
                nn.init.uniform_(own, -bound, bound, generator=generator)

    def maps(self, reduced: Tensor, mirror: bool = False) -> Tensor:
        """[images, tokens, REDUCED] to [images, tokens, classes + DETAIL]"""
        grid, hidden = math.isqrt(reduced.shape[1]), F.gelu(self.widen(reduced))
        kernel = self.around.weight.flip(3) if mirror else self.around.weight
        square = hidden.unflatten(1, (grid, grid)).movedim(3, 1)
        context = F.conv2d(square, kernel, self.around.bias, padding=1, groups=WIDTH)
        hidden = hidden + F.gelu(self.mix(context.movedim(1, 3).flatten(1, 2)))
        return torch.as_tensor(self.narrow(hidden) + F.pad(self.direct(reduced), (0, DETAIL)))

    def forward(self, maps: Tensor, points: Points) -> Tensor:
        """[images, points, classes]: logits."""
        logits, detail = points.read(maps, self.sharpness.exp()).tensor_split([-DETAIL], 2)
        seen = torch.cat([detail, points.colour * 4 - 2, points.contrast * 8], 2)
        logits = logits + self.correct(F.gelu(self.pixel(seen))).float()
        return torch.where(self.known, logits, ABSENT)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        state = load(content)
        return cls(state["project.weight"].shape[1], len(state["known"])).restored(state)
