import threading
import time

from labelmend.core.parallel import prefetch


def test_quick_items_stay_on_the_calling_thread_though_one_is_slow():
    def work(number):
        if number == 0:
            time.sleep(0.1)
        return threading.get_ident()

    assert {*prefetch(work, range(1000))} == {threading.get_ident()}


def test_slow_items_go_to_threads_and_none_is_lost_or_out_of_order():
    def work(number):
        time.sleep(0.005 * (number >= 20))
        return number, threading.get_ident()

    numbers, threads = zip(*prefetch(work, range(100)), strict=True)
    assert numbers == tuple(range(100)) and len({*threads}) > 2
