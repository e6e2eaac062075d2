"""A saved classifier as an ONNX graph."""

from collections.abc import Callable
from itertools import cycle

import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.opinions import SecondOpinion
from labelmend.deployment.onnx_graph import Graph, Value
from labelmend.deployment.onnx_views import pad_to_square, view
from labelmend.models.network import tuned_network
from labelmend.models.opinions import download
from labelmend.models.saved import ModelCard
from labelmend.models.vectors import BACKBONE_PARTS
from labelmend.tasks.classes.inference import SavedClassifier


def build(
    graph: Graph, image: Value, card: ModelCard, weights: bytes, endpoint: str
) -> dict[str, Value]:
    """Add the classifier to the graph, and return its outputs by name."""
    classifier = SavedClassifier(weights, card.heads)
    members, embedders = classifier.members, [_embedder(card.opinion)] if card.opinion else []
    # Either each member has tuned a backbone of its own, or all of them share the frozen one.
    all_tuned = [member.tuned for member in members if member.tuned] or [{}]
    backbones = [tuned_network(card.backbone, endpoint, tuned) for tuned in all_tuned]

    def classify(image: Tensor) -> tuple[Tensor, Tensor]:
        pixels = view(pad_to_square(image), card.grid)
        embeddings = [embed(image) for embed in embedders]
        vectors = [_vectors(backbone(pixels), *embeddings) for backbone in backbones]
        logits = [member.logits(of_member) for member, of_member in zip(members, cycle(vectors))]
        probabilities = classifier.log_probabilities(logits)[0].exp()
        parts = probabilities.split([len(head.classes) for head in card.heads])
        best = [head.first + part.argmax(0) for head, part in zip(card.heads, parts, strict=True)]
        return torch.stack(best), probabilities

    return dict(zip(("class_ids", "probabilities"), graph.call(classify, image), strict=True))


def _embedder(opinion: SecondOpinion) -> Callable[[Tensor], Tensor]:
    """Return the function that gives the second opinion's embedding of an image."""
    from labelmend.models.opinion_networks import Siglip  # transformers takes seconds to import.

    network = Siglip(download(opinion.pretrained), torch.float32).eval().requires_grad_(False)
    return lambda image: network(network.preprocess(view(image, opinion.grid)))


def _vectors(tokens: Tensor, embedding: Tensor | None = None) -> Tensor:
    """Return the image's vectors in the form of `Vectors.load`."""
    vectors = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    width = vectors.shape[1] // BACKBONE_PARTS
    if embedding is not None:
        padded = F.pad(embedding[:, 0], (0, -embedding.shape[2] % width))
        vectors = torch.cat([vectors, padded], 1)
    return vectors.reshape(1, -1, width)
