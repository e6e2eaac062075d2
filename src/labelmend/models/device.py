"""Where networks run: on CUDA when there is one, and in mixed precision wherever that is faster."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelmend.core.errors import LabelmendError
from labelmend.models.precision import (
    PRECISIONS,
    backbone_precision,
    device_type,
    float_precision,
    not_finite,
)

THREADS = torch.get_num_threads()
MAX_PIECES = 1024
DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in PRECISIONS}


def device() -> torch.device:
    return _prepared_device(device_type())


@cache
def _prepared_device(name: str) -> torch.device:
    if name == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic = True
    return torch.device(name)


def to_device(tensor: Tensor) -> Tensor:
    """Copy a tensor to the device, without waiting for the work that is queued there."""
    return tensor.to(device(), non_blocking=True)


def finite_array(outputs: Tensor, subject: str) -> NDArray[np.float16]:
    """Copy a network's outputs from the device, in float16.

    Raises:
        LabelmendError: One of them is not finite. The message calls it `subject`.
    """
    outputs = outputs.half()
    copy = outputs.to("cpu", non_blocking=True)
    if not outputs.isfinite().all():  # Reading the answer waits for the copy too.
        raise not_finite(subject)
    return copy.numpy()


def precision() -> torch.dtype:
    """Return the type that `autocast` computes in."""
    return DTYPES[float_precision()]


def frozen_precision(backbone: str) -> torch.dtype:
    return DTYPES[backbone_precision(backbone)]


def autocast() -> torch.autocast:
    """Return a mixed-precision context.

    Its cache of cast weights is off, because folds that train on other threads would share it.
    """
    mixed = precision() != torch.float32
    return torch.autocast(device().type, precision(), enabled=mixed, cache_enabled=False)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Limit torch's threads. On one thread, a result does not depend on the number of cores."""
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(THREADS)


class GpuMemory:
    """How the backbone's batches are cut up, so that they fit the GPU's memory."""

    pieces = 1
    """The number of pieces of each batch. It doubles whenever the GPU runs out of memory."""

    @classmethod
    def retry_on_oom[Result](cls, work: Callable[[], Result]) -> Result:
        """Run `work`, and run it again with smaller pieces for as long as it runs out of memory."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError as error:
                if cls.pieces >= MAX_PIECES:
                    raise LabelmendError(
                        "the GPU has too little memory even for one image at a time;"
                        " try a smaller --backbone, or fewer --tune-blocks"
                    ) from error
            cls.pieces *= 2
            torch.cuda.empty_cache()
