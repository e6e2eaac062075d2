"""The interface that folders, buckets and zips have in common."""

from collections.abc import Iterable, Iterator
from typing import IO, Protocol

Listing = dict[str, tuple[int, float]]
"""The size of each file in bytes, and when it was written in seconds since the epoch."""
CHUNK_BYTES = 4 << 20


class Store(Protocol):
    """Files under one address, named by relative paths with `/`."""

    address: str
    bytes_read: int
    images: Store | None
    """Where a dataset's images lie, if that is not under its own address."""

    def sizes(self) -> dict[str, int]:
        """Return the size in bytes of each file that is not hidden. An absent folder has none."""

    def read(self, name: str) -> bytes:
        """Return the content of a file, or raise FileNotFoundError."""

    def read_chunks(self, name: str) -> Iterator[bytes]:
        """Yield the content of a file in pieces of at most CHUNK_BYTES."""

    def stream(self, name: str) -> IO[bytes]:
        """Open a file for reading at any position."""

    def write(self, name: str, content: bytes) -> None:
        """Write a file, which appears whole or not at all."""

    def write_chunks(self, name: str, chunks: Iterable[bytes], size: int) -> None:
        """Write a file of about `size` bytes piece by piece. If `chunks` raises, none appears."""

    def exists(self, name: str) -> bool:
        """Return whether there is a file of this name."""

    def remove(self, name: str) -> None:
        """Remove a file. It is no error if there is none."""

    def require_writable(self) -> None:
        """Raise if files plainly cannot be written here, so that a run fails before its work."""


def is_hidden(part: str) -> bool:
    """Return whether a file or folder of this name is left out of listings."""
    return part.startswith(".") or part == "__MACOSX"


def count_as_read(store: Store, content: bytes) -> bytes:
    """Add the content's size to the bytes that were read from the store, and return the content."""
    size = len(content)  # With no call inside `+=`, Python does not switch threads during it.
    store.bytes_read += size
    return content
