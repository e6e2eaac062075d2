"""Fewer channels for the heads that read every token."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Sample
from labelmend.models.features import Features
from labelmend.models.views import Views

IMAGES = 96
TOKENS = 8000
WHITENING = 0.25


def principal_projection(
    samples: list[Sample], grid: int, features: Features, width: int
) -> dict[str, Tensor]:
    """A linear layer's state: the principal components, partly whitened, the strongest last."""
    some = samples[:: max(1, len(samples) // IMAGES)]
    stride = max(1, len(some) * grid**2 // TOKENS) | 1
    stored = features.load((Views(sample, grid) for sample in some), again=True)
    tokens = torch.from_numpy(np.concatenate([t[0, 1::stride].copy() for t in stored])).float()
    variances, axes = torch.linalg.eigh(torch.cov(tokens.T))
    variances, axes = variances[-width:].clamp(min=1e-6), axes[:, -width:]
    axes = axes / variances ** (WHITENING / 2) / (variances ** (1 - WHITENING)).mean().sqrt()
    axes = F.pad(axes, (width - len(variances), 0))  # for backbones with fewer channels
    return {"weight": axes.T, "bias": -tokens.mean(0) @ axes}
