"""Representations of an image that are learned without labels, for the regressions to choose from.

`vectors` are [images, parts, channels]: the class token of an earlier and of the last block of the
backbone, then the mean patch token of each. Any further parts hold a second opinion's embedding.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.models.projection import principal_components
from labelmend.models.vectors import BACKBONE_PARTS

MIXED = (0.5, 1.0, 0.5, 0.5)
LAST_TOKEN = (0.0, 1.0, 0.0, 0.0)
"""Two ways to weigh the backbone's four parts of an image's vectors."""
OPINION_WEIGHT = 1.0
"""The weight of a second opinion's embedding in both."""
MIXED_WIDTH = 256
TOKEN_WIDTH = 128
WHITENING = 0.3
PCA_IMAGES = 3000
PCA_OVERSAMPLING = 32
ANCHORS = 768
MAX_REFERENCES = 10_000
"""Neighbours are sought among at most this many images, which keeps the cost linear."""
NEIGHBOURS = 10
NEIGHBOUR_TEMPERATURE = 0.1
SAME_IMAGE_SIMILARITY = 0.9995
HOPS = {"near": 2, "far": 8}
ROWS_AT_ONCE = 2048

Representations = dict[str, Tensor]
"""Each is [images, width], under one of these names:

- "mixed": the principal components of all four parts;
- "token": those of the last class token;
- "kernel": a Gaussian kernel between "mixed" and that of each anchor image;
- "near" and "far": "token" averaged over so many HOPS in the graph of nearest neighbours;
- "names", with a second opinion: its logit for each class's name, less the mean over all images.
"""


def principal_axes(
    vectors: Tensor, part_weights: tuple[float, ...], width: int, whitening: float
) -> Tensor:
    """Return the `axes` for `project`, as [parts * channels, width].

    Args:
        vectors: In random order, since only the first PCA_IMAGES are used.
        part_weights: The weight of each of the four parts, once they have equal variance.
        width: The number of components. Those that the data lacks are zero.
        whitening: From 0, which keeps each component's variance, to 1, which makes them equal.
    """
    centred = vectors[:PCA_IMAGES] - vectors.mean(0)
    part_variances = centred.square().sum(2).mean(0)
    part_variances[BACKBONE_PARTS:] = part_variances[BACKBONE_PARTS:].sum()
    part_weights += (OPINION_WEIGHT,) * (len(part_variances) - BACKBONE_PARTS)
    scale = centred.new_tensor(part_weights) / (part_variances.sqrt() + 1e-6)
    scale = scale.repeat_interleave(centred.shape[2])
    is_used = scale > 0
    rows = (centred.flatten(1) * scale)[:, is_used]
    # Subspace iteration narrows the problem first. It starts from images, so it needs no seed.
    subspace = rows[: width + PCA_OVERSAMPLING].T
    for _ in range(2):
        subspace = torch.linalg.qr(rows.T @ (rows @ subspace)).Q
    reduced = rows @ subspace
    variances, components = principal_components(reduced.T @ reduced, width)
    kept = variances > 1e-6 * variances[0]
    whitened = (subspace @ components)[:, kept] / variances[kept] ** (whitening / 2)
    axes = centred.new_zeros(len(scale), width)
    axes[is_used, : whitened.shape[1]] = whitened
    return axes * scale[:, None]


def project(vectors: Tensor, mean: Tensor, axes: Tensor) -> Tensor:
    """Return [images, width]: the principal components, scaled to unit length."""
    return F.normalize((vectors - mean).flatten(1) @ axes, dim=1)


@dataclass(frozen=True)
class Space:
    """What it takes to represent any image. Saved models use the names of these fields."""

    mean: Tensor
    mixed_axes: Tensor
    token_axes: Tensor
    anchors: Tensor
    """The "mixed" representation of the anchor images."""
    references: Tensor
    """The "token" representation of the images among which neighbours are sought."""
    near: Tensor
    far: Tensor
    """The references, averaged over all of their HOPS but the last, which `represent` takes."""
    names: Tensor | None = None
    """[classes, width]: the second opinion's embeddings of the names of the classes."""

    @classmethod
    def fit(cls, vectors: Tensor, names: Tensor | None = None) -> tuple[Self, Representations]:
        """Fit a space to at most MAX_REFERENCES images in random order, and represent them."""
        mean = vectors.mean(0)
        mixed_axes = principal_axes(vectors, MIXED, MIXED_WIDTH, WHITENING)
        token_axes = principal_axes(vectors, LAST_TOKEN, TOKEN_WIDTH, 0)
        references = project(vectors, mean, token_axes)
        neighbours = _neighbours(references, references)
        graph = _symmetric_graph(*neighbours)
        degree = graph @ torch.ones(len(references), 1)
        after_hops = [references]
        for _ in range(max(HOPS.values()) - 1):
            after_hops.append(graph @ after_hops[-1] / degree)
        anchors = project(vectors[:ANCHORS], mean, mixed_axes)
        smoothed = {name: after_hops[hops - 1] for name, hops in HOPS.items()}
        space = cls(mean, mixed_axes, token_axes, anchors, references, names=names, **smoothed)
        return space, space.represent(vectors, neighbours)

    def represent(
        self, vectors: Tensor, neighbours: tuple[Tensor, Tensor] | None = None
    ) -> Representations:
        """Return the representations of these images. `neighbours` saves searching again."""
        mixed = project(vectors, self.mean, self.mixed_axes)
        tokens = project(vectors, self.mean, self.token_axes)
        representations = {"mixed": mixed, "token": tokens, "kernel": self._kernel(mixed)}
        indices, weights = neighbours or _neighbours(tokens, self.references)
        for name in HOPS:
            smoothed = getattr(self, name)
            average = F.embedding_bag(indices, smoothed, per_sample_weights=weights, mode="sum")
            representations[name] = F.normalize(average, dim=1)
        if self.names is not None:
            embeddings = (vectors - self.mean)[:, BACKBONE_PARTS:].flatten(1)
            representations["names"] = embeddings[:, : self.names.shape[1]] @ self.names.T
        return representations

    def kernel_basis(self) -> Tensor:
        """Return the Nystroem map, after which dot products of "kernel" approximate the kernel."""
        eigenvalues, eigenvectors = torch.linalg.eigh(self._kernel(self.anchors))
        return torch.as_tensor(eigenvectors / eigenvalues.clamp(min=1e-3).sqrt())

    def tensors(self) -> dict[str, Tensor]:
        """Return the fields by name."""
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    def _kernel(self, mixed: Tensor) -> Tensor:
        return (mixed @ self.anchors.T - 1).exp()


def _neighbours(tokens: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
    """Return the indices and weights of each image's nearest references.

    An image that is itself a reference gets no weight as its own neighbour.
    """
    count = min(NEIGHBOURS + 1, len(references))
    nearest = [(rows @ references.T).topk(count) for rows in tokens.split(ROWS_AT_ONCE)]
    similarity = torch.cat([part.values for part in nearest])
    similarity = similarity.where(similarity < SAME_IMAGE_SIMILARITY, -2)
    indices = torch.cat([part.indices for part in nearest])
    return indices, (similarity / NEIGHBOUR_TEMPERATURE).softmax(1)


def _symmetric_graph(indices: Tensor, weights: Tensor) -> Tensor:
    """Return a sparse adjacency matrix with an edge each way between all neighbours."""
    sources = torch.arange(len(indices)).repeat_interleave(indices.shape[1])
    targets = indices.flatten()
    edges = torch.stack([torch.cat([sources, targets]), torch.cat([targets, sources])])
    size = (len(indices), len(indices))
    graph = torch.sparse_coo_tensor(
        edges, weights.flatten().repeat(2), size, check_invariants=False
    )
    return graph.coalesce()
