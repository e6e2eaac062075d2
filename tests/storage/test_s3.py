"""Buckets at size, behind TLS and under faults."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from outage import minio_restarted_at_first_retry

import servers
from labelmend import InputError, LabelmendError
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.storage.stores import open_store


@pytest.mark.slow
@pytest.mark.parametrize("kind", [servers.minio, servers.seaweedfs])
def test_listings_pass_a_thousand_keys_and_large_files_arrive_whole(kind, tmp_path, monkeypatch):
    files = {f"a b/{number % 7}/é+{number}.txt": str(number).encode() for number in range(1100)}
    files["large"] = os.urandom(11 << 20)  # in three parts
    with kind(tmp_path) as server:
        store = open_store(f"{server.new_bucket(monkeypatch)}/set")
        list(prefetch(lambda file: store.write(*file), files.items(), TRANSFERS))
        assert store.sizes() == {name: len(content) for name, content in files.items()}
        assert list(prefetch(store.read, files, TRANSFERS)) == list(files.values())
        assert store.bytes_read == sum(map(len, files.values()))
        store.remove("large")
        assert not store.exists("large")
        with pytest.raises(FileNotFoundError):
            store.read("large")


@pytest.mark.slow
def test_a_private_authority_is_trusted_only_when_it_is_given(tmp_path, monkeypatch):
    with servers.minio(tmp_path, tls=True) as server:
        bucket = server.new_bucket(monkeypatch)
        with pytest.raises(LabelmendError, match=r"no TLS with .*AWS_CA_BUNDLE"):
            open_store(bucket).sizes()
        with monkeypatch.context() as as_in_a_pod:
            as_in_a_pod.setenv("LABELMEND_CA", server.authority)
            open_store(bucket).write("file", b"content")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        with pytest.raises(InputError, match="cannot load certificates"):
            open_store(bucket)
        (tmp_path / "ca.pem").write_text(server.authority)
        assert open_store(bucket).read("file") == b"content"


@pytest.mark.slow
def test_a_write_outlasts_a_restart_of_the_server(tmp_path, monkeypatch):
    with servers.minio(tmp_path) as server:
        store = open_store(server.new_bucket(monkeypatch))
        store.write("before", b"1")
    with minio_restarted_at_first_retry(tmp_path, server.address):
        store.write("during", b"22")
        assert store.sizes() == {"before": 1, "during": 2}


def test_a_busy_server_and_a_body_that_breaks_off_are_tried_again(monkeypatch):
    answers = [(503, b"slow now"), (200, b"half"), (200, b"complete")]

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", "8")
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("AWS_REGION", "us-east-1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        store = open_store("s3://bucket", f"http://127.0.0.1:{server.server_port}")
        assert store.read("file") == b"complete"
        server.shutdown()
