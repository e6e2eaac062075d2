"""Tell how alike images are from their fingerprints, which are tiny grey thumbnails.

The distance between two images is the largest difference between any cell of their standardised
thumbnails, taking one of them mirrored if that is closer. So it does not change with size,
compression or exposure.
"""

import base64
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn
from scipy.spatial import KDTree

from labelmend.core.dataset import Sample
from labelmend.data.images import FINGERPRINT_SIDE

NEAR_DUPLICATE_DISTANCE = 0.3
"""Two images are near-duplicates below this distance, which is in standard deviations."""
PAIR_CANDIDATES = 8
REFERENCE_CANDIDATES = 32
"""How many of an image's neighbours in the search tree are compared with it cell by cell."""
Thumbnails = NDArray[np.float32]
"""The shape is [images, rows, columns]."""


def thumbnails_of(samples: list[Sample]) -> Thumbnails:
    """Return the samples' thumbnails, in grey levels from 0 to 255."""
    pixels = b"".join(base64.b64decode(sample.fingerprint) for sample in samples)
    shape = -1, FINGERPRINT_SIDE, FINGERPRINT_SIDE
    return np.frombuffer(pixels, np.uint8).reshape(shape).astype(np.float32)


def standardise(thumbnails: Thumbnails) -> Thumbnails:
    """Give each thumbnail a mean of 0 and a standard deviation of about 1."""
    centred = thumbnails - thumbnails.mean((1, 2), keepdims=True)
    return np.asarray(centred / (centred.std((1, 2), keepdims=True) + 1))


def distance(first: Thumbnails, second: Thumbnails) -> NDArray[np.float32]:
    """Return the distance between each pair of standardised thumbnails. The two broadcast."""
    direct, mirrored = (np.abs(first - view).max((1, 2)) for view in (second, second[:, :, ::-1]))
    return np.asarray(np.minimum(direct, mirrored))


def near_duplicates(
    samples: list[Sample], within: float = NEAR_DUPLICATE_DISTANCE
) -> Iterator[tuple[int, int]]:
    """Yield the rows of pairs of images that are closer than `within`."""
    thumbnails = standardise(thumbnails_of(samples))
    keys = _search_keys(thumbnails)
    _, neighbours = KDTree(keys).query(
        keys, PAIR_CANDIDATES, distance_upper_bound=within * FINGERPRINT_SIDE / 2
    )
    for neighbour in neighbours.T:
        # The tree marks a missing neighbour with the number of its points.
        rows = np.flatnonzero((neighbour < len(samples)) & (neighbour != np.arange(len(samples))))
        rows = rows[distance(thumbnails[rows], thumbnails[neighbour[rows]]) < within]
        yield from zip(rows.tolist(), neighbour[rows].tolist(), strict=True)


def nearest_distances(queries: list[Sample], references: list[Sample]) -> NDArray[np.float32]:
    """Return how far each query is from its two closest references.

    The shape is [queries, 2], closest first, and infinity stands for a reference that is far away.
    References with the same thumbnail count once.
    """
    distinct = list({sample.fingerprint: sample for sample in references}.values())
    query_thumbnails = standardise(thumbnails_of(queries))
    reference_thumbnails = standardise(thumbnails_of(distinct))
    _, neighbours = KDTree(_search_keys(reference_thumbnails)).query(
        _search_keys(query_thumbnails),
        REFERENCE_CANDIDATES,
        distance_upper_bound=NEAR_DUPLICATE_DISTANCE * FINGERPRINT_SIDE,
    )
    distances = np.full(neighbours.shape, np.inf, np.float32)
    for rank, neighbour in enumerate(neighbours.T):
        rows = np.flatnonzero(neighbour < len(distinct))
        distances[rows, rank] = distance(
            query_thumbnails[rows], reference_thumbnails[neighbour[rows]]
        )
    return np.sort(distances, axis=1)[:, :2]


def _search_keys(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Return the magnitudes of the 16 lowest frequencies, which an image shares with its mirror."""
    frequencies = dctn(thumbnails, axes=(1, 2), norm="ortho")[:, :4, :4]
    return np.asarray(np.abs(frequencies).reshape(-1, 16))
