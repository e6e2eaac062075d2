"""A prefix in an S3 bucket, as a store. `stores.open_store` opens one."""

import io
import mimetypes
import os
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, BinaryIO, cast
from urllib.parse import urlsplit

import certifi
from minio import Minio
from minio.error import MinioException, S3Error
from urllib3 import PoolManager, Retry, Timeout
from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError, SSLError

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.options import require_url
from labelmend.core.parallel import TRANSFERS
from labelmend.storage.base import CHUNK_BYTES, Listing, Store, count_as_read, is_hidden

S3_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"),
    *("AWS_CA_BUNDLE", "SSL_CERT_FILE", "LABELMEND_CA"),
)
RETRIES = Retry(
    total=6,
    other=0,  # There is no use in retrying a certificate that was refused.
    backoff_factor=0.25,  # That is 15 s in all, which outlasts a restart of the server.
    allowed_methods=None,
    status_forcelist=(429, 500, 502, 503, 504),
)
READ_ATTEMPTS = 3
MIN_PART_BYTES = 5 << 20
MAX_PARTS = 9000
"""S3 allows 10,000 parts in an upload, each of at least 5 MiB."""


class Bucket:
    """A `Store` in S3. Credentials, the region and certificates come from `variables`."""

    images: Store | None = None

    def __init__(
        self, address: str, endpoint: str, variables: Mapping[str, str] = os.environ
    ) -> None:
        self.bucket, _, prefix = address.removeprefix("s3://").partition("/")
        self.prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self.address = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        self.endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL") or "https://s3.amazonaws.com"
        self.bytes_read = 0
        with self._translated_errors():
            self.client = _client(self.endpoint, *map(variables.get, S3_VARIABLES))

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        """Turn the client's errors into FileNotFoundError, or into labelmend's with their cause."""
        try:
            yield
        except S3Error as error:
            if error.code == "NoSuchKey":
                raise FileNotFoundError(f"{error.object_name} is not in {self.bucket}") from error
            if error.code == "NoSuchBucket":
                raise InputError(f"there is no bucket {self.bucket} at {self.endpoint}") from error
            raise LabelmendError(f"{self.address}: {error.code}: {error.message}") from error
        except ValueError as error:
            raise InputError(f"{self.address}: {error}") from error
        except (HTTPError, MinioException) as error:
            if isinstance(cause := getattr(error, "reason", None), SSLError):
                hint = "a private CA goes in AWS_CA_BUNDLE, or in the Secret's key ca.crt"
                raise LabelmendError(f"no TLS with {self.endpoint}: {cause}; {hint}") from error
            raise LabelmendError(f"cannot reach {self.endpoint}: {error}") from error

    def sizes(self) -> dict[str, int]:
        return {name: size for name, (size, _) in self.listing().items()}

    def listing(self) -> Listing:
        """Return the size and the time of each object that is not hidden."""
        files: Listing = {}
        with self._translated_errors():
            for entry in self.client.list_objects(self.bucket, self.prefix, recursive=True):
                name = str(entry.object_name).removeprefix(self.prefix)
                if all(part and not is_hidden(part) for part in name.split("/")):
                    written = entry.last_modified.timestamp() if entry.last_modified else 0
                    files[name] = entry.size or 0, written
        return files

    def stream(self, name: str) -> IO[bytes]:
        with self._translated_errors():
            size = self.client.stat_object(self.bucket, self.prefix + name).size or 0
        return io.BufferedReader(_SeekableObject(self, name, size), 1 << 18)

    def read(self, name: str, offset: int = 0, length: int = 0) -> bytes:
        """Return `length` bytes of an object from `offset` on, or all of them if it is 0."""
        with self._translated_errors():
            # urllib3 retries a request, but not a body that breaks off.
            for _ in range(READ_ATTEMPTS - 1):
                with suppress(ProtocolError, ReadTimeoutError, SSLError):
                    return self._download(name, offset, length)
            return self._download(name, offset, length)

    def read_chunks(self, name: str) -> Iterator[bytes]:
        """Yield ranges of an object. Each is a request, so a broken one is all that is repeated."""
        offset = 0
        while chunk := self.read(name, offset, CHUNK_BYTES):
            yield chunk
            if len(chunk) < CHUNK_BYTES:
                return
            offset += len(chunk)

    def _download(self, name: str, offset: int, length: int) -> bytes:
        try:
            response = self.client.get_object(self.bucket, self.prefix + name, offset, length)
        except S3Error as error:
            if error.code == "InvalidRange":  # The object ends at or before the offset.
                return b""
            raise
        try:
            return count_as_read(self, response.read())
        finally:
            response.release_conn()

    def write(self, name: str, content: bytes) -> None:
        with self._translated_errors():
            self.client.put_object(
                self.bucket, self.prefix + name, io.BytesIO(content), len(content), _mime_type(name)
            )

    def write_chunks(self, name: str, chunks: Iterable[bytes], size: int) -> None:
        # With a length of -1 the client reads `chunks` to its end before it completes the upload.
        # Parts go one at a time, because callers copy many files at once.
        with self._translated_errors():
            self.client.put_object(
                self.bucket,
                self.prefix + name,
                cast(BinaryIO, _ChunkReader(chunks)),
                length=-1,
                content_type=_mime_type(name),
                part_size=max(MIN_PART_BYTES, size // MAX_PARTS),
                num_parallel_uploads=1,
            )

    def exists(self, name: str) -> bool:
        try:
            with self._translated_errors():
                self.client.stat_object(self.bucket, self.prefix + name)
        except FileNotFoundError:
            return False
        return True

    def remove(self, name: str) -> None:
        with self._translated_errors():
            self.client.remove_object(self.bucket, self.prefix + name)

    def require_writable(self) -> None:
        with self._translated_errors():
            next(self.client.list_objects(self.bucket, self.prefix), None)


def _mime_type(name: str) -> str:
    return mimetypes.guess_type(name)[0] or "application/octet-stream"


class _SeekableObject(io.RawIOBase):
    """An object as a file that can be read at any position."""

    def __init__(self, bucket: Bucket, name: str, size: int) -> None:
        self.bucket, self.name, self.size, self.position = bucket, name, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = max(0, (0, self.position, self.size)[whence] + offset)
        return self.position

    def readinto(self, buffer: Any) -> int:
        if (length := min(len(buffer), self.size - self.position)) <= 0:
            return 0
        content = self.bucket.read(self.name, self.position, length)
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)


class _ChunkReader:
    """Chunks behind the `read` method that an upload calls."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.chunks, self.current = iter(chunks), io.BytesIO()

    def read(self, size: int) -> bytes:
        while not (content := self.current.read(size)):
            if (chunk := next(self.chunks, None)) is None:
                break
            self.current = io.BytesIO(chunk)
        return content


@cache
def _client(endpoint: str, *variables: str | None) -> Minio:
    """Return a client for these values of S3_VARIABLES. Stores share it and its connections."""
    key, secret, token, region, bundle, system_bundle, authority = variables
    url, roots = urlsplit(require_url(endpoint)), bundle or system_bundle or certifi.where()
    tls = None
    if url.scheme == "https":
        try:
            tls = ssl.create_default_context(cafile=roots, cadata=authority or None)
        except OSError as error:
            sources = f"{roots} or the Secret's ca.crt" if authority else roots
            raise ValueError(f"cannot load certificates from {sources}: {error}") from error
    timeout = Timeout(connect=10, read=120)
    pool = PoolManager(timeout=timeout, maxsize=4 * TRANSFERS, retries=RETRIES, ssl_context=tls)
    return Minio(url.netloc, key, secret, token, bool(tls), region, pool)
