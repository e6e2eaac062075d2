"""Print the figures of `select`, with scikit-activeml's strategies on the same features as peers.

Usage: selection.py DATA CACHE [PART...]

DATA is as for run.py, and features are kept in CACHE. The parts are the names in PARTS.
"""

import json
import runpy
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from class_peers import images_in, tokens
from run import FIRST_SEED, HERE, python
from run import labelmend as command
from sklearn.linear_model import LogisticRegression

import labelmend
from labelmend.active.bound import certified_threshold
from labelmend.models.vectors import choose_grid

SEEDS = range(FIRST_SEED, FIRST_SEED + 3)
PEER_CANDIDATES = 2000
"""Peers choose among this many random images of the pool in each round, as some are quadratic."""


def rounds(cases, name, seed, work, cache, budget, count, **options):
    """Yield the figures after each round has been labelled, as the next round gives them."""
    cases["make"](name, case := work / "case", seed)
    out, predictions = Path(tempfile.mkdtemp(dir=work)), work / "predictions"
    for number in range(count + 1):
        asked = budget * (number < count)
        done = labelmend.select(case / "data", out, budget=asked, cache=cache, seed=seed, **options)
        if number:
            labelmend.predict(out / "model", case / "test", predictions, cache=cache)
            figures = cases["grade"](case, out, predictions) | {"labels": done.labelled_images}
            yield figures | {f"estimated_{c.name}": c.estimated_accuracy for c in done.columns}
        cases["label"](case, out / "to_label.csv")


def means(runs):
    names = (name for name in runs[0] if all(run[name] is not None for run in runs))
    return {name: round(float(np.mean([run[name] for run in runs])), 4) for name in names}


def arrays(case, cache):
    """Yield the class tokens and true labels of the pool, and of the test images."""
    key = json.loads((case / "key.json").read_text())
    for folder, truth in (("data", key["truth"]), ("test", key["test"])):
        samples = images_in(case / folder)
        yield tokens(case / folder, samples, choose_grid(samples), cache)
        yield np.unique([truth[s.image]["label"] for s in samples], return_inverse=True)[1]


def regression():
    return LogisticRegression(alpha=0.01, max_iter=300)


def peer_curve(strategy, data, budget, count, seed):
    from skactiveml.classifier import SklearnClassifier

    pool, truth, test, test_truth = data
    rng, labels = np.random.default_rng(seed), np.full(len(pool), np.nan)
    model = SklearnClassifier(regression(), classes=np.unique(truth), random_state=seed)
    for _ in range(count):
        free = rng.permutation(np.flatnonzero(np.isnan(labels)))[:PEER_CANDIDATES]
        rows = np.concatenate([np.flatnonzero(~np.isnan(labels)), free])
        query = strategy(random_state=seed).query
        needs = {"clf": model} if "clf" in query.__code__.co_varnames else {}
        chosen = rows[query(pool[rows], labels[rows], batch_size=budget, **needs)]
        labels[chosen] = truth[chosen]
        known = ~np.isnan(labels)
        yield regression().fit(pool[known], truth[known]).score(test, test_truth)


def labels_needed(name, reference, budget, cases, work, cache):
    from skactiveml import pool as peers

    def print_curve(method, curves):
        curve = np.mean(curves, 0)
        reached = np.flatnonzero(curve >= target)
        needed = budget * (reached[0] + 1) if len(reached) else f"over {budget * len(curve)}"
        print(f"  {method}: {needed} labels;", *curve.round(3))

    cases["make"](name, work / "case", FIRST_SEED)
    pool, truth, test, test_truth = data = tuple(arrays(work / "case", cache))
    draws = (np.random.default_rng(n).permutation(len(pool))[:reference] for n in range(10))
    target = np.mean([regression().fit(pool[r], truth[r]).score(test, test_truth) for r in draws])
    print(f"{name}: {reference} random labels give {target:.3f}; rounds of {budget}")
    runs = [list(rounds(cases, name, seed, work, cache, budget, 6)) for seed in SEEDS]
    print_curve("labelmend", [[figures["test_label_accuracy"] for figures in run] for run in runs])
    margin = partial(peers.UncertaintySampling, method="margin_sampling")
    named = {"random": peers.RandomSampling, "margin": margin, "BADGE": peers.Badge}
    named |= {"TypiClust": peers.TypiClust, "MaxHerding": peers.MaxHerding}
    for method, strategy in named.items():
        print_curve(method, [list(peer_curve(strategy, data, budget, 8, seed)) for seed in SEEDS])


def cifar(cases, work, cache):
    runs = []
    for seed in SEEDS:
        *_, last = rounds(cases, "cifar-active", seed, work, cache, 200, 5)
        case, predictions = work / "case", work / "pool"
        model = max(work.glob("*/model"), key=lambda path: (path / "model.json").stat().st_mtime)
        labelmend.predict(model, case / "data", predictions, cache=cache)
        left = {r["image"] for r in cases["read_csv"](case / "data/labels.csv") if not r["label"]}
        truth = json.loads((case / "key.json").read_text())["truth"]
        rows = (
            row
            for row in cases["read_csv"](predictions / "predictions.csv")
            if row["image"] in left
        )
        true = np.mean([row["label"] == truth[row["image"]]["label"] for row in rows])
        runs.append(last | {"estimate_off_by": abs(last["estimated_label"] - true)})
        print(seed, runs[-1])
    print("cifar-active", means(runs))


def weather(cases, work, cache):
    runs = [list(rounds(cases, "weather-active", s, work, cache, 50, 12)) for s in SEEDS]
    for number in (3, 11):
        print("weather-active", means([run[number] for run in runs]))


def strategies(cases, work, cache):
    for strategy in ("auto", "loss", "margin", "random"):
        options = {"strategy": strategy, "max_error": 0}
        run_rounds = partial(rounds, cases, "clothing-active", work=work, cache=cache, **options)
        runs = [list(run_rounds(seed, budget=40, count=3)) for seed in SEEDS]
        print("clothing-active", strategy, means([run[-1] for run in runs]))


def guarantee(cases, work, cache):
    cases["make"]("cifar-active", work / "case", FIRST_SEED)
    pool, truth, *_ = arrays(work / "case", cache)
    broken, shares = 0, []
    for draw in range(100):
        order = np.random.default_rng(draw).permutation(len(pool))
        training, calibration, rest = np.split(order, [750, 1000])
        probabilities = regression().fit(pool[training], truth[training]).predict_proba(pool)
        score, wrong = probabilities.max(1), probabilities.argmax(1) != truth
        error_scores, rate = score[calibration[wrong[calibration]]], 250 / (len(pool) - 750)
        delivered = score[rest] >= certified_threshold(score[rest], error_scores, rate, 0.05, 0.1)
        broken += wrong[rest][delivered].sum() > 0.05 * delivered.sum()
        shares.append(delivered.mean())
    print(f"Above the bound in {broken} of 100 draws, which auto-label {np.mean(shares):.2f}.")


def speed(cases, work, cache):
    list(rounds(cases, "cifar-active", FIRST_SEED, work, cache, 400, 2))
    data = work / "case/data"
    cost = command("select", data, "--out", work / "out", "--budget", 200, "--cache", cache)
    passes = cost["seconds"] / float(python(HERE / "backbone_pass.py", data / "images"))
    print(f"One round: {cost['seconds']:.1f} s, {passes:.3f} passes, {cost['peak_gb']:.2f} GB.")


PARTS = {part.__name__: part for part in (cifar, weather, strategies, guarantee, speed)}
PARTS["cifar-needed"] = partial(labels_needed, "cifar-active", 1000, 100)
PARTS["clothing-needed"] = partial(labels_needed, "clothing-active", 400, 40)


def main(data: str, cache: str, *names: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    sys.stdout.reconfigure(line_buffering=True)
    warnings.simplefilter("ignore")
    for name in names or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](cases, Path(folder), cache)


if __name__ == "__main__":
    main(*sys.argv[1:])
