"""Print labelmend's figures beside its peers', on cases with known answers.

The data folder holds the image sets; `cases.py`, which makes and grades cases, lies beside it.
Every run is of the command line, with default options. A case's first seed starts with an empty
cache and is the one timed; its other seeds use the features that are there by then.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

HERE = Path(__file__).parent
AUDITS = {"forklift": 5, "forklift-backgrounds": 5, "chess": 3, "coco256": 3}
MENDS = {"forklift-few": 3, "forklift-heavy": 3}
"""Each case with its number of seeds."""
FIRST_SEED = 10
AUDIT_COLUMNS = ["errors_in_top", "average_precision", "flagged_f1", "kind_named"]
MEND_COLUMNS = ["errors_repaired", "pseudo_labels_right", "clean_images_harmed", "test_map50"]
REFERENCE_EPOCHS = 400
"""The reference recipe trains YOLOv5n on 4 folds, for 100 epochs each."""
Figures = dict[str, float | None]


def python(*arguments: object) -> str:
    """Run Python with these arguments, and return what it prints."""
    command = [sys.executable, "-B", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{process.stderr}")
    return process.stdout


def labelmend(*arguments: object) -> Figures:
    """Run the command line, and return its time and peak memory."""
    return measured("-m", "labelmend", *arguments)


def measured(*arguments: object) -> Figures:
    """Run Python, and return the seconds taken and the peak memory of its largest process."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return {
        "seconds": time.perf_counter() - start,
        "peak_gb": usage.ru_maxrss * bytes_per_unit / 1e9,
    }


def audit(grade, case: Path, results: Path, cache: Path) -> dict[str, Figures]:
    """Audit a case with labelmend and with each peer, and return the figures of each."""
    cost = labelmend("audit", case / "data", "--out", results / "labelmend", "--cache", cache)
    python(HERE / "peers.py", case / "data", results, cache)
    graded = {out.name: grade(case, out) for out in sorted(results.iterdir())}
    return {"labelmend": graded.pop("labelmend") | cost} | graded


def mend(grade, case: Path, results: Path, cache: Path) -> dict[str, Figures]:
    """Mend a case, and compare the model with one that is trained on the labels as given."""
    graded = {}
    # At a confidence of 1 no label is changed, and at a threshold of 1 none is ignored.
    as_given = ["--confidence", 1, "--threshold", 1]
    for name, options in {"labelmend": [], "labels as given": as_given}.items():
        out, predicted = results / name, results / f"{name} predicted"
        cost = labelmend("mend", case / "data", "--out", out, "--cache", cache, *options)
        labelmend("predict", out / "model", case / "test", "--out", predicted)
        graded[name] = grade(case, out, predicted) | cost
    return graded


def mean_of_present(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return mean(present) if present else None


def print_table(name: str, runs: list[dict[str, Figures]], columns: list[str]) -> None:
    """Print each method's means over the seeds.

    A peer with several settings is shown with the one that did best on these same seeds.
    """
    rows: dict[str, list[float | None]] = {}
    for method in runs[0]:
        means = [mean_of_present([run[method].get(column) for run in runs]) for column in columns]
        peer = method.partition("@")[0]
        rows[peer] = max(means, rows.get(peer, means), key=lambda row: row[1] or 0)
    print(f"\n`{name}`, {len(runs)} seeds\n")
    print("| method |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
    for method, means in rows.items():
        print(f"| {method} |", " | ".join("" if v is None else f"{v:.3g}" for v in means), "|")
    print("\nBy seed:", *([run["labelmend"].get(c) for c in columns] for run in runs))


def print_speed(name: str, cold: Figures, data: Path) -> None:
    """Print the cost of the run with an empty cache, also in passes of the backbone."""
    seconds, one_pass = cold["seconds"], float(python(HERE / "backbone_pass.py", data / "images"))
    print(
        f"\nCold: {seconds:.1f} s and {cold['peak_gb']:.2f} GB."
        f" One pass takes {one_pass:.1f} s, so that is {seconds / one_pass:.1f} passes."
    )
    if name == "forklift":
        epoch = float(python(HERE / "yolo_epoch.py", data).split()[-1])
        print(
            f"One YOLOv5n fold epoch takes {epoch:.1f} s, so the audit is"
            f" {REFERENCE_EPOCHS * epoch / seconds:.0f} times as fast as the reference recipe."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=AUDITS | MENDS, default=AUDITS | MENDS)
    parser.add_argument("--seeds", nargs="+", type=int)
    options = parser.parse_args()
    if not (script := options.data.resolve().parent / "cases.py").exists():
        parser.error(f"{script} does not exist")
    cases = runpy.run_path(str(script))
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.cases:
        verb, columns = (audit, AUDIT_COLUMNS) if name in AUDITS else (mend, MEND_COLUMNS)
        with tempfile.TemporaryDirectory() as folder:
            work, runs = Path(folder), []
            for seed in options.seeds or range(FIRST_SEED, FIRST_SEED + (AUDITS | MENDS)[name]):
                cases["make"](name, work / "case", seed)
                runs.append(verb(cases["grade"], work / "case", work / str(seed), work / "cache"))
            print_table(name, runs, columns)
            print_speed(name, runs[0]["labelmend"], work / "case/data")


if __name__ == "__main__":
    main()
