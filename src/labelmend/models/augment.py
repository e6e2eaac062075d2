"""Random changes that keep what an image shows. None mirrors it, as that changes some classes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from labelmend.core.dataset import Xyxy
from labelmend.models.views import crop

ENHANCEMENTS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
CUTOUT = 0.3
DEGREES = 12


def window(smallest: float, rng: np.random.Generator) -> Xyxy:
    size = rng.uniform(smallest, 1, 2)
    (x1, y1), (width, height) = rng.uniform(0, 1 - size).tolist(), size.tolist()
    return x1, y1, x1 + width, y1 + height


def relit(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    for enhancement in ENHANCEMENTS:
        image = enhancement(image).enhance(rng.uniform(1 - strength, 1 + strength))
    return image


def weak(image: Image.Image, grid: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    return crop(image, window(0.9, rng), grid)


def strong(image: Image.Image, grid: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """A part of the image, under other lighting, tilted, and with a grey square over it."""
    part = relit(Image.fromarray(crop(image, window(0.65, rng), grid)), 0.3, rng)
    tilt = rng.uniform(-DEGREES, DEGREES)
    pixels = np.array(part.rotate(tilt, Image.Resampling.BICUBIC, fillcolor="grey"))
    side = round(len(pixels) * rng.uniform(0, CUTOUT))
    top, left = rng.integers(len(pixels) - side, size=2)
    pixels[top : top + side, left : left + side] = 128
    return pixels
