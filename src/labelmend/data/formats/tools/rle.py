"""The run-length codes in which labelling tools store painted pixels."""

import numpy as np
from numpy.typing import NDArray

from labelmend.data.formats.parsing import MalformedError
from labelmend.data.images import MAX_PIXELS

Painted = NDArray[np.bool_]
CHANNELS = 4
"""Label Studio stores a brush as an RGBA image."""
RUN_LENGTH_BITS = (3, 4, 8, 16)
"""The widths that Label Studio may use for the length of a run."""
LONGEST_RUN = 1 << RUN_LENGTH_BITS[-1]


def run_lengths(painted: Painted) -> list[int]:
    """Return the lengths of the unpainted and painted runs in turn, row by row.

    This is CVAT's code. Applied to the transposed mask, it is COCO's.
    """
    flat = painted.ravel()
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return [int(length) for length in np.diff(changes, prepend=0, append=flat.size)]


def from_run_lengths(lengths: list[int], width: int, height: int) -> Painted:
    """Decode what `run_lengths` returns, or raise MalformedError."""
    _require_size(width, height, sum(lengths))
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)


def brush_code(painted: Painted) -> list[int]:
    """Return Label Studio's code for a brush: the bytes of a bit stream of runs of RGBA values."""
    # The header has the number of values, the bits in a value, and the bits in a run's length.
    bits = [f"{painted.size * CHANNELS:032b}", f"{8 - 1:05b}"]
    bits += [f"{width - 1:04b}" for width in RUN_LENGTH_BITS]
    for index, pixels in enumerate(run_lengths(painted)):
        value = 255 if index % 2 else 0
        for start in range(0, pixels * CHANNELS, LONGEST_RUN):
            length = min(pixels * CHANNELS - start, LONGEST_RUN)
            # The first bit says that one value repeats, and the next two choose the widest length.
            bits.append(f"111{length - 1:016b}{value:08b}")
    stream = "".join(bits)
    return [int(stream[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(stream), 8)]


def from_brush_code(code: list[int], width: int, height: int) -> Painted:
    """Decode a brush of Label Studio, or raise MalformedError."""
    stream, offset = "".join(f"{byte:08b}" for byte in bytes(code)), 0

    def take(bits: int) -> int:
        nonlocal offset
        if (offset := offset + bits) > len(stream):
            raise MalformedError("the brush stroke is cut short")
        return int(stream[offset - bits : offset], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in RUN_LENGTH_BITS]
    _require_size(width, height, total / CHANNELS)
    alpha, start = np.zeros(total // CHANNELS, bool), 0
    while start < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        values = [take(value_bits) > 127 for _ in range(1 if repeats else length)]
        if not repeats:  # keep only the alpha, which says whether a pixel is painted
            values = values[CHANNELS - 1 - start % CHANNELS :: CHANNELS]
        alpha[start // CHANNELS : (start + length) // CHANNELS] = values
        start += length
    return alpha.reshape(height, width)


def _require_size(width: int, height: int, pixels: float) -> None:
    if not (min(width, height) > 0 and width * height == pixels <= MAX_PIXELS):
        raise MalformedError("the painted pixels do not fit the size that is stated for them")
