"""The network that the methods train: an adapter and a head, on stored vectors or on a backbone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.models.network import Network
from labelmend.tasks.classes.space import MIXED_WIDTH, project

HIDDEN = 256
ABSENT = -1e4


@dataclass(frozen=True)
class Output:
    logits: Tensor
    """[rows, heads, classes], with ABSENT past the classes of a head."""
    earlier: Tensor
    features: Tensor
    """Before and after the adapter."""


def seeded(layer: nn.Linear, generator: torch.Generator, gain: float = 1) -> nn.Linear:
    """Folds train side by side, so the global generator would make them depend on each other."""
    nn.init.normal_(layer.weight, std=gain / layer.in_features**0.5, generator=generator)
    nn.init.zeros_(layer.bias)
    return layer


class Adapter(nn.Module):
    mean: Tensor
    axes: Tensor
    exists: Tensor

    def __init__(
        self, mean: Tensor, axes: Tensor, exists: Tensor, generator: torch.Generator
    ) -> None:
        super().__init__()
        for name, buffer in {"mean": mean, "axes": axes, "exists": exists}.items():
            self.register_buffer(name, buffer.clone())
        self.widen = seeded(nn.Linear(MIXED_WIDTH, HIDDEN), generator)
        self.narrow = seeded(nn.Linear(HIDDEN, MIXED_WIDTH), generator, 0.1)
        self.head = seeded(nn.Linear(MIXED_WIDTH, exists.numel()), generator, 0.1)
        self.backbone: Network | None = None

    def forward(self, inputs: Tensor) -> Output:
        """From vectors that `project` has made, or with a backbone from pixels."""
        if self.backbone:
            tokens = self.backbone(inputs)
            vectors = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).unflatten(1, (4, -1))
            inputs = project(vectors, self.mean, self.axes)
        return self.classify(inputs)

    def classify(self, projected: Tensor) -> Output:
        earlier = projected.float() * MIXED_WIDTH**0.5
        features = earlier + self.narrow(F.gelu(self.widen(earlier))).float()
        logits = self.head(features).float().unflatten(1, self.exists.shape)
        return Output(logits.masked_fill(~self.exists, ABSENT), earlier, features)

    def state(self) -> dict[str, Tensor]:
        """Of a backbone, only what was trained."""
        frozen = {name for name, own in self.named_parameters() if not own.requires_grad}
        trained = {name for name, _ in self.named_parameters()} - frozen
        return {
            name: own
            for name, own in self.state_dict().items()
            if name in trained or not name.startswith("backbone.")
        }

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        """Without the backbone."""
        adapter = cls(state["mean"], state["axes"], state["exists"], torch.Generator())
        adapter.load_state_dict({name: state[name] for name in adapter.state_dict()})
        return adapter
