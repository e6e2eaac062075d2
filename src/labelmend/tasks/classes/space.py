"""What is learned from the images alone: ways to describe one, of which labels later choose."""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

MIXED = (0.5, 1.0, 0.5, 0.5)
"""Weights of the earlier and the last class token, then of the earlier and the last mean patch."""
LAST_TOKEN = (0.0, 1.0, 0.0, 0.0)
MIXED_WIDTH = 256
TOKEN_WIDTH = 128
WHITENING = 0.3
PCA_IMAGES = 3000
ANCHORS = 768
REFERENCES = 10_000
"""Neighbours are sought among at most this many images, so the cost grows in step with the rest."""
NEIGHBOURS = 10
NEIGHBOUR_SOFTNESS = 0.1
SAME = 0.9995
HOPS = {"near": 2, "far": 8}
ROWS_AT_ONCE = 2048


def principal_axes(
    vectors: Tensor, weights: tuple[float, ...], width: int, whitening: float
) -> Tensor:
    """[4 * channels, width], for centred vectors. Each of the four parts counts by its weight."""
    some = vectors[:PCA_IMAGES] - vectors.mean(0)
    scale = some.new_tensor(weights) / (some.square().sum(2).mean(0).sqrt() + 1e-6)
    scale = scale.repeat_interleave(some.shape[2])
    used = scale > 0
    rows = (some.flatten(1) * scale)[:, used]
    sketch = rows[: width + 32].T  # a subspace iteration, started from images and so repeatable
    for _ in range(2):
        sketch = torch.linalg.qr(rows.T @ (rows @ sketch)).Q
    variances, axes = torch.linalg.eigh((reduced := rows @ sketch).T @ reduced)
    variances, axes = variances.flip(0)[:width], (sketch @ axes.flip(1))[:, :width]
    kept = variances > 1e-6 * variances[0]
    found = some.new_zeros(len(scale), width)
    found[used, : int(kept.sum())] = axes[:, kept] / variances[kept] ** (whitening / 2)
    return found * scale[:, None]


def project(vectors: Tensor, mean: Tensor, axes: Tensor) -> Tensor:
    return F.normalize((vectors - mean).flatten(1) @ axes, dim=1)


def _neighbours(tokens: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
    """Indices and weights. An image is not its own neighbour, whether or not it is a reference."""
    count = min(NEIGHBOURS + 1, len(references))
    parts = [(rows @ references.T).topk(count) for rows in tokens.split(ROWS_AT_ONCE)]
    similarity, index = (torch.cat(own) for own in zip(*parts, strict=True))
    return index, (similarity.where(similarity < SAME, -2) / NEIGHBOUR_SOFTNESS).softmax(1)


@dataclass(frozen=True)
class Space:
    mean: Tensor
    mixed_axes: Tensor
    token_axes: Tensor
    anchors: Tensor
    references: Tensor
    near: Tensor
    far: Tensor
    """The references, smoothed over their graph for all of HOPS but the last."""

    @classmethod
    def fit(cls, vectors: Tensor) -> tuple[Self, dict[str, Tensor]]:
        """`vectors` are at most REFERENCES, in random order. Also returns their descriptions."""
        mean = vectors.mean(0)
        mixed_axes = principal_axes(vectors, MIXED, MIXED_WIDTH, WHITENING)
        token_axes = principal_axes(vectors, LAST_TOKEN, TOKEN_WIDTH, 0)
        references = smooth = project(vectors, mean, token_axes)
        index, weight = found = _neighbours(references, references)
        own = torch.arange(len(references)).repeat_interleave(index.shape[1])
        other, weight = index.flatten(), weight.flatten()
        edges = torch.stack([torch.cat([own, other]), torch.cat([other, own])])
        size = (len(references),) * 2
        graph = torch.sparse_coo_tensor(edges, weight.repeat(2), size, check_invariants=False)
        graph, after = graph.coalesce(), [references]
        degree = graph @ torch.ones(len(references), 1)
        for _ in range(max(HOPS.values()) - 1):
            after.append(smooth := graph @ smooth / degree)
        anchors = project(vectors[:ANCHORS], mean, mixed_axes)
        smoothed = {name: after[hops - 1] for name, hops in HOPS.items()}
        space = cls(mean, mixed_axes, token_axes, anchors, references, **smoothed)
        return space, space.describe(vectors, found)

    def describe(
        self, vectors: Tensor, neighbours: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        mixed = project(vectors, self.mean, self.mixed_axes)
        tokens = project(vectors, self.mean, self.token_axes)
        index, weight = neighbours or _neighbours(tokens, self.references)
        around = {
            name: F.embedding_bag(index, getattr(self, name), per_sample_weights=weight, mode="sum")
            for name in HOPS
        }
        described = {"mixed": mixed, "token": tokens, "kernel": (mixed @ self.anchors.T - 1).exp()}
        return described | {name: F.normalize(own, dim=1) for name, own in around.items()}

    def kernel_basis(self) -> Tensor:
        """Nystroem's: after it, products of `kernel` descriptions approximate the kernel itself."""
        values, axes = torch.linalg.eigh((self.anchors @ self.anchors.T - 1).exp())
        return torch.as_tensor(axes / values.clamp(min=1e-3).sqrt())

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
