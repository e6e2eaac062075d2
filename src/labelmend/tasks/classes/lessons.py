"""What a method trains on: labels, and views of the images, either stored or made afresh."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Sample
from labelmend.core.parallel import prefetch
from labelmend.data.images import Pictures, room_for
from labelmend.models import augment
from labelmend.models.device import autocast, device
from labelmend.models.vectors import strong_grid
from labelmend.models.views import squared
from labelmend.tasks.classes.adapter import Adapter


@dataclass
class Lessons(ABC):
    given: Tensor
    """[rows, heads], with -1 for no label."""
    exists: Tensor
    """[heads, classes]: whether a head has that many classes."""
    generator: torch.Generator
    batch: int
    labels: Tensor = field(init=False)
    """[rows, heads, classes]: one-hot, or zero."""

    def __post_init__(self) -> None:
        self.known = self.given >= 0
        self.labels = F.one_hot(self.given + 1, self.exists.shape[1] + 1)[..., 1:].float()

    @abstractmethod
    def weak(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def strong(self, rows: Tensor, view: int = 0) -> Tensor:
        """View 1 differs from the view 0 just before it."""

    def draw(self, among: Tensor | None = None) -> Tensor:
        """A batch of rows: any, or of those that are true for some head."""
        rows = torch.arange(len(self.given), device=self.given.device)
        if among is not None and among.any():
            rows = rows[among.any(1)]
        return rows[torch.randint(len(rows), (self.batch,), generator=self.generator)]

    @torch.no_grad()
    def survey(self, net: Adapter, augmented: bool = False) -> Tensor:
        """The probabilities of every row, from its weak view or averaged with the strong ones."""

        def of(rows: Tensor) -> Tensor:
            views = [self.weak(rows), *(self.strong(rows, view) for view in (0, 1) if augmented)]
            with autocast():
                return torch.stack([net(view).logits.softmax(-1) for view in views]).mean(0)

        return torch.cat([of(rows) for rows in torch.arange(len(self.given)).split(8 * self.batch)])


@dataclass
class Stored(Lessons):
    views: list[Tensor]
    """Projected: the plain view, then the two strong ones."""

    def weak(self, rows: Tensor) -> Tensor:
        return self.views[0][rows]

    def strong(self, rows: Tensor, view: int = 0) -> Tensor:
        if view == 0:
            self._first = int(torch.randint(2, (), generator=self.generator))
        return self.views[1 + (view + self._first) % 2][rows]


@dataclass
class Live(Lessons):
    samples: list[Sample]
    pictures: Pictures
    grid: int

    def weak(self, rows: Tensor) -> Tensor:
        return self._pixels(rows, augment.weak, self.grid)

    def strong(self, rows: Tensor, view: int = 0) -> Tensor:
        return self._pixels(rows, augment.strong, strong_grid(self.grid))

    def _pixels(self, rows: Tensor, change: Callable[..., np.ndarray], grid: int) -> Tensor:
        seed = int(torch.randint(2**31, (), generator=self.generator))

        def view(numbered: tuple[int, int]) -> np.ndarray:
            position, row = numbered
            with room_for(sample := self.samples[row]):
                image = squared(self.pictures.load(sample))
                return change(image, grid, np.random.default_rng([seed, position]))

        views = list(prefetch(view, enumerate(rows.tolist())))
        return torch.from_numpy(np.stack(views)).to(device())
