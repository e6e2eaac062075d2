"""The network that the methods train: an adapter and a head, on stored vectors or on a backbone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.models.network import Network
from labelmend.tasks.classes.space import MIXED_WIDTH, project

HIDDEN_WIDTH = 256
PADDING_LOGIT = -1e4


@dataclass(frozen=True)
class AdapterOutput:
    logits: Tensor
    """[rows, heads, classes], with PADDING_LOGIT past the last class of a head."""
    inputs: Tensor
    """[rows, width]: the features before the residual layer."""
    features: Tensor
    """[rows, width]: the features after it."""


def seeded(layer: nn.Linear, generator: torch.Generator, gain: float = 1) -> nn.Linear:
    """Initialise the layer from this generator, and return it.

    Folds train in parallel threads, so the global generator would make each depend on the others.
    """
    nn.init.normal_(layer.weight, std=gain / layer.in_features**0.5, generator=generator)
    nn.init.zeros_(layer.bias)
    return layer


class Adapter(nn.Module):
    """A residual layer and a linear head, on the principal components of an image's vectors.

    Saved models use the names of the buffers and layers below.
    """

    mean: Tensor
    axes: Tensor
    """The arguments of `project`."""
    exists: Tensor
    """[heads, classes]: False where a head has fewer classes than the largest head."""

    def __init__(
        self, mean: Tensor, axes: Tensor, class_exists: Tensor, generator: torch.Generator
    ) -> None:
        super().__init__()
        for name, buffer in {"mean": mean, "axes": axes, "exists": class_exists}.items():
            self.register_buffer(name, buffer.clone())
        self.widen = seeded(nn.Linear(MIXED_WIDTH, HIDDEN_WIDTH), generator)
        self.narrow = seeded(nn.Linear(HIDDEN_WIDTH, MIXED_WIDTH), generator, 0.1)
        self.head = seeded(nn.Linear(MIXED_WIDTH, class_exists.numel()), generator, 0.1)
        self.backbone: Network | None = None

    def forward(self, inputs: Tensor) -> AdapterOutput:
        """Classify pixels if the adapter has a backbone, and otherwise projected vectors."""
        if self.backbone:
            tokens = self.backbone(inputs)
            vectors = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).unflatten(1, (4, -1))
            inputs = project(vectors, self.mean, self.axes)
        return self.classify(inputs)

    def classify(self, projected: Tensor) -> AdapterOutput:
        """Classify vectors that `project` has made."""
        inputs = projected.float() * MIXED_WIDTH**0.5
        features = inputs + self.narrow(F.gelu(self.widen(inputs))).float()
        logits = self.head(features).float().unflatten(1, self.exists.shape)
        return AdapterOutput(logits.masked_fill(~self.exists, PADDING_LOGIT), inputs, features)

    def state(self) -> dict[str, Tensor]:
        """Return the tensors to save, which leave out the frozen part of a backbone."""
        trained = {name for name, weight in self.named_parameters() if weight.requires_grad}
        return {
            name: tensor
            for name, tensor in self.state_dict().items()
            if name in trained or not name.startswith("backbone.")
        }

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        """Restore the adapter from what `state` returned, without its backbone."""
        adapter = cls(state["mean"], state["axes"], state["exists"], torch.Generator())
        adapter.load_state_dict({name: state[name] for name in adapter.state_dict()})
        return adapter
