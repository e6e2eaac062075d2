"""Open a dataset: a folder, a zip, one exported file, or labels whose images lie elsewhere."""

import posixpath
import zlib
from collections.abc import Iterable, Iterator
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from labelmend.core.errors import InputError
from labelmend.data.formats.changes_file import CHANGES
from labelmend.data.formats.source import suffix
from labelmend.data.image_types import UNREAD_TYPES
from labelmend.data.images import EXTENSIONS
from labelmend.storage.base import CHUNK_BYTES, Store, count_as_read, is_hidden
from labelmend.storage.folder import Folder
from labelmend.storage.stores import locate, open_store

MAX_EXPANSION = 200
SMALL_ZIP_BYTES = 256 << 20
"""A zip that unpacks to more than this may expand by a factor of MAX_EXPANSION at most."""
EXPORT_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".jsonl")
IMAGES = "images/"
ENCRYPTED_FLAG = 1


class ReadOnlyStore:
    """The base of stores that refuse every write."""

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


class Archive(ReadOnlyStore):
    """A zip file. Its members are read in place, and nothing is unpacked to disk."""

    def __init__(self, store: Store, name: str) -> None:
        self.address = f"{store.address}/{name}"
        try:
            self.zip = _open_zip(store.stream(name))
        except (BadZipFile, ValueError, NotImplementedError) as error:
            raise InputError(f"{self.address} is not a zip file, or is cut short") from error
        self.members = _members(self.zip)
        packed = sum(member.compress_size for member in self.members.values())
        if sum(self.sizes().values()) > max(SMALL_ZIP_BYTES, MAX_EXPANSION * packed):
            raise InputError(f"{self.address} expands over {MAX_EXPANSION} times; unpack it first")
        if any(member.flag_bits & ENCRYPTED_FLAG for member in self.members.values()):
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
                    yield count_as_read(self, chunk)
        except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise OSError(f"{name} cannot be unpacked: {error}") from error


def _open_zip(file: IO[bytes]) -> ZipFile:
    """Open a zip. The tools of macOS and Linux write names in UTF-8 without saying so."""
    try:
        return ZipFile(file, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return ZipFile(file)


def _members(archive: ZipFile) -> dict[str, ZipInfo]:
    """Return the files of a zip by their paths. Leave out any that is hidden or leads outside."""
    members = {}
    for member in archive.infolist():
        name = member.filename.replace("\\", "/").removeprefix("./")
        # An empty part marks a folder or an absolute path, and a colon a Windows drive.
        if all(part and not is_hidden(part) and part[1:2] != ":" for part in name.split("/")):
            members[name] = member
    top_folders = {name.partition("/")[0] for name in members}
    if len(top_folders) == 1 and f"{(top := top_folders.pop())}/{CHANGES}" in members:
        # This is a mended dataset, whose changes.csv names images relative to that folder.
        return {name.removeprefix(f"{top}/"): member for name, member in members.items()}
    return members


class Joined(ReadOnlyStore):
    """Labels and images from two places as one dataset, with the images under `images/`.

    If `label_file` is given, the rest of the labels' folder is left out.
    """

    def __init__(self, labels: Store, label_file: str, images: Store | None) -> None:
        self.labels, self.label_file, self.images = labels, label_file, images
        self.address = posixpath.join(labels.address, label_file).rstrip("/")

    def sizes(self) -> dict[str, int]:
        if self.label_file:
            with self.labels.stream(self.label_file) as file:
                sizes = {self.label_file: file.seek(0, 2)}
        else:
            sizes = self.labels.sizes()
        if self.images:
            sizes = {name: size for name, size in sizes.items() if not name.startswith(IMAGES)}
            sizes |= {
                IMAGES + name: size
                for name, size in self.images.sizes().items()
                if suffix(name) in EXTENSIONS or suffix(name) in UNREAD_TYPES
            }
        return sizes

    def read(self, name: str) -> bytes:
        store, name = self._locate(name)
        return count_as_read(self, store.read(name))

    def read_chunks(self, name: str) -> Iterator[bytes]:
        store, name = self._locate(name)
        return (count_as_read(self, chunk) for chunk in store.read_chunks(name))

    def _locate(self, name: str) -> tuple[Store, str]:
        if self.images and name.startswith(IMAGES):
            return self.images, name.removeprefix(IMAGES)
        return self.labels, name


class ExportWithImages(ReadOnlyStore):
    """The label files of an export, beside a dataset's images under their paths in that dataset.

    Any images that the export holds itself are left out.
    """

    def __init__(self, export: Store, data: Store, image_sizes: dict[str, int]) -> None:
        self.export, self.data, self.image_sizes = export, data, image_sizes
        self.address = export.address

    def sizes(self) -> dict[str, int]:
        files = self.export.sizes().items()
        return {
            name: size for name, size in files if suffix(name) not in EXTENSIONS
        } | self.image_sizes

    def read(self, name: str) -> bytes:
        return (self.data if name in self.image_sizes else self.export).read(name)

    def read_chunks(self, name: str) -> Iterator[bytes]:
        return (self.data if name in self.image_sizes else self.export).read_chunks(name)


def open_data(address: str, endpoint: str = "", images: str = "") -> Store:
    """Open a dataset for reading.

    Args:
        address: A folder, a zip or one exported label file, on disk or in a bucket.
        endpoint: The URL of the S3 server.
        images: The folder or zip that holds the images, if they are not with the labels.

    Raises:
        InputError: A zip is damaged, has a password, or expands too far, or `images` is given for
            labels that do not exist.
    """
    image_store = open_data(images, endpoint) if images else None
    if suffix(address) in (".zip", *EXPORT_SUFFIXES):
        store, name = locate(address, endpoint)
        if store.exists(name):
            if suffix(name) in EXPORT_SUFFIXES:
                return Joined(store, name, image_store)
            archive = Archive(store, name)
            return Joined(archive, "", image_store) if image_store else archive
    store = open_store(address, endpoint)
    if not image_store:
        return store
    # A bucket has no empty folders, so only a missing file can be told from a lack of labels.
    is_missing_file = suffix(address) in (".zip", *EXPORT_SUFFIXES) and not store.sizes()
    if is_missing_file or (isinstance(store, Folder) and not store.root.is_dir()):
        raise InputError(f"{store.address} does not exist, or is neither a folder nor an export")
    return Joined(store, "", image_store)


class Stores:
    """The stores that one step has opened, and how many bytes it has read from them."""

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
