"""Augment images at random. They are never mirrored, because that changes some classes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from labelmend.core.dataset import Xyxy
from labelmend.models.views import crop

ENHANCEMENTS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
MAX_CUTOUT = 0.3
"""The side of the grey square, as a fraction of the view's."""
MAX_DEGREES = 12


def random_window(smallest: float, rng: np.random.Generator) -> Xyxy:
    """Return a window whose sides each cover at least the fraction `smallest` of the image's."""
    size = rng.uniform(smallest, 1, 2)
    (x1, y1), (width, height) = rng.uniform(0, 1 - size).tolist(), size.tolist()
    return x1, y1, x1 + width, y1 + height


def jitter_colours(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    """Scale brightness, contrast and saturation, each by a factor within `strength` of 1."""
    for enhancement in ENHANCEMENTS:
        image = enhancement(image).enhance(rng.uniform(1 - strength, 1 + strength))
    return image


def weak(image: Image.Image, grid: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return a random crop that covers most of the image."""
    return crop(image, random_window(0.9, rng), grid)


def strong(image: Image.Image, grid: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return a random crop with colour jitter, a rotation, and a grey square cut out of it."""
    part = jitter_colours(Image.fromarray(crop(image, random_window(0.65, rng), grid)), 0.3, rng)
    angle = rng.uniform(-MAX_DEGREES, MAX_DEGREES)
    pixels = np.array(part.rotate(angle, Image.Resampling.BICUBIC, fillcolor="grey"))
    side = round(len(pixels) * rng.uniform(0, MAX_CUTOUT))
    top, left = rng.integers(len(pixels) - side, size=2)
    pixels[top : top + side, left : left + side] = 128
    return pixels
