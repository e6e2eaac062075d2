"""Tokens in a folder or a bucket, named by the pixels and the network that made them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from labelmend.features import backbone
from labelmend.features.views import Views
from labelmend.images import Pictures
from labelmend.parallel import prefetch
from labelmend.progress import track
from labelmend.storage import Store

Tokens = NDArray[np.float16]


@dataclass
class _Job:
    views: Views
    crops: list[NDArray[np.uint8]]
    done: list[Tokens] = field(default_factory=list)


class Features:
    def __init__(self, store: Store, pictures: Pictures) -> None:
        self.store, self.pictures = store, pictures
        self.embedded = 0
        """How many windows went through the backbone, as opposed to being found in the store."""

    def _name(self, views: Views) -> str:
        sample = views.sample
        white = self.pictures.deep_white if sample.deep_peak else 255
        how = hashlib.sha256(repr((white, views.windows)).encode()).hexdigest()[:16]
        file = f"{sample.digest}-{views.grid}-{how}.safetensors"
        return f"features/{backbone.identity()}/{file[:2]}/{file}"

    def ensure(self, wanted: Iterable[list[Views]], name: str, total: int) -> None:
        """Embed and store whatever is not stored yet. Each inner list is of one image."""
        jobs = chain.from_iterable(track(prefetch(self._lacking, wanted), name, total))
        self.embedded += sum(prefetch(self._write, _embed(jobs)))

    def load(self, wanted: Iterable[Views]) -> Iterator[Tokens]:
        """[windows, 1 + grid * grid, width] for each. A lost or damaged entry is made again."""
        for views, tokens in prefetch(lambda views: (views, self._read(views)), wanted):
            if tokens is None:
                [job] = _embed(self._jobs([views]))
                self.embedded += self._write(job)
                tokens = np.stack(job.done)
            yield tokens

    def _lacking(self, of_image: list[Views]) -> list[_Job]:
        return self._jobs(
            [v for v in of_image if v.windows and not self.store.exists(self._name(v))]
        )

    def _jobs(self, of_image: list[Views]) -> list[_Job]:
        if not of_image:
            return []
        image = self.pictures.load(of_image[0].sample)
        return [_Job(v, [backbone.crop(image, w, v.grid) for w in v.windows]) for v in of_image]

    def _read(self, views: Views) -> Tokens | None:
        try:
            return load(self.store.read(self._name(views)))["tokens"]
        except (FileNotFoundError, SafetensorError):
            return None

    def _write(self, job: _Job) -> int:
        self.store.write(self._name(job.views), save({"tokens": np.stack(job.done)}))
        return len(job.done)


def _embed(jobs: Iterable[_Job]) -> Iterator[_Job]:
    """Fill batches of one size across images, and yield each job once all its crops are done."""
    queues: dict[int, list[tuple[_Job, NDArray[np.uint8]]]] = defaultdict(list)

    def flush(grid: int) -> Iterator[_Job]:
        batch = queues.pop(grid)
        for (job, _), tokens in zip(batch, backbone.embed([c for _, c in batch]), strict=True):
            job.done.append(tokens)
            if len(job.done) == len(job.crops):
                yield job

    for job in jobs:
        grid = job.views.grid
        for crop in job.crops:
            queues[grid].append((job, crop))
            if len(queues[grid]) == backbone.batch_size(grid):
                yield from flush(grid)
    for grid in list(queues):
        yield from flush(grid)
