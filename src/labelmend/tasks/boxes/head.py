"""The dense detection head: a small network that predicts a box and a class at every token.

As in FCOS (Tian et al., 2019), a box is given by the distances from a token to its four edges.
"""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.core.geometry import token_boxes

PROJECTED_WIDTH = 160
"""The number of channels of the tokens that the head reads."""
CHANNELS = 48
DILATIONS = (1, 2, 4)
OUTPUT_SIZES = [1, 1, 4, 4]
"""The outputs at a token: foreground, confidence, log-distances to the edges, their log-spreads."""
INITIAL_OUTPUT_BIAS = [-1, -2, *[1] * 4, *[-2.5] * 4]
MAX_LOG_DISTANCE = 4


@dataclass(frozen=True)
class HeadOutput:
    """The head's predictions for each token of a batch of views."""

    foreground_logits: Tensor
    """[views, tokens, 2]: that the token is on an object, by the whole head and by it alone."""
    confidence_logits: Tensor
    """[views, tokens]: that the token is central to an object and predicts its box well."""
    xyxy: Tensor
    """[views, tokens, 4]: the object's box, in fractions of the view."""
    log_edge_spread: Tensor
    """[views, tokens, 4]: the log of each edge's expected error, relative to the object's size."""
    class_logits: Tensor
    """[views, tokens, classes]"""


class Head(nn.Module):
    """Three dilated residual convolutions, with cumulative sums that let it measure large objects.

    The attributes' names are keys in saved weights, so they cannot change.

    Attributes:
        enter: The input layer.
        alone: Predicts foreground from each token alone, without its neighbours.
        norms: The layer norm before each convolution.
        convolutions: One for each of DILATIONS.
        scans: Mixes the cumulative sums along rows and columns back into the features.
        leave: The output layer, for all but the classes.
        classify: A linear classifier on the input tokens.
    """

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.enter = nn.Linear(PROJECTED_WIDTH, CHANNELS)
        self.alone = nn.Linear(CHANNELS, 1)
        self.norms = nn.ModuleList(nn.LayerNorm(CHANNELS) for _ in DILATIONS)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.scans = nn.Linear(4 * CHANNELS, CHANNELS)
        self.leave = nn.Linear(CHANNELS, sum(OUTPUT_SIZES))
        self.classify = nn.Linear(PROJECTED_WIDTH, class_count)

    @torch.no_grad()
    def initialise(self, generator: torch.Generator) -> None:
        """Draw the weights from `generator`, so that training does not depend on global state."""
        initialise_layers(self, generator)
        self.leave.weight *= 0.1
        self.leave.bias[:] = torch.tensor(INITIAL_OUTPUT_BIAS)

    def forward(self, tokens: Tensor, mirror: bool = False) -> HeadOutput:
        """Predict for tokens of [views, grid, grid, PROJECTED_WIDTH].

        With `mirror` the grid is flipped left to right on the way in, and back on the way out.
        """
        hidden = F.gelu(self.enter(tokens))  # [views, grid, grid, CHANNELS]
        token_foreground = self.alone(hidden)  # [views, grid, grid, 1]
        gate = token_foreground.sigmoid()
        if mirror:
            hidden, gate = hidden.flip(2), gate.flip(2)
        outputs = self.leave(self._add_context(hidden, gate)).float()
        if mirror:
            outputs = outputs.flip(2)

        per_token = outputs.flatten(1, 2)  # [views, tokens, sum(OUTPUT_SIZES)]
        foreground, confidence, log_distances, log_spread = per_token.split(OUTPUT_SIZES, 2)
        if mirror:
            log_distances, log_spread = _swap_sides(log_distances), _swap_sides(log_spread)
        xyxy = _decode_boxes(log_distances, grid=tokens.shape[1])
        return HeadOutput(
            foreground_logits=torch.cat([foreground, token_foreground.flatten(1, 2).float()], 2),
            confidence_logits=confidence[..., 0],
            xyxy=xyxy,
            log_edge_spread=log_spread,
            class_logits=self.classify(tokens).flatten(1, 2).float(),
        )

    def _add_context(self, hidden: Tensor, gate: Tensor) -> Tensor:
        """Apply the residual blocks. `gate` keeps the background out of the cumulative sums."""
        for depth, (norm, convolve) in enumerate(zip(self.norms, self.convolutions, strict=True)):
            if depth == 1:
                hidden = hidden + self.scans(_directional_sums(hidden * gate))
            channels_first = norm(hidden).permute(0, 3, 1, 2)
            hidden = hidden + F.gelu(convolve(channels_first).permute(0, 2, 3, 1))
        return hidden


def initialise_layers(network: nn.Module, generator: torch.Generator) -> None:
    """Draw the weights of all linear and convolutional layers, and set their biases to zero."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_uniform_(layer.weight, 5**0.5, generator=generator)
            nn.init.zeros_(layer.get_parameter("bias"))


def _directional_sums(hidden: Tensor) -> Tensor:
    """Return the sums of the features above, below, left and right of each token.

    They measure the distance to an object's edge even where it is beyond the convolutions' reach.
    [views, grid, grid, channels] becomes [views, grid, grid, 4 * channels].
    """
    above, left = hidden.cumsum(1), hidden.cumsum(2)
    below, right = above[:, -1:] - above, left[:, :, -1:] - left
    return torch.cat([above, below, left, right], 3) / 4


def _swap_sides(edges: Tensor) -> Tensor:
    """Swap left and right in [..., 4] values for the edges of `xyxy`."""
    left, top, right, bottom = edges.unbind(-1)
    return torch.stack([right, top, left, bottom], -1)


def _decode_boxes(log_distances: Tensor, grid: int) -> Tensor:
    """Convert log-distances to the edges, in tokens, to `xyxy` in fractions of the view."""
    centres = _token_centres(grid, log_distances.device)
    distances = (log_distances.clamp(max=MAX_LOG_DISTANCE).exp() - 0.5) / grid
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], 2)


@cache
def _token_centres(grid: int, device: torch.device) -> Tensor:
    """Return the x and y of each token's centre, [tokens, 2]."""
    boxes = torch.from_numpy(token_boxes(grid)).float()
    return ((boxes[:, :2] + boxes[:, 2:]) / 2).to(device)
