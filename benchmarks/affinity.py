"""Time the dense CRF loss and its gradient with sampled columns, against the exact form."""

import time

import torch
from torch.nn import functional as F

from labelmend.tasks.masks.affinity import Affinity, dense_crf
from labelmend.tasks.masks.losses import BANDWIDTHS, COLUMNS

CLASSES = 11


def scene(side: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Smooth random colours and logits, the same at every size."""
    cells = torch.rand(1, 3 + CLASSES, 6, 6, generator=torch.Generator().manual_seed(0))
    smooth = F.interpolate(cells, side, mode="bicubic").flatten(2).mT
    xy = torch.cartesian_prod(*[torch.linspace(0, 1, side)] * 2)[None]
    points = torch.cat([xy / BANDWIDTHS["xy"], smooth[..., :3] / BANDWIDTHS["colour"]], 2)
    return points, smooth[..., 3:] * 8


def timed(side: int, columns: int) -> tuple[float, float, torch.Tensor]:
    points, logits = scene(side)
    logits.requires_grad_()
    chosen = torch.randperm(side**2, generator=torch.Generator().manual_seed(1))[:columns]
    start = time.perf_counter()
    loss = dense_crf(logits.softmax(2), Affinity(points, chosen))
    loss.backward()
    return time.perf_counter() - start, loss.item(), logits.grad.flatten()


if __name__ == "__main__":
    timed(64, COLUMNS)
    for side in (64, 128, 512):
        seconds, value, gradient = min((timed(side, COLUMNS) for _ in range(3)), key=lambda r: r[0])
        if side < 512:
            exact, true_value, true_gradient = timed(side, side**2)
            cosine = F.cosine_similarity(gradient, true_gradient, 0)
            note = f"value off by {value / true_value - 1:+.1%}, gradient's cosine {cosine:.3f}"
        else:
            exact, note = exact * 4**4, "exact time extrapolated"
        print(
            f"{side}: {seconds * 1000:.0f} ms, exact {exact:.2f} s, {exact / seconds:.0f}x; {note}"
        )
