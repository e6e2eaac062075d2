"""Where networks run: on CUDA with mixed precision when there is one, otherwise on the CPU."""

import os
from functools import cache

import torch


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
