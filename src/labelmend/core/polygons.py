"""Geometry of outlines. An outline is a list of rings, and covers what any of them encloses."""

import base64
import math
from collections.abc import Iterable, Sequence

import numpy as np
from contourpy import contour_generator
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from labelmend.core.dataset import Ring, Xyxy
from labelmend.core.geometry import Floats, as_xyxy, extent

Rings = Sequence[Ring | Floats]
"""Each ring is a list of points, or an array of [points, 2]."""
SUPERSAMPLED_SIDE = 256
"""A small raster is drawn with about this many pixels a side, and then averaged."""
MORE_THAN_HALF = 0.51
TRACING_TOLERANCE = 0.5
"""A traced ring strays from the true contour by at most this many cells of its raster."""
SPECK_SHARE = 0.005
"""A part or a hole is not traced if it has less than this share of the largest part's area."""


def pack(rings: Iterable[ArrayLike]) -> str:
    """Return rings as compact text. As lists, a large dataset's would take ten times the memory."""
    return " ".join(base64.b64encode(np.asarray(r, "<f4").tobytes()).decode() for r in rings)


def unpack(text: str) -> list[Floats]:
    """Return the rings that `pack` was given, each as [points, 2]."""
    arrays = (np.frombuffer(base64.b64decode(ring), "<f4") for ring in text.split())
    return [array.reshape(-1, 2).astype(np.float64) for array in arrays]


def as_rings(rings: Rings, digits: int = 6) -> list[Ring]:
    """Return rings in fractions of the image as lists of rounded points that lie within it."""
    return [[(x, y) for x, y in np.clip(ring, 0, 1).round(digits).tolist()] for ring in rings]


def hull(rings: Rings) -> Xyxy:
    """Return the upright box around rings in fractions of the image, as far as the image goes."""
    points = np.concatenate(rings)
    return as_xyxy(np.concatenate([points.min(0), points.max(0)]).clip(0, 1))


def ring_area(ring: ArrayLike) -> float:
    """Return the area that a ring encloses, by the shoelace formula."""
    x, y = np.asarray(ring, np.float64).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def joined(rings: Rings) -> Floats:
    """Return one ring that passes through all of these, for formats that store only one.

    Each ring is tied to those before it by a cut of no width, where they come closest.
    """
    whole, *others = (np.asarray(ring, np.float64) for ring in rings)
    for ring in others:
        distances = np.linalg.norm(whole[:, None] - ring, axis=2)
        at, start = np.unravel_index(distances.argmin(), distances.shape)
        whole = np.concatenate([whole[: at + 1], ring[start:], ring[: start + 1], whole[at:]])
    return whole


def simplified(ring: Floats, tolerance: float) -> Floats:
    """Drop the points that lie within `tolerance` of the rest (Douglas and Peucker, 1973)."""
    points = np.append(ring, ring[:1], 0) @ (1, 1j)
    is_kept, spans = np.arange(len(ring)) == 0, [(0, len(ring))]
    while spans:
        first, last = spans.pop()
        offsets, chord = points[first + 1 : last] - points[first], points[last] - points[first]
        along = (offsets / chord).real.clip(0, 1) if chord else 0
        distances = np.abs(offsets - along * chord)
        if distances.max(initial=0) > tolerance:
            is_kept[farthest := first + 1 + int(distances.argmax())] = True
            spans += [(first, farthest), (farthest, last)]
    return ring[is_kept] if is_kept.sum() > 2 else ring


def rasterise(rings: Rings, window: Sequence[float], size: tuple[int, int]) -> NDArray[np.float32]:
    """Return the covered fraction of each cell of a window, [rows, columns].

    Args:
        rings: The outline.
        window: The left, top, right and bottom of the raster, in the units of the rings.
        size: The number of its columns and rows.
    """
    factor = max(1, SUPERSAMPLED_SIDE // max(size))
    canvas = Image.new("L", (size[0] * factor, size[1] * factor))
    scale, draw = canvas.size / extent(np.array(window)), ImageDraw.Draw(canvas)
    for ring in rings:
        draw.polygon((np.subtract(ring, window[:2]) * scale).ravel().tolist(), 255)
    return np.asarray(canvas.reduce(factor), np.float32) / 255


def paint(rings: Rings, width: int, height: int) -> tuple[int, int, NDArray[np.bool_]]:
    """Return the left, the top and the pixels of the part of an image that an outline covers."""
    x1, y1, x2, y2 = np.multiply(hull(rings), (width, height) * 2).round(3)
    left, top = min(math.floor(x1), width - 1), min(math.floor(y1), height - 1)
    right, bottom = max(math.ceil(x2), left + 1), max(math.ceil(y2), top + 1)
    window = left / width, top / height, right / width, bottom / height
    covered = rasterise(rings, window, (right - left, bottom - top))
    return left, top, (covered > MORE_THAN_HALF) | (covered == covered.max())  # It is never empty.


def trace(raster: ArrayLike, window: Sequence[float]) -> list[Floats]:
    """Return the outline of the cells above one half, with the largest part first.

    A hole becomes a part of the ring around it, as `joined` makes it.

    Args:
        raster: A mask, or probabilities, as [rows, columns].
        window: The left, top, right and bottom of the raster, in the units that the rings get.
    """
    padded = np.pad(np.asarray(raster, np.float64), 1)
    points, offsets, *_ = contour_generator(z=padded, fill_type="OuterOffset").filled(0.5, np.inf)
    # Each part has its outer ring and then its holes, all with the first point repeated.
    parts = [
        [ring[:-1] for ring in np.split(np.asarray(part), np.asarray(starts)[1:-1])]
        for part, starts in zip(points, offsets, strict=True)
    ]
    parts.sort(key=lambda part: -ring_area(part[0]))
    least = SPECK_SHARE * ring_area(parts[0][0]) if parts else 0
    kept = ([simplified(r, TRACING_TOLERANCE) for r in p if ring_area(r) > least] for p in parts)
    cell = extent(np.array(window)) / (padded.shape[1] - 2, padded.shape[0] - 2)
    return [(joined(part) - 0.5) * cell + window[:2] for part in kept if part]


def mask_iou(first: ArrayLike, second: ArrayLike) -> float:
    """Return the IoU of two rasters of covered fractions."""
    return float(np.minimum(first, second).sum() / (np.maximum(first, second).sum() + 1e-9))


def outline_iou(first: Rings, second: Rings) -> float:
    """Return the IoU of two outlines in fractions of one image."""
    window, size = hull([*first, *second]), (SUPERSAMPLED_SIDE, SUPERSAMPLED_SIDE)
    if not extent(np.array(window)).all():
        return 0
    return mask_iou(rasterise(first, window, size), rasterise(second, window, size))
