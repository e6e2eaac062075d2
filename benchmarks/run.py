"""Print labelmend's figures beside its peers', on cases with known answers.

The data folder holds the image sets; `cases.py`, which makes and grades cases, lies beside it.
Each audit is a cold run of the command line, with default options and an empty feature cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

HERE = Path(__file__).parent
CASES = ["forklift", "forklift-backgrounds", "chess"]
COLUMNS = ["errors_in_top", "average_precision", "flagged_f1", "kind_named", "seconds", "peak_gb"]
REFERENCE_EPOCHS = 400
Figures = dict[str, float | None]


def python(*arguments: object) -> str:
    command = [sys.executable, "-B", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def timed_audit(data: Path, out: Path, cache: Path) -> Figures:
    command = [sys.executable, "-m", "labelmend", "audit", data, "--out", out, "--cache", cache]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the audit of {data} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return {"seconds": time.perf_counter() - start, "peak_gb": usage.ru_maxrss * unit / 1e9}


def run_case(cases: Path, name: str, seed: int, work: Path) -> dict[str, Figures]:
    """The figures of labelmend and of each peer."""
    case, results = work / "case", work / "results"
    python(cases, "make", name, case, "--seed", seed)
    cost = timed_audit(case / "data", results / "labelmend", work / "cache")
    python(HERE / "peers.py", case / "data", results, work / "cache")
    graded = {out.name: json.loads(python(cases, "grade", case, out)) for out in results.iterdir()}
    return {"labelmend": graded.pop("labelmend") | cost} | dict(sorted(graded.items()))


def print_table(name: str, runs: list[dict[str, Figures]]) -> None:
    first = runs[0]["labelmend"]
    print(f"\n`{name}`: {first['errors']} errors; top is the first {first['top']} images\n")
    print("| ranking |", " | ".join(COLUMNS), "|\n|" + "---|" * (len(COLUMNS) + 1))
    for method in runs[0]:
        values = [[v for run in runs if (v := run[method].get(c)) is not None] for c in COLUMNS]
        print(f"| {method} |", " | ".join(f"{mean(v):.3g}" if v else "" for v in values), "|")
    by_seed = ", ".join(f"{run['labelmend']['average_precision']:.3f}" for run in runs)
    print(f"\nlabelmend's average precision by seed: {by_seed}", flush=True)


def print_speed(cases: Path, seed: int, seconds: float, work: Path) -> None:
    python(cases, "make", "forklift", work, "--seed", seed)
    epoch = float(python(HERE / "yolo_epoch.py", work / "data").split()[-1])
    one_pass = float(python(HERE / "backbone_pass.py", work / "data/images"))
    print(
        f"\nOne YOLOv5n fold epoch takes {epoch:.1f} s, so the audit is"
        f" {REFERENCE_EPOCHS * epoch / seconds:.0f} times as fast as the reference recipe."
        f" One backbone pass takes {one_pass:.1f} s, so it costs {seconds / one_pass:.1f} passes.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12, 13, 14])
    options = parser.parse_args()
    cases = options.data.resolve().parent / "cases.py"
    if not cases.exists():
        parser.error(f"{cases} does not exist")
    for name in options.cases:
        runs = []
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as work:
                runs.append(run_case(cases, name, seed, Path(work)))
        print_table(name, runs)
        if name == "forklift":
            seconds = mean(run["labelmend"]["seconds"] for run in runs)
            with tempfile.TemporaryDirectory() as work:
                print_speed(cases, options.seeds[0], seconds, Path(work))


if __name__ == "__main__":
    main()
