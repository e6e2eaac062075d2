"""Tell how alike images are from their fingerprints, which are tiny grey thumbnails.

The distance between two images is the largest difference between any cell of their standardised
thumbnails, taking one of them mirrored if that is closer. So it does not change with size,
compression or exposure.
"""

import base64

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn

from labelmend.core.dataset import Sample
from labelmend.data.images import FINGERPRINT_SIDE
from labelmend.data.neighbours import Rows, nearest_neighbours
from labelmend.data.pairs import Pairs, batches

NEAR_DUPLICATE_DISTANCE = 0.3
"""Two images are near-duplicates below this distance, which is in standard deviations."""
PAIR_CANDIDATES = 8
REFERENCE_CANDIDATES = 32
"""How many of an image's nearest neighbours by search key are compared with it cell by cell."""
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


def near_duplicates(samples: list[Sample]) -> Pairs:
    """Return pairs of near-duplicates. An image that has many is paired with its closest only."""
    first_row: dict[str, int] = {}
    firsts = np.array([first_row.setdefault(s.fingerprint, row) for row, s in enumerate(samples)])
    repeats = np.flatnonzero(firsts != np.arange(len(samples)))
    distinct = np.unique(firsts)
    thumbnails = standardise(thumbnails_of([samples[row] for row in distinct]))
    neighbours, distances = _closest(thumbnails, thumbnails, PAIR_CANDIDATES)
    is_other = neighbours != np.arange(len(distinct))[:, None]
    rows, ranks = np.nonzero(is_other & (distances < NEAR_DUPLICATE_DISTANCE))
    return Pairs.joined(
        Pairs(repeats, firsts[repeats], np.zeros(len(repeats), np.float32)),
        Pairs(distinct[rows], distinct[neighbours[rows, ranks]], distances[rows, ranks]),
    )


def nearest_distances(queries: list[Sample], references: list[Sample]) -> NDArray[np.float32]:
    """Return how far each query is from its two closest references.

    The shape is [queries, 2], closest first, and infinity stands for a reference that is far away.
    References with the same thumbnail count once.
    """
    distinct = list({sample.fingerprint: sample for sample in references}.values())
    _, distances = _closest(
        standardise(thumbnails_of(queries)),
        standardise(thumbnails_of(distinct)),
        REFERENCE_CANDIDATES,
    )
    return np.sort(distances, axis=1)[:, :2]


def _closest(
    queries: Thumbnails, references: Thumbnails, count: int
) -> tuple[Rows, NDArray[np.float32]]:
    """Return the rows of the references that each query is probably closest to, and how close."""
    neighbours, key_distances = nearest_neighbours(
        _search_keys(queries), _search_keys(references), count
    )
    distances = np.full(neighbours.shape, np.inf, np.float32)
    # The keys of two near-duplicates cannot be further apart than this.
    rows, ranks = np.nonzero(key_distances < NEAR_DUPLICATE_DISTANCE * FINGERPRINT_SIDE)
    for part in batches(len(rows)):
        cells = rows[part], ranks[part]
        distances[cells] = distance(queries[rows[part]], references[neighbours[cells]])
    return neighbours, distances


def _search_keys(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Return the magnitudes of the 16 lowest frequencies, which an image shares with its mirror."""
    frequencies = dctn(thumbnails, axes=(1, 2), norm="ortho")[:, :4, :4]
    return np.asarray(np.abs(frequencies).reshape(-1, 16))
