"""Report progress through the logger `labelmend`.

A program that has set up `logging` gets progress as INFO records. Otherwise progress goes to
standard error: as bars with the time left on a terminal, and as plain lines elsewhere. In both
cases `logging.getLogger("labelmend").setLevel(logging.WARNING)` silences it.
"""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress

SECONDS_BETWEEN_LINES = 15

logger = logging.getLogger("labelmend")
SILENT = ContextVar("silent", default=False)
"""Within `with SILENT.set(True)`, the calling thread reports no progress."""


class _Bars:
    """One live display for all running work, since folds train at the same time."""

    def __init__(self) -> None:
        self.lock, self.running = threading.Lock(), 0

    def track[T](self, items: Iterable[T], name: str, total: int) -> Iterator[T]:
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


def announce(line: str) -> None:
    """Report one line in the place where progress goes."""
    if _goes_to_logger():
        logger.info(line)
    else:
        sys.stderr.write(f"{line}\n")


def _goes_to_logger() -> bool:
    return logger.hasHandlers() or logger.level > logging.INFO


def track[T](items: Iterable[T], name: str, total: int) -> Iterator[T]:
    """Yield the items, and report under `name` how many of `total` are done."""
    if SILENT.get():
        return iter(items)
    if sys.stderr.isatty() and not _goes_to_logger():
        return _BARS.track(items, name, total)
    return _track_in_lines(items, name, total)


def _track_in_lines[T](items: Iterable[T], name: str, total: int) -> Iterator[T]:
    started = last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done == total:
            announce(f"{name}: {done}/{total} in {now - started:.1f} s")
        elif now - last_line > SECONDS_BETWEEN_LINES:
            seconds_left = (now - started) * (total / done - 1)
            announce(f"{name}: {done}/{total}, about {seconds_left:.0f} s left")
            last_line = now
