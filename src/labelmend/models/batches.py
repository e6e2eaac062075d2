"""Bring stored tokens to the device in batches, so that no copy is made for each image."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from labelmend.models.device import device, to_device
from labelmend.models.features import Tokens

TOKENS_PER_COPY = {"cpu": 2048, "cuda": 65536}


def device_batches(stored: Iterable[Tokens]) -> Iterator[tuple[slice, Tensor]]:
    """Join the tokens of views of one grid into batches of float32 on the device.

    Args:
        stored: Arrays of [views, tokens, width], as `FeatureStore.load` yields them.

    Yields:
        The positions of a batch's views among all the views, and their tokens.
    """
    first = 0
    for arrays in _grouped(stored, TOKENS_PER_COPY[device().type]):
        tokens = to_device(torch.from_numpy(np.concatenate(arrays))).float()
        yield slice(first, first := first + len(tokens)), tokens


def held_on_device(
    stored: Iterable[Tokens], view_count: int, reduce: Callable[[slice, Tensor], Tensor]
) -> Tensor:
    """Return what `reduce` makes of each of `device_batches`, as one float16 tensor."""
    held = torch.empty(0)
    for rows, tokens in device_batches(stored):
        reduced = reduce(rows, tokens)
        if not rows.start:
            held = reduced.new_empty((view_count, *reduced.shape[1:]), dtype=torch.float16)
        held[rows] = reduced
    return held


def _grouped(stored: Iterable[Tokens], min_tokens: int) -> Iterator[list[Tokens]]:
    """Yield consecutive arrays in groups. All but the last hold at least `min_tokens` tokens."""
    group, token_count = list[Tokens](), 0
    for tokens in stored:
        group.append(tokens)
        token_count += tokens.shape[0] * tokens.shape[1]
        if token_count >= min_tokens:
            yield group
            group, token_count = [], 0
    if group:
        yield group
