"""Find the images that are cropped copies of others, and may also be resized or mirrored.

A few windows of every preview are indexed by their lowest frequencies. Each image is looked up
among them, and is then aligned with its closest matches and compared with them cell by cell.
"""

import numpy as np
from scipy.fft import dct

from labelmend.data.alignment import (
    WHOLE,
    Previews,
    align,
    aligned_distance,
    cut_out,
    resampling,
)
from labelmend.data.neighbours import Points, Rows, nearest_neighbours
from labelmend.data.pairs import Pairs, batches
from labelmend.data.thumbnails import NEAR_DUPLICATE_DISTANCE

WINDOWS = np.array(
    [
        *(WHOLE, (0, 0, 0.9, 0.9), (0, 0, 0.8, 0.8)),
        *((x, y, 0.9, 0.9) for x in (-0.04, 0.04) for y in (-0.04, 0.04)),
    ],
    np.float32,
)
"""Alignment can find any crop by a tenth from the nearest of these."""
FREQUENCIES = 5
"""A search key holds this many frequencies along each side."""
NEIGHBOURS = len(WINDOWS) + 3
"""An image's own windows are among its nearest neighbours."""
MAX_KEY_DISTANCE = 0.4
CANDIDATES = 3
"""An image is aligned with at most this many others."""
MIN_CROP = 0.02
MAX_RATIO = 0.6
SURE_DISTANCE = 0.12
"""The frames of a fixed camera match each other roughly. So a match beyond this distance counts
only if it is cropped by MIN_CROP, and within MAX_RATIO of the distance of the image's worst."""
MIN_CONTRAST = 4
"""A preview with a smaller standard deviation has too little to align."""


def cropped_copies(previews: Previews, groups: Rows) -> Pairs:
    """Return pairs of an image and another of which it shows a part.

    Args:
        previews: The preview of each image.
        groups: Images with the same number are known to be alike, and so are not compared.
    """
    matches, windows, is_mirrored = _matches(previews)
    is_new = groups[matches.first] != groups[matches.second]
    chosen = _best_matches(matches, np.flatnonzero(is_new), len(previews))
    pairs, windows, is_mirrored = matches.where(chosen), windows[chosen], is_mirrored[chosen]
    is_cropped = np.zeros(len(chosen), bool)
    for part in batches(len(chosen)):
        crops, originals = (previews[rows[part]].astype(np.float32) for rows in pairs[:2])
        crops = np.where(is_mirrored[part, None, None], crops[:, :, ::-1], crops)
        found = align(originals, crops, WINDOWS[windows[part]])
        distances = aligned_distance(cut_out(originals, found), crops)
        is_cropped[part] = np.abs(found - WHOLE).max(1) >= MIN_CROP
        pairs.distance[part] = np.where(crops.std((1, 2)) < MIN_CONTRAST, np.inf, distances)
    stands_out = is_cropped & (pairs.distance < MAX_RATIO * _worst_distances(pairs, len(previews)))
    return pairs.where(
        pairs.distance < np.where(stands_out, NEAR_DUPLICATE_DISTANCE, SURE_DISTANCE)
    )


def _worst_distances(pairs: Pairs, images: int) -> Points:
    """Return how far each pair's first image is from the worst of its candidates.

    With fewer than `CANDIDATES` of them, all other images are far from it, and this is infinite.
    """
    worst = np.where(np.bincount(pairs.first, minlength=images) < CANDIDATES, np.inf, 0)
    np.maximum.at(worst, pairs.first, pairs.distance)
    return np.asarray(worst[pairs.first], np.float32)


def _matches(previews: Previews) -> tuple[Pairs, Rows, Rows]:
    """Return pairs whose keys are close, the second's window, and whether the first is mirrored."""
    queries = np.concatenate([_keys(view, WINDOWS[0]) for view in (previews, previews[:, :, ::-1])])
    references = np.concatenate([_keys(previews, window) for window in WINDOWS])
    neighbours, distances = nearest_neighbours(queries, references, NEIGHBOURS)
    cells = np.nonzero(distances < MAX_KEY_DISTANCE)
    is_mirrored, crops = np.divmod(cells[0], len(previews))
    windows, originals = np.divmod(neighbours[cells], len(previews))
    return Pairs(crops, originals, distances[cells]), windows, is_mirrored


def _best_matches(matches: Pairs, positions: Rows, images: int) -> Rows:
    """Return those of the positions at which an image meets one of its closest few candidates."""
    allowed = matches.where(positions)
    positions = positions[allowed.closest_per(allowed.first * images + allowed.second)]
    positions = positions[np.lexsort((matches.distance[positions], matches.first[positions]))]
    crops = matches.first[positions]
    ranks = np.arange(len(crops)) - np.searchsorted(crops, crops)
    return np.asarray(positions[ranks < CANDIDATES])


def _keys(previews: Previews, window: Points) -> Points:
    """Return the lowest frequencies of one window of each preview, as a vector of length 1."""
    side = previews.shape[1]
    basis = dct(np.eye(side, dtype=np.float32), axis=0, norm="ortho")[:FREQUENCIES]
    across, down = basis @ resampling(window[:2], window[2:], side)
    # The lowest frequencies would otherwise outweigh the rest. The mean gets no weight.
    weights = np.sqrt(np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES]), dtype=np.float32)
    parts = [down @ previews[part].astype("f") @ across.T for part in batches(len(previews))]
    keys = (np.concatenate(parts) * weights).reshape(len(previews), -1)
    return np.asarray(keys / (np.linalg.norm(keys, axis=1, keepdims=True) + 1))
