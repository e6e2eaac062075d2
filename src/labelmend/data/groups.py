"""Find copies, near-duplicates and groups: images that must not be trained and tested apart."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from labelmend.core.dataset import Sample
from labelmend.data.images import FINGERPRINT_SIDE

AUGMENTED_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]+\.\w+$")
NEIGHBOURS = 8
REFERENCE_NEIGHBOURS = 32
NEAR_DUPLICATE_DISTANCE = 0.3
"""The most that any cell of two twins' fingerprints differs by, in standard deviations."""
COPY_DISTANCE = 0.1
COPY_LEVELS = 2
BLANK = 15
"""Copies differ by at most COPY_LEVELS of grey. Pictures flatter than BLANK all look alike."""


def _same_key(keys: list[object]) -> Iterator[tuple[int, int]]:
    first: dict[object, int] = {}
    return ((first.setdefault(key, i), i) for i, key in enumerate(keys) if key is not None)


def _matched(pattern: re.Pattern[str], samples: list[Sample]) -> list[object]:
    matches = (pattern.search(sample.image) for sample in samples)
    return [match and (match.groups() or match.group()) for match in matches]


def _fingerprints(samples: list[Sample]) -> NDArray[np.float32]:
    raw = b"".join(base64.b64decode(sample.fingerprint) for sample in samples)
    return np.frombuffer(raw, np.uint8).reshape(-1, *[FINGERPRINT_SIDE] * 2).astype(np.float32)


def _standardised(samples: list[Sample]) -> NDArray[np.float32]:
    cells = _fingerprints(samples)
    cells -= cells.mean((1, 2), keepdims=True)
    return np.asarray(cells / (cells.std((1, 2), keepdims=True) + 1))


def _outlines(cells: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the sizes of the lowest frequencies, which an image shares with its mirror."""
    return np.asarray(np.abs(dctn(cells, axes=(1, 2), norm="ortho")[:, :4, :4]).reshape(-1, 16))


class Twins:
    """A growing set of images, that tells whether it holds a near-duplicate of another."""

    def __init__(self, samples: list[Sample]) -> None:
        self.cells, self.copies = _standardised(samples), originals(samples)
        # Day and night at one camera have the same outline.
        self.light = _fingerprints(samples).mean((1, 2))
        self.held = np.zeros(len(samples), bool)
        self.held_originals: set[int] = set()

    def add(self, row: int) -> None:
        self.held[row] = True
        self.held_originals.add(self.copies[row])

    def has(self, row: int) -> bool:
        own, others = (
            self.cells[row],
            self.cells[self.held & (abs(self.light - self.light[row]) < BLANK)],
        )
        apart = (np.abs(others - view).max((1, 2), initial=0) for view in (own, own[:, ::-1]))
        return self.copies[row] in self.held_originals or bool(
            (np.minimum(*apart) < NEAR_DUPLICATE_DISTANCE).any()
        )


def near_duplicates(
    samples: list[Sample], within: float = NEAR_DUPLICATE_DISTANCE
) -> Iterator[tuple[int, int]]:
    """Pairs that look alike after rescaling, recompression, a change of exposure or a mirror."""
    cells = _standardised(samples)
    outline = _outlines(cells)
    distances, neighbours = KDTree(outline).query(
        outline, NEIGHBOURS, distance_upper_bound=within * FINGERPRINT_SIDE / 2
    )
    for other, distance in zip(neighbours.T, distances.T, strict=True):
        own = np.flatnonzero(np.isfinite(distance) & (other != np.arange(len(other))))
        views = cells[other[own]], cells[other[own], :, ::-1]
        own = own[np.minimum(*(np.abs(cells[own] - view).max((1, 2)) for view in views)) < within]
        yield from zip(own.tolist(), other[own].tolist(), strict=True)


def nearest_distances(queries: list[Sample], references: list[Sample]) -> NDArray[np.float32]:
    """Return how far each query is from its two closest references.

    The shape is [queries, 2], closest first, and infinity stands for one that is far away.
    References with the same thumbnail count once.
    """
    cells = _standardised(queries)
    known = _standardised(list({sample.fingerprint: sample for sample in references}.values()))
    _, neighbours = KDTree(_outlines(known)).query(
        _outlines(cells),
        REFERENCE_NEIGHBOURS,
        distance_upper_bound=NEAR_DUPLICATE_DISTANCE * FINGERPRINT_SIDE,
    )
    distances = np.full(neighbours.shape, np.inf, np.float32)
    for rank, neighbour in enumerate(neighbours.T):
        rows = np.flatnonzero(neighbour < len(known))
        views = known[neighbour[rows]], known[neighbour[rows], :, ::-1]
        distances[rows, rank] = np.minimum(*(np.abs(cells[rows] - v).max((1, 2)) for v in views))
    return np.sort(distances, axis=1)[:, :2]


def _variants(samples: list[Sample]) -> list[tuple[int, int]]:
    same_file = _same_key([sample.digest for sample in samples])
    return [*same_file, *_same_key(_matched(AUGMENTED_COPY, samples))]


def originals(samples: list[Sample]) -> list[int]:
    """A number for each sample, which it shares with its exact and its augmented copies."""
    return _connected(_variants(samples), len(samples))


def find_groups(samples: list[Sample], pattern: str = "") -> list[int]:
    """As `originals`, and shared with look-alikes and within the user's groups too."""
    members = enumerate(group_keys(samples, pattern))
    return _connected([*_variants(samples), *near_duplicates(samples), *members], len(samples))


def group_keys(samples: list[Sample], pattern: str = "") -> list[int]:
    """Return for each sample the row of the first in its group, by a column or by `pattern`."""
    names: list[object] = [sample.group or None for sample in samples]
    if pattern and not any(names):
        names = _matched(re.compile(pattern), samples)
    first = {row: first_row for first_row, row in _same_key(names)}
    return [first.get(row, row) for row in range(len(samples))]


def copies(samples: list[Sample]) -> list[list[int]]:
    """Sets of files that hold one picture, though perhaps at another size or quality."""
    pairs = list(_same_key([sample.digest for sample in samples]))
    for pair in near_duplicates(samples, COPY_DISTANCE):
        first, second = (_fingerprints([samples[i]]) for i in pair)
        if first.std() > BLANK and np.abs(first - second).max() <= COPY_LEVELS:
            pairs.append(pair)
    members = defaultdict(list)
    for number, picture in enumerate(_connected(pairs, len(samples))):
        members[picture].append(number)
    return [own for own in members.values() if len(own) > 1]


def _connected(pairs: list[tuple[int, int]], count: int) -> list[int]:
    graph = coo_array((np.ones(len(pairs)), np.array(pairs).T), shape=(count, count))
    return [int(group) for group in connected_components(graph, directed=False)[1]]
