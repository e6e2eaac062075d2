"""Heads that read every token, and training them together with the backbone's last blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Self, TypeVar

import numpy as np
from safetensors.torch import save
from torch import Tensor, nn

from labelmend.core.dataset import Sample
from labelmend.core.parallel import prefetch
from labelmend.data.images import room_for
from labelmend.models.device import device
from labelmend.models.features import Features
from labelmend.models.network import Network
from labelmend.models.training import fit

Example = TypeVar("Example")
TUNED = "backbone."
EPOCHS, LEAST_STEPS, BATCH = 10, 10, 4
BACKBONE_RATE, HEAD_RATE = 2e-5, 1e-3
SMALLEST_WINDOW, LIGHTING = 0.7, 0.2


class Tunable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tuned: dict[str, Tensor] = {}
        """The backbone's weights, as far as they were trained too."""

    def to_bytes(self) -> bytes:
        state = self.state_dict() | {TUNED + name: own for name, own in self.tuned.items()}
        return save({name: tensor.contiguous() for name, tensor in state.items()})

    def restored(self, state: dict[str, Tensor]) -> Self:
        self.load_state_dict({name: state.pop(name) for name in self.state_dict()})
        self.tuned = {name.removeprefix(TUNED): own for name, own in state.items()}
        return self.to(device())


@dataclass(frozen=True)
class Tuning:
    features: Features
    blocks: int
    epochs: int
    seed: int
    name: str

    def run(
        self,
        model: Tunable,
        samples: list[Sample],
        example: Callable[[Sample, int, np.random.Generator], Example],
        losses: Callable[[Network, list[Example]], dict[str, Tensor]],
    ) -> None:
        """`example` makes fresh pixels of an image, given the number of its batch."""
        network = Network(self.features.backbone, self.features.endpoint)
        network.unfreeze(self.blocks)
        steps = max(LEAST_STEPS, math.ceil((self.epochs or EPOCHS) * len(samples) / BATCH))
        order = np.random.default_rng(self.seed).permutation(steps * BATCH) % len(samples)

        def draw(turn: int) -> Example:
            rng = np.random.default_rng([self.seed, turn])
            with room_for(sample := samples[order[turn % len(order)]]):
                return example(sample, turn // BATCH, rng)

        def step() -> dict[str, Tensor]:
            return losses(network, [next(examples) for _ in range(BATCH)])

        examples = prefetch(draw, count())  # a step may be repeated
        fit({network: BACKBONE_RATE, model: HEAD_RATE}, step, steps, f"{self.name}, backbone")
        model.tuned = {n: p.detach() for n, p in network.named_parameters() if p.requires_grad}
