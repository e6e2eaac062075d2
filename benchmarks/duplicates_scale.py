"""Print how the time to find duplicates and to make folds grows with the number of images.

Usage: duplicates_scale.py

The images are drawn. Times are processor seconds.
"""

import base64
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import labelmend
from labelmend.core.dataset import Dataset, Sample
from labelmend.core.settings import Settings
from labelmend.data.folds import assign_folds
from labelmend.data.groups import mark_duplicates

CROPS = 500
CLASSES = 100


def picture(rng: np.random.Generator, box: tuple[float, ...] | None = None) -> Image.Image:
    """Return a smooth random picture, whose coarse shapes outweigh its finer ones as in a photo."""
    layers = (Image.fromarray(rng.integers(0, 256, (n, n), np.uint8)) for n in (3, 8))
    coarse, fine = (layer.resize((64, 64), Image.Resampling.BICUBIC) for layer in layers)
    return Image.blend(coarse, fine, 0.4).resize((32, 32), Image.Resampling.BILINEAR, box)


def sample_of(number: int, image: Image.Image) -> Sample:
    fingerprint = base64.b64encode(image.reduce(2).tobytes()).decode()
    return Sample(
        **{"image": f"{number}.jpg", "digest": f"{number:x}", "width": 32, "height": 32},
        **{"fingerprint": fingerprint, "preview": image.tobytes()},
        **{"label_file": "labels.csv", "labels": [number % CLASSES]},
    )


def time_folds(count: int) -> float:
    """Time the search and the folds together, on distinct pictures and a few cropped copies."""
    images = [picture(np.random.default_rng(seed)) for seed in range(count - CROPS)]
    for seed, (x, y) in enumerate(np.random.default_rng(0).uniform(0, 6.4, (CROPS, 2))):
        images.append(picture(np.random.default_rng(seed), (x, y, x + 57.6, y + 57.6)))
    samples = [sample_of(number, image) for number, image in enumerate(images)]
    del images
    dataset = Dataset(task="classes", format="csv", classes=[""] * CLASSES, samples=samples)
    started = time.process_time()
    mark_duplicates(dataset)
    searched = time.process_time()
    groups = assign_folds(dataset, Settings(data="", out="")).group
    seconds = time.process_time() - started
    found = np.equal(groups[:CROPS], groups[-CROPS:]).mean()
    print(
        f"folds of {count} images: {seconds:.1f} s, of which the search {searched - started:.1f} s;"
        f" {found:.3f} of the crops found, {len(set(groups))} groups"
    )
    return seconds


def time_check(count: int) -> float:
    """Time `check` on the frames of a fixed camera, with sensor noise and a small moving object."""
    rng = np.random.default_rng(0)
    scene = np.asarray(picture(rng).resize((64, 64), Image.Resampling.BICUBIC))
    with tempfile.TemporaryDirectory() as work:
        for number in range(count):
            frame = scene + rng.normal(0, 2, scene.shape)
            x, y = rng.integers(0, 62, 2)
            frame[y : y + 2, x : x + 2] += 20
            path = Path(work, "data", "ab"[number % 2], f"{number}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(path, quality=90)
        started = time.process_time()
        summary = labelmend.check(f"{work}/data", f"{work}/out")
        seconds = time.process_time() - started
    print(f"check of {count} frames: {seconds:.1f} s, {summary.duplicate_groups} groups")
    return seconds


if __name__ == "__main__":
    time_check(100)  # The first call imports the steps.
    for measure, count in ((time_check, 40_000), (time_folds, 120_000)):
        small, large = measure(count // 10), measure(count)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{large / small:.1f} times the time, and {peak:.1f} GB at the peak", flush=True)
