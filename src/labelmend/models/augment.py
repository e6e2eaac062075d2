"""Random changes that keep what an image shows. None mirrors it, as that changes some classes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from labelmend.core.dataset import Xyxy
from labelmend.models.views import Views, crop, squared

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
    """Return a part of the image, relit, tilted, and with a grey square over it."""
    part = relit(Image.fromarray(crop(image, window(0.65, rng), grid)), 0.3, rng)
    tilt = rng.uniform(-DEGREES, DEGREES)
    pixels = np.array(part.rotate(tilt, Image.Resampling.BICUBIC, fillcolor="grey"))
    side = round(len(pixels) * rng.uniform(0, CUTOUT))
    top, left = rng.integers(len(pixels) - side, size=2)
    pixels[top : top + side, left : left + side] = 128
    return pixels


def crops_of(image: Image.Image, views: Views) -> list[NDArray[np.uint8]]:
    """Return the pixels that the backbone sees for these views of the image."""
    image = squared(image) if views.pooled else image
    if not views.distortion:
        return [crop(image, part, views.grid) for part in views.windows]
    rng = np.random.default_rng([int(views.sample.digest, 16), views.distortion])
    return [strong(image, views.grid, rng)]
