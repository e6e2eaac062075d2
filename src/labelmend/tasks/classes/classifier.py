"""The choices that make a classifier. Only training or running one imports torch."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Head, Sample
from labelmend.models.features import Features
from labelmend.models.vectors import STRONG_VIEWS, Vectors
from labelmend.storage.keys import keyed_by


def image_digests(samples: list[Sample]) -> list[str]:
    """Return what identifies a set of images, whatever their names, order and labels."""
    return sorted({sample.digest for sample in samples})


@dataclass(frozen=True)
class Classifier:
    heads: list[Head]
    vectors: Vectors
    pool: list[Sample] = field(repr=False, metadata=keyed_by(image_digests))
    """The images that any model of the run may learn from. Their labels are never read."""
    method: str = "auto"
    tune_blocks: int = 0
    epochs: int = 0
    without: str = ""
    """One of the method's `parts`, for ablations."""
    imbalance: str = "none"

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
        """Return log-probabilities as [images, classes of all heads]."""
        from labelmend.tasks.classes.learner import log_probabilities

        return log_probabilities(model, self.heads, self.vectors, samples, features)
