"""Compare `find_label_errors` with cleanlab, on the same held-out probabilities.

Usage: label_errors.py DATA CACHE [CASE[:IMAGES]...]

DATA is as for run.py. Features are kept in CACHE. The probabilities are those of a logistic
regression on the default backbone's class token, at three strengths. Times are CPU time on one
thread, for the probabilities of cifar100-noisy ten times over. With IMAGES, only the first so many
by their digests are used.
"""

import json
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from class_peers import STRENGTHS, tokens
from cleanlab.filter import find_label_issues
from run import FIRST_SEED
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from labelmend import find_label_errors
from labelmend.core.settings import Settings
from labelmend.data.ingest.reading import read_dataset
from labelmend.models.vectors import choose_grid
from labelmend.storage.stores import open_store

CASES = ("cifar-aggregate", "cifar-worst", "cifar100-noisy")
TIMINGS = 7


def arrays(cases: dict, name: str, cache: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a case's embeddings, its labels, and which of those are wrong."""
    name, _, count = name.partition(":")
    with tempfile.TemporaryDirectory() as folder:
        cases["make"](name, case := Path(folder) / "case", FIRST_SEED)
        wrong = json.loads((case / "key.json").read_text())["wrong"]
        samples = read_dataset(open_store(str(case / "data")), Settings(data="", out="")).samples
        samples = sorted(samples, key=lambda sample: sample.digest)[: int(count or len(samples))]
        embeddings = tokens(case / "data", samples, choose_grid(samples), cache)
    given = np.array([sample.labels[0] for sample in samples])
    return embeddings, given, np.array([sample.image in wrong for sample in samples])


def figures(errors, is_wrong: np.ndarray) -> str:
    flagged = errors.flagged
    return (
        f"F1 {f1_score(is_wrong, flagged):.3f}, estimate {errors.scores.mean():.1%}, flagged"
        f" wrong {is_wrong[flagged].mean():.2f} (mean score {errors.scores[flagged].mean():.2f})"
    )


def compare_speed(given: np.ndarray, probabilities: np.ndarray) -> None:
    given = np.tile(given, 10)
    for dtype in (np.float32, np.float64):
        rows, seconds = np.tile(probabilities, (10, 1)).astype(dtype), []
        for _ in range(TIMINGS):
            start = time.process_time()
            find_label_errors(given, probabilities=rows)
            middle = time.process_time()
            find_label_issues(given, rows, n_jobs=1)
            seconds.append((middle - start, time.process_time() - middle))
        ours, peer = np.median(seconds, 0)
        print(f"  {rows.shape} {rows.dtype}: {ours:.2f} s, peer {peer:.2f} s, {peer / ours:.1f}x")


def main(data: str, cache: str, *names: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    for name in names or CASES:
        embeddings, given, is_wrong = arrays(cases, name, cache)
        print(f"{name}, {is_wrong.mean():.1%} wrong", flush=True)
        with threadpool_limits(1):
            for strength in STRENGTHS:
                model = LogisticRegression(alpha=1 / strength, max_iter=1000)
                held_out = cross_val_predict(model, embeddings, given, method="predict_proba")
                ours = figures(find_label_errors(given, probabilities=held_out), is_wrong)
                peer = f1_score(is_wrong, find_label_issues(given, held_out, n_jobs=1))
                print(f"  C={strength}: {ours}; peer's F1 {peer:.3f}", flush=True)
                if name == "cifar100-noisy" and strength == STRENGTHS[0]:
                    compare_speed(given, held_out)
            start, errors = time.process_time(), find_label_errors(given, embeddings=embeddings)
            print(f"  embeddings: {figures(errors, is_wrong)}, {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
