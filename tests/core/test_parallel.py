import threading
from types import SimpleNamespace

import pytest

from labelmend.core import parallel
from labelmend.core.parallel import prefetch


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the work moves."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(parallel, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


def test_quick_items_stay_on_the_calling_thread_though_one_is_slow(clock):
    def work(number):
        clock.now += 0.1 if number == 0 else 0.0001
        return threading.get_ident()

    assert {*prefetch(work, range(1000))} == {threading.get_ident()}


def test_slow_items_go_to_threads_and_none_is_lost_or_out_of_order(clock):
    both_running = threading.Barrier(2)

    def work(number):
        clock.now += 0.005 if number >= 20 else 0
        if number in (50, 51):
            both_running.wait(timeout=60)
        return number, threading.get_ident()

    numbers, threads = zip(*prefetch(work, range(100)), strict=True)
    assert numbers == tuple(range(100)) and len({*threads}) > 2
