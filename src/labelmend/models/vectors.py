"""One vector for each image: the class token and the mean patch, at both of the backbone's taps."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from labelmend.core.dataset import Sample
from labelmend.models.features import Features, Tokens
from labelmend.models.views import Views
from labelmend.storage.keys import NOT_IN_KEY

GRIDS = (12, 16)
SMALL_IMAGE = 112
"""Even thumbnails gain from the smaller grid's 168 px, but little from more."""
STRONG_VIEWS = (1, 2)
STACK = 5000


def choose_grid(samples: list[Sample]) -> int:
    return GRIDS[bool(np.median([max(s.width, s.height) for s in samples]) > SMALL_IMAGE)]


def strong_grid(grid: int) -> int:
    """A strong view shows a part of the image, and so needs fewer pixels."""
    return grid * 2 // 3


@dataclass(frozen=True)
class Vectors:
    """The vectors of a set of images. Each shard's lie in a few files, ordered by digest.

    An image's vector depends on the grid alone. The set and the shards only decide the files.
    """

    samples: list[Sample] = field(metadata=NOT_IN_KEY)
    grid: int
    shards: int = field(default=1, metadata=NOT_IN_KEY)

    def embed(self, shard: list[Sample], features: Features, view: int = 0) -> None:
        deque(self._read(self._stacks(shard), features, view), maxlen=0)

    def of(self, wanted: list[Sample], features: Features, view: int = 0) -> Tokens:
        """Return [images, 4, width]. View 0 is the plain image."""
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

    def _read(self, stacks: list[list[Sample]], features: Features, view: int) -> Iterator[Tokens]:
        grid = strong_grid(self.grid) if view else self.grid
        wanted = [[Views(s, grid, pooled=True, distortion=view) for s in stack] for stack in stacks]
        return features.stacked(wanted, f"embed, strong view {view}" if view else "embed")
