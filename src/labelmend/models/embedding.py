"""Group the crops of many images into full batches, and run a frozen network on them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from labelmend.core.parallel import threaded
from labelmend.models.precision import device_type
from labelmend.models.views import Views

if TYPE_CHECKING:
    from torch import Tensor

IMAGES_PER_DECODING = {"cpu": 1, "cuda": 16}
PIXELS_PER_DECODING = 25_000_000


class Embedder(Protocol):
    """A frozen network, as the store uses it."""

    batches_at_once: int

    def batch_size(self, grid: int) -> int:
        """Return how many views of this grid `embed` takes at once."""

    def embed(self, crops: list[Tensor], pooled: bool = False) -> NDArray[np.float16]:
        """Return the tokens of each crop, which is [side, side, 3] bytes on the device."""


@dataclass
class Job:
    """The crops of some views, and the outputs for those that have been embedded so far."""

    views: Views
    crops: list[Tensor]
    outputs: list[NDArray[np.float16]] = field(default_factory=list)


type _Batch = list[tuple[Job, Tensor]]


def pixel_count(image_views: list[Views]) -> int:
    """Return the size of the image that these are views of."""
    return image_views[0].sample.width * image_views[0].sample.height


def decoding_groups(wanted: Iterable[list[Views]]) -> Iterator[list[list[Views]]]:
    """Group the images that are decoded together. A GPU decodes several for the price of one."""
    group, pixels = list[list[Views]](), 0
    for image_views in wanted:
        group.append(image_views)
        pixels += pixel_count(image_views)
        if len(group) == IMAGES_PER_DECODING[device_type()] or pixels > PIXELS_PER_DECODING:
            yield group
            group, pixels = [], 0
    if group:
        yield group


def embed_jobs(jobs: Iterable[Job], load_network: Callable[[], Embedder]) -> Iterator[Job]:
    """Yield each job once its crops are done. The next batches fill while the network runs.

    The network is loaded only if there is a job.
    """
    if not (first := list(islice(jobs := iter(jobs), 1))):
        return
    network = load_network()

    def run(batch: _Batch) -> tuple[_Batch, NDArray[np.float16]]:
        return batch, network.embed([pixels for _, pixels in batch], batch[0][0].views.pooled)

    batches, at_once = _batches(chain(first, jobs), network), network.batches_at_once
    for batch, outputs in threaded(run, batches, at_once, ahead=2 * at_once):
        for (job, _), output in zip(batch, outputs, strict=True):
            job.outputs.append(output)
            if len(job.outputs) == len(job.crops):
                yield job


def _batches(jobs: Iterable[Job], network: Embedder) -> Iterator[_Batch]:
    """Group the crops of many images into batches that each hold one kind of crop."""
    filling = defaultdict[tuple[int, bool], _Batch](list)
    for job in jobs:
        for pixels in job.crops:
            filling[kind := (job.views.grid, job.views.pooled)].append((job, pixels))
            if len(filling[kind]) == network.batch_size(job.views.grid):
                yield filling.pop(kind)
    yield from filling.values()
