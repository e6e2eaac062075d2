"""The segmentation head. It classifies any pixel from the nearby tokens of a similar colour."""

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

PROJECTED_WIDTH = 128
"""The number of principal components that are kept of each token."""
HIDDEN_WIDTH = 64
DETAIL_WIDTH = 8
"""The channels that tokens pass on, beside their logits, to the layers that see single pixels."""
PIXEL_WIDTH = 32
INITIAL_SHARPNESS = (1.0, 2.0)
"""How fast a token's weight falls with its distance in position, and in colour."""
COLOUR_NOISE = 0.002
"""Squared colour differences are divided by their local mean plus this, to damp flat areas."""
ABSENT_LOGIT = -1e4


@dataclass(frozen=True)
class Points:
    """Some pixels of a batch of images, each with its nine nearest tokens.

    Every field has the shape [images, points, ...].
    """

    xy: Tensor
    colour: Tensor
    token_indices: Tensor
    """The nine nearest tokens, numbered through the whole batch."""
    spatial_distance: Tensor
    """The squared distance to each of those, in tokens."""
    colour_distance: Tensor
    """The squared difference from the colour of each, relative to the mean of the nine."""
    contrast: Tensor
    """The mean colour of the nine, less the pixel's."""

    @classmethod
    def at(cls, xy: Tensor, colour: Tensor, token_colours: Tensor) -> Self:
        """Describe the pixels at these positions. All three arguments run from 0 to 1.

        Args:
            xy: [images, points, 2]
            colour: [images, points, 3]
            token_colours: [images, tokens, 3], the mean colour under each token.
        """
        grid = math.isqrt(token_colours.shape[1])
        position = xy * grid
        neighbours = position.floor()[..., None] + torch.arange(-1, 2, device=xy.device)
        dx_squared, dy_squared = (neighbours + 0.5 - position[..., None]).square().unbind(2)
        x, y = neighbours.clamp(0, grid - 1).long().unbind(2)
        first_token = torch.arange(len(xy), device=xy.device)[:, None, None] * grid**2
        indices = first_token + (y[..., None] * grid + x[..., None, :]).flatten(2)
        difference = F.embedding(indices, token_colours.flatten(0, 1)) - colour[:, :, None]
        colour_distance = torch.einsum("ipnc,ipnc->ipn", difference, difference).float()
        colour_distance = colour_distance / (colour_distance.mean(2, keepdim=True) + COLOUR_NOISE)
        spatial_distance = (dy_squared[..., None] + dx_squared[..., None, :]).flatten(2)
        return cls(xy, colour, indices, spatial_distance, colour_distance, difference.mean(2))

    def starting_at(self, first: int) -> Self:
        """Return each image's points from the index `first` on."""
        return type(self)(*(getattr(self, field.name)[:, first:] for field in fields(self)))

    def upsample(self, maps: Tensor, sharpness: Tensor | tuple[float, float]) -> Tensor:
        """Return the value of the token maps at each point, by joint bilateral upsampling.

        `maps` is [images, tokens, channels], and the result [images, points, channels].
        """
        logits = -sharpness[0] * self.spatial_distance - sharpness[1] * self.colour_distance
        mixed = F.embedding_bag(
            self.token_indices.flatten(0, 1),
            maps.flatten(0, 1).float(),
            per_sample_weights=logits.softmax(2).flatten(0, 1),
            mode="sum",
        )
        return torch.unflatten(mixed, 0, (len(maps), -1))


def token_colours(image: Image.Image, grid: int) -> Tensor:
    """Return the mean colour under each token, as [tokens, 3] bytes."""
    return torch.tensor(np.asarray(image.resize((grid, grid), Image.Resampling.BOX))).view(-1, 3)


def positions_and_colours(
    image: NDArray[np.uint8], pixels: NDArray[np.intp]
) -> tuple[Tensor, Tensor]:
    """Return the positions, from 0 to 1, and the colours of pixels that are numbered row by row."""
    height, width, _ = image.shape
    xy = (np.stack([pixels % width, pixels // width], 1) + 0.5) / (width, height)
    return torch.from_numpy(xy).float(), torch.from_numpy(image.reshape(-1, 3)[pixels])


class Segmenter(Tunable):
    """A small network on the backbone's tokens, followed by two layers on single pixels.

    The layers' names are keys in saved models.
    """

    known: Tensor
    """For each class, whether it occurred in training. The others are never predicted."""

    def __init__(self, token_width: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Linear(token_width, PROJECTED_WIDTH).requires_grad_(False)
        self.direct = nn.Linear(PROJECTED_WIDTH, classes)
        self.widen = nn.Linear(PROJECTED_WIDTH, HIDDEN_WIDTH)
        self.around = nn.Conv2d(HIDDEN_WIDTH, HIDDEN_WIDTH, 3, padding=1, groups=HIDDEN_WIDTH)
        self.mix = nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH)
        self.narrow = nn.Linear(HIDDEN_WIDTH, classes + DETAIL_WIDTH)
        self.pixel = nn.Linear(DETAIL_WIDTH + 6, PIXEL_WIDTH)  # Colour and contrast add 6.
        self.correct = nn.Linear(PIXEL_WIDTH, classes)
        self.sharpness = nn.Parameter(torch.tensor(INITIAL_SHARPNESS).log())
        self.register_buffer("known", torch.ones(classes, dtype=torch.bool))

    def initialise(self, generator: torch.Generator) -> None:
        """Draw the initial weights. Folds train side by side, so each brings its own generator."""
        output_layers = (self.direct, self.narrow, self.correct)
        for layer in (self.widen, self.around, self.mix, self.pixel, *output_layers):
            bound = layer.weight[0].numel() ** -0.5 * (0.1 if layer in output_layers else 1)
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)

    def token_maps(self, projected: Tensor, mirror: bool = False) -> Tensor:
        """Return each token's logits and detail, as [images, tokens, classes + DETAIL_WIDTH].

        `projected` is [images, tokens, PROJECTED_WIDTH]. With `mirror`, the convolution is flipped
        from left to right.
        """
        grid, hidden = math.isqrt(projected.shape[1]), F.gelu(self.widen(projected))
        kernel = self.around.weight.flip(3) if mirror else self.around.weight
        square = hidden.unflatten(1, (grid, grid)).movedim(3, 1)
        context = F.conv2d(square, kernel, self.around.bias, padding=1, groups=HIDDEN_WIDTH)
        hidden = hidden + F.gelu(self.mix(context.movedim(1, 3).flatten(1, 2)))
        maps: Tensor = self.narrow(hidden) + F.pad(self.direct(projected), (0, DETAIL_WIDTH))
        return maps

    def forward(self, maps: Tensor, points: Points) -> Tensor:
        """Return the logits at the points, as [images, points, classes]."""
        upsampled = points.upsample(maps, self.sharpness.exp())
        logits, detail = upsampled.tensor_split([-DETAIL_WIDTH], 2)
        pixel_features = torch.cat([detail, points.colour * 4 - 2, points.contrast * 8], 2)
        logits = logits + self.correct(F.gelu(self.pixel(pixel_features))).float()
        return torch.where(self.known, logits, ABSENT_LOGIT)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return the model that `to_bytes` saved."""
        state = load(content)
        return cls(state["project.weight"].shape[1], len(state["known"])).restored(state)
