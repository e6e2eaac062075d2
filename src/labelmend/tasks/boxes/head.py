"""The light network that a fold trains: for each token, an object's box and class."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.core.geometry import cells

PROJECTED_WIDTH = 160
CHANNELS = 48
DILATIONS = (1, 2, 4)
MIRRORED_EDGES = [2, 1, 0, 3]


@dataclass(frozen=True)
class HeadOutput:
    """The head's output. Each field is [views, tokens, ...]."""

    inside: Tensor
    """[..., 2] logits that the token lies on an object: by the whole head, and by itself alone."""
    centre: Tensor
    """Logit that the token is central to an object and places it well."""
    xyxy: Tensor
    log_spread: Tensor
    classes: Tensor


@cache
def _centres(grid: int, device: torch.device) -> Tensor:
    boxes = torch.from_numpy(cells(grid)).float()
    return ((boxes[:, :2] + boxes[:, 2:]) / 2).to(device)


class Head(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.enter = nn.Linear(PROJECTED_WIDTH, CHANNELS)
        self.alone = nn.Linear(CHANNELS, 1)
        self.norms = nn.ModuleList(nn.LayerNorm(CHANNELS) for _ in DILATIONS)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.scans = nn.Linear(4 * CHANNELS, CHANNELS)
        self.leave = nn.Linear(CHANNELS, 10)
        self.classify = nn.Linear(PROJECTED_WIDTH, classes)

    @torch.no_grad()
    def initialise(self, generator: torch.Generator) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, 5**0.5, generator=generator)
                nn.init.zeros_(layer.get_parameter("bias"))
        self.leave.weight *= 0.1
        self.leave.bias[:] = torch.tensor([-1, -2, *[1] * 4, *[-2.5] * 4])

    def forward(self, tokens: Tensor, mirror: bool = False) -> HeadOutput:
        """tokens: [views, grid, grid, PROJECTED_WIDTH]. `mirror` reads them right to left."""
        hidden = F.gelu(self.enter(tokens))
        alone = self.alone(hidden)
        hidden, gate = (x.flip(2) if mirror else x for x in (hidden, alone.sigmoid()))
        for depth, (norm, convolve) in enumerate(zip(self.norms, self.convolutions, strict=True)):
            if depth == 1:
                hidden = hidden + self.scans(_scan(hidden * gate))
            hidden = hidden + F.gelu(convolve(norm(hidden).permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
        out = self.leave(hidden).float()
        inside, centre, reach, spread = (
            (out.flip(2) if mirror else out).flatten(1, 2).split([1, 1, 4, 4], 2)
        )
        if mirror:
            reach, spread = reach[..., MIRRORED_EDGES], spread[..., MIRRORED_EDGES]
        grid = tokens.shape[1]
        centres, reach = _centres(grid, tokens.device), (reach.clamp(max=4).exp() - 0.5) / grid
        return HeadOutput(
            inside=torch.cat([inside, alone.flatten(1, 2).float()], 2),
            centre=centre[..., 0],
            xyxy=torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2),
            log_spread=spread,
            classes=self.classify(tokens).flatten(1, 2).float(),
        )


def _scan(hidden: Tensor) -> Tensor:
    """How much object lies above, below, left and right of each token: a ruler of any length."""
    down, across = hidden.cumsum(1), hidden.cumsum(2)
    return torch.cat([down, down[:, -1:] - down, across, across[:, :, -1:] - across], 3) / 4
