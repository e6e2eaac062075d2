"""Open an address as a store: a folder, or a prefix in an S3 bucket."""

import posixpath
from pathlib import Path
from typing import TYPE_CHECKING

from labelmend.core.errors import InputError
from labelmend.storage.base import Store
from labelmend.storage.folder import Folder

if TYPE_CHECKING:
    from labelmend.storage.bucket import Bucket


def open_store(address: str, endpoint: str = "") -> Folder | Bucket:
    """Open a folder or an `s3://` address. It need not exist yet.

    Args:
        address: A path, or `s3://BUCKET/PREFIX`.
        endpoint: The URL of the S3 server. The default is AWS_ENDPOINT_URL, or else Amazon's.

    Raises:
        InputError: The address is empty, or is a URL of another kind.
    """
    if address.startswith("s3://"):
        from labelmend.storage.bucket import Bucket

        return Bucket(address, endpoint)
    if not address or "://" in address:
        raise InputError(f"'{address}' is neither a folder nor an s3:// address")
    return Folder(address)


def locate(address: str, endpoint: str = "") -> tuple[Store, str]:
    """Return the store that holds one file, and the file's name in it."""
    folder, name = posixpath.split(address)
    return open_store(folder or ".", endpoint), name


def read_file(address: str, endpoint: str = "") -> bytes:
    """Read a file that an option names, or raise InputError if there is none."""
    store, name = locate(address, endpoint)
    if not (name and store.exists(name)):
        raise InputError(f"there is no file {address}")
    return store.read(name)


def lies_within(inner: Store, outer: Store) -> bool:
    """Return whether `inner` is `outer` or a place below it."""
    return Path(inner.address).is_relative_to(outer.address)


def open_outside(data: Store, option: str, address: str, endpoint: str) -> Store:
    """Open a place to write to, which messages call `option`.

    Raises:
        InputError: The place lies inside the dataset, or is not writable.
    """
    store = open_store(address, endpoint)
    if any(lies_within(store, source) for source in (data, data.images) if source):
        raise InputError(f"{option} ({address}) lies inside the dataset, which is never written to")
    store.require_writable()
    return store
