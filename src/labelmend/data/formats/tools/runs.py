"""The run-length codes in which tools store painted pixels."""

import numpy as np
from numpy.typing import NDArray

from labelmend.data.formats.parsing import MalformedError
from labelmend.data.images import MAX_PIXELS

Painted = NDArray[np.bool_]
RUN_BITS = (3, 4, 8, 16)


def _require_size(width: int, height: int, pixels: float) -> None:
    if not (min(width, height) > 0 and width * height == pixels <= MAX_PIXELS):
        raise MalformedError("the painted pixels do not fit the size that is stated for them")


def run_lengths(painted: Painted) -> list[int]:
    """Row by row, unpainted and painted in turn: CVAT's code, and transposed COCO's."""
    flat = painted.ravel()
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return [int(length) for length in np.diff(changes, prepend=0, append=flat.size)]


def from_run_lengths(lengths: list[int], width: int, height: int) -> Painted:
    _require_size(width, height, sum(lengths))
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)


def brush_code(painted: Painted) -> list[int]:
    """Label Studio's: the bytes of a stream of bits, which holds runs over the values of RGBA."""
    bits = [f"{painted.size * 4:032b}{7:05b}", *(f"{size - 1:04b}" for size in RUN_BITS)]
    for turn, length in enumerate(run_lengths(painted)):
        for first in range(0, 4 * length, 1 << 16):
            bits.append(f"111{min(4 * length - first, 1 << 16) - 1:016b}{turn % 2 * 255:08b}")
    stream = "".join(bits)
    return [int(stream[first : first + 8].ljust(8, "0"), 2) for first in range(0, len(stream), 8)]


def from_brush_code(code: list[int], width: int, height: int) -> Painted:
    stream, place = "".join(f"{byte:08b}" for byte in bytes(code)), 0

    def take(size: int) -> int:
        nonlocal place
        if (place := place + size) > len(stream):
            raise MalformedError("the brush stroke is cut short")
        return int(stream[place - size : place], 2)

    total, word, sizes = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    _require_size(width, height, total / 4)
    alpha, done = np.zeros(total // 4, bool), 0
    while done < total:
        repeated, length = take(1), take(sizes[take(2)]) + 1
        values = [take(word) > 127 for _ in range(1 if repeated else length)]
        # Every fourth value is a pixel's alpha, which says whether it is painted.
        alpha[done // 4 : (done + length) // 4] = values if repeated else values[3 - done % 4 :: 4]
        done += length
    return alpha.reshape(height, width)
