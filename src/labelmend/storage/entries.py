"""Results in the cache. Each begins with the digest of the rest, so that damage shows."""

from collections.abc import Callable

from labelmend.core.hashing import digest
from labelmend.storage.base import Store


def stored(cache: Store, name: str) -> bytes | None:
    """None if it is absent or damaged."""
    try:
        stated, _, content = cache.read(name).partition(b"\n")
    except FileNotFoundError:
        return None
    return content if stated == digest(content).encode() else None


def keep(cache: Store, name: str, content: bytes) -> None:
    cache.write(name, digest(content).encode() + b"\n" + content)


def reused(cache: Store, name: str, make: Callable[[], bytes]) -> bytes:
    if (content := stored(cache, name)) is None:
        keep(cache, name, content := make())
    return content
