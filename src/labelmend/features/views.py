"""What the backbone is asked to look at."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelmend.dataset import Sample, Xyxy

PATCH = 14
"""Pixels across a token."""
WHOLE: Xyxy = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Views:
    """Windows of one image, each stretched to a square of `grid` x `grid` tokens."""

    sample: Sample
    grid: int
    windows: tuple[Xyxy, ...] = (WHOLE,)
    pooled: bool = False
    """Keep two tokens of each window: the one that sums it up, and the mean of the others."""
    distortion: int = 0
    """Above 0, it numbers a strong augmentation, which is always the same for this image."""


def crop(image: Image.Image, window: Xyxy, grid: int) -> NDArray[np.uint8]:
    (x1, y1, x2, y2), (width, height) = window, image.size
    box = x1 * width, y1 * height, x2 * width, y2 * height
    return np.asarray(image.resize((grid * PATCH,) * 2, Image.Resampling.BICUBIC, box, 3.0))
