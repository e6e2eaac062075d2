"""Time the verbs on datasets far larger than the usual, with a tiny untrained backbone.

Usage: scale.py DATA [classes] [boxes]

The images are those of the cases, each altered into ten. So this measures all but the backbone, and
says nothing of quality.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path

import timm
from PIL import Image
from readers import speed
from run import FIRST_SEED, labelmend
from safetensors.torch import save_file

from labelmend.parallel import prefetch

SMALL = "test_efficientnet"


def altered(source: Path, target: Path, turn: int) -> None:
    image = Image.open(source).convert("RGB").rotate(3 * turn - 13, Image.Resampling.BILINEAR)
    target.parent.mkdir(parents=True, exist_ok=True)
    image.save(target, quality=90)


def multiplied(case: Path, to: Path, times: int) -> Path:
    images = sorted((case / "images").iterdir())
    jobs = [(path, to / f"images/{n}-{path.name}", n) for path in images for n in range(times)]
    list(prefetch(lambda job: altered(*job), jobs))
    if (table := case / "labels.csv").exists():
        header, *rows = table.read_text().splitlines()
        rows = [row.replace("images/", f"images/{n}-") for row in rows for n in range(times)]
        (to / "labels.csv").write_text("\n".join([header, *rows]))
    else:
        (to / "labels").mkdir()
        (to / "data.yaml").write_bytes((case / "data.yaml").read_bytes())
        for path, target, _ in jobs:
            (to / f"labels/{target.stem}.txt").write_bytes(
                (case / f"labels/{path.stem}.txt").read_bytes()
            )
    return to


def main(data: str, *names: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    sys.stdout.reconfigure(line_buffering=True)
    for name in names or ("classes", "boxes"):
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            save_file(
                timm.create_model(SMALL).state_dict(), weights := work / f"{SMALL}.safetensors"
            )
            cases["make"](
                {"classes": "cifar-worst", "boxes": "forklift"}[name], work / "case", FIRST_SEED
            )
            for times in (1, 10):
                dataset, out = (
                    multiplied(work / "case/data", work / f"x{times}", times),
                    work / f"out{times}",
                )
                speed(dataset)
                cost = labelmend(
                    "audit",
                    dataset,
                    "--out",
                    out,
                    "--backbone",
                    weights,
                    "--cache",
                    work / f"cache{times}",
                )
                summary = json.loads((out / "summary.json").read_text())
                cost["report_mb"] = (out / "report.html").stat().st_size / 1e6
                print(name, summary["counts"]["images"], cost, summary["seconds"])


if __name__ == "__main__":
    main(*sys.argv[1:])
