"""Hash and copy files of any size in bounded memory."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from labelmend.core.errors import LabelmendError
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.storage.base import Store


def file_digest(store: Store, name: str) -> str | None:
    """Return the SHA-256 of a file, or None if there is no such file or it is a broken link."""
    hasher = sha256()
    try:
        for chunk in store.read_chunks(name):
            hasher.update(chunk)
    except FileNotFoundError:
        return None
    return hasher.hexdigest()


def file_digests(store: Store, names: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of each of these files that exists."""
    pairs = prefetch(lambda name: (name, file_digest(store, name)), names, TRANSFERS)
    return {name: digest for name, digest in pairs if digest}


def verified_chunks(store: Store, name: str, expected_digest: str) -> Iterator[bytes]:
    """Yield the content of a file, and raise at its end if it has another digest.

    `Store.write_chunks` then writes nothing, so a copy has the expected content or does not exist.
    """
    hasher = sha256()
    try:
        for chunk in store.read_chunks(name):
            hasher.update(chunk)
            yield chunk
    except FileNotFoundError as error:
        raise LabelmendError(f"{name} was removed during the run; start it again") from error
    if hasher.hexdigest() != expected_digest:
        raise LabelmendError(f"{name} changed during the run; start it again")
