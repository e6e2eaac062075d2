"""The dense affinity between pixels, and the regularisers of Tang et al. (2018) on it."""

from collections.abc import Callable

import torch
from torch import Tensor

ROWS_AT_ONCE = 4096
LEAST_DEGREE = 0.1
LEAST_VOLUME = 0.01
"""Both are shares of the image's own. They keep lone pixels and absent classes from ruling."""


class Affinity:
    """W[p, q] = exp(-|points[p] - points[q]|^2 / 2) between different pixels of one image.

    W is never formed. A product with it is estimated, without bias, from a random sample of its
    columns, so time and memory are linear in the pixels. With every column it is exact.

    A `balanced` one is scaled by the root of each end's degree. A thin structure, which has few
    pixels like it, then counts for as much per pixel as the sky does.
    """

    def __init__(self, points: Tensor, columns: Tensor, balanced: bool = False) -> None:
        """`points` is [images, pixels, features], each feature divided by its bandwidth."""
        self.points = points.detach().float()
        self.points = self.points - self.points.mean(1, keepdim=True)
        self.columns, self.scale = columns, torch.ones_like(self.points[..., :1])
        self._whole = self._block(0) if points.shape[1] <= ROWS_AT_ONCE else None
        if balanced:
            degree = self.degree()
            self.scale = (degree + LEAST_DEGREE * degree.mean(1, keepdim=True) + 1e-12).rsqrt()

    def _block(self, first: int) -> Tensor:
        rows, columns = self.points[:, first : first + ROWS_AT_ONCE], self.points[:, self.columns]
        sizes = rows.square().sum(2)[:, :, None] + columns.square().sum(2)[:, None]
        with torch.autocast(rows.device.type, enabled=False):
            block = torch.baddbmm(sizes, rows, columns.mT, beta=-0.5).clamp_(-40, 0).exp_()
        own = torch.arange(first, first + rows.shape[1], device=rows.device)
        return block.mul_(own[:, None] != self.columns)

    @torch.no_grad()
    def product(self, maps: Tensor) -> Tensor:
        """W S, for S of [images, pixels, classes]."""
        pixels = maps.shape[1]
        sampled = (maps * self.scale)[:, self.columns] * (pixels / len(self.columns))
        firsts = range(0, pixels, ROWS_AT_ONCE)
        blocks = map(self._block, firsts) if self._whole is None else [self._whole]
        with torch.autocast(maps.device.type, enabled=False):
            return torch.cat([block @ sampled for block in blocks], 1) * self.scale

    def degree(self) -> Tensor:
        return self.product(torch.ones_like(self.scale))


def _volumes(maps: Tensor, affinity: Affinity) -> tuple[Tensor, Tensor, Tensor]:
    """For each class S' W S and d' S, as [images, classes]; and the sum of d = W 1."""
    product = affinity.product(maps)
    degree = product.sum(2, keepdim=True)  # the maps sum to one
    within = (maps * product).sum(1)
    # The product has no gradient. As W is symmetric, the missing half equals the other.
    return 2 * within - within.detach(), (maps * degree).sum(1), degree.sum(1) + 1e-12


def dense_crf(maps: Tensor, affinity: Affinity) -> Tensor:
    """sum_k S_k' W (1 - S_k) / sum(d), for each image."""
    within, volume, total = _volumes(maps, affinity)
    return ((volume - within) / total).sum(1)


def normalized_cut(maps: Tensor, affinity: Affinity, floor: float = LEAST_VOLUME) -> Tensor:
    """sum_k S_k' W (1 - S_k) / (d' S_k), for each image."""
    within, volume, total = _volumes(maps, affinity)
    return ((volume - within) / (volume + floor * total)).sum(1)


Regularizer = Callable[[Tensor, Affinity], Tensor]
REGULARIZERS: dict[str, dict[Regularizer, float]] = {
    "none": {},
    "ncut": {normalized_cut: 1.0},
    "crf": {dense_crf: 3.0},
    "kernel-cut": {dense_crf: 3.0, normalized_cut: 0.2},
}
"""The weight of each term. The normalized cut's is shared among the classes."""
