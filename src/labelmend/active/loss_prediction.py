"""Loss prediction (Yoo and Kweon, 2019), learned from out-of-fold losses."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.models.device import on_threads
from labelmend.models.training import fit
from labelmend.tasks.classes.adapter import seeded

WIDTH = 128
BATCH, STEPS, LEARNING_RATE, DROPOUT = 64, 120, 0.002, 0.3


def ranking_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """Return the mean of max(0, 1 - sign(l_i - l_j)(r_i - r_j)) over pairs of known losses."""
    sign = (true[:, None] - true).nan_to_num().sign()
    hinge = F.relu(1 - sign * (predicted[:, None] - predicted))
    return (hinge * sign.abs()).sum() / sign.abs().sum().clamp(min=1)


class LossPredictor(nn.Module):
    """Predicts a loss for each column from the pooled features of several layers.

    The classifier's uncertainty is an input too, since a few hundred losses could not teach it.
    """

    def __init__(self, layers: int, channels: int, columns: int, generator: torch.Generator):
        super().__init__()
        self.branches = nn.ModuleList(
            seeded(nn.Linear(channels, WIDTH), generator) for _ in range(layers)
        )
        self.last = seeded(nn.Linear(layers * WIDTH, columns), generator, 0)
        self.uncertainty_weight = nn.Parameter(torch.ones(columns))

    def forward(self, pooled: Tensor, uncertainty: Tensor) -> Tensor:
        """Map [images, layers, channels] and [images, columns] to [images, columns]."""
        hidden = [F.relu(branch(pooled[:, n])) for n, branch in enumerate(self.branches)]
        return torch.as_tensor(
            self.last(torch.cat(hidden, 1)).float() + self.uncertainty_weight * uncertainty
        )


@on_threads(1)
def predicted_losses(
    vectors: NDArray[np.float16],
    confidence: NDArray[np.float64],
    losses: NDArray[np.float64],
    seed: int,
) -> NDArray[np.float64]:
    """Train a loss predictor, and return its scores as [images, columns]. They only rank.

    Args:
        vectors: The pooled features, as [images, layers, channels].
        confidence: The classifier's confidence, as [images, columns].
        losses: Its out-of-fold losses in the same shape, with NaN where there is no label.
        seed: The seed of the training.
    """
    generator, true = torch.Generator().manual_seed(seed), torch.tensor(losses).float()
    rows, pooled = (~true.isnan()).any(1).nonzero()[:, 0], torch.from_numpy(vectors)
    uncertainty = -torch.tensor(confidence).float().logit(1e-5)
    mean = pooled[rows].float().mean(0)
    scale = (pooled[rows] - mean).norm(dim=2, keepdim=True).mean(0) + 1e-6
    model = LossPredictor(pooled.shape[1], pooled.shape[2], true.shape[1], generator)

    def step() -> dict[str, Tensor]:
        batch = rows[torch.randperm(len(rows), generator=generator)[:BATCH]]
        inputs = (pooled[batch] - mean) / scale
        inputs = inputs * (torch.rand(inputs.shape, generator=generator) > DROPOUT) / (1 - DROPOUT)
        return {"ranking": ranking_loss(model(inputs, uncertainty[batch]), true[batch])}

    fit({model: LEARNING_RATE}, step, STEPS, "learn the losses")
    with torch.no_grad():
        parts = zip(pooled.split(4096), uncertainty.split(4096), strict=True)
        return torch.cat([model((part - mean) / scale, u) for part, u in parts]).double().numpy()
