"""Ridge regression that also tells what it would predict for each row without that row."""

import torch
from torch import Tensor


class Ridge:
    """Factorised once, so that each new set of targets costs two products, for every penalty."""

    def __init__(self, rows: Tensor, penalties: tuple[float, ...]) -> None:
        self.mean = rows.mean(0)
        rows, wide = rows - self.mean, len(rows) < rows.shape[1]
        spread, axes = torch.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
        axes, spread = axes[:, spread > 1e-4], spread[spread > 1e-4]
        self.axes = rows.T @ axes / spread if wide else axes / spread.sqrt()
        self.basis = axes if wide else rows @ self.axes  # [rows, components], orthonormal
        self.shrinkage = spread[:, None] / (spread[:, None] + rows.new_tensor(penalties))
        self.leverage = (self.basis.square() @ self.shrinkage + 1 / len(rows)).clamp(max=0.999)

    def _coefficients(self, targets: Tensor) -> Tensor:
        along = self.basis.T @ (targets - targets.mean(0))
        return torch.einsum("kp,kc->kpc", self.shrinkage, along)

    def left_out(self, targets: Tensor) -> Tensor:
        """[rows, classes] to [rows, penalties, classes]"""
        fitted = torch.tensordot(self.basis, self._coefficients(targets), 1) + targets.mean(0)
        own = self.leverage[:, :, None]
        return torch.as_tensor((fitted - own * targets[:, None]) / (1 - own))

    def solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Weights [columns, penalties, classes], and offsets [penalties, classes]."""
        weights = torch.tensordot(self.axes, self._coefficients(targets), 1)
        return weights, targets.mean(0) - torch.tensordot(self.mean, weights, 1)
