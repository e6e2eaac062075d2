"""Bound the memory that large images take, however many threads work on them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

BAND_PIXELS = 1 << 20


class Budget:
    """A quantity that threads reserve parts of. A thread waits until its part is free."""

    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._released = threading.Condition()
        self._holders: set[int] = set()

    @contextmanager
    def reserve(self, amount: int) -> Iterator[None]:
        """Hold `amount` for the block, or the whole budget if `amount` is larger than that.

        A nested reservation on the same thread takes nothing more. The block must not wait for
        another thread that uses this budget.
        """
        thread = threading.get_ident()
        if thread in self._holders:
            yield
            return
        amount = min(amount, self.total)
        with self._released:
            self._released.wait_for(lambda: self._free >= amount)
            self._free -= amount
            self._holders.add(thread)
        try:
            yield
        finally:
            with self._released:
                self._free += amount
                self._holders.remove(thread)
                self._released.notify_all()


DECODED_PIXELS = Budget(100_000_000)
"""The pixels that are being worked on. Each takes about 12 bytes, with its mask and copies."""
FILE_BYTES = Budget(400_000_000)
"""The files that have been read and wait to be decoded. Reserve these before any pixels."""


def row_bands(height: int, width: int) -> Iterator[slice]:
    """Cut an image's rows into bands, so that temporary arrays stay a few megabytes large."""
    rows = max(1, BAND_PIXELS // max(1, width))
    for top in range(0, height, rows):
        yield slice(top, min(height, top + rows))
