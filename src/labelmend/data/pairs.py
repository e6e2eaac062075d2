"""Pairs of similar images, held as arrays because there may be several for every image."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from labelmend.data.neighbours import Rows

BATCH = 256
"""So many small pictures are worked on at once, which keeps them in the processor's cache."""


def batches(count: int) -> Iterator[slice]:
    """Yield the slices that cut `count` items into batches."""
    return (slice(start, start + BATCH) for start in range(0, count, BATCH))


class Pairs(NamedTuple):
    """The rows of the two images of each pair, and the distance between them."""

    first: Rows
    second: Rows
    distance: NDArray[np.float32]

    @classmethod
    def joined(cls, *parts: Pairs) -> Pairs:
        """Return the pairs of all the parts."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, chosen: Rows | NDArray[np.bool_]) -> Pairs:
        """Return the pairs at some positions, or those that a mask chooses."""
        return Pairs(self.first[chosen], self.second[chosen], self.distance[chosen])

    def closest_per(self, keys: Rows) -> Rows:
        """Return the position of the closest pair among those with each key."""
        order = np.argsort(self.distance, kind="stable")
        return np.asarray(order[np.unique(keys[order], return_index=True)[1]])

    def components(self, images: int) -> Rows:
        """Return a number for each image, which it shares with all that pairs connect it to."""
        return np.asarray(connected_components(self._graph(images), directed=False)[1], np.int64)

    def thinned(self, splits: Rows) -> Pairs:
        """Return a few pairs for each image, given the number of each image's split.

        They connect the same images, and hold each image's closest relative in every split.
        """
        images = len(splits)
        pairs = Pairs.joined(self, Pairs(self.second, self.first, self.distance))
        pairs = pairs.where(pairs.closest_per(pairs.first * images + pairs.second))
        closest = pairs.where(pairs.closest_per(pairs.first * images + splits[pairs.second]))
        rows, columns = minimum_spanning_tree(pairs._graph(images)).nonzero()
        first = np.concatenate([closest.first, rows])
        second = np.concatenate([closest.second, columns])
        kept = np.minimum(first, second) * images + np.maximum(first, second)
        return pairs.where(np.isin(pairs.first * images + pairs.second, kept))

    def tolist(self) -> list[tuple[int, int, float]]:
        """Return the pairs in the form that a dataset stores."""
        distances = self.distance.astype(float).round(4).tolist()
        return list(zip(self.first.tolist(), self.second.tolist(), distances, strict=True))

    def _graph(self, images: int) -> coo_array:
        # A weight of 0 would stand for no edge.
        return coo_array((self.distance + 1.0, (self.first, self.second)), shape=(images, images))
