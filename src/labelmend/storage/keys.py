"""Name cache entries after everything that decides their content.

A key covers the values that it is given, labelmend's source, and the versions of the libraries that
it computes with. A dataclass or a pydantic model counts with its type and all its declared fields,
so a field that is added later is in the key without further work.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from labelmend.core.hashing import digest

SOURCE = Path(__file__).parents[1]
LIBRARIES = (
    *("numpy", "onnx", "onnxruntime", "pillow", "scikit-learn", "scipy"),
    *("timm", "torch", "torchvision", "transformers"),
    *("ultralytics", "ultralytics-opencv-headless"),
)
_KEYED_BY = "keyed_by"


def keyed_by(summarise: Callable[[Any], object]) -> dict[str, object]:
    """Return metadata for a dataclass field of which only `summarise(value)` belongs in keys."""
    return {_KEYED_BY: summarise}


NOT_IN_KEY = keyed_by(lambda value: None)
"""Metadata for a dataclass field that has no bearing on anything that is cached."""


def cache_key(kind: str, parts: Iterable[object]) -> str:
    """Return the name of a cache entry, as `KIND/DIGEST`.

    Args:
        kind: The folder within the cache, such as "models".
        parts: All that the entry depends on: JSON values, sets, dataclasses and pydantic models.

    Raises:
        TypeError: A part holds a value of any other type.
    """
    key = sha256(code_digest().encode())
    for part in parts:
        key.update(json.dumps(part, default=_as_json).encode() + b"\n")
    return f"{kind}/{key.hexdigest()}"


def _as_json(value: object) -> object:
    type_name = f"{type(value).__module__}.{type(value).__qualname__}"
    if isinstance(value, BaseModel):
        return [type_name, value.model_dump_json()]
    if is_dataclass(value):
        values = {
            field.name: field.metadata.get(_KEYED_BY, _unchanged)(getattr(value, field.name))
            for field in fields(value)
        }
        return [type_name, values]
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"a {type_name} cannot be part of a cache key")


def _unchanged(value: object) -> object:
    return value


@cache
def code_digest() -> str:
    """Return a digest of labelmend's source and of the libraries that it computes with."""
    modules = sorted(path.relative_to(SOURCE) for path in SOURCE.rglob("*.py"))
    computing = (path for path in modules if path.parts[0] not in ("components", "pipelines"))
    return source_digest(map(Path.as_posix, computing), LIBRARIES)


def source_digest(modules: Iterable[str], libraries: Iterable[str]) -> str:
    """Return a digest of some files of this package and of the versions of some libraries."""
    sources = {module: digest((SOURCE / module).read_bytes()) for module in modules}
    versions = {library: _installed_version(library) for library in libraries}
    return digest(json.dumps([sources, versions]).encode())


def _installed_version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:  # Ultralytics is an extra, and is published under two names.
        return None
