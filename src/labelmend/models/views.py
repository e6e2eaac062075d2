"""What the backbone is asked to look at."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelmend.core.dataset import Sample, Xyxy

PATCH = 14
"""Pixels across a token."""
GREY = (124, 116, 104)
"""The mean colour of ImageNet, which most backbones see as nothing."""
MAX_MARGINS = 1.5
WHOLE: Xyxy = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Views:
    """Windows of one image, each stretched to a square of `grid` x `grid` tokens."""

    sample: Sample
    grid: int
    windows: tuple[Xyxy, ...] = (WHOLE,)
    pooled: bool = False
    """Whether to embed the `squared` image, and keep only the first token and the mean patch."""
    distortion: int = 0
    """Above 0, it numbers a strong augmentation, which is always the same for this image."""


def squared(image: Image.Image) -> Image.Image:
    """Pad the image with grey towards a square, so that only very long images get stretched."""
    side = max(image.size)
    size = [min(side, round(length * MAX_MARGINS)) for length in image.size]
    canvas = Image.new("RGB", (size[0], size[1]), GREY)
    canvas.paste(image, ((canvas.width - image.width) // 2, (canvas.height - image.height) // 2))
    return canvas


def crop(image: Image.Image, window: Xyxy, grid: int) -> NDArray[np.uint8]:
    (x1, y1, x2, y2), (width, height) = window, image.size
    box = x1 * width, y1 * height, x2 * width, y2 * height
    return np.asarray(image.resize((grid * PATCH,) * 2, Image.Resampling.BICUBIC, box, 3.0))
