"""Print the seconds that an audit takes from splitting the folds to the ranking.

Usage: folds_to_ranking.py DATA CACHE. The features should be in the cache already. The cache's
models and predictions are deleted first, so that training is timed.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from labelmend import steps
from labelmend.api.labels import _cross_validate
from labelmend.core.settings import Settings

# Loaded now, because the peer's time leaves out its imports too.
from labelmend.tasks.classes import ranking, training  # noqa: F401


def time_audit(data: str, cache: str) -> float:
    for kind in ("models", "predictions"):
        shutil.rmtree(Path(cache) / kind, ignore_errors=True)
    split_folds, start_times = steps.split_folds, []

    def start_clock_and_split(*files: Path) -> None:
        start_times.append(time.perf_counter())
        split_folds(*files)

    steps.split_folds = start_clock_and_split
    with tempfile.TemporaryDirectory() as work:
        _cross_validate(Settings(data=data, out=f"{work}/out", cache=cache), Path(work))
        return time.perf_counter() - start_times[0]


if __name__ == "__main__":
    print(time_audit(*sys.argv[1:]))
