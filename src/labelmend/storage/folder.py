"""A folder on disk, as a store."""

import os
import posixpath
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from labelmend.core.errors import InputError
from labelmend.storage.base import CHUNK_BYTES, Listing, Store, count_as_read, is_hidden


class Folder:
    """A `Store` on disk. Files are written under a hidden name and then renamed."""

    images: Store | None = None

    def __init__(self, address: str) -> None:
        self.root = Path(address).expanduser().resolve()
        self.address, self.bytes_read = str(self.root), 0

    def sizes(self) -> dict[str, int]:
        return {name: size for name, (size, _) in self.listing().items()}

    def listing(self) -> Listing:
        """Return the size and the time of each file that is not hidden."""
        return dict(self._walk(self.root, "", frozenset())) if self.root.is_dir() else {}

    def _walk(
        self, folder: Path, prefix: str, ancestors: frozenset[Path]
    ) -> Iterator[tuple[str, tuple[int, float]]]:
        """List a folder. Links are followed unless they loop, as datasets often consist of them."""
        if (real := folder.resolve()) in ancestors:
            return
        for entry in list(os.scandir(folder)):
            if is_hidden(entry.name) or entry.name == "lost+found":
                continue
            name = os.fsencode(entry.name).decode(errors="surrogateescape")
            try:
                status = entry.stat()
            except OSError:  # A broken link is reported when it is read.
                yield prefix + name, (0, 0)
                continue
            if stat.S_ISDIR(status.st_mode):
                yield from self._walk(folder / entry.name, f"{prefix}{name}/", ancestors | {real})
            elif stat.S_ISREG(status.st_mode):
                yield prefix + name, (status.st_size, status.st_mtime)

    def _path(self, name: str) -> Path:
        """Return where a file lies. Names are UTF-8 on disk, whatever the locale says."""
        return self.root / os.fsdecode(name.encode(errors="surrogateescape"))

    def read(self, name: str) -> bytes:
        return count_as_read(self, self._path(name).read_bytes())

    def read_chunks(self, name: str) -> Iterator[bytes]:
        with self.stream(name) as file:
            while chunk := file.read(CHUNK_BYTES):
                yield count_as_read(self, chunk)

    def stream(self, name: str) -> IO[bytes]:
        return self._path(name).open("rb")

    def write(self, name: str, content: bytes) -> None:
        self.write_chunks(name, [content], len(content))

    def write_durably(self, name: str, content: bytes) -> None:
        """Write a file, and return only once it would survive a loss of power."""
        self._write(name, [content], sync=True)
        with suppress(OSError):  # Not every system can open or sync a folder.
            folder = os.open(self._path(name).parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def write_chunks(self, name: str, chunks: Iterable[bytes], size: int) -> None:
        self._write(name, chunks, sync=False)

    def _write(self, name: str, chunks: Iterable[bytes], sync: bool) -> None:
        path = self._path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with temporary.open("wb") as file:
                file.writelines(chunks)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            temporary.replace(path)
        except OSError as error:
            if error.errno is None or error.filename not in (None, str(temporary)):
                raise  # It comes from the source of the chunks, and names that.
            raise OSError(error.errno, error.strerror, str(path)) from error
        finally:
            temporary.unlink(missing_ok=True)

    def exists(self, name: str) -> bool:
        return self._path(name).is_file()

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def remove_empty_folders_of(self, names: Iterable[str]) -> None:
        """Remove the folders that held these files, if nothing is left in them."""
        for folder in sorted(_folders_of(names), reverse=True):
            with suppress(OSError):
                self._path(folder).rmdir()

    def first_linked_folder(self, names: Iterable[str]) -> str | None:
        """Return a folder on the path of one of these files that is a symbolic link, if any is."""
        folders = sorted(_folders_of(names))
        return next((folder for folder in folders if self._path(folder).is_symlink()), None)

    def require_writable(self) -> None:
        nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"cannot write to {self.address}: {nearest} is not a writable folder")


def _folders_of(names: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for name in names:
        while (name := posixpath.dirname(name)) and name not in folders:
            folders.add(name)
    return folders
