"""Describe the parts of an image that the backbone embeds, and cut them out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelmend.core.dataset import Sample, Xyxy

PATCH = 14
"""The side of a token's patch, in pixels."""
GREY = (124, 116, 104)
"""The mean colour of ImageNet, which most backbones normalise to zero."""
MAX_PADDING = 1.5
"""Padding lengthens an image's shorter side by this factor at most."""
WHOLE: Xyxy = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Views:
    """Windows of one image, each stretched to a square of `grid` x `grid` tokens."""

    sample: Sample
    grid: int
    windows: tuple[Xyxy, ...] = (WHOLE,)
    pooled: bool = False
    """Whether to pad the image to a square, and keep only the first token and the mean patch."""
    augmentation: int = 0
    """0 for none. Any other number seeds a strong augmentation, together with the image."""


def padded_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return the size of an image once it is padded towards a square."""
    width, height = (min(max(size), round(length * MAX_PADDING)) for length in size)
    return width, height


def pad_to_square(image: Image.Image) -> Image.Image:
    """Pad the image with grey towards a square, so that only very long images get stretched."""
    canvas = Image.new("RGB", padded_size(image.size), GREY)
    canvas.paste(image, ((canvas.width - image.width) // 2, (canvas.height - image.height) // 2))
    return canvas


def crop(image: Image.Image, window: Xyxy, grid: int) -> NDArray[np.uint8]:
    """Return a window of the image, resized to a square of `grid` x `grid` patches."""
    (x1, y1, x2, y2), (width, height) = window, image.size
    box = x1 * width, y1 * height, x2 * width, y2 * height
    side = grid * PATCH
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box, reducing_gap=3.0))
