"""A folder on disk, as a store."""

import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from labelmend.core.errors import InputError
from labelmend.storage.base import Listing, Store, counted, is_hidden


class Folder:
    images: Store | None = None

    def __init__(self, address: str) -> None:
        self.root = Path(address).expanduser().resolve()
        self.address, self.bytes_read = str(self.root), 0

    def sizes(self) -> dict[str, int]:
        return {name: size for name, (size, _) in self.listing().items()}

    def listing(self) -> Listing:
        return dict(self._walk(self.root, "", frozenset())) if self.root.is_dir() else {}

    def _walk(
        self, folder: Path, prefix: str, above: frozenset[Path]
    ) -> Iterator[tuple[str, tuple[int, float]]]:
        """Links are followed, since datasets are often put together from them, but not in loops."""
        if (real := folder.resolve()) in above:
            return
        for entry in list(os.scandir(folder)):
            if is_hidden(entry.name) or entry.name == "lost+found":
                continue
            try:
                found = entry.stat()
            except OSError:  # a broken link is reported when it is read
                yield prefix + entry.name, (0, 0)
                continue
            if stat.S_ISDIR(found.st_mode):
                yield from self._walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
            elif stat.S_ISREG(found.st_mode):
                yield prefix + entry.name, (found.st_size, found.st_mtime)

    def read(self, name: str) -> bytes:
        return counted(self, (self.root / name).read_bytes())

    def stream(self, name: str) -> IO[bytes]:
        return (self.root / name).open("rb")

    def write(self, name: str, content: bytes) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.part")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        finally:
            draft.unlink(missing_ok=True)

    def exists(self, name: str) -> bool:
        return (self.root / name).is_file()

    def remove(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def require_writable(self) -> None:
        nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"cannot write to {self.address}: {nearest} is no writable folder")
