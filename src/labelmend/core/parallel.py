"""Run work on threads."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

THREADS = min(16, (os.cpu_count() or 1) + 2)
TRANSFERS = 16
"""The number of threads for work that only waits for a disk or a server."""
QUICK = 0.0003
"""On items that take fewer seconds than this, threads mostly wait for Python's global lock."""
FIRST_CREDIT, MOST_CREDIT, MOST_CHARGE = 0.009, 0.2, 0.005
"""The seconds that items may take beyond QUICK before threads start, at first and at most.

One item is charged at most MOST_CHARGE, so that a first import does not start the threads.
"""


def prefetch[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int = THREADS
) -> Iterator[R]:
    """Map a function over items in order, and switch to threads once the items prove slow."""
    credit = FIRST_CREDIT
    for item in (items := iter(items)):
        start = time.perf_counter()
        result = function(item)
        credit = min(MOST_CREDIT, credit + QUICK - min(MOST_CHARGE, time.perf_counter() - start))
        yield result
        if credit < 0:
            yield from threaded(function, items, threads, max(threads, 2 * THREADS))


def threaded[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int
) -> Iterator[R]:
    """Map a function over items on threads, in order, at most `ahead` items before the consumer."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def run_concurrently[R](jobs: Iterable[Callable[[], R]], at_once: int) -> list[R]:
    """Return the jobs' results in order. At most `at_once` run together, and one for each core."""
    if at_once == 1:
        return [job() for job in jobs]
    with ThreadPoolExecutor(min(at_once, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda job: job(), jobs))
