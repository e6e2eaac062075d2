"""Reduce the backbone's channels with principal component analysis."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Sample
from labelmend.models.features import FeatureStore
from labelmend.models.views import Views

SAMPLED_IMAGES = 96
SAMPLED_TOKENS = 8000
WHITENING = 0.25
"""At 0 the components keep their variances, and at 1 they all get the same."""


def principal_components(covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the strongest principal components, the strongest first.

    Args:
        covariance: A symmetric matrix of [channels, channels].
        count: How many components to return. There are never more than there are channels.

    Returns:
        The variances as [count], and the unit axes as the columns of [channels, count].
    """
    variances, axes = torch.linalg.eigh(covariance)
    return variances.flip(0)[:count], axes.flip(1)[:, :count]


def principal_projection(
    samples: list[Sample], grid: int, features: FeatureStore, width: int
) -> dict[str, Tensor]:
    """Return the state of a linear layer that projects patch tokens to `width` channels.

    The channels are the partly whitened principal components of a sample of the images' tokens,
    with the strongest last. If the backbone has fewer channels than `width`, the first are zero.
    """
    sampled = samples[:: max(1, len(samples) // SAMPLED_IMAGES)]
    # An even stride could pick the same few columns of every image's grid.
    stride = max(1, len(sampled) * grid**2 // SAMPLED_TOKENS) | 1
    stored = features.load((Views(sample, grid) for sample in sampled), keep=True)
    patches = [image_tokens[0, 1::stride].copy() for image_tokens in stored]
    tokens = torch.from_numpy(np.concatenate(patches)).float()
    variances, axes = principal_components(torch.cov(tokens.T), width)
    variances, axes = variances.flip(0).clamp(min=1e-6), axes.flip(1)
    axes = axes / variances ** (WHITENING / 2) / (variances ** (1 - WHITENING)).mean().sqrt()
    axes = F.pad(axes, (width - len(variances), 0))
    return {"weight": axes.T, "bias": -tokens.mean(0) @ axes}
