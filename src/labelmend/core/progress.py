"""Progress on standard error: a bar with time left on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 15


class _Bars:
    """One live display for all that is under way, since folds train side by side."""

    def __init__(self) -> None:
        self.lock, self.running = threading.Lock(), 0

    def track(self, items: Iterable[T], name: str, total: int) -> Iterator[T]:
        with self.lock:
            if not self.running:
                self.display = Progress(console=Console(stderr=True))
                self.display.start()
            self.running += 1
        try:
            yield from self.display.track(items, total, description=f"{name:<28}")
        finally:
            with self.lock:
                self.running -= 1
                if not self.running:
                    self.display.stop()


_BARS = _Bars()


def track(items: Iterable[T], name: str, total: int) -> Iterator[T]:
    """Yield the items, and show how many of `total` are done."""
    return (_BARS.track if sys.stderr.isatty() else _lines)(items, name, total)


def _lines(items: Iterable[T], name: str, total: int) -> Iterator[T]:
    def say(state: str) -> None:
        sys.stderr.write(f"{name}: {done}/{total}{state}\n")

    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done == total:
            say(f" in {now - start:.1f} s")
        elif now - last > SECONDS_BETWEEN_LINES:
            say(f", about {(now - start) * (total / done - 1):.0f} s left")
            last = now
