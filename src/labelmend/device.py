"""Where networks run: on CUDA with mixed precision when there is one, otherwise on the CPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

THREADS = torch.get_num_threads()


@cache
def device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


@cache
def precision() -> torch.dtype:
    if device().type == "cpu":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


def autocast() -> torch.autocast:
    return torch.autocast(device().type, precision(), enabled=precision() != torch.float32)


@contextmanager
def one_thread() -> Iterator[None]:
    """For networks too small to share out. Their result is then the same on any number of cores."""
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(THREADS)
