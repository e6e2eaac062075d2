"""Read and write an annotation's `segmentation`, which holds polygons or a run-length code."""

from itertools import chain
from typing import Any

import numpy as np

from labelmend.core.geometry import Floats
from labelmend.core.polygons import Rings, paint, ring_area, trace
from labelmend.data.formats.object_shapes import finite_rows
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.tools.rle import from_run_lengths, run_lengths
from labelmend.data.images import MAX_PIXELS

FIRST_CHARACTER = 48
BITS = 5
"""A character of a compressed code holds this many bits of a number, the lowest first."""
SIGN, MORE = 1 << BITS - 1, 1 << BITS
"""The bit that makes a number negative in its last character, and the one that all others have."""
MAX_CHARACTERS = 7


def rings_of(segmentation: Any) -> list[Floats]:
    """Return an outline in pixels, or raise MalformedError. A ring needs three points to count."""
    if isinstance(segmentation, dict):
        return _traced(segmentation)
    if not isinstance(segmentation, list):
        raise MalformedError("it is neither a list of polygons nor a run-length code")
    is_flat = not all(isinstance(polygon, list) for polygon in segmentation)
    rings = (finite_rows(polygon, 2) for polygon in ([segmentation] if is_flat else segmentation))
    return [ring for ring in rings if len(ring) > 2]


def segmentation_fields(rings: Rings, width: int, height: int, like: Any = None) -> dict[str, Any]:
    """Return the `segmentation` and the `area` of an outline in fractions of an image.

    It is stored in the same way as the segmentation `like`, and by default as polygons.
    """
    if not isinstance(like, dict):
        polygons = [np.multiply(ring, (width, height)).round(2) for ring in rings]
        return {
            "segmentation": [polygon.ravel().tolist() for polygon in polygons],
            "area": round(sum(map(ring_area, polygons)), 2),
        }
    left, top, painted = paint(rings, width, height)
    mask = np.zeros((height, width), bool)
    mask[top : top + painted.shape[0], left : left + painted.shape[1]] = painted
    lengths = run_lengths(mask.T)
    counts = _compressed(lengths) if isinstance(like.get("counts"), str) else lengths
    return {"segmentation": {"size": [height, width], "counts": counts}, "area": int(mask.sum())}


def rectangle(bbox: list[float]) -> list[float]:
    """Return a box's four corners as a COCO polygon."""
    left, top, width, height = bbox
    right, bottom = round(left + width, 2), round(top + height, 2)
    return [left, top, right, top, right, bottom, left, bottom]


def _outlines_its_box(annotation: dict[str, Any]) -> bool:
    """Return whether the segmentation is only the rectangle of the annotation's box."""

    def corners(polygon: list[float]) -> list[complex]:
        return [complex(x, y) for x, y in zip(polygon[::2], polygon[1::2], strict=True)]

    try:
        [polygon] = annotation["segmentation"]
        drawn, expected = set(corners(polygon)), corners(rectangle(annotation["bbox"]))
    except ValueError, TypeError, KeyError:  # a run-length code, several parts, or a bad record
        return False
    return len(drawn) == 4 and all(any(abs(a - b) < 0.1 for b in drawn) for a in expected)


def only_repeats_boxes(annotations: list[dict[str, Any]]) -> bool:
    """Return whether each segmentation is its box's own rectangle, as converters often write it."""
    segmented = [annotation for annotation in annotations if annotation.get("segmentation")]
    return bool(segmented) and all(map(_outlines_its_box, segmented))


def _traced(code: dict[str, Any]) -> list[Floats]:
    """Return the outline of a run-length code. Only the columns that it paints are decoded."""
    try:
        height, width = map(int, code["size"])
        counts = code["counts"]
        lengths = _decompressed(counts) if isinstance(counts, str) else [*map(int, counts)]
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise MalformedError("its run-length code has no usable size and counts") from error
    if min(height, *lengths, width) < 0 or not 0 < sum(lengths) == height * width <= MAX_PIXELS:
        raise MalformedError("its run-length code does not fit its size")
    if len(lengths) % 2 == 0:
        lengths.append(0)
    if not any(lengths[1::2]):
        return []
    left, lengths[0] = divmod(lengths[0], height)
    after, lengths[-1] = divmod(lengths[-1], height)
    painted = from_run_lengths(lengths, height, width - left - after).T
    top, bottom = np.flatnonzero(painted.any(1))[[0, -1]] + (0, 1)
    return trace(painted[top:bottom], (left, top, width - after, bottom))


def _decompressed(text: str) -> list[int]:
    """Return the lengths in a compressed code. From the fourth on, it holds their differences."""
    lengths: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - FIRST_CHARACTER
        value, shift = value | bits % MORE << shift, shift + BITS
        if shift > BITS * MAX_CHARACTERS:
            raise ValueError("a run is too long")
        if not bits & MORE:
            value -= 1 << shift if bits & SIGN else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths


def _compressed(lengths: list[int]) -> str:
    """Return the text that `_decompressed` reads."""
    characters = []
    for length, earlier in zip(lengths, chain([0, 0, 0], lengths[1:]), strict=False):
        value, has_more = length - earlier, True
        while has_more:
            value, bits = divmod(value, MORE)
            has_more = value != (-1 if bits & SIGN else 0)
            characters.append(chr(FIRST_CHARACTER + bits + MORE * has_more))
    return "".join(characters)
