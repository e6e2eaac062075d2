"""What every store offers: files under one address."""

from typing import IO, Protocol

Listing = dict[str, tuple[int, float]]
"""The size of each file, and when it was written."""


class Store(Protocol):
    """Files under one address, named by relative paths with `/`."""

    address: str
    bytes_read: int
    images: "Store | None"
    """Where a dataset's images lie, if that is not under its own address."""

    def sizes(self) -> dict[str, int]:
        """The size in bytes of every file that is not hidden. Empty if there is no such place."""

    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError when there is no such file."""

    def stream(self, name: str) -> IO[bytes]:
        """To read parts of a large file."""

    def write(self, name: str, content: bytes) -> None:
        """The file appears whole or not at all."""

    def exists(self, name: str) -> bool: ...

    def remove(self, name: str) -> None: ...

    def require_writable(self) -> None:
        """Fail before a run, not at its end, where results could plainly not be written."""


def is_hidden(part: str) -> bool:
    return part.startswith(".") or part == "__MACOSX"


def counted(store: Store, content: bytes) -> bytes:
    size = len(content)
    store.bytes_read += size
    return content
