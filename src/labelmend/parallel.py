"""Work on threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
THREADS = min(16, (os.cpu_count() or 1) + 2)
TRANSFERS = 16
"""Threads for work that only waits for a disk or a server."""
TRAININGS_AT_ONCE = 4


def prefetch(
    function: Callable[[T], R], items: Iterable[T], threads: int = THREADS, ahead: int = 2 * THREADS
) -> Iterator[R]:
    """`map` on threads, in order, holding only a few results ahead of the consumer."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > max(threads, ahead):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def side_by_side(trainings: Iterable[Callable[[], R]], light: bool) -> list[R]:
    """Light models train a few at once, each on one core. Any other takes the whole machine."""
    if not light:
        return [train() for train in trainings]
    with ThreadPoolExecutor(min(TRAININGS_AT_ONCE, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda train: train(), trainings))
