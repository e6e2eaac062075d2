"""The views of `models/cutting.py`, in operations that torch can export to ONNX.

An `image` is [height, width, 3] bytes of any size. ONNX's `Resize` cannot filter a window whose
edges lie between pixels, so images are resampled by matrix products, with Pillow's weights.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from labelmend.models.views import GREY, MAX_PADDING, PATCH, WHOLE

Filter = Callable[[Tensor], Tensor]
"""Gives the weight of a pixel, from its distance to the point that is sampled."""


def bicubic(distance: Tensor) -> Tensor:
    """Return Keys' cubic kernel with a = -0.5, as Pillow uses it."""
    x = distance.abs().clamp(max=2)
    return torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)


def box(distance: Tensor) -> Tensor:
    """Return the kernel of a plain mean."""
    return ((distance > -0.5) & (distance <= 0.5)).float()


def size_of(image: Tensor) -> Tensor:
    """Return the image's width and height."""
    return torch.tensor([image.shape[1], image.shape[0]]).float()


def resized(image: Tensor, window: Tensor, side: int, kernel: Filter = bicubic) -> Tensor:
    """Return a window of the image as [side, side, 3] whole numbers, as Pillow would resize it."""
    columns, column_weights = _sampling(image.shape[1], window[0], window[2], side, kernel)
    rows, row_weights = _sampling(image.shape[0], window[1], window[3], side, kernel)
    channels = image.index_select(0, rows).permute(2, 0, 1).index_select(2, columns).float()
    narrowed = _rounded(torch.bmm(channels, column_weights.T.expand(3, -1, -1)))
    return _rounded(torch.bmm(row_weights.expand(3, -1, -1), narrowed)).permute(1, 2, 0)


def _sampling(
    length: int, start: Tensor, end: Tensor, side: int, kernel: Filter
) -> tuple[Tensor, Tensor]:
    """Return the pixels along one axis that bear on the result, and their weights [side, those]."""
    step = (end - start) * length / side
    centres = start * length + (torch.arange(side) + 0.5) * step
    weights = kernel((torch.arange(length) + 0.5 - centres[:, None]) / step.clamp(min=1))
    used = weights.abs().sum(0).nonzero()[:, 0]
    return used, weights.index_select(1, used) / weights.sum(1, keepdim=True).clamp(min=1e-6)


def _rounded(pixels: Tensor) -> Tensor:
    return (pixels + 0.5).floor().clamp(0, 255)


def pad_to_square(image: Tensor) -> Tensor:
    """Pad the image with grey towards a square, as `views.pad_to_square` does."""
    size = size_of(image)
    padded_size = torch.minimum((size * MAX_PADDING).round(), size.amax(0)).long()
    positions = torch.arange(image.shape[0] + image.shape[1])
    grey = torch.tensor(GREY, dtype=torch.uint8)
    for axis, length, padded in zip((1, 0), size.long(), padded_size, strict=True):
        sources = positions[positions < padded] - (padded - length) // 2
        is_inside = (sources >= 0) & (sources < length)
        is_inside = is_inside[:, None] if axis == 1 else is_inside[:, None, None]
        image = torch.where(is_inside, image.index_select(axis, sources.clamp(0) % length), grey)
    return image


def view(image: Tensor, grid: int, window: Tensor | None = None) -> Tensor:
    """Return the pixels of a window, by default the whole image, as a batch of one view."""
    return resized(image, torch.tensor(WHOLE) if window is None else window, grid * PATCH)[None]
