"""Tokens in a folder or a bucket, named by the pixels and the network that made them."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from safetensors import SafetensorError
from safetensors.numpy import load, save

from labelmend.core.hashing import digest
from labelmend.core.parallel import TRANSFERS, prefetch, threaded
from labelmend.core.progress import track
from labelmend.data.images import Pictures
from labelmend.models.augment import strong
from labelmend.models.backbone import Backbone
from labelmend.models.views import Views, crop, squared
from labelmend.storage.base import Store
from labelmend.storage.folder import Folder

if TYPE_CHECKING:
    from torch import Tensor

    from labelmend.models.network import Network

Tokens = NDArray[np.float16]
HELD_BYTES = 100 << 20


@dataclass
class _Job:
    views: Views
    crops: list[NDArray[np.uint8]]
    done: list[Tokens] = field(default_factory=list)


_Batch = list[tuple[_Job, NDArray[np.uint8]]]


def _batches(jobs: Iterable[_Job], network: "Network") -> Iterator[_Batch]:
    """Each of one kind of crop, across images."""
    filling = defaultdict[tuple[int, bool], _Batch](list)
    for job in jobs:
        for pixels in job.crops:
            filling[kind := (job.views.grid, job.views.pooled)].append((job, pixels))
            if len(filling[kind]) == network.batch_size(job.views.grid):
                yield filling.pop(kind)
    yield from filling.values()


def _crops(image: Image, views: Views) -> list[NDArray[np.uint8]]:
    image = squared(image) if views.pooled else image
    if not views.distortion:
        return [crop(image, window, views.grid) for window in views.windows]
    rng = np.random.default_rng([int(views.sample.digest, 16), views.distortion])
    return [strong(image, views.grid, rng)]


def _entry(tokens: Tokens) -> bytes:
    return save({"tokens": tokens, "crc": np.array([zlib.crc32(tokens.tobytes())], np.uint32)})


@dataclass
class Features:
    store: Store
    pictures: Pictures
    backbone: Backbone = field(default_factory=Backbone)
    endpoint: str = ""
    tuned: "Network | None" = None
    embedded: int = 0
    """How many windows went through the backbone, as opposed to being found in the store."""
    _held: dict[str, Tokens] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def passing(cls, pictures: Pictures, backbone: Backbone, endpoint: str) -> Iterator[Self]:
        """For features that no later run is likely to use: they are gone afterwards."""
        with TemporaryDirectory(prefix="labelmend-") as folder:
            yield cls(Folder(folder), pictures, backbone, endpoint)

    def network(self) -> "Network":
        from labelmend.models.network import frozen

        return self.tuned or frozen(self.backbone, self.endpoint)

    @contextmanager
    def with_tuned(self, weights: "dict[str, Tensor]") -> Iterator[Self]:
        """Passing features of a backbone that has these weights in place of its own, if any."""
        from labelmend.models.network import Network

        if not weights:
            yield self
            return
        with self.passing(self.pictures, self.backbone, self.endpoint) as own:
            own.tuned = Network(self.backbone, self.endpoint)
            own.tuned.load_state_dict(own.tuned.state_dict() | weights)
            yield own
            self.embedded += own.embedded

    @cached_property
    def _folder(self) -> str:
        from labelmend.models.device import (
            frozen_precision,  # imports torch, which not every run needs
        )

        numbers = str(frozen_precision(self.backbone.name)).removeprefix("torch.")
        return f"features/{self.backbone.folder}/{numbers}"

    def context(self) -> str:
        """All that decides an image's features, but for the image and the view."""
        return f"{self._folder} {self.pictures.deep_white}"

    def _name(self, views: Views) -> str:
        sample = views.sample
        white = self.pictures.deep_white if sample.deep_peak else 255
        how = digest(repr((white, views.windows)).encode())[:16]
        how += f"-pooled-{views.distortion}" * views.pooled
        file = f"{sample.digest}-{views.grid}-{how}.safetensors"
        return f"{self._folder}/{file[:2]}/{file}"

    def ensure(self, wanted: Iterable[list[Views]], name: str = "", total: int = 0) -> None:
        """Embed and store whatever is not stored yet. Each inner list is of one image."""
        lacking = prefetch(lambda of_image: self._jobs(self._absent(of_image)), wanted)
        jobs = chain.from_iterable(track(lacking, name, total) if name else lacking)
        self.embedded += sum(prefetch(self._write, self._embed(jobs)))

    def complete(self, wanted: Iterable[list[Views]], name: str) -> None:
        """As `ensure`, where most is stored already: only the rest shows as progress."""
        if lacking := [own for own in prefetch(self._absent, wanted, TRANSFERS) if own]:
            self.ensure(lacking, name, len(lacking))

    def load(self, wanted: Iterable[Views], again: bool = False) -> Iterator[Tokens]:
        """[windows, 1 + grid * grid, width] for each. A lost or damaged entry is made again.

        What will be asked for `again` is held until then, up to HELD_BYTES.
        """
        for views, tokens in prefetch(lambda views: (views, self._read(views)), wanted, TRANSFERS):
            if tokens is None:
                [job] = self._embed(self._jobs([views]))
                self.embedded += self._write(job)
                tokens = np.stack(job.done)
            if again and (len(self._held) + 1) * tokens.nbytes < HELD_BYTES:
                self._held[self._name(views)] = tokens
            yield tokens

    def stacked(self, stacks: list[list[Views]], name: str) -> Iterator[Tokens]:
        """Many small entries of one kind. Each stack is kept as one file too, to read quicker."""
        files = list(map(self._stack_name, stacks))
        new = (own for own, file in zip(stacks, files, strict=True) if not self.store.exists(file))
        if lacking := [[views] for stack in new for views in stack]:
            self.ensure(lacking, name, len(lacking))
        for stack, file in zip(stacks, files, strict=True):
            if (tokens := self._stored(file)) is None:
                tokens = np.concatenate(list(self.load(stack)))
                self.store.write(file, _entry(tokens))
            yield tokens

    def _stack_name(self, stack: list[Views]) -> str:
        listed = [f"{self.context()} {self._name(stack[0])}", *(v.sample.digest for v in stack)]
        return f"{self._folder}/stacks/{digest(''.join(listed).encode())}.safetensors"

    def _absent(self, of_image: list[Views]) -> list[Views]:
        return [v for v in of_image if v.windows and not self.store.exists(self._name(v))]

    def _jobs(self, of_image: list[Views]) -> list[_Job]:
        if not of_image:
            return []
        image = self.pictures.load(of_image[0].sample)
        return [_Job(views, _crops(image, views)) for views in of_image]

    def _read(self, views: Views) -> Tokens | None:
        held = self._held.pop(file := self._name(views), None)
        return self._stored(file) if held is None else held

    def _stored(self, file: str) -> Tokens | None:
        try:
            entry = load(self.store.read(file))
            tokens: Tokens = entry["tokens"]
        except (FileNotFoundError, SafetensorError, KeyError):
            return None
        return None if "crc" in entry and entry["crc"] != zlib.crc32(tokens.data) else tokens

    def _write(self, job: _Job) -> int:
        self.store.write(self._name(job.views), _entry(np.stack(job.done)))
        return len(job.done)

    def _embed(self, jobs: Iterable[_Job]) -> Iterator[_Job]:
        """Yield each job once its crops are done. The next batches fill while the network runs."""
        if not (first := list(islice(jobs := iter(jobs), 1))):
            return
        network = self.network()

        def run(batch: _Batch) -> tuple[_Batch, Tokens]:
            return batch, network.embed([pixels for _, pixels in batch], batch[0][0].views.pooled)

        batches, at_once = _batches(chain(first, jobs), network), network.batches_at_once
        for batch, found in threaded(run, batches, at_once, ahead=2 * at_once):
            for (job, _), tokens in zip(batch, found, strict=True):
                job.done.append(tokens)
                if len(job.done) == len(job.crops):
                    yield job
