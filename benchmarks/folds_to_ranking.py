"""Print the seconds from splitting the folds to the ranking, with features stored and no model.

Usage: folds_to_ranking.py DATA CACHE
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from labelmend import api, steps
from labelmend.core.settings import Settings
from labelmend.tasks.classes import learner, ranking  # noqa: F401  imports are not timed, nor the peer's

if __name__ == "__main__":
    data, cache = sys.argv[1:]
    for kind in ("models", "predictions"):
        shutil.rmtree(Path(cache) / kind, ignore_errors=True)
    split, started = steps.split_folds, []
    steps.split_folds = lambda *files: (started.append(time.perf_counter()), split(*files))
    with tempfile.TemporaryDirectory() as work:
        api._judge(Settings(data=data, out=f"{work}/out", cache=cache), Path(work))
        print(time.perf_counter() - started[0])
