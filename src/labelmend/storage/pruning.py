"""See what the cache holds, and prune it."""

import re
import time
from collections import defaultdict

from pydantic import BaseModel

from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.core.settings import CacheSettings
from labelmend.storage.stores import open_store

DERIVED = re.compile(
    r"(features/[^/]+/[\w-]+|models|predictions|embedded|layers|thumbnails|backbones)"
    r"/(\w+/)?[0-9a-f]{64}[\w.-]*"
)
"""Entries that can be made again. Other files, such as the records of rounds, are never pruned."""
DAY = 24 * 3600


class Usage(BaseModel):
    files: int = 0
    bytes: int = 0


class CacheSummary(BaseModel):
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


def survey(settings: CacheSettings) -> CacheSummary:
    """Remove the oldest entries until the limits are met, and return what is left."""
    store = open_store(settings.cache, settings.endpoint)
    kept, removed = defaultdict[str, Usage](Usage), Usage()
    oldest = time.time() - settings.keep_days * DAY if settings.keep_days is not None else 0
    room = settings.keep_gb * 1e9 if settings.keep_gb is not None else float("inf")
    to_remove: list[str] = []
    # A note that features are stored may be untrue once anything is removed, so notes come last.
    listing = sorted(
        store.listing().items(), key=lambda e: (e[0].startswith("embedded/"), -e[1][1])
    )
    for name, (size, written) in listing:
        if kind := DERIVED.fullmatch(name):
            room -= size
            outdated = kind[1] == "embedded" and to_remove
            usage = kept[kind[1]] if room >= 0 and written >= oldest and not outdated else removed
            usage.files, usage.bytes = usage.files + 1, usage.bytes + size
            if usage is removed:
                to_remove.append(name)
    list(prefetch(store.remove, to_remove, TRANSFERS))
    return CacheSummary(address=store.address, kept=dict(sorted(kept.items())), removed=removed)
