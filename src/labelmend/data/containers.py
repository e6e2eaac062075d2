"""Datasets that are no plain folder: a zip, a lone export, or labels whose images lie elsewhere."""

import posixpath
import zlib
from collections.abc import Iterable, Iterator
from typing import IO
from zipfile import BadZipFile, ZipFile

from labelmend.core.errors import InputError
from labelmend.data.formats.source import suffix
from labelmend.data.images import EXTENSIONS
from labelmend.data.provenance import CHANGES
from labelmend.storage.base import CHUNK_BYTES, Store, counted, is_hidden
from labelmend.storage.stores import locate, open_store

MAX_EXPANSION = 200
ALWAYS_UNPACKED = 256 << 20
"""A zip that holds more bytes than this may hold at most MAX_EXPANSION times its own."""
EXPORTS = (".json", ".xml", ".csv", ".tsv")
IMAGES = "images/"


class _ReadOnly:
    address: str
    bytes_read = 0
    images: Store | None = None

    def sizes(self) -> dict[str, int]:
        raise NotImplementedError

    def read(self, name: str) -> bytes:
        raise NotImplementedError

    def read_chunks(self, name: str) -> Iterator[bytes]:
        raise NotImplementedError

    def stream(self, name: str) -> IO[bytes]:
        raise NotImplementedError

    def exists(self, name: str) -> bool:
        return name in self.sizes()

    def require_writable(self) -> None:
        raise InputError(f"{self.address} is a dataset, which is never written to")

    def write(self, name: str, content: bytes) -> None:
        self.require_writable()

    def write_chunks(self, name: str, chunks: Iterable[bytes], size: int) -> None:
        self.require_writable()

    def remove(self, name: str) -> None:
        self.require_writable()


class Archive(_ReadOnly):
    """A zip file. Its members are read in place, and nothing is unpacked to disk."""

    def __init__(self, store: Store, name: str) -> None:
        self.address = f"{store.address}/{name}"
        try:
            self.zip = ZipFile(store.stream(name))
        except (BadZipFile, ValueError, NotImplementedError) as error:
            raise InputError(f"{self.address} is no zip file, or is cut short") from error
        members = {i.filename.replace("\\", "/").removeprefix("./"): i for i in self.zip.infolist()}
        self.members = {
            name: member
            for name, member in members.items()
            if all(
                part and not is_hidden(part) and ":" not in part[1:2] for part in name.split("/")
            )
        }
        tops = {name.partition("/")[0] for name in self.members}
        if len(tops) == 1 and f"{(top := tops.pop())}/{CHANGES}" in self.members:
            # A mended dataset's record names images from its own folder.
            self.members = {n.removeprefix(f"{top}/"): m for n, m in self.members.items()}
        packed = sum(member.compress_size for member in self.members.values())
        if sum(self.sizes().values()) > max(ALWAYS_UNPACKED, MAX_EXPANSION * packed):
            raise InputError(f"{self.address} expands over {MAX_EXPANSION} times; unpack it first")
        if any(member.flag_bits & 1 for member in self.members.values()):
            raise InputError(f"{self.address} has a password; unpack it first")

    def sizes(self) -> dict[str, int]:
        return {name: member.file_size for name, member in self.members.items()}

    def read(self, name: str) -> bytes:
        return b"".join(self.read_chunks(name))

    def read_chunks(self, name: str) -> Iterator[bytes]:
        if name not in self.members:
            raise FileNotFoundError(f"{name} is not in {self.address}")
        try:
            with self.zip.open(self.members[name]) as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield counted(self, chunk)
        except (BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise OSError(f"{name} cannot be unpacked: {error}") from error


class Joined(_ReadOnly):
    """Labels and images from two places as one dataset, with the images under `images/`.

    If `only` names a file, the rest of the labels' folder is left out.
    """

    def __init__(self, labels: Store, only: str, images: Store | None) -> None:
        self.labels, self.only, self.images = labels, only, images
        self.address = posixpath.join(labels.address, only).rstrip("/")

    def sizes(self) -> dict[str, int]:
        if self.only:
            with self.labels.stream(self.only) as file:
                sizes = {self.only: file.seek(0, 2)}
        else:
            sizes = self.labels.sizes()
        if self.images:
            sizes = {name: size for name, size in sizes.items() if not name.startswith(IMAGES)}
            sizes |= {
                IMAGES + n: s for n, s in self.images.sizes().items() if suffix(n) in EXTENSIONS
            }
        return sizes

    def read(self, name: str) -> bytes:
        store, name = self._locate(name)
        return counted(self, store.read(name))

    def read_chunks(self, name: str) -> Iterator[bytes]:
        store, name = self._locate(name)
        return (counted(self, chunk) for chunk in store.read_chunks(name))

    def _locate(self, name: str) -> tuple[Store, str]:
        if self.images and name.startswith(IMAGES):
            return self.images, name.removeprefix(IMAGES)
        return self.labels, name


def open_data(address: str, endpoint: str = "", images: str = "") -> Store:
    pictures = open_data(images, endpoint) if images else None
    if suffix(address) in (".zip", *EXPORTS):
        store, name = locate(address, endpoint)
        if store.exists(name):
            if suffix(name) in EXPORTS:
                return Joined(store, name, pictures)
            return Joined(Archive(store, name), "", pictures) if pictures else Archive(store, name)
    store = open_store(address, endpoint)
    return Joined(store, "", pictures) if pictures else store


class Stores:
    """Opens the stores of one step, and counts what it reads from them."""

    def __init__(self) -> None:
        self.opened: list[Store] = []

    def open(self, address: str, endpoint: str) -> Store:
        self.opened.append(store := open_store(address, endpoint))
        return store

    def open_data(self, address: str, endpoint: str, images: str = "") -> Store:
        self.opened.append(store := open_data(address, endpoint, images))
        return store

    @property
    def bytes_read(self) -> int:
        return sum(store.bytes_read for store in self.opened)
