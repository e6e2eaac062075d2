"""Measure the cache, and prune it."""

import math
import re
from collections import defaultdict
from time import time
from typing import NamedTuple

from pydantic import BaseModel

from labelmend.core.options import PruningOptions
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.storage.base import Listing
from labelmend.storage.stores import open_store

PRUNABLE = re.compile(
    r"(?P<kind>features/[^/]+/[\w-]+|models|predictions|embedded|layers|thumbnails|backbones)"
    r"/(\w+/)?[0-9a-f]{64}[\w.-]*"
)
"""Entries that can be made again. Other files, such as the records of rounds, are never pruned."""
RECEIPTS = "embedded"
"""The kind of entry which says that the features of a whole shard are stored."""
SECONDS_PER_DAY = 24 * 3600


class _Entry(NamedTuple):
    name: str
    kind: str
    size: int
    written: float


class Usage(BaseModel):
    """The number and the total size of some files."""

    files: int = 0
    bytes: int = 0

    def add(self, size: int) -> None:
        self.files += 1
        self.bytes += size


class CacheSummary(BaseModel):
    """What the cache holds, by kind of entry, and what was pruned from it."""

    address: str
    kept: dict[str, Usage]
    removed: Usage

    def sentences(self) -> list[str]:
        parts = self.kept | ({"removed": self.removed} if self.removed.files else {})
        lines = [
            f"{usage.bytes / 1e9:8.3f} GB {usage.files:9} files  {name}"
            for name, usage in parts.items()
        ]
        return [self.address, *(lines or ["It is empty."])]


def prune_cache(settings: PruningOptions) -> CacheSummary:
    """Remove the oldest entries until the limits are met. With no limits, nothing is removed.

    Returns:
        The number and size of the files that are left, by kind, and of those that were removed.
    """
    store = open_store(settings.cache, settings.endpoint)
    oldest_kept = 0 if settings.keep_days is None else time() - settings.keep_days * SECONDS_PER_DAY
    bytes_left = math.inf if settings.keep_gb is None else settings.keep_gb * 1e9
    kept, removed = defaultdict[str, Usage](Usage), Usage()
    to_remove: list[str] = []
    for entry in _entries_to_keep_first(store.listing()):
        bytes_left -= entry.size
        is_outdated = entry.kind == RECEIPTS and bool(to_remove)
        if bytes_left >= 0 and entry.written >= oldest_kept and not is_outdated:
            kept[entry.kind].add(entry.size)
        else:
            removed.add(entry.size)
            to_remove.append(entry.name)
    list(prefetch(store.remove, to_remove, TRANSFERS))
    return CacheSummary(address=store.address, kept=dict(sorted(kept.items())), removed=removed)


def _entries_to_keep_first(listing: Listing) -> list[_Entry]:
    """Return the prunable entries, the newest first.

    Receipts come last, because they may be untrue once anything else has been removed.
    """
    entries = [
        _Entry(name, match["kind"], size, written)
        for name, (size, written) in listing.items()
        if (match := PRUNABLE.fullmatch(name))
    ]
    return sorted(entries, key=lambda entry: (entry.kind == RECEIPTS, -entry.written))
