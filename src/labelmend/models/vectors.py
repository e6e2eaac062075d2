"""Four vectors for each image: the class token and the mean patch, at two depths.

With a second opinion, its embedding of the image follows, cut into further vectors of that width.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from labelmend.core.dataset import Sample
from labelmend.core.geometry import Floats
from labelmend.core.opinions import SecondOpinion
from labelmend.models.features import FeatureStore, Tokens
from labelmend.models.opinions import name_embeddings, outputs_of
from labelmend.models.views import Views
from labelmend.storage.keys import NOT_IN_KEY

BACKBONE_PARTS = 4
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
    opinion: SecondOpinion | None = None

    def embed(self, shard: list[Sample], features: FeatureStore, view: int = 0) -> None:
        """Store the vectors of all the images of one shard."""
        deque(self._read(self._stacks(shard), features, view), maxlen=0)

    def load(self, wanted: list[Sample], features: FeatureStore, view: int = 0) -> Tokens:
        """Return the vectors of these images as [images, parts, width]. View 0 is not augmented."""
        digests, by_digest = {sample.digest for sample in wanted}, dict[str, Tokens]()
        stacks = [
            stack for stack in self._stacks(self.samples) if any(s.digest in digests for s in stack)
        ]
        for stack, tokens in zip(stacks, self._read(stacks, features, view), strict=True):
            rows = [row for row, sample in enumerate(stack) if sample.digest in digests]
            by_digest.update(zip((stack[row].digest for row in rows), tokens[rows], strict=True))
        return np.stack([by_digest[sample.digest] for sample in wanted])

    def name_logits(self, wanted: list[Sample], features: FeatureStore) -> Floats | None:
        """Return the second opinion's logits as [images, classes], if there is one to ask."""
        if not (self.opinion and wanted):
            return None
        names = name_embeddings(self.opinion, features)
        embeddings = self.load(wanted, features)[:, BACKBONE_PARTS:].reshape(len(wanted), -1)
        return np.asarray(embeddings[:, : names.shape[1]] @ names.T)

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
        def views(grid: int, pooled: bool) -> list[list[Views]]:
            grid = strong_grid(grid) if view else grid
            return [
                [Views(s, grid, pooled=pooled, augmentation=view) for s in stack]
                for stack in stacks
            ]

        name = f"embed, strong view {view}" if view else "embed"
        all_tokens = features.load_stacks(views(self.grid, pooled=True), name)
        all_vectors = (tokens.reshape(len(tokens), BACKBONE_PARTS, -1) for tokens in all_tokens)
        if not (opinion := self.opinion):
            return all_vectors
        all_embeddings = outputs_of(opinion, features).load_stacks(
            views(opinion.grid, pooled=False), f"ask {opinion.pretrained.title}"
        )
        return (_joined(*pair) for pair in zip(all_vectors, all_embeddings, strict=True))


def _joined(vectors: Tokens, embeddings: Tokens) -> Tokens:
    """Append embeddings of [images, 1, any width] to the vectors, with zeros to fill the last."""
    images, _, width = vectors.shape
    padded = np.pad(embeddings[:, 0], ((0, 0), (0, -embeddings.shape[2] % width)))
    return np.concatenate([vectors, padded.reshape(images, -1, width)], 1)
