"""Print what it costs to audit the forklifts again, with and without label edits.

Usage: reruns.py DATA
"""

import runpy
import sys
import tempfile
from pathlib import Path
from statistics import median

from run import FIRST_SEED, HERE, labelmend, python

EDITS = 10


def edit(labels: Path, turn: int) -> None:
    """Make a box a little narrower in each of ten files."""
    files = [path for path in sorted(labels.iterdir()) if path.read_text().strip()]
    for path in files[turn * EDITS :][:EDITS]:
        first, *others = path.read_text().splitlines()
        label, x, y, width, height = first.split()
        path.write_text("\n".join([f"{label} {x} {y} {float(width) * 0.9} {height}", *others]))


def main(data: str, work: Path) -> None:
    runpy.run_path(f"{data}/../cases.py")["make"]("forklift", work / "case", FIRST_SEED)
    audit = "audit", work / "case/data", "--out", work / "out", "--cache", work / "cache"
    cold = labelmend(*audit)
    seconds = {f"cold, in {cold['peak_gb']:.2f} GB": cold["seconds"]}
    seconds["unchanged"] = median(labelmend(*audit)["seconds"] for _ in range(3))
    for turn, options in enumerate(([], ["--keep-models"])):
        edit(work / "case/data/labels", turn)
        seconds[" ".join(["after edits", *options])] = labelmend(*audit, *options)["seconds"]
    seconds["--help"] = median(labelmend("--help")["seconds"] for _ in range(5))
    one_pass = float(python(HERE / "backbone_pass.py", work / "case/data/images"))
    for name, elapsed in seconds.items():
        print(f"{name}: {elapsed:.2f} s, {elapsed / one_pass:.3f} passes of {one_pass:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
