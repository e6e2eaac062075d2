"""Files in memory, as a store."""

import io
from collections.abc import Iterable, Iterator
from typing import IO

from labelmend.storage.base import CHUNK_BYTES, Store, count_as_read


class Memory:
    """A `Store` for work that must not touch a disk."""

    address = "memory"
    images: Store | None = None

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.bytes_read = 0

    def sizes(self) -> dict[str, int]:
        return {name: len(content) for name, content in self.files.items()}

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise FileNotFoundError(name)
        return count_as_read(self, self.files[name])

    def read_chunks(self, name: str) -> Iterator[bytes]:
        file = self.stream(name)
        return iter(lambda: file.read(CHUNK_BYTES), b"")

    def stream(self, name: str) -> IO[bytes]:
        return io.BytesIO(self.read(name))

    def write(self, name: str, content: bytes) -> None:
        self.files[name] = content

    def write_chunks(self, name: str, chunks: Iterable[bytes], size: int) -> None:
        self.write(name, b"".join(chunks))

    def exists(self, name: str) -> bool:
        return name in self.files

    def remove(self, name: str) -> None:
        self.files.pop(name, None)

    def require_writable(self) -> None:
        pass
