"""`doctor --device`: run every task on the local GPU, and compare the results with the CPU's.

A process keeps to one device, so the CPU's part runs this module in a process of its own.
"""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from labelmend.api import labels as api
from labelmend.core.checks import Check
from labelmend.core.errors import LabelmendError
from labelmend.core.geometry import as_array, iou
from labelmend.models.precision import PRECISION, device_type, float_precision
from labelmend.steps.drawn_tasks import draw_tasks
from labelmend.steps.throughput import measure_embedding

TASKS = ("boxes", "classes", "masks")
FOLDS = 2
TIMED_IMAGES = {"boxes": 2000, "classes": 6000, "masks": 1500}
MIN_AGREEMENT = 0.95
CONFIDENT = 0.5
SAME_BOX_IOU = 0.8
TRY_FLOAT32 = f"set {PRECISION}=float32, and report this if the check still fails"


def check_device() -> list[Check]:
    """Return the checks of the card, and of each task's verbs, results and speed on it."""
    if device_type() != "cuda":
        return [_no_device()]
    checks = [Check("device", f"{torch.cuda.get_device_name()}, in {float_precision()}")]
    with TemporaryDirectory(prefix="labelmend-") as folder:
        wrong_images = draw_tasks(work := Path(folder))
        failures = [check for task in TASKS if (check := _run_verbs(work, task))]
        if failures:
            return checks + failures
        environment = {name: value for name, value in os.environ.items() if name != PRECISION}
        command = [sys.executable, "-m", __name__, folder]
        if subprocess.run(command, env=environment | {"CUDA_VISIBLE_DEVICES": ""}).returncode:
            raise LabelmendError("the run on the CPU failed, so there is nothing to compare with")
        for task in TASKS:
            checks += compare_results(task, work / "cuda", work / "cpu", wrong_images[task])
            speed = measure_embedding(work / task, TIMED_IMAGES[task], torch.cuda.utilization)
            observed = "{:,.0f} images a second, with the card {:.0f}% busy".format(*speed)
            checks.append(Check(f"{task}, embedding", observed))
    return checks


def _no_device() -> Check:
    if torch.cuda.is_available():
        return Check("device", "int8 runs on the CPU only", f"unset {PRECISION}")
    if torch.version.cuda is None:
        observed = f"PyTorch {torch.__version__} was built without CUDA"
        return Check("device", observed, "install its CUDA build, or use the CUDA image")
    return Check(
        "device",
        f"PyTorch finds no card that CUDA {torch.version.cuda} can use",
        "see that nvidia-smi shows a card and that CUDA version or a later one,"
        " and that CUDA_VISIBLE_DEVICES is not empty",
    )


def _run_verbs(work: Path, task: str) -> Check | None:
    """Run `mend`, which audits first, then `predict` and `select`. Return a check if one fails."""
    data, out, cache = work / task, work / "cuda" / task, work / "cache"
    try:
        api.mend(data, out / "ranked", folds=FOLDS, effort="quick", cache=cache)
        _predict(work, task, out)
        api.select(_pool(work, task), out / "selected", budget=4, effort="quick", cache=cache)
    except LabelmendError as error:
        return Check(task, str(error), TRY_FLOAT32)
    return None


def _pool(work: Path, task: str) -> Path:
    """Return a copy of a task's dataset, with some unlabelled images added."""
    pool = shutil.copytree(work / task, work / f"{task}-pool")
    (folder := pool / ("unlabelled" if task == "classes" else "images")).mkdir(exist_ok=True)
    for number, file in enumerate(sorted((work / task).glob("*/*.jpg"))[:12]):
        with Image.open(file) as image:
            image.transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(folder / f"new-{number}.jpg")
    return pool


def _predict(work: Path, task: str, out: Path) -> None:
    """Label a task's own images with the model that was trained on the GPU."""
    images = work / task if task == "classes" else work / task / "images"
    model = work / "cuda" / task / "ranked/model"
    api.predict(model, images, out / "predicted", cache=work / "cache")


def compare_results(task: str, on_gpu: Path, on_cpu: Path, wrong_images: set[str]) -> list[Check]:
    """Compare the rankings and the predictions in the task's subfolder of two folders."""
    gpu_count, cpu_count = (
        sum(row["image"] in wrong_images for row in _rows(ranking)[: len(wrong_images)])
        for ranking in (out / task / "ranked/ranking.csv" for out in (on_gpu, on_cpu))
    )
    measure, unit = {
        "boxes": (_same_boxes, "boxes"),
        "classes": (_same_labels, "labels"),
        "masks": (_same_pixels, "pixels"),
    }[task]
    agreement = measure(on_gpu / task / "predicted", on_cpu / task / "predicted")
    return [
        Check(
            f"{task}, audit",
            f"{gpu_count} of {len(wrong_images)} planted errors come first, and {cpu_count} on"
            " the CPU",
            TRY_FLOAT32 if gpu_count < cpu_count - 1 else "",  # Rounding can reorder a close pair.
        ),
        Check(
            f"{task}, predict",
            f"{agreement:.1%} of the {unit} are as on the CPU",
            TRY_FLOAT32 if agreement < MIN_AGREEMENT else "",
        ),
    ]


def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _same_labels(first: Path, second: Path) -> float:
    pairs = zip(_rows(first / "predictions.csv"), _rows(second / "predictions.csv"), strict=True)
    return float(np.mean([one["label"] == other["label"] for one, other in pairs]))


def _same_pixels(first: Path, second: Path) -> float:
    def share(name: Path) -> float:
        with Image.open(first / name) as one, Image.open(second / name) as other:
            return float(np.mean(np.asarray(one) == np.asarray(other)))

    return float(np.mean([share(mask.relative_to(first)) for mask in first.rglob("*.png")]))


def _same_boxes(first: Path, second: Path) -> float:
    """Return the share of either table's confident boxes that the other table has too."""
    tables = [_rows(out / "predictions.csv") for out in (first, second)]

    def corners(rows: list[dict[str, str]]) -> np.ndarray:
        return as_array([[row[edge] for edge in ("x1", "y1", "x2", "y2")] for row in rows])

    def is_among(box: dict[str, str], rows: list[dict[str, str]]) -> bool:
        alike = [
            row for row in rows if (row["image"], row["label"]) == (box["image"], box["label"])
        ]
        return bool(iou(corners([box]), corners(alike)).max(initial=0) > SAME_BOX_IOU)

    is_matched = [
        is_among(box, others)
        for rows, others in (tables, tables[::-1])
        for box in rows
        if float(box["confidence"]) > CONFIDENT
    ]
    return sum(is_matched) / max(1, len(is_matched))


def _run_on_cpu(work: Path) -> None:
    for task in TASKS:
        out = work / "cpu" / task
        api.audit(work / task, out / "ranked", folds=FOLDS, effort="quick", cache=work / "cache")
        _predict(work, task, out)


if __name__ == "__main__":
    _run_on_cpu(Path(sys.argv[1]))
