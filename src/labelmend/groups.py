"""Images that must share a fold, because a twin in the training set would hide an error."""

import base64
import re
from collections.abc import Iterator

import numpy as np
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from labelmend.dataset import Sample
from labelmend.images import FINGERPRINT_SIDE

AUGMENTED_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]+\.\w+$")
NEIGHBOURS = 8
TWIN_DISTANCE = 0.3
"""The most that any cell of two twins' fingerprints differs by, in standard deviations."""


def _same_key(keys: list[object]) -> Iterator[tuple[int, int]]:
    first: dict[object, int] = {}
    return ((first.setdefault(key, i), i) for i, key in enumerate(keys) if key is not None)


def _matched(pattern: re.Pattern[str], samples: list[Sample]) -> list[object]:
    matches = (pattern.search(sample.image) for sample in samples)
    return [match and (match.groups() or match.group()) for match in matches]


def near_duplicates(samples: list[Sample]) -> Iterator[tuple[int, int]]:
    """Pairs that look alike after rescaling, recompression, a change of exposure or a mirror."""
    raw = b"".join(base64.b64decode(sample.fingerprint) for sample in samples)
    cells = np.frombuffer(raw, np.uint8).reshape(-1, *[FINGERPRINT_SIDE] * 2).astype(np.float32)
    cells -= cells.mean((1, 2), keepdims=True)
    cells /= cells.std((1, 2), keepdims=True) + 1
    # The sizes of the lowest frequencies are the same for an image and its mirror.
    outline = np.abs(dctn(cells, axes=(1, 2), norm="ortho")[:, :4, :4]).reshape(len(cells), -1)
    distances, neighbours = KDTree(outline).query(
        outline, NEIGHBOURS, distance_upper_bound=TWIN_DISTANCE * FINGERPRINT_SIDE / 2
    )
    for i, rank in zip(*np.nonzero(np.isfinite(distances)), strict=True):
        j = neighbours[i, rank]
        apart = min(np.abs(cells[i] - other).max() for other in (cells[j], cells[j, :, ::-1]))
        if i != j and apart < TWIN_DISTANCE:
            yield int(i), int(j)


def find_groups(samples: list[Sample], pattern: str = "", lookalikes: bool = True) -> list[int]:
    """A group number for each sample."""
    pairs = list(_same_key([sample.digest for sample in samples]))
    pairs += _same_key(_matched(AUGMENTED_COPY, samples))
    if pattern:
        pairs += _same_key(_matched(re.compile(pattern), samples))
    if lookalikes:
        pairs += near_duplicates(samples)
    graph = coo_array((np.ones(len(pairs)), np.array(pairs).T), shape=(len(samples),) * 2)
    return [int(group) for group in connected_components(graph, directed=False)[1]]
