"""Decode images and cut out their views as tensors on the device.

On CUDA the card decodes JPEGs, with nvJPEG. Pillow decodes all else, and everything on a CPU.
"""

import io
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.images import ImageLoader, rgb_array
from labelmend.models.augment import strong
from labelmend.models.device import device, to_device
from labelmend.models.views import GREY, PATCH, Views, pad_to_square, padded_size

JPEG_START = b"\xff\xd8\xff"
KERNEL_RADIUS = 2
"""A bicubic kernel reaches this many pixels beyond a window, counted in the coarser image."""
MAX_REDUCTION = 16
"""Pixels are skipped down to about this many for each of a view's, or CUDA's kernel refuses."""
UPRIGHT: dict[int, Callable[[Tensor], Tensor]] = {
    2: lambda image: image.flip(2),
    3: lambda image: image.flip(1, 2),
    4: lambda image: image.flip(1),
    5: lambda image: image.mT,
    6: lambda image: image.mT.flip(2),
    7: lambda image: image.mT.flip(1, 2),
    8: lambda image: image.mT.flip(1),
}
"""For each EXIF orientation, what turns [3, height, width] pixels upright."""


def cut_views(wanted: list[list[Views]], loader: ImageLoader) -> Iterator[list[Tensor]]:
    """Yield the crops of each image's views in turn, each crop as [side, side, 3] bytes."""
    samples = [image_views[0].sample for image_views in wanted]
    for image_views, pixels in zip(wanted, decode_images(samples, loader), strict=True):
        for views in image_views:
            yield [_augmented(pixels, views)] if views.augmentation else _cut(pixels, views)


def decode_images(samples: list[Sample], loader: ImageLoader) -> Iterator[Tensor]:
    """Yield each image's upright pixels on the device, as [3, height, width] bytes."""
    on_card = _decode_on_card(samples, loader) if device().type == "cuda" else {}
    for sample in samples:
        if (pixels := on_card.get(sample.digest)) is None:
            pixels = to_device(torch.from_numpy(rgb_array(loader.load(sample)))).permute(2, 0, 1)
        yield pixels


def _decode_on_card(samples: list[Sample], loader: ImageLoader) -> dict[str, Tensor]:
    """Return the pixels of the images that nvJPEG can decode, by their digests."""
    from torchvision.io import ImageReadMode, decode_jpeg  # It is deprecated, so CPUs do without.

    files, orientations = dict[str, Tensor](), list[int]()
    for sample in samples:
        if sample.digest in files or not sample.image.lower().endswith((".jpg", ".jpeg")):
            continue
        if (content := loader.read(sample)).startswith(JPEG_START):
            with Image.open(io.BytesIO(content), formats=["JPEG"]) as header:
                if header.mode in ("RGB", "L"):
                    files[sample.digest] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
                    orientations.append(header.getexif().get(ExifTags.Base.Orientation, 1))
    if not files:
        return {}
    try:
        decoded = decode_jpeg(list(files.values()), ImageReadMode.RGB, device())
    except RuntimeError:  # nvJPEG lacks some rare kinds of JPEG that Pillow has.
        return {}
    return {
        digest: UPRIGHT[orientation](pixels) if orientation in UPRIGHT else pixels
        for digest, pixels, orientation in zip(files, decoded, orientations, strict=True)
    }


def _cut(pixels: Tensor, views: Views) -> list[Tensor]:
    pixels = _padded(pixels) if views.pooled else pixels
    return [cut_window(pixels, window, views.grid * PATCH) for window in views.windows]


def _augmented(pixels: Tensor, views: Views) -> Tensor:
    image = Image.fromarray(pixels.permute(1, 2, 0).cpu().numpy())
    rng = np.random.default_rng([int(views.sample.digest, 16), views.augmentation])
    augmented = strong(pad_to_square(image) if views.pooled else image, views.grid, rng)
    return to_device(torch.from_numpy(augmented))


def _padded(pixels: Tensor) -> Tensor:
    """Do to a tensor what `pad_to_square` does to an image."""
    _, height, width = pixels.shape
    padded_width, padded_height = padded_size((width, height))
    if (padded_width, padded_height) == (width, height):
        return pixels
    canvas = pixels.new_empty(padded_height, padded_width, 3).permute(2, 0, 1)
    for channel, value in zip(canvas, GREY, strict=True):
        channel.fill_(value)
    left, top = (padded_width - width) // 2, (padded_height - height) // 2
    canvas[:, top : top + height, left : left + width] = pixels
    return canvas


def cut_window(pixels: Tensor, window: Xyxy, side: int) -> Tensor:
    """Return a window of [3, height, width] pixels, resized to [side, side, 3].

    A window's edges lie between pixels. So the whole pixels around it are resized, and the result
    is cropped, which places the window to within a pixel of the view.
    """
    x1, y1, x2, y2 = window
    rows, height, top = _span(y1, y2, pixels.shape[1], side)
    columns, width, left = _span(x1, x2, pixels.shape[2], side)
    resized: Tensor = transforms.resize(
        pixels[:, rows, columns], [height, width], InterpolationMode.BICUBIC
    )
    return resized[:, top : top + side, left : left + side].permute(1, 2, 0)


def _span(low: float, high: float, length: int, side: int) -> tuple[slice, int, int]:
    """Along one axis, return the pixels to resize, their new length, and the window's start."""
    low, high = low * length, high * length
    scale = side / max(high - low, 1)
    reach = KERNEL_RADIUS * max(1, 1 / scale)
    first, last = max(0, math.floor(low - reach)), min(length, math.ceil(high + reach))
    resized_length = max(side, round((last - first) * scale))
    start = min(round((low - first) * scale), resized_length - side)
    return slice(first, last, max(1, int(1 / scale) // MAX_REDUCTION)), resized_length, start
