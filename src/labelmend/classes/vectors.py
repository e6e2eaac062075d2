"""One vector for each image: the class token and the mean patch, at both of the backbone's taps."""

from dataclasses import dataclass

import numpy as np

from labelmend.dataset import Sample
from labelmend.features.store import Features, Tokens
from labelmend.features.views import Views

GRIDS = (12, 16)
SMALL_IMAGE = 112
"""Even thumbnails gain from the smaller grid's 168 px, but little from more."""
STRONG_VIEWS = (1, 2)


def choose_grid(samples: list[Sample]) -> int:
    return GRIDS[bool(np.median([max(s.width, s.height) for s in samples]) > SMALL_IMAGE)]


def strong_grid(grid: int) -> int:
    """A strong view shows a part of the image, and so needs fewer pixels."""
    return grid * 2 // 3


@dataclass(frozen=True)
class Vectors:
    """Those of a set of images, which lie in one file for each shard."""

    samples: list[Sample]
    grid: int
    shards: int = 1

    def embed(self, shard: list[Sample], features: Features, name: str, view: int = 0) -> Tokens:
        grid = strong_grid(self.grid) if view else self.grid
        wanted = [Views(sample, grid, pooled=True, distortion=view) for sample in shard]
        return features.stacked(wanted, f"{name}, strong view {view}" if view else name)

    def of(self, wanted: list[Sample], features: Features, view: int = 0) -> Tokens:
        """[images, 4, width]. View 0 is the plain image."""
        shards: dict[int, list[Sample]] = {sample.shard(self.shards): [] for sample in wanted}
        for sample in self.samples:
            shards.get(sample.shard(self.shards), []).append(sample)
        row = {s.digest: i for i, s in enumerate(s for own in shards.values() for s in own)}
        table = np.concatenate(
            [self.embed(own, features, "embed", view) for own in shards.values()]
        )
        return table[[row[sample.digest] for sample in wanted]].reshape(len(wanted), 4, -1)
