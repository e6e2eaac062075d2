"""Measure how many images a second are embedded, and how busy that keeps the GPU."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from labelmend.core.hashing import digest
from labelmend.core.settings import Settings
from labelmend.data.images import ImageLoader
from labelmend.models.backbone import Backbone
from labelmend.models.features import FeatureStore
from labelmend.steps.drawn_tasks import read_drawn
from labelmend.storage.folder import Folder
from labelmend.tasks.registry import task_for

SECONDS_BETWEEN_READINGS = 0.1


class Throughput(NamedTuple):
    images_per_second: float
    busy_percent: float


def measure_embedding(data: Path, images: int, utilization: Callable[[], float]) -> Throughput:
    """Time the step `embed` on copies of a dataset's images, from their files to stored features.

    Args:
        data: The dataset.
        images: How many copies to embed.
        utilization: Returns the percentage of the last moment in which the device was at work.
    """
    dataset = read_drawn(data)
    with TemporaryDirectory(prefix="labelmend-") as folder:
        store, copies = Folder(folder), []
        for number, sample in enumerate(islice(cycle(dataset.samples), images)):
            # Features are stored by content. Decoders ignore what follows the end of a JPEG.
            content = (data / sample.image).read_bytes() + str(number).encode()
            store.write(name := f"{number}.jpg", content)
            copies.append(sample.model_copy(update={"image": name, "digest": digest(content)}))
        dataset = dataset.model_copy(update={"samples": copies})
        learner = task_for(dataset, Settings(data=folder, out="")).cv_learner
        features = FeatureStore(store, ImageLoader(store, dataset.deep_white), Backbone())
        features.network()
        with _readings(utilization) as readings:
            start = time.perf_counter()
            learner.embed(copies, features)
            seconds = time.perf_counter() - start
    return Throughput(images / seconds, fmean(readings))


@contextmanager
def _readings(read: Callable[[], float]) -> Iterator[list[float]]:
    """Yield a list that gains a reading at even intervals, and one more when the block ends."""
    readings, ended = list[float](), threading.Event()

    def keep_reading() -> None:
        while not ended.wait(SECONDS_BETWEEN_READINGS):
            readings.append(read())

    (thread := threading.Thread(target=keep_reading)).start()
    try:
        yield readings
    finally:
        ended.set()
        thread.join()
    readings.append(read())
