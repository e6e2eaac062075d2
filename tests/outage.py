"""An outage of the S3 server that ends on an event, not after a time."""

import threading
from contextlib import ExitStack, contextmanager

import pytest
from urllib3 import Retry

import servers


@contextmanager
def minio_restarted_at_first_retry(folder, address):
    """Start a stopped MinIO again once a client waits to retry. Fail if no client ever does."""
    lock, restarts, sleep = threading.RLock(), [], Retry.sleep
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:

        def restart_and_sleep(retry, response=None):
            with lock:
                if not restarts:
                    restarts.append(address)
                    stack.enter_context(servers.minio(folder, address=address))
            sleep(retry, response)

        patch.setattr(Retry, "sleep", restart_and_sleep)
        yield
    assert restarts, "no request failed during the outage"
