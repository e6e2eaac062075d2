"""Mix 2% of foreign photos into a case, and print how `mend` treats them.

Usage: outliers.py DATA CACHE [CASE:SEED:FOREIGN...]

DATA is as for run.py, and FOREIGN is one of its folders. Features are kept in CACHE.
"""

import csv
import random
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

from sklearn.metrics import average_precision_score

import labelmend

FOREIGN_SHARE = 0.02
CASES = (
    "clothing-noisy:10:voc-scribbles",
    "clothing-noisy:10:forklift",
    "busi-noisy:11:clothing",
    "forklift:10:voc-scribbles",
)


def mix_in(data: Path, source: Path, rng: random.Random) -> set[str]:
    """Add foreign photos with the labels of random images, and return their paths."""
    own = sorted(data.glob("images/*.jpg"))
    photos = rng.sample(sorted(source.rglob("*.jpg")), round(FOREIGN_SHARE * len(own)))
    table = data / "labels.csv"
    rows = list(csv.reader(table.read_text().splitlines()))[1:] if table.exists() else []
    names = set()
    for photo in photos:
        stem = "".join(rng.choices("abcdefghij", k=12))
        names.add(name := f"images/{stem}.jpg")
        shutil.copy(photo, data / name)
        if rows:
            with table.open("a", newline="") as file:
                csv.writer(file).writerow([name, *rng.choice(rows)[1:]])
        else:
            shutil.copy(rng.choice(sorted(data.glob("labels/*.txt"))), data / f"labels/{stem}.txt")
    return names


def measure(cases: dict, spec: str, data: Path, work: Path, cache: str) -> None:
    name, seed, source = spec.split(":")
    cases["make"](name, work / "case", int(seed))
    foreign = mix_in(work / "case/data", data / source, random.Random(int(seed)))
    summary = labelmend.mend(work / "case/data", work / "out", cache=cache, effort="quick")
    findings, images = summary.table("findings"), summary.table("ranking").image
    scores = findings[findings.kind == "outlier"].set_index("image").score
    precision = average_precision_score(images.isin(foreign), images.map(scores).fillna(0))
    found = len(foreign.intersection(scores.index))
    print(
        f"{spec}: average precision {precision:.3f}, {found} of {len(foreign)} found,"
        f" {len(scores) - found} others among {len(images) - len(foreign)},"
        f" {len(foreign.intersection(summary.table('changes').image))} relabelled",
        flush=True,
    )


def main(data: str, cache: str, *specs: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    for spec in specs or CASES:
        with tempfile.TemporaryDirectory() as work:
            measure(cases, spec, Path(data), Path(work), cache)


if __name__ == "__main__":
    main(*sys.argv[1:])
