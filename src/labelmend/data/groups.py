"""Find copies, near-duplicates and groups: images that must not be trained and tested apart.

The functions that return a number for each sample give the same number to those that belong
together. The numbers mean nothing else.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from labelmend.core.dataset import Dataset, Sample
from labelmend.data.appearance import previews_of
from labelmend.data.crops import cropped_copies
from labelmend.data.frames import neighbouring_frames
from labelmend.data.pairs import Pairs, batches
from labelmend.data.thumbnails import (
    NEAR_DUPLICATE_DISTANCE,
    distance,
    near_duplicates,
    standardise,
    thumbnails_of,
)

AUGMENTED_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]+\.\w+$")
"""Roboflow gives each augmented copy the name of its original, followed by a hash."""
COPY_DISTANCE = 0.1
COPY_GREY_LEVELS = 2
"""The thumbnails of two copies differ by at most this many grey levels in any cell."""
MIN_CONTRAST = 15
"""Thumbnails with a smaller standard deviation all look alike, so they prove no copy."""
SAME_BRIGHTNESS = 15
"""Images whose mean grey levels differ by less than this were taken in the same light."""
Pair = tuple[int, int]


class DuplicateIndex:
    """A growing subset of the samples, which tells whether it holds a duplicate of another one.

    Images in very different light do not count, because day and night at one camera have the
    same standardised thumbnail.
    """

    def __init__(self, dataset: Dataset) -> None:
        samples = dataset.samples
        self._similar = defaultdict(list)
        for first, second, _ in dataset.similar_pairs:
            self._similar[first].append(second)
            self._similar[second].append(first)
        thumbnails = thumbnails_of(samples)
        self._thumbnails = standardise(thumbnails)
        self._brightness = thumbnails.mean((1, 2))
        self._originals = originals(samples)
        self._added = np.zeros(len(samples), bool)
        self._added_originals: set[int] = set()

    def add(self, row: int) -> None:
        """Add the sample in this row to the subset."""
        self._added[row] = True
        self._added_originals.add(self._originals[row])

    def has(self, row: int) -> bool:
        """Return whether the subset holds this sample, a copy of it or a near-duplicate."""
        if self._originals[row] in self._added_originals:
            return True
        same_light = abs(self._brightness - self._brightness[row]) < SAME_BRIGHTNESS
        if (self._added & same_light)[self._similar.get(row, [])].any():
            return True
        distances = distance(self._thumbnails[self._added & same_light], self._thumbnails[[row]])
        return bool((distances < NEAR_DUPLICATE_DISTANCE).any())


def originals(samples: list[Sample]) -> list[int]:
    """Return a number for each sample, which it shares with its exact and its augmented copies."""
    return _components(_same_original(samples), len(samples))


def group_keys(samples: list[Sample], pattern: str = "") -> list[int]:
    """Return a number for each sample, which it shares with the members of the user's group.

    Groups come from a table's column, or else from what `pattern` matches in each path.
    """
    names: Sequence[Hashable] = [sample.group or None for sample in samples]
    if pattern and not any(names):
        names = _path_matches(re.compile(pattern), samples)
    first_row = {row: first for first, row in _same_key(names)}
    return [first_row.get(row, row) for row in range(len(samples))]


def find_groups(
    samples: list[Sample], pattern: str = "", similar_pairs: Iterable[tuple[int, int, float]] = ()
) -> list[int]:
    """Return a number for each sample, shared with its copies, its group and similar images."""
    members = enumerate(group_keys(samples, pattern))
    similar = ((first, second) for first, second, _ in similar_pairs)
    return _components([*_same_original(samples), *similar, *members], len(samples))


def duplicate_keys(dataset: Dataset) -> list[int]:
    """Return what `find_groups` does, but without regard to the user's groups."""
    similar = ((first, second) for first, second, _ in dataset.similar_pairs)
    return _components([*_same_original(dataset.samples), *similar], len(dataset.samples))


def numbered(keys: Sequence[Hashable]) -> list[int]:
    """Return the number by which result files call each group: the place of its first image."""
    return [first + 1 for first, _ in _same_key(keys)]


def mark_duplicates(dataset: Dataset) -> None:
    """Record in the dataset which images are copies, near-duplicates or neighbouring frames."""
    if not (samples := dataset.samples):
        return
    pairs, previews = near_duplicates(samples), previews_of(samples)
    dataset.copies = _find_copies(samples, pairs.where(pairs.distance < COPY_DISTANCE))
    groups = pairs.components(len(samples))
    names = [AUGMENTED_COPY.sub(r"\1", sample.image) for sample in samples]
    pairs = Pairs.joined(
        pairs, cropped_copies(previews, groups), neighbouring_frames(previews, names, groups)
    )
    _, splits = np.unique([sample.split for sample in samples], return_inverse=True)
    dataset.similar_pairs = pairs.thinned(splits).tolist()


def _find_copies(samples: list[Sample], close: Pairs) -> list[list[int]]:
    """Return the sets of rows that hold one picture, though perhaps at another size or quality."""
    pairs, thumbnails = list(_same_key([s.digest for s in samples])), thumbnails_of(samples)
    for part in batches(len(close.first)):
        first, second = close.first[part], close.second[part]
        is_copy = np.abs(thumbnails[first] - thumbnails[second]).max((1, 2)) <= COPY_GREY_LEVELS
        is_copy &= thumbnails[first].std((1, 2)) > MIN_CONTRAST
        pairs += zip(first[is_copy].tolist(), second[is_copy].tolist(), strict=True)
    return shared_keys(_components(pairs, len(samples)))


def shared_keys(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the rows of each key that several rows have."""
    rows_by_key = defaultdict(list)
    for row, key in enumerate(keys):
        rows_by_key[key].append(row)
    return [rows for rows in rows_by_key.values() if len(rows) > 1]


def _same_original(samples: list[Sample]) -> list[Pair]:
    same_bytes = _same_key([sample.digest for sample in samples])
    return [*same_bytes, *_same_key(_path_matches(AUGMENTED_COPY, samples))]


def _same_key(keys: Sequence[Hashable]) -> Iterator[Pair]:
    """Pair the first row of each key with every row that has the key. None is no key."""
    first_row: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if key is not None:
            yield first_row.setdefault(key, row), row


def _path_matches(pattern: re.Pattern[str], samples: list[Sample]) -> list[Hashable]:
    """Return what the pattern captures in each path, or its whole match, or None."""
    matches = (pattern.search(sample.image) for sample in samples)
    return [(match.groups() or match.group()) if match else None for match in matches]


def _components(pairs: list[Pair], count: int) -> list[int]:
    """Return the connected component of each row, in the graph whose edges are `pairs`."""
    first, second = np.array(pairs).T
    graph = Pairs(first, second, np.zeros(len(pairs), np.float32))
    return [int(component) for component in graph.components(count)]
