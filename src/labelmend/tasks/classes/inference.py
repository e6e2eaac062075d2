"""Run a saved classifier.

A model is one safetensors file. It holds either the tensors of `auto.Regressions`, or those of one
or more adapters under the prefixes "0.", "1." and so on. Either kind may add CLASS_WEIGHTS.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load
from torch import Tensor

from labelmend.core.dataset import Head, Sample
from labelmend.models.features import FeatureStore
from labelmend.models.tuning import BACKBONE_PREFIX
from labelmend.models.vectors import Vectors
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.auto import Regressions
from labelmend.tasks.classes.space import project

ROWS_AT_ONCE = 4096
CLASS_WEIGHTS = "log_class_weights"
"""The name of a tensor that is added to the logits."""


class Member(NamedTuple):
    """One of the models whose probabilities a classifier sums."""

    logits: Callable[[Tensor], Tensor]
    """Turns vectors into [images, classes of all heads]."""
    tuned: dict[str, Tensor]
    """The tuned weights of the backbone that gives those vectors. It is empty for a frozen one."""


class SavedClassifier:
    """The content of a classifier's weights file."""

    def __init__(self, model: bytes, heads: list[Head]) -> None:
        state = load(model)
        self.heads, self.log_weights = heads, state.pop(CLASS_WEIGHTS, 0)
        is_regressions = "offsets" in state
        self.members = (
            [Member(Regressions.from_state(state).logits, {})]
            if is_regressions
            else _adapters(state)
        )

    def log_probabilities(self, logits_by_member: list[Tensor]) -> Tensor:
        """Return [images, classes of all heads]."""
        logits = torch.stack(logits_by_member).logsumexp(0) + self.log_weights
        sizes = [len(head.classes) for head in self.heads]
        return torch.cat([of_head.log_softmax(1) for of_head in logits.split(sizes, 1)], 1)


@torch.no_grad()
def log_probabilities(
    model: bytes, heads: list[Head], vectors: Vectors, samples: list[Sample], features: FeatureStore
) -> NDArray[np.float32]:
    """Return the model's log-probabilities as [images, classes of all heads]."""
    if not samples:
        return np.zeros((0, sum(len(head.classes) for head in heads)), np.float32)

    def logits_of(member: Member) -> Tensor:
        # No stored vector is of any use to a tuned backbone, so it embeds only these samples.
        source = Vectors(samples, vectors.grid) if member.tuned else vectors
        with features.with_tuned(member.tuned) as member_features:
            batches = torch.from_numpy(source.load(samples, member_features)).split(ROWS_AT_ONCE)
        return torch.cat([member.logits(batch.float()) for batch in batches])

    classifier = SavedClassifier(model, heads)
    return classifier.log_probabilities([*map(logits_of, classifier.members)]).numpy()


def _adapters(state: dict[str, Tensor]) -> list[Member]:
    adapters = defaultdict[str, dict[str, Tensor]](dict)
    for full_name, tensor in state.items():
        number, _, name = full_name.partition(".")
        adapters[number][name] = tensor
    return [_adapter(adapters[number]) for number in sorted(adapters)]


def _adapter(state: dict[str, Tensor]) -> Member:
    net = Adapter.from_state(state).requires_grad_(False)
    classes = net.exists.flatten().nonzero()[:, 0]

    def logits(vectors: Tensor) -> Tensor:
        padded = net.classify(project(vectors, net.mean, net.axes)).logits
        return padded.log_softmax(-1).flatten(1)[:, classes]

    tuned = {
        name.removeprefix(BACKBONE_PREFIX): tensor
        for name, tensor in state.items()
        if name.startswith(BACKBONE_PREFIX)
    }
    return Member(logits, tuned)
