"""The choices that make a segmentation model. Only training or running one imports torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from labelmend.core.dataset import Coding, Sample
from labelmend.data import mask_files
from labelmend.models.features import Features
from labelmend.models.views import PATCH, Views

if TYPE_CHECKING:
    from labelmend.tasks.masks.segment import Reading

Result = TypeVar("Result")
GRIDS = (16, 22, 30)
STEPS = 320
"""For 170 images. They grow with the root of that number."""


def choose_grid(samples: list[Sample]) -> int:
    """The first that does not shrink the usual image."""
    side = np.median([(sample.width * sample.height) ** 0.5 for sample in samples])
    return next((grid for grid in GRIDS if grid * PATCH >= side), GRIDS[-1])


@dataclass(frozen=True)
class Learner:
    grid: int
    classes: int
    coding: Coding
    regularizer: str = "none"
    steps: int = STEPS
    tune_blocks: int = 0
    epochs: int = 0

    def embed(self, samples: list[Sample], features: Features) -> None:
        features.ensure(([Views(sample, self.grid)] for sample in samples), "embed", len(samples))

    def rehearse(self, features: Features) -> None:
        features.network()

    def mask(self, sample: Sample, features: Features) -> mask_files.Indices:
        return mask_files.load(features.pictures.store, self.coding, sample)

    def train(self, samples: list[Sample], features: Features, seed: int, name: str) -> bytes:
        from labelmend.tasks.masks.train import train

        return train(self, samples, features, seed, name)

    def each(
        self,
        use: Callable[["Reading"], Result],
        model: bytes,
        samples: list[Sample],
        features: Features,
        name: str,
    ) -> list[Result]:
        """What `use` makes of the model's reading of each image."""
        from labelmend.tasks.masks.segment import read_each

        return read_each(use, model, self.grid, samples, features, name)
