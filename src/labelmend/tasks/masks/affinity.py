"""The dense affinity between pixels, and the regularisers of Tang et al. (2018) on it.

The notation is the paper's: W is the affinity, d = W 1 holds the degrees, and S_k holds each
pixel's probability of class k.
"""

from collections.abc import Callable

import torch
from torch import Tensor

ROWS_AT_ONCE = 4096
MIN_DEGREE = 0.1
"""This share of the mean degree is added to each degree, so that lone pixels do not dominate."""
MIN_VOLUME = 0.01
"""This share of the total volume is added to each class's, so that absent classes do not."""


class Affinity:
    """W[p, q] = exp(-|points[p] - points[q]|^2 / 2) between different pixels of one image.

    W is never formed. A product with it is estimated, without bias, from a random sample of its
    columns, so time and memory are linear in the pixels. With every column it is exact.

    Args:
        points: [images, pixels, features], with each feature divided by its bandwidth.
        columns: The indices of the sampled columns.
        balanced: Whether to divide W[p, q] by the roots of the degrees of p and q. A thin
            structure, which has few pixels like it, then counts for as much per pixel as the sky.
    """

    def __init__(self, points: Tensor, columns: Tensor, balanced: bool = False) -> None:
        self.points = points.detach().float()
        self.points = self.points - self.points.mean(1, keepdim=True)
        self.columns, self.scale = columns, torch.ones_like(self.points[..., :1])
        self._only_block = self._block(0) if points.shape[1] <= ROWS_AT_ONCE else None
        if balanced:
            degree = self.degree()
            self.scale = (degree + MIN_DEGREE * degree.mean(1, keepdim=True) + 1e-12).rsqrt()

    def _block(self, first: int) -> Tensor:
        """Return the sampled columns of W, for up to ROWS_AT_ONCE rows from the row `first`."""
        rows, columns = self.points[:, first : first + ROWS_AT_ONCE], self.points[:, self.columns]
        squared_norms = rows.square().sum(2)[:, :, None] + columns.square().sum(2)[:, None]
        with torch.autocast(rows.device.type, enabled=False):
            block = torch.baddbmm(squared_norms, rows, columns.mT, beta=-0.5).clamp_(-40, 0).exp_()
        row_indices = torch.arange(first, first + rows.shape[1], device=rows.device)
        return block.mul_(row_indices[:, None] != self.columns)  # The diagonal of W is zero.

    @torch.no_grad()
    def product(self, maps: Tensor) -> Tensor:
        """Return an estimate of W S, for S of shape [images, pixels, classes]."""
        pixels = maps.shape[1]
        sampled = (maps * self.scale)[:, self.columns] * (pixels / len(self.columns))
        firsts = range(0, pixels, ROWS_AT_ONCE)
        blocks = map(self._block, firsts) if self._only_block is None else [self._only_block]
        with torch.autocast(maps.device.type, enabled=False):
            return torch.cat([block @ sampled for block in blocks], 1) * self.scale

    def degree(self) -> Tensor:
        """Return an estimate of d, of shape [images, pixels, 1]."""
        return self.product(torch.ones_like(self.scale))


def _volumes(probabilities: Tensor, affinity: Affinity) -> tuple[Tensor, Tensor, Tensor]:
    """Return S_k' W S_k and d' S_k, each as [images, classes], and the sum of d."""
    product = affinity.product(probabilities)
    degree = product.sum(2, keepdim=True)  # The probabilities of a pixel sum to one.
    within = (probabilities * product).sum(1)
    # The product has no gradient. As W is symmetric, the missing half equals the other half.
    return 2 * within - within.detach(), (probabilities * degree).sum(1), degree.sum(1) + 1e-12


def dense_crf(probabilities: Tensor, affinity: Affinity) -> Tensor:
    """Return sum_k S_k' W (1 - S_k) / sum(d) for each image."""
    within, volume, total = _volumes(probabilities, affinity)
    return ((volume - within) / total).sum(1)


def normalized_cut(probabilities: Tensor, affinity: Affinity) -> Tensor:
    """Return sum_k S_k' W (1 - S_k) / (d' S_k) for each image."""
    within, volume, total = _volumes(probabilities, affinity)
    return ((volume - within) / (volume + MIN_VOLUME * total)).sum(1)


Regularizer = Callable[[Tensor, Affinity], Tensor]
REGULARIZERS: dict[str, dict[Regularizer, float]] = {
    "none": {},
    "ncut": {normalized_cut: 1.0},
    "crf": {dense_crf: 3.0},
    "kernel-cut": {dense_crf: 3.0, normalized_cut: 0.2},
}
"""The weight of each term. Training divides the normalized cut's by the number of classes."""
