"""Choose the device and the number format that networks run in.

Cache keys depend on this choice. A run that finds everything in the cache should not spend seconds
on importing torch, so a Linux machine without a GPU driver is examined without it.
"""

import ctypes
import os
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.options import BACKBONE

PRECISION = "LABELMEND_PRECISION"
"""The environment variable that forces one of PRECISIONS on any machine."""
FLOAT32 = "LABELMEND_FLOAT32"
"""Setting this variable to anything forces float32."""
PRECISIONS = ("float32", "bfloat16", "float16", "int8")
CPU_INFO = Path("/proc/cpuinfo")
PORTABLE = ContextVar("portable", default=False)
"""Within `with PORTABLE.set(True)`, the calling thread works on the CPU and in float32."""


@dataclass(frozen=True)
class Hardware:
    device_type: str
    fastest_precision: str


def device_type() -> str:
    """Return "cpu" or "cuda". The int8 kernels run on the CPU only."""
    return "cpu" if PORTABLE.get() or _forced_precision() == "int8" else _hardware().device_type


def float_precision() -> str:
    """Return the precision of everything that is trained: heads, adapters and tuned blocks."""
    chosen = _forced_precision() or _hardware().fastest_precision
    return "float32" if chosen == "int8" else chosen


def backbone_precision(backbone: str) -> str:
    """Return the precision of the frozen backbone with this timm name.

    Only the default architecture has an int8 version. Any other runs in float32 in its place.
    """
    chosen = _forced_precision() or _hardware().fastest_precision
    is_default = backbone.partition(".")[0] == BACKBONE.partition(".")[0]
    return chosen if is_default else float_precision()


def numerics_key(backbone: str) -> str:
    """Return the device type and the precision for use in cache keys, such as "cpu-int8"."""
    return f"{device_type()}-{backbone_precision(backbone)}"


def not_finite(subject: str) -> LabelmendError:
    """Return the error that stops a run in which `subject` is NaN or infinite."""
    advice = "check the weights given with --backbone, if any"
    if float_precision() != "float32":
        advice = f"try {PRECISION}=float32 in place of {float_precision()}, and {advice}"
    return LabelmendError(f"{subject} is not finite (NaN or infinity); {advice}")


def _forced_precision() -> str:
    """Return the precision that the environment asks for, or an empty string."""
    forced = "float32" if PORTABLE.get() else os.environ.get(PRECISION, "")
    if forced and forced not in PRECISIONS:
        raise InputError(f"{PRECISION} is {forced!r}; it must be one of {', '.join(PRECISIONS)}")
    return forced or ("float32" if os.environ.get(FLOAT32) else "")


@cache
def _hardware() -> Hardware:
    if CPU_INFO.exists() and not _has_gpu_driver():
        return hardware_from_cpu_info(CPU_INFO.read_text("ascii", "replace"))
    return hardware_from_torch()


def _has_gpu_driver() -> bool:
    """Return whether Linux has NVIDIA's or AMD's compute driver. torch needs one to see a GPU."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists() or Path("/dev/dxg").exists()
    return True


def hardware_from_cpu_info(cpu_info: str) -> Hardware:
    flags = set(cpu_info.split())
    return _cpu(has_bfloat16="avx512_bf16" in flags, has_avx2={"avx2", "fma"} <= flags)


def hardware_from_torch() -> Hardware:
    import torch

    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Hardware("cuda", "bfloat16" if has_bfloat16 else "float16")
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return _cpu(torch.cpu._is_avx512_bf16_supported(), has_avx2)


def _cpu(has_bfloat16: bool, has_avx2: bool) -> Hardware:
    return Hardware("cpu", "bfloat16" if has_bfloat16 else "int8" if has_avx2 else "float32")
