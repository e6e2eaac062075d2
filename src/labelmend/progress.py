"""Progress on standard error: a bar with time left on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track as bar

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 15


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def track(items: Iterable[T], name: str, total: int) -> Iterator[T]:
    """Yield the items, and show how many of `total` are done."""
    if sys.stderr.isatty():
        yield from bar(items, f"{name:<18}", total, console=Console(stderr=True))
        return
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done == total:
            say(f"{name}: {done}/{total} in {now - start:.1f} s")
        elif now - last > SECONDS_BETWEEN_LINES:
            say(f"{name}: {done}/{total}, about {(now - start) * (total / done - 1):.0f} s left")
            last = now
