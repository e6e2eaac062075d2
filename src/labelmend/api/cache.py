"""The verb that shows and prunes the cache."""

from typing import TYPE_CHECKING, Unpack

from labelmend.api.keywords import CacheKeywords
from labelmend.core.options import PruningOptions

if TYPE_CHECKING:
    from labelmend.storage.pruning import CacheSummary


def cache(**options: Unpack[CacheKeywords]) -> "CacheSummary":
    """Tell what the cache holds. With `keep_days` or `keep_gb`, prune it first.

    Args:
        **options: The options of `labelmend cache`.

    Returns:
        The files and bytes that are kept, by kind, and those that were removed.

    Raises:
        InputError: An option cannot be used.
        LabelmendError: The cache is in a bucket that cannot be reached.

    Example:
        >>> labelmend.cache(keep_gb=20).removed.bytes
    """
    from labelmend.storage.pruning import prune_cache

    return prune_cache(PruningOptions.parse(**options))
