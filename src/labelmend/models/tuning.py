"""Fine-tune the backbone's last blocks together with a head, on freshly augmented pixels."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Self

import numpy as np
from safetensors.torch import save
from torch import Tensor, nn

from labelmend.core.dataset import Sample
from labelmend.core.parallel import prefetch
from labelmend.data.images import room_for
from labelmend.models.device import device
from labelmend.models.features import FeatureStore
from labelmend.models.network import Network
from labelmend.models.training import fit

BACKBONE_PREFIX = "backbone."
"""In a saved model, the names of the backbone's tuned weights begin with this."""
EPOCHS, MIN_STEPS, BATCH = 10, 10, 4
BACKBONE_RATE, HEAD_RATE = 2e-5, 1e-3
SMALLEST_WINDOW = 0.7
"""A random crop keeps at least this share of each side of the image."""
LIGHTING = 0.2
"""The strength of the random changes to brightness, contrast and colour."""


class Tunable(nn.Module):
    """A head that is saved together with the backbone weights that were tuned for it."""

    def __init__(self) -> None:
        super().__init__()
        self.tuned: dict[str, Tensor] = {}
        """The tuned weights of the backbone. It is empty if the backbone stayed frozen."""

    def to_bytes(self) -> bytes:
        """Return the head's weights and the tuned ones as a safetensors file."""
        backbone = {BACKBONE_PREFIX + name: weight for name, weight in self.tuned.items()}
        state = self.state_dict() | backbone
        return save({name: tensor.contiguous() for name, tensor in state.items()})

    def restored(self, state: dict[str, Tensor]) -> Self:
        """Load the tensors that `to_bytes` saved, and return the model on the device."""
        self.load_state_dict({name: state.pop(name) for name in self.state_dict()})
        self.tuned = {name.removeprefix(BACKBONE_PREFIX): weight for name, weight in state.items()}
        return self.to(device())


def tunable_backbone(features: FeatureStore, blocks: int) -> Network:
    """Return a new copy of the backbone in which the last `blocks` blocks can be trained."""
    network = Network(features.backbone, features.endpoint)
    network.unfreeze(blocks)
    return network


def augmented_examples[Example](
    samples: Iterable[Sample],
    seed: int,
    augment: Callable[[Sample, int, np.random.Generator], Example],
) -> Iterator[Example]:
    """Yield an example for each sample, made on threads and within the memory budget.

    Args:
        samples: The images in training order. They may repeat without end.
        seed: With a sample's position, it seeds that sample's random generator. The examples
            therefore do not depend on the order in which threads finish.
        augment: Loads and augments one image, given its sample, position and generator.
    """

    def make(numbered: tuple[int, Sample]) -> Example:
        position, sample = numbered
        with room_for(sample):
            return augment(sample, position, np.random.default_rng([seed, position]))

    return prefetch(make, enumerate(samples))


@dataclass(frozen=True)
class Tuning:
    """One run of fine-tuning, for a head that reads every token of the backbone."""

    features: FeatureStore
    blocks: int
    """How many of the backbone's last blocks are trained."""
    epochs: int
    """With 0, it trains for EPOCHS."""
    seed: int
    name: str
    """What the progress bar calls the run."""

    def run[Example](
        self,
        model: Tunable,
        samples: list[Sample],
        make_example: Callable[[Sample, int, np.random.Generator], Example],
        losses: Callable[[Network, list[Example]], dict[str, Tensor]],
    ) -> None:
        """Train `model` in place, and store the tuned backbone weights in `model.tuned`.

        Args:
            model: A head that has already been trained on the frozen backbone's features.
            samples: The training images, in an order that does not depend on their names.
            make_example: Augments one image, given its sample, its batch's number and a generator.
            losses: Returns the named losses of a batch, given the backbone being tuned.

        Raises:
            LabelmendError: A loss or a weight is not finite.
        """
        network = tunable_backbone(self.features, self.blocks)
        steps = max(MIN_STEPS, math.ceil((self.epochs or EPOCHS) * len(samples) / BATCH))
        order = np.random.default_rng(self.seed).permutation(steps * BATCH) % len(samples)
        # The order cycles because a step is repeated when the GPU runs out of memory.
        examples = augmented_examples(
            (samples[index] for index in cycle(order)),
            self.seed,
            lambda sample, position, rng: make_example(sample, position // BATCH, rng),
        )

        def next_losses() -> dict[str, Tensor]:
            return losses(network, [next(examples) for _ in range(BATCH)])

        rates = {network: BACKBONE_RATE, model: HEAD_RATE}
        fit(rates, next_losses, steps, f"{self.name}, backbone")
        model.tuned = {
            name: weight.detach()
            for name, weight in network.named_parameters()
            if weight.requires_grad
        }
