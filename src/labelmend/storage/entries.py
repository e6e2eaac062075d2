"""Read and write cache entries. Each is a safetensors file with a checksum of its arrays."""

import json
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from labelmend.storage.base import Store

Arrays = dict[str, NDArray[Any]]
CHECKSUM = "crc"
BYTES = "bytes"


def read_arrays(cache: Store, name: str) -> Arrays | None:
    """Return the arrays of an entry, or None if the entry is absent or damaged."""
    try:
        arrays = load(cache.read(name))
        checksum = arrays.pop(CHECKSUM)
    except FileNotFoundError, SafetensorError, KeyError:
        return None
    return arrays if checksum.tolist() == [_checksum(arrays)] else None


def write_arrays(cache: Store, name: str, arrays: Arrays) -> None:
    """Store arrays as one entry."""
    arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    cache.write(name, save(arrays | {CHECKSUM: np.array([_checksum(arrays)], np.uint32)}))


def read_bytes(cache: Store, name: str) -> bytes | None:
    """Return the content of an entry, or None if the entry is absent or damaged."""
    array = (read_arrays(cache, name) or {}).get(BYTES)
    return None if array is None else array.tobytes()


def write_bytes(cache: Store, name: str, content: bytes) -> None:
    """Store bytes as one entry."""
    write_arrays(cache, name, {BYTES: np.frombuffer(content, np.uint8)})


def read_or_make(cache: Store, name: str, make: Callable[[], bytes]) -> bytes:
    """Return the content of an entry. If it is absent or damaged, make and store it first."""
    if (content := read_bytes(cache, name)) is None:
        content = make()
        write_bytes(cache, name, content)
    return content


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for key, array in sorted(arrays.items()):
        checksum = zlib.crc32(json.dumps([key, array.dtype.str, array.shape]).encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return checksum
