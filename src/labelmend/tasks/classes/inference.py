"""Run a saved classifier.

A model is one safetensors file. It holds either the tensors of `auto.Regressions`, or those of one
or more adapters under the prefixes "0.", "1." and so on. Either kind may add CLASS_WEIGHTS.
"""

from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load
from torch import Tensor

from labelmend.core.dataset import Head, Sample
from labelmend.models.features import FeatureStore
from labelmend.models.vectors import Vectors
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.auto import Regressions
from labelmend.tasks.classes.space import project

ROWS_AT_ONCE = 4096
CLASS_WEIGHTS = "log_class_weights"
"""The name of a tensor that is added to the logits."""


@torch.no_grad()
def log_probabilities(
    model: bytes, heads: list[Head], vectors: Vectors, samples: list[Sample], features: FeatureStore
) -> NDArray[np.float32]:
    """Return the model's log-probabilities as [images, classes of all heads]."""
    sizes = [len(head.classes) for head in heads]
    if not samples:
        return np.zeros((0, sum(sizes)), np.float32)
    state = load(model)
    log_weights = state.pop(CLASS_WEIGHTS, 0)
    logits_of = _regression_logits if "offsets" in state else _ensemble_logits
    logits = logits_of(state, vectors, samples, features) + log_weights
    return torch.cat([of_head.log_softmax(1) for of_head in logits.split(sizes, 1)], 1).numpy()


def _regression_logits(
    state: dict[str, Tensor], vectors: Vectors, samples: list[Sample], features: FeatureStore
) -> Tensor:
    regressions = Regressions.from_state(state)
    batches = torch.from_numpy(vectors.load(samples, features)).split(ROWS_AT_ONCE)
    return torch.cat([regressions.logits(batch.float()) for batch in batches])


def _ensemble_logits(
    state: dict[str, Tensor], vectors: Vectors, samples: list[Sample], features: FeatureStore
) -> Tensor:
    """Return the logarithm of the sum of the adapters' probabilities."""
    adapters = defaultdict[str, dict[str, Tensor]](dict)
    for full_name, tensor in state.items():
        number, _, name = full_name.partition(".")
        adapters[number][name] = tensor
    each = [_adapter_logits(adapters[n], vectors, samples, features) for n in sorted(adapters)]
    return torch.stack(each).logsumexp(0)


def _adapter_logits(
    state: dict[str, Tensor], vectors: Vectors, samples: list[Sample], features: FeatureStore
) -> Tensor:
    """Return one adapter's log-probabilities, on its own backbone if that was tuned."""
    net = Adapter.from_state(state)
    tuned_weights = {
        name.removeprefix("backbone."): tensor
        for name, tensor in state.items()
        if name.startswith("backbone.")
    }
    if tuned_weights:  # No stored vector is of any use, so embed only these samples.
        vectors = Vectors(samples, vectors.grid)
    with features.with_tuned(tuned_weights) as tuned_features:
        inputs = torch.from_numpy(vectors.load(samples, tuned_features)).float()
    logits = net.classify(project(inputs, net.mean, net.axes)).logits
    return logits.log_softmax(-1)[:, net.exists]
