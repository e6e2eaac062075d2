"""Ridge regression with leave-one-out predictions in closed form."""

import torch
from torch import Tensor

MIN_EIGENVALUE = 1e-4


class Ridge:
    """Regressions on fixed rows, for several penalties at once, with an unpenalised offset.

    The rows are factorised once, so each new set of targets costs only two matrix products.
    """

    def __init__(self, rows: Tensor, penalties: tuple[float, ...]) -> None:
        self.mean = rows.mean(0)
        rows, is_wide = rows - self.mean, len(rows) < rows.shape[1]
        eigenvalues, eigenvectors = torch.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
        kept = eigenvalues > MIN_EIGENVALUE
        eigenvalues, eigenvectors = eigenvalues[kept], eigenvectors[:, kept]
        # `basis` is orthonormal, [rows, components], and equals `rows @ axes`.
        if is_wide:
            self.axes, self.basis = rows.T @ eigenvectors / eigenvalues, eigenvectors
        else:
            self.axes = eigenvectors / eigenvalues.sqrt()
            self.basis = rows @ self.axes
        self.shrinkage = eigenvalues[:, None] / (eigenvalues[:, None] + rows.new_tensor(penalties))
        self.leverage = (self.basis.square() @ self.shrinkage + 1 / len(rows)).clamp(max=0.999)

    def leave_one_out(self, targets: Tensor) -> Tensor:
        """Return [rows, penalties, classes]: each row's prediction by a fit without that row."""
        fitted = torch.tensordot(self.basis, self._coefficients(targets), 1) + targets.mean(0)
        leverage = self.leverage[:, :, None]
        return torch.as_tensor((fitted - leverage * targets[:, None]) / (1 - leverage))

    def solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights [columns, penalties, classes] and the offsets [penalties, classes]."""
        weights = torch.tensordot(self.axes, self._coefficients(targets), 1)
        return weights, targets.mean(0) - torch.tensordot(self.mean, weights, 1)

    def _coefficients(self, targets: Tensor) -> Tensor:
        """Return the fit in terms of `basis`, as [components, penalties, classes]."""
        projections = self.basis.T @ (targets - targets.mean(0))
        return torch.einsum("kp,kc->kpc", self.shrinkage, projections)
