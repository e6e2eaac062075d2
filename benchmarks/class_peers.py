"""What users would run instead on class labels, given the default backbone's class token.

Usage: class_peers.py CASE OUT CACHE

cleanlab with logistic regression, or with few labels the regression alone. Each strength writes
OUT/cleanlab@C in labelmend's own form. Prints the seconds that finding the errors took in all.
With an empty OUT it does only that.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
from ablation import images_in
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from labelmend.core.settings import Settings
from labelmend.data.images import ImageLoader
from labelmend.data.ingest.reading import read_dataset
from labelmend.models.features import FeatureStore
from labelmend.models.vectors import Vectors, choose_grid
from labelmend.storage.stores import open_store

STRENGTHS = (1, 10, 100)


def tokens(folder: Path, samples: list, grid: int, cache: str) -> np.ndarray:
    features = FeatureStore(open_store(cache), ImageLoader(open_store(str(folder)), 255))
    last = Vectors(samples, grid).load(samples, features)[:, 1].astype(np.float32)
    return last / np.linalg.norm(last, axis=1, keepdims=True)


def write(path: Path, header: str, rows) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def main(case: Path, out: str, cache: str) -> float:
    data = read_dataset(open_store(str(case / "data")), Settings(data="", out=""))
    test = images_in(case / "test") if out else []
    grid, [head] = choose_grid(data.samples), data.heads
    given = np.array([head.given(sample) for sample in data.samples])
    train_tokens, test_tokens = (
        tokens(case / "data", data.samples, grid, cache),
        test and tokens(case / "test", test, grid, cache),
    )
    names, seconds = [sample.image for sample in data.samples], 0.0
    for strength in STRENGTHS:
        model, folder, kept = (
            LogisticRegression(alpha=1 / strength, max_iter=1000),
            Path(out) / f"cleanlab@{strength}",
            given >= 0,
        )
        if kept.all():
            start = time.perf_counter()
            held_out = cross_val_predict(model, train_tokens, given, cv=5, method="predict_proba")
            kept = ~find_label_issues(given, held_out, n_jobs=1)
            seconds += time.perf_counter() - start
            if not out:
                continue
            order = np.argsort(held_out[np.arange(len(given)), given])
            write(folder / "ranking.csv", "image", ([names[i]] for i in order))
            flagged = ([names[i], "wrong_class", 1] for i in np.flatnonzero(~kept))
            write(folder / "findings.csv", "image kind score", flagged)
        predicted = model.fit(train_tokens[kept], given[kept]).predict(test_tokens)
        rows = ([s.image, head.classes[g]] for s, g in zip(test, predicted, strict=True))
        write(folder / "predictions.csv", "image label", rows)
    return seconds


if __name__ == "__main__":
    with threadpool_limits(1):  # these small fits are several times as slow on more threads
        print(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3]))
