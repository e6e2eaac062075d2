import threading
import time

from labelmend.parallel import prefetch


def test_quick_items_stay_on_the_calling_thread(monkeypatch):
    monkeypatch.setattr("labelmend.parallel.FIRST_CREDIT", 1.0)  # the machine may be busy
    assert {*prefetch(lambda _: threading.get_ident(), range(1000))} == {threading.get_ident()}


def test_slow_items_go_to_threads_and_none_is_lost_or_out_of_order():
    def work(number):
        time.sleep(0.005 * (number >= 20))
        return number, threading.get_ident()

    numbers, threads = zip(*prefetch(work, range(100)), strict=True)
    assert numbers == tuple(range(100)) and len({*threads}) > 2
