"""Four vectors for each image: the class token and the mean patch, at two depths."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from labelmend.core.dataset import Sample
from labelmend.models.features import FeatureStore, Tokens
from labelmend.models.views import Views
from labelmend.storage.keys import NOT_IN_KEY

GRIDS = (12, 16)
SMALL_IMAGE = 112
"""Images up to this side get the smaller grid. They gain from its 168 px, but little from more."""
STRONG_VIEWS = (1, 2)
STACK = 5000
"""The number of images whose vectors share a file."""


def choose_grid(samples: list[Sample]) -> int:
    """Return the grid that suits the typical size of these images."""
    small, large = GRIDS
    typical_side = np.median([max(sample.width, sample.height) for sample in samples])
    return large if typical_side > SMALL_IMAGE else small


def strong_grid(grid: int) -> int:
    """Return the grid of strongly augmented views. They show less, and so need fewer pixels."""
    return grid * 2 // 3


@dataclass(frozen=True)
class Vectors:
    """The vectors of a set of images. Each shard's lie in a few files, ordered by digest.

    An image's vector depends on the grid alone. The set and the shards only decide the files.
    """

    samples: list[Sample] = field(metadata=NOT_IN_KEY)
    grid: int
    shards: int = field(default=1, metadata=NOT_IN_KEY)

    def embed(self, shard: list[Sample], features: FeatureStore, view: int = 0) -> None:
        """Store the vectors of all the images of one shard."""
        deque(self._read(self._stacks(shard), features, view), maxlen=0)

    def load(self, wanted: list[Sample], features: FeatureStore, view: int = 0) -> Tokens:
        """Return the vectors of these images as [images, 4, width]. View 0 is not augmented."""
        digests, by_digest = {sample.digest for sample in wanted}, dict[str, Tokens]()
        stacks = [
            stack for stack in self._stacks(self.samples) if any(s.digest in digests for s in stack)
        ]
        for stack, tokens in zip(stacks, self._read(stacks, features, view), strict=True):
            rows = [row for row, sample in enumerate(stack) if sample.digest in digests]
            by_digest.update(zip((stack[row].digest for row in rows), tokens[rows], strict=True))
        vectors = np.stack([by_digest[sample.digest] for sample in wanted])
        return vectors.reshape(len(wanted), 4, -1)

    def _stacks(self, samples: list[Sample]) -> list[list[Sample]]:
        shards = defaultdict(list)
        for sample in sorted(samples, key=lambda sample: sample.digest):
            shards[sample.shard(self.shards)].append(sample)
        return [
            shard[first : first + STACK]
            for shard in shards.values()
            for first in range(0, len(shard), STACK)
        ]

    def _read(
        self, stacks: list[list[Sample]], features: FeatureStore, view: int
    ) -> Iterator[Tokens]:
        grid = strong_grid(self.grid) if view else self.grid
        wanted = [
            [Views(s, grid, pooled=True, augmentation=view) for s in stack] for stack in stacks
        ]
        return features.load_stacks(wanted, f"embed, strong view {view}" if view else "embed")
