"""Print the figures on people's own errors and on second opinions, with default options.

Usage: real_errors.py DATA CACHE [CASE[:SEED]...]

DATA is as for run.py. Features are kept in CACHE. The case `cost` starts with empty caches, and
compares the time of the default effort with that of `--effort quick`.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path

from run import labelmend

VERBS = {
    "bccd-real": "audit",
    "groceries-real": "audit",
    "forklift-real": "audit",
    "forklift-overlooked": "audit",
    "forklift-loose": "audit",
    "forklift": "audit",
    "coco256": "audit",
    "cifar100-noisy": "mend",
    "cifar100-400": "mend",
    "cifar100-names": "mend",
    "clothing-noisy": "mend",
    "clothing-few": "mend",
    "clothing-names": "mend",
    "busi-noisy": "mend",
    "busi-few": "mend",
}
TIMED_CASES = ("forklift", "clothing-noisy")


def measure(cases: dict, name: str, seed: int, work: Path, cache: str) -> dict:
    """Run a case's verb, and return its grades with the mean score of its findings."""
    case, out, predictions = work / "case", work / "out", None
    cases["make"](name, case, seed)
    labelmend(VERBS[name], case / "data", "--out", out, "--cache", cache)
    if VERBS[name] == "mend":
        predictions = work / "predictions"
        labelmend("predict", out / "model", case / "test", "--out", predictions, "--cache", cache)
    figures, key = (
        cases["grade"](case, out, predictions),
        json.loads((case / "key.json").read_text()),
    )
    findings = [
        row for row in cases["read_csv"](out / "findings.csv") if row["kind"] == "wrong_class"
    ]
    if key["task"] == "classes" and findings:
        figures["findings_claimed"] = cases["mean"](float(row["score"]) for row in findings)
        figures["findings_right"] = cases["mean"](row["image"] in key["wrong"] for row in findings)
    return figures


def print_cost(cases: dict, name: str, work: Path) -> None:
    cases["make"](name, case := work / "case", 0)
    quick, standard = (
        labelmend(
            "audit",
            case / "data",
            "--out",
            work / effort,
            "--effort",
            effort,
            "--cache",
            work / f"{effort} cache",
        )
        for effort in ("quick", "standard")
    )
    print(
        f"{name}: {standard['seconds']:.0f} s and {standard['peak_gb']:.1f} GB, which is"
        f" {standard['seconds'] / quick['seconds']:.1f} times quick's {quick['seconds']:.0f} s."
    )


def main(data: str, cache: str, *names: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    sys.stdout.reconfigure(line_buffering=True)
    for name, _, seed in (name.partition(":") for name in names or [*VERBS, "cost"]):
        for timed in TIMED_CASES if name == "cost" else [None]:
            with tempfile.TemporaryDirectory() as folder:
                if timed:
                    print_cost(cases, timed, Path(folder))
                else:
                    print(name, measure(cases, name, int(seed or 0), Path(folder), cache))


if __name__ == "__main__":
    main(*sys.argv[1:])
