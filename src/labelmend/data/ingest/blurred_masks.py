"""Recognise masks that were smoothed or saved as JPEG, and find the values that were meant.

A class covers areas, so most of its pixels equal their neighbours. The shades along a blurred edge
do not.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from labelmend.data.large_images import row_bands
from labelmend.data.mask_files import COLOURED, TRANSPARENT, Values, count_values, rgb

MIN_DISTANCE = 32
"""Values that differ by less than this in every channel cannot be told apart after blurring."""
MIN_SOLID_SHARE = 0.3
MIN_SHADES = 3


def count_solid(values: Values) -> dict[int, int]:
    """Return for each value how many of its pixels equal those to their right and below them."""
    counts = Counter[int]()
    for rows in row_bands(*values.shape):
        band = np.pad(values[rows], ((0, 1), (0, 1)), "edge")
        pixels = values[rows]
        is_solid = (pixels == band[1:, :-1]) & (pixels == band[:-1, 1:])
        counts.update(count_values(np.where(is_solid, pixels, TRANSPARENT)))
    del counts[TRANSPARENT]
    return counts


def distance(first: int, second: int) -> int:
    """Return the largest difference in any channel between two greys, or two colours."""
    return max(abs(a - b) for a, b in zip(rgb(first), rgb(second), strict=True))


def sharp_values(
    counts: Counter[int], solid: Counter[int], colours: Iterable[int], all_jpeg: bool
) -> list[int]:
    """Return the values that a dataset's masks were meant to have, or none if they have no others.

    Args:
        counts: The number of pixels of each value that has no name.
        solid: What `count_solid` gives for all masks.
        colours: The colours that have a meaning, if the masks are in colour.
        all_jpeg: Whether every mask is a JPEG file, in which shades may cover areas too.
    """
    sharp = list(colours)
    values = [v for v in counts if (v >= COLOURED if sharp else 0 <= v < 256)]
    for value in sorted(values, key=lambda value: -solid[value]):
        is_area = solid[value] >= MIN_SOLID_SHARE * counts[value]
        if is_area and all(distance(value, other) >= MIN_DISTANCE for other in sharp):
            sharp.append(_rounded(value))
    if len(sharp) == 1 and values:  # The objects are too thin to cover an area.
        sharp.append(_rounded(max(values, key=lambda value: distance(value, sharp[0]))))
    shades = [value for value in values if value not in sharp]
    if len(sharp) < 2 or distance(*sharp[:2]) < MIN_DISTANCE or len(shades) < MIN_SHADES:
        return []
    # Thin strokes of the classes 1, 2 and 3 cover no area either, but lie near one value only.
    nearest = {min(sharp, key=lambda value: distance(value, shade)) for shade in shades}
    are_edges = 2 * sum(solid[shade] for shade in shades) < sum(counts[shade] for shade in shades)
    return sorted(sharp) if len(nearest) > 1 and (are_edges or all_jpeg) else []


def _rounded(value: int) -> int:
    """Return black or white for a grey that JPEG has left close to them."""
    if value < MIN_DISTANCE // 2:
        return 0
    return 255 if 255 - MIN_DISTANCE // 2 < value < 255 else value
