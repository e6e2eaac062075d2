"""Print labelmend's figures on masks and scribbles.

Usage: masks.py DATA CACHE [losses] [lengths] [wrong] [speed]

DATA is as for run.py. Features are kept in CACHE, though `speed` starts with an empty one.
"""

import runpy
import sys
import tempfile
from pathlib import Path

from run import FIRST_SEED, HERE, labelmend, python


def mend(cases: dict, work: Path, cache: str, name: str, regularizer: str) -> dict:
    case, out, predicted = work / "case", work / f"{name}-{regularizer}", work / "predicted"
    cases["make"](name, case, FIRST_SEED)
    options = "--cache", cache, "--regularizer", regularizer, "--seed", FIRST_SEED
    labelmend("mend", case / "data", "--out", out, *options)
    labelmend("predict", out / "model", case / "test", "--out", predicted, "--cache", cache)
    print(name, regularizer, figures := cases["grade"](case, out, predicted))
    return figures


def losses(cases: dict, work: Path, cache: str) -> None:
    for name in ("camvid", "voc"):
        full = mend(cases, work, cache, f"{name}-full", "none")["test_miou"]
        none = mend(cases, work, cache, f"{name}-scribbles", "none")["test_miou"]
        for regularizer in ("crf", "kernel-cut", "ncut"):
            miou = mend(cases, work, cache, f"{name}-scribbles", regularizer)["test_miou"]
            print(f"  closes {(miou - none) / (full - none):.0%} of the gap")


def lengths(cases: dict, work: Path, cache: str) -> None:
    for name in ("camvid-scribbles-0.5", "camvid-scribbles-0.3", "camvid-clicks"):
        for regularizer in ("none", "ncut", "crf"):
            mend(cases, work, cache, name, regularizer)


def wrong(cases: dict, work: Path, cache: str) -> None:
    for seed in range(FIRST_SEED, FIRST_SEED + 3):
        cases["make"]("camvid-wrong", case := work / "case", seed)
        labelmend("audit", case / "data", "--out", work / "out", "--cache", cache)
        print("camvid-wrong", seed, cases["grade"](case, work / "out"))


def speed(cases: dict, work: Path, cache: str) -> None:
    cases["make"]("voc-scribbles", case := work / "case", FIRST_SEED)
    cold = labelmend("mend", case / "data", "--out", work / "out", "--cache", work / "cache")
    passes = cold["seconds"] / float(python(HERE / "backbone_pass.py", case / "data/images"))
    print(f"Cold mend: {cold['seconds']:.0f} s, {passes:.1f} passes, {cold['peak_gb']:.2f} GB.")


def main(data: str, cache: str, *names: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    sys.stdout.reconfigure(line_buffering=True)
    for part in (losses, lengths, wrong, speed):
        if part.__name__ in names or not names:
            with tempfile.TemporaryDirectory() as folder:
                part(cases, Path(folder), cache)


if __name__ == "__main__":
    main(*sys.argv[1:])
