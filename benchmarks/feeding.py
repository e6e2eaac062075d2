"""Print how many images a second could be fed to a network that takes no time.

Usage: feeding.py DATA

That is reading, decoding, resizing and storing the features, in a folder and in MinIO.
"""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from run import FIRST_SEED, HERE

from labelmend.core.settings import Settings
from labelmend.data.images import ImageLoader
from labelmend.data.ingest.reading import read_dataset
from labelmend.models.features import FeatureStore
from labelmend.models.network import TOKENS_PER_BATCH
from labelmend.models.views import PATCH
from labelmend.storage.stores import open_store
from labelmend.tasks.registry import task_for

sys.path.append(str(HERE.parent / "tests"))
import servers
from support import upload

WIDTH = 768


class Instant:
    batches_at_once = 1

    def batch_size(self, grid: int) -> int:
        return TOKENS_PER_BATCH["cuda"] // grid**2

    def embed(self, crops: list[torch.Tensor], pooled: bool) -> np.ndarray:
        tokens = 2 if pooled else 1 + (len(crops[0]) // PATCH) ** 2
        return np.zeros((len(torch.stack(crops)), tokens, WIDTH), np.float16)


def feed(name: str, place: str) -> None:
    data, cache = open_store(f"{place}/case/data"), open_store(f"{place}/cache")
    settings, start = Settings(data=data.address, out=""), time.perf_counter()
    dataset = read_dataset(data, settings)
    count, read = len(dataset.samples), time.perf_counter()
    features = FeatureStore(cache, ImageLoader(data, 255), tuned=Instant())
    task_for(dataset, settings).cv_learner.embed(dataset.samples, features)
    fed, size = count / (time.perf_counter() - read), sum(cache.sizes().values()) / count
    print(
        f"{name} in {type(data).__name__}: ingested {count / (read - start):.0f} and fed {fed:.0f}"
        f" a second; {size / 1e3:.0f} kB of features each"
    )


def main(data: str) -> None:
    for name in ("cifar-aggregate", "forklift", "camvid-scribbles"):
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
            runpy.run_path(f"{data}/../cases.py")["make"](name, Path(folder) / "case", FIRST_SEED)
            feed(name, folder)
            with servers.minio(Path(folder)) as server:
                upload(f"{folder}/case/data", f"{(bucket := server.new_bucket(patch))}/case/data")
                feed(name, bucket)


if __name__ == "__main__":
    main(*sys.argv[1:])
