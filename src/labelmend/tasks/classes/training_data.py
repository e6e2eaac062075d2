"""The labels and image views that a method trains on, either stored or augmented afresh."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Sample
from labelmend.data.images import ImageLoader
from labelmend.models import augment
from labelmend.models.device import autocast, device
from labelmend.models.tuning import augmented_examples
from labelmend.models.vectors import strong_grid
from labelmend.models.views import pad_to_square
from labelmend.tasks.classes.adapter import Adapter

BATCHES_PER_PREDICTION = 8
"""Prediction keeps no gradients, so it takes this many training batches at once."""


@dataclass
class TrainingData(ABC):
    """The given labels, with a weakly and two strongly augmented views of each image."""

    given: Tensor
    """[rows, heads]: class indices, with -1 for no label."""
    class_exists: Tensor
    """[heads, classes]: False where a head has fewer classes than the largest head."""
    generator: torch.Generator
    batch_size: int
    is_labelled: Tensor = field(init=False)
    """[rows, heads]"""
    one_hot: Tensor = field(init=False)
    """[rows, heads, classes]: the given labels, with all zeros for no label."""

    def __post_init__(self) -> None:
        self.is_labelled = self.given >= 0
        self.one_hot = F.one_hot(self.given + 1, self.class_exists.shape[1] + 1)[..., 1:].float()

    @abstractmethod
    def weak(self, rows: Tensor) -> Tensor:
        """Return the weakly augmented view of these rows, as an adapter's input."""

    @abstractmethod
    def strong(self, rows: Tensor, view: int = 0) -> Tensor:
        """Return a strongly augmented view. View 1 differs from the view 0 requested before it."""

    def draw_batch(self, among: Tensor | None = None) -> Tensor:
        """Return random row numbers, from the rows where `among` is true for any head.

        All rows are eligible if `among` is missing, or is false everywhere.
        """
        rows = torch.arange(len(self.given), device=self.given.device)
        if among is not None and among.any():
            rows = rows[among.any(1)]
        return rows[torch.randint(len(rows), (self.batch_size,), generator=self.generator)]

    @torch.no_grad()
    def predict_all(self, net: Adapter, average_views: bool = False) -> Tensor:
        """Return [rows, heads, classes]: probabilities from the weak view, or from all three."""

        def predict(rows: Tensor) -> Tensor:
            views = [self.weak(rows)]
            if average_views:
                views += [self.strong(rows, 0), self.strong(rows, 1)]
            with autocast():
                return torch.stack([net(view).logits.softmax(-1) for view in views]).mean(0)

        batches = torch.arange(len(self.given)).split(BATCHES_PER_PREDICTION * self.batch_size)
        return torch.cat([predict(rows) for rows in batches])


@dataclass
class StoredViews(TrainingData):
    """Views that the frozen backbone has already turned into vectors."""

    views: list[Tensor]
    """The projected vectors of the plain view, then those of the two strong views."""

    def weak(self, rows: Tensor) -> Tensor:
        return self.views[0][rows]

    def strong(self, rows: Tensor, view: int = 0) -> Tensor:
        if view == 0:
            self._first_strong = int(torch.randint(2, (), generator=self.generator))
        return self.views[1 + (view + self._first_strong) % 2][rows]


@dataclass
class LiveViews(TrainingData):
    """Pixels that are augmented anew for each batch, for tuning the backbone."""

    samples: list[Sample]
    image_loader: ImageLoader
    grid: int

    def weak(self, rows: Tensor) -> Tensor:
        return self._pixels(rows, augment.weak, self.grid)

    def strong(self, rows: Tensor, view: int = 0) -> Tensor:
        return self._pixels(rows, augment.strong, strong_grid(self.grid))

    def _pixels(self, rows: Tensor, augmentation: Callable[..., np.ndarray], grid: int) -> Tensor:
        seed = int(torch.randint(2**31, (), generator=self.generator))

        def load_view(sample: Sample, _: int, rng: np.random.Generator) -> np.ndarray:
            return augmentation(pad_to_square(self.image_loader.load(sample)), grid, rng)

        samples = (self.samples[row] for row in rows.tolist())
        views = list(augmented_examples(samples, seed, load_view))
        return torch.from_numpy(np.stack(views)).to(device())
