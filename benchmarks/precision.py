"""Print what reduced precision costs in quality and gains in speed, against float32.

Usage: precision.py DATA CACHE [CASE...]

DATA is as for run.py. Features are kept in CACHE. The case `speed` times the network alone.
"""

import os
import runpy
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from run import FIRST_SEED, labelmend

from labelmend.models.precision import FLOAT32

CASES = {
    "forklift": ("audit", 5, "average_precision"),
    "cifar-aggregate": ("audit", 1, "flagged_f1"),
    "clothing-noisy": ("audit", 3, "flagged_f1"),
    "busi-noisy": ("audit", 10, "flagged_f1"),
    "cifar-40": ("mend", 3, "test_label_accuracy"),
    "clothing-few": ("mend", 3, "test_label_accuracy"),
    "camvid-scribbles": ("mend", 1, "test_miou"),
}
"""Each with its verb, its number of seeds and its figure."""


def graded(cases: dict, name: str, seed: int, cache: str) -> float:
    verb, _, figure = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        case, out, predictions = (Path(folder) / part for part in ("case", "out", "found"))
        cases["make"](name, case, seed)
        labelmend(verb, case / "data", "--out", out, "--cache", cache)
        if verb == "audit":
            return cases["grade"](case, out)[figure]
        labelmend("predict", out / "model", case / "test", "--out", predictions, "--cache", cache)
        return cases["grade"](case, out, predictions)[figure]


def speed(images: Path) -> None:
    """The two take turns, so that both meet the same machine."""
    import torch
    from PIL import Image

    from labelmend.core.parallel import prefetch
    from labelmend.models.backbone import Backbone
    from labelmend.models.network import Network, frozen_network
    from labelmend.models.views import WHOLE, crop

    photos = [Image.open(path).convert("RGB") for path in sorted(images.rglob("*.jpg"))[:28]]
    networks = Network(Backbone()), frozen_network(Backbone(), "")
    for grid in (8, 12, 16, 30):
        crops = [torch.tensor(crop(photo, WHOLE, grid)) for photo in photos]
        crops *= max(1, 600 // grid**2)
        seconds = [[], []]
        for turn in range(4 if grid == 30 else 6):
            network, start = networks[turn % 2], time.perf_counter()
            size = network.batch_size(grid)
            batches = [crops[first : first + size] for first in range(0, len(crops), size)]
            list(prefetch(network.embed, batches, network.batches_at_once))
            seconds[turn % 2].append((time.perf_counter() - start) / len(crops))
        full, reduced = map(min, seconds)
        print(f"{14 * grid} px: {full * 1e3:.1f} ms, {reduced * 1e3:.1f} ms, {full / reduced:.2f}")


def main(data: str, cache: str, *names: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    sys.stdout.reconfigure(line_buffering=True)
    for name in names or [*CASES, "speed"]:
        if name == "speed":
            speed(Path(data) / "forklift")
            continue
        for label, setting in (("float32", "1"), ("reduced", "")):
            os.environ[FLOAT32] = setting
            figures = [graded(cases, name, FIRST_SEED + n, cache) for n in range(CASES[name][1])]
            print(f"{name} {CASES[name][2]}, {label}: {mean(figures):.3f} {figures}")


if __name__ == "__main__":
    main(*sys.argv[1:])
