"""Print how often the intervals of the error rates hold the true share of wrong images.

Usage: error_rates.py DATA CACHE [CASE:SEED...]

DATA is as for run.py. Each case gets columns of made-up annotators, who have very different shares
of its wrong labels. Features are kept in CACHE.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas

import labelmend

CASES = ("clothing-noisy:11", "busi-noisy:12", "cifar100-noisy:0", "forklift:10")
COLUMNS = 20


def annotators(is_wrong: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Share the right images out evenly among a few annotators, and the wrong ones unevenly."""
    count = rng.choice([2, 4, 8])
    carelessness = rng.lognormal(0, 1, count)
    of_wrong = rng.choice(count, len(is_wrong), p=carelessness / carelessness.sum())
    return np.where(is_wrong, of_wrong, rng.integers(0, count, len(is_wrong))).astype(str)


def measure(cases: dict, spec: str, work: Path, cache: str) -> None:
    name, seed = spec.split(":")
    cases["make"](name, case := work / "case", int(seed))
    key, rng = json.loads((case / "key.json").read_text()), np.random.default_rng(int(seed))
    images = pandas.Index(sorted(set(key["truth"]) - set(key.get("unlabelled", ()))), name="image")
    is_wrong = images.isin(list(key["wrong"]))
    columns = {f"team{number}_by": annotators(is_wrong, rng) for number in range(COLUMNS)}
    (metadata := pandas.DataFrame(columns, images)).to_csv(case / "data/metadata.csv")
    summary = labelmend.audit(case / "data", work / "out", cache=cache, effort="quick")
    rates = summary.table("error_rates")
    true = [is_wrong[metadata[row.column] == row.value].mean() for row in rates.itertuples()]
    print(
        f"{spec}: {((rates.low <= true) & (true <= rates.high)).sum()} of {len(rates)} hold,"
        f" median width {(rates.high - rates.low).median():.2f},"
        f" mean error {(rates.rate - true).abs().mean():.3f}",
        flush=True,
    )


def main(data: str, cache: str, *specs: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    for spec in specs or CASES:
        with tempfile.TemporaryDirectory() as work:
            measure(cases, spec, Path(work), cache)


if __name__ == "__main__":
    main(*sys.argv[1:])
