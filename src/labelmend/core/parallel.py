"""Work on threads."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
THREADS = min(16, (os.cpu_count() or 1) + 2)
TRANSFERS = 16
"""Threads for work that only waits for a disk or a server."""
QUICK = 0.0003
"""Seconds. On anything quicker, threads mostly wait for Python's lock."""
FIRST_CREDIT, MOST_CREDIT, MOST_CHARGE = 0.009, 0.2, 0.005
"""Seconds that items may take beyond that. One slow item, as on a first import, decides nothing."""


def prefetch(function: Callable[[T], R], items: Iterable[T], threads: int = THREADS) -> Iterator[R]:
    """As `threaded`, but a plain `map` for as long as the items are too quick to gain by that."""
    credit = FIRST_CREDIT
    for item in (items := iter(items)):
        start = time.perf_counter()
        result = function(item)
        credit = min(MOST_CREDIT, credit + QUICK - min(MOST_CHARGE, time.perf_counter() - start))
        yield result
        if credit < 0:
            yield from threaded(function, items, threads, max(threads, 2 * THREADS))


def threaded(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int
) -> Iterator[R]:
    """`map` on threads, in order, holding only so many results ahead of the consumer."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def side_by_side(jobs: Iterable[Callable[[], R]], most: int) -> list[R]:
    """At most so many at once, and no more than there are cores."""
    if most == 1:
        return [job() for job in jobs]
    with ThreadPoolExecutor(min(most, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda job: job(), jobs))
