"""Store a view's patch tokens in two bits for each number.

Each channel is standardised over the view, and each token is scaled to unit spread and rounded to
four levels. A gain for each token then makes the rounding error orthogonal to the token. That error
is spread evenly over all directions, so most of it falls outside the principal components that a
head reads. The first token, which describes the whole view, stays in float16.

A view becomes one row of bytes: the first token, the channels' means and deviations and the tokens'
gains in float16, and then the codes.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

BITS = 2
STEP = 1.0
"""The distance between levels, in standard deviations, that suits normally distributed values."""
TINY = 1e-4


def pack(tokens: Tensor) -> Tensor:
    """Turn [views, 1 + patches, width] tokens into [views, bytes], on their device."""
    import torch

    levels, codes_per_byte = 2**BITS, 8 // BITS
    first, patches = tokens[:, :1], tokens[:, 1:]
    mean = patches.mean(1, keepdim=True)
    centred = patches - mean
    deviation = centred.square().mean(1, keepdim=True).sqrt().clamp(min=TINY)
    standard = centred.div_(deviation)
    energy = standard.square().mean(2, keepdim=True).clamp(min=TINY)
    codes = (standard * (energy.rsqrt() / STEP)).floor_().add_(levels // 2).clamp_(0, levels - 1)
    gain = energy / (standard * (codes - (levels - 1) / 2)).mean(2, keepdim=True).clamp(min=TINY)

    codes = torch.nn.functional.pad(codes.byte(), (0, 0, 0, -codes.shape[1] % codes_per_byte))
    packed, *others = codes.chunk(codes_per_byte, 1)
    for position, part in enumerate(others, 1):
        packed = packed | part << BITS * position
    header = torch.cat([part.flatten(1) for part in (first, mean, deviation, gain)], 1)
    return torch.cat([header.half().view(torch.uint8), packed.flatten(1)], 1)


def unpack(rows: NDArray[np.uint8], patches: int) -> NDArray[np.float32]:
    """Turn what `pack` made of views with this many patches into [views, 1 + patches, width]."""
    levels, codes_per_byte = 2**BITS, 8 // BITS
    packed_rows = -(-patches // codes_per_byte)
    width = (rows.shape[1] - 2 * patches) // (6 + packed_rows)
    header, packed = np.split(rows, [6 * width + 2 * patches], 1)
    header = header.view(np.float16).astype(np.float32)
    first, mean, deviation, gain = np.split(header, [width, 2 * width, 3 * width], 1)
    shifts = np.arange(0, 8, BITS, dtype=np.uint8)[:, None]
    codes = (packed[:, None] >> shifts & levels - 1).reshape(len(rows), -1, width)

    tokens = np.empty((len(rows), 1 + patches, width), np.float32)
    tokens[:, 0], values = first, tokens[:, 1:]
    np.subtract(codes[:, :patches], np.float32((levels - 1) / 2), out=values)
    values *= gain[:, :, None]
    values *= deviation[:, None]
    values += mean[:, None]
    return tokens
