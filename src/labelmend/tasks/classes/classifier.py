"""The choices that make a classifier. Only training or running one imports torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Head, Sample
from labelmend.core.hashing import digest
from labelmend.models.features import Features
from labelmend.models.vectors import STRONG_VIEWS, Vectors


@dataclass(frozen=True)
class Classifier:
    heads: list[Head]
    vectors: Vectors
    pool: list[Sample]
    """The images whose looks, though not their labels, any model of the run may learn from."""
    method: str = "auto"
    tune_blocks: int = 0
    epochs: int = 0
    without: str = ""
    """One of the method's `parts`, for ablations."""
    imbalance: str = "none"

    def __repr__(self) -> str:
        pool = digest("".join(sorted(sample.digest for sample in self.pool)).encode())
        how = (
            self.heads,
            self.vectors.grid,
            self.method,
            self.tune_blocks,
            self.epochs,
            self.without,
            self.imbalance,
        )
        return f"Classifier{how} {pool}"

    def views(self) -> tuple[int, ...]:
        return (0,) if self.method == "auto" else (0, *STRONG_VIEWS)

    def embed(self, samples: list[Sample], features: Features) -> None:
        for view in self.views():
            self.vectors.embed(samples, features, view)

    def rehearse(self, features: Features) -> None:
        features.network()

    def train(self, samples: list[Sample], features: Features, seed: int, name: str) -> bytes:
        from labelmend.tasks.classes.learner import train

        return train(self, samples, features, seed, name)

    def run(self, model: bytes, samples: list[Sample], features: Features) -> NDArray[np.float32]:
        """[images, classes of all heads]: log-probabilities."""
        from labelmend.tasks.classes.learner import log_probabilities

        return log_probabilities(model, self.heads, self.vectors, samples, features)
