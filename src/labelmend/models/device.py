"""Where networks run: on CUDA when there is one, and in mixed precision wherever that is faster."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch

from labelmend.core.errors import LabelmendError
from labelmend.core.settings import BACKBONE, FLOAT32

THREADS = torch.get_num_threads()
MAX_PIECES = 1024
Result = TypeVar("Result")


@cache
def device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


@cache
def precision() -> torch.dtype:
    if os.environ.get(FLOAT32):
        return torch.float32
    if device().type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


def frozen_precision(backbone: str) -> torch.dtype:
    """Integers only for the network, and on the processors, for which they were measured."""
    measured = backbone.partition(".")[0] == BACKBONE.partition(".")[0]
    measured &= torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    quicker = precision() == torch.float32 and not os.environ.get(FLOAT32)
    return torch.int8 if measured and quicker else precision()


def autocast() -> torch.autocast:
    """Its cache of cast weights is off: threads share it, so each fold would disturb the others."""
    mixed = precision() != torch.float32
    return torch.autocast(device().type, precision(), enabled=mixed, cache_enabled=False)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Small networks take one. Their result is then the same on any number of cores."""
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(THREADS)


class Memory:
    """Into how many pieces a batch is cut for the backbone. It doubles when the GPU runs out."""

    pieces = 1

    @classmethod
    def sparing(cls, work: Callable[[], Result]) -> Result:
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
