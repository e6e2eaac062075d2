import random

import pytest

from labelmend import InputError, LabelmendError
from labelmend.core.hashing import digest
from labelmend.storage.base import CHUNK_BYTES
from labelmend.storage.stores import lies_within, open_store
from labelmend.storage.transfer import file_digests, verified_chunks


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def address(request, tmp_path):
    return str(tmp_path) if request.param == "folder" else request.getfixturevalue("bucket")


def test_a_store_lists_reads_and_replaces_its_own_files(address):
    store = open_store(f"{address}/set/")
    store.require_writable()
    assert store.sizes() == {}
    for name in ("a b/é+1.txt", "top.txt", ".git/hidden"):
        store.write(name, b"old")
    store.write("top.txt", b"newer")
    open_store(f"{address}/set2").write("neighbour.txt", b"")
    assert store.sizes() == {"a b/é+1.txt": 3, "top.txt": 5}
    assert store.read("top.txt") == b"newer"
    assert store.exists("a b/é+1.txt") and not store.exists("absent")
    with pytest.raises(FileNotFoundError):
        store.read("absent")


def test_containment_goes_by_whole_names(address):
    data = open_store(f"{address}/data")
    assert lies_within(open_store(f"{address}/data/out"), data)
    assert lies_within(open_store(f"{address}/data/"), data)
    assert not lies_within(open_store(f"{address}/data2"), data)


def test_s3_failures_name_their_cause(bucket, monkeypatch):
    with pytest.raises(InputError, match="there is no bucket absent"):
        open_store("s3://absent/data").require_writable()
    with pytest.raises(InputError, match="endpoint must look like"):
        open_store(bucket, "127.0.0.1:9000")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(LabelmendError, match="SignatureDoesNotMatch") as raised:
        open_store(bucket).sizes()
    assert "not-the-secret" not in str(raised.value)


def test_other_addresses_are_refused(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor an s3"):
        open_store("gs://bucket/data")
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a writable folder"):
        open_store(f"{tmp_path}/file/out").require_writable()


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, 3 * CHUNK_BYTES + 1])
def test_a_file_written_in_chunks_appears_whole_or_not_at_all(address, size):
    store, content = open_store(address), random.Random(size).randbytes(size)
    store.write_chunks("file", [content[:5], b"", content[5:]], size)
    assert b"".join(store.read_chunks("file")) == content
    with pytest.raises(LabelmendError, match="file changed during the run"):
        store.write_chunks("copy", verified_chunks(store, "file", "another digest"), size)
    assert store.sizes() == {"file": size}
    assert file_digests(store, ["file", "absent"]) == {"file": digest(content)}
