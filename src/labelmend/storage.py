"""The one way to reach files: a folder, or a prefix in an S3 bucket."""

import os
import posixpath
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Protocol

from labelmend.errors import InputError

if TYPE_CHECKING:
    from labelmend.bucket import Bucket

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


def open_store(address: str, endpoint: str = "") -> "Folder | Bucket":
    if address.startswith("s3://"):
        from labelmend.bucket import Bucket

        return Bucket(address, endpoint)
    if not address or "://" in address:
        raise InputError(f"'{address}' is neither a folder nor an s3:// address")
    return Folder(address)


def locate(address: str, endpoint: str = "") -> tuple[Store, str]:
    """The store that holds one file, and the file's name in it."""
    folder, name = posixpath.split(address)
    return open_store(folder or ".", endpoint), name


def read_file(address: str, endpoint: str = "") -> bytes:
    """A file that an option names."""
    store, name = locate(address, endpoint)
    if not (name and store.exists(name)):
        raise InputError(f"there is no file {address}")
    return store.read(name)


def lies_within(inner: Store, outer: Store) -> bool:
    return Path(inner.address).is_relative_to(outer.address)


def open_outside(data: Store, option: str, address: str, endpoint: str) -> Store:
    """A place to write to, checked before any work."""
    store = open_store(address, endpoint)
    if any(lies_within(store, own) for own in (data, data.images) if own):
        raise InputError(f"{option} ({address}) lies inside the dataset, which is never written to")
    store.require_writable()
    return store
