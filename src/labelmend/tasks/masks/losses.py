"""Partial cross entropy and a regulariser, both at pixels that are drawn afresh for each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import UNLABELLED
from labelmend.data.images import rgb_array
from labelmend.data.large_images import row_bands
from labelmend.data.mask_files import Indices
from labelmend.models.device import device, to_device
from labelmend.models.training import drop_channels
from labelmend.tasks.masks.affinity import REGULARIZERS, Affinity, normalized_cut
from labelmend.tasks.masks.head import (
    INITIAL_SHARPNESS,
    Points,
    Segmenter,
    positions_and_colours,
    token_colours,
)

POOL_SIZE = 4096
"""Training keeps this many labelled pixels of each image, and as many from anywhere in it."""
MIN_CLASS_SHARE = 0.005
"""Each class gets this share of an image's labelled draws or more, so that specks are learned."""
LABELLED_PER_STEP, RANDOM_PER_STEP = 192, 512
ANCHORS = 48
"""This many of a step's labelled pixels join the random ones in the regulariser."""
COLUMNS = 192
"""The number of sampled columns of the affinity. The anchors are among them."""
DROPOUT = 0.2
BANDWIDTHS = {"xy": 0.35, "colour": 0.12, "features": 0.5}
AFFINITY_CHANNELS = 32


@dataclass(frozen=True)
class PixelPool:
    """The pixels that training draws from: an image's labelled ones first, then random ones.

    The first dimension of each field counts the images.
    """

    xy: Tensor
    colour: Tensor
    label: Tensor
    token_colours: Tensor

    @classmethod
    def draw(cls, image: Image.Image, mask: Indices, grid: int, rng: np.random.Generator) -> Self:
        """Draw the pool of an image whose mask has at least one labelled pixel."""
        labelled = draw_labelled(mask, POOL_SIZE, rng)
        pixels = np.append(labelled, rng.integers(mask.size, size=POOL_SIZE))
        xy, colour = positions_and_colours(rgb_array(image), pixels)
        label = torch.from_numpy(mask.ravel()[pixels])
        return cls(xy[None], colour[None], label[None], token_colours(image, grid)[None])

    @classmethod
    def join(cls, pools: Sequence[Self]) -> Self:
        """Return the pools of several images as one, on the device."""
        by_field = zip(*(vars(pool).values() for pool in pools), strict=True)
        return cls(*(to_device(torch.cat(tensors)) for tensors in by_field))

    def of(self, images: Tensor) -> Self:
        """Return the pool of the images with these indices."""
        return type(self)(*(tensor.index_select(0, images) for tensor in vars(self).values()))


def draw_labelled(mask: Indices, draws: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw labelled pixels, numbered row by row. Each class gets about MIN_CLASS_SHARE or more.

    This is `rng.choice` with a weight for each pixel, but holds the weights of one band at a time.
    """
    bands = list(row_bands(*mask.shape))
    counts = np.array([np.bincount(mask[rows].ravel(), minlength=256) for rows in bands])
    counts[:, UNLABELLED] = 0
    class_weights = np.maximum(1, MIN_CLASS_SHARE * counts.sum() / np.maximum(1, counts.sum(0)))
    band_starts = np.append(0, np.cumsum(counts @ class_weights))
    targets = rng.random(draws) * band_starts[-1]
    band_of_target = band_starts.searchsorted(targets, "right") - 1
    pixels = np.empty(draws, np.intp)
    for band in np.unique(band_of_target):
        labels, in_band = mask[bands[band]].ravel(), band_of_target == band
        labelled = np.flatnonzero(labels != UNLABELLED)
        ends = band_starts[band] + np.cumsum(class_weights[labels[labelled]])
        chosen = ends[:-1].searchsorted(targets[in_band], "right")
        pixels[in_band] = labelled[chosen] + bands[band].start * mask.shape[1]
    return pixels


def segmentation_losses(
    model: Segmenter,
    projected: Tensor,
    pool: PixelPool,
    regularizer: str,
    generator: torch.Generator,
) -> dict[str, Tensor]:
    """Return the named losses of one step.

    Args:
        model: The head being trained.
        projected: [images, tokens, PROJECTED_WIDTH], the batch's projected tokens.
        pool: The pixels of the batch's images, on the device.
        regularizer: A key of REGULARIZERS.
        generator: The source of the pixels drawn, the dropout and the mirroring.
    """
    terms = REGULARIZERS[regularizer]
    draws = LABELLED_PER_STEP + (RANDOM_PER_STEP if terms else 0)
    chosen = torch.randint(POOL_SIZE, (draws,), generator=generator)
    chosen[LABELLED_PER_STEP:] += POOL_SIZE  # These index the random half of each pool.
    chosen = to_device(chosen)
    xy, colour, labels = (
        part.index_select(1, chosen) for part in (pool.xy, pool.colour, pool.label)
    )
    labels, points = labels.long(), Points.at(xy, colour / 255, pool.token_colours / 255)

    dropped = drop_channels(projected, DROPOUT, generator)
    mirror = bool(torch.rand((), generator=generator) < 0.5)
    logits = model(model.token_maps(dropped, mirror), points)  # [images, points, classes]
    labelled = slice(LABELLED_PER_STEP)
    losses = {"partial": F.cross_entropy(logits[:, labelled].mT, labels[:, labelled])}
    if not terms:
        return losses

    # In the regulariser, a labelled pixel has its label in place of the prediction.
    first = LABELLED_PER_STEP - ANCHORS
    labels = labels[:, first:, None]
    one_hot = labels == torch.arange(logits.shape[2], device=device())
    probabilities = torch.where(labels == UNLABELLED, logits[:, first:].softmax(2), one_hot)
    affinity = _affinity(points.starting_at(first), projected)
    for term, weight in terms.items():
        divisor = model.known.sum() if term is normalized_cut else 1
        losses[term.__name__] = weight / divisor * term(probabilities, affinity).mean()
    return losses


@torch.no_grad()
def _affinity(points: Points, projected: Tensor) -> Affinity:
    """Return the affinity by position, colour and features. The features separate equal greys."""
    features = points.upsample(projected[..., -AFFINITY_CHANNELS:], INITIAL_SHARPNESS)
    parts = {"xy": points.xy, "colour": points.colour, "features": F.normalize(features, dim=2)}
    scaled = torch.cat([part / BANDWIDTHS[name] for name, part in parts.items()], 2)
    return Affinity(scaled, torch.arange(COLUMNS, device=device()), balanced=True)
