"""Store the backbone's tokens, named by the image, the view and all that computed them.

A file lies at `features/BACKBONE/DEVICE-PRECISION-CODE/XX/IMAGE-GRID-VIEW.safetensors`.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Xyxy
from labelmend.core.hashing import digest
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.core.progress import logger, track
from labelmend.data.images import ImageLoader
from labelmend.data.large_images import DECODED_PIXELS
from labelmend.models.backbone import Backbone
from labelmend.models.embedding import Embedder, Job, decoding_groups, embed_jobs, pixel_count
from labelmend.models.precision import numerics_key
from labelmend.models.views import Views
from labelmend.storage import entries
from labelmend.storage.base import Store
from labelmend.storage.folder import Folder
from labelmend.storage.keys import source_digest

if TYPE_CHECKING:
    from torch import Tensor

    from labelmend.models.network import Network

Tokens = NDArray[np.float16]
HELD_BYTES = 100 << 20
PREPROCESSING_MODULES = (
    "data/images.py",
    "data/large_images.py",
    "models/augment.py",
    "models/cutting.py",
    "models/device.py",
    "models/embedding.py",
    "models/features.py",
    "models/network.py",
    "models/quantized.py",
    "models/views.py",
)
"""The code between an image file and its tokens. Features outlast a change to any other code."""
PREPROCESSING_LIBRARIES = ("numpy", "onnx", "onnxruntime", "pillow", "timm", "torch", "torchvision")


@cache
def preprocessing_digest() -> str:
    """Return a digest of the code and the libraries that turn an image file into tokens."""
    return source_digest(PREPROCESSING_MODULES, PREPROCESSING_LIBRARIES)[:12]


def view_digest(windows: tuple[Xyxy, ...], white: int) -> str:
    """Return the part of a file's name that stands for its windows and the value of white."""
    return digest(np.array([white, *chain.from_iterable(windows)], "<f8").tobytes())[:16]


@dataclass
class FeatureStore:
    """The tokens of a dataset's images. Those that are not stored are computed when asked for."""

    store: Store
    image_loader: ImageLoader
    backbone: Backbone = field(default_factory=Backbone)
    endpoint: str = ""
    tuned: Network | None = None
    shards: int = 1
    shard_numerics: dict[int, str] = field(default_factory=dict)
    """The `numerics_key` of the task that embedded each shard of this run.

    On a cluster, a later task may have other hardware. It reads what those tasks stored, and stores
    what it has to compute itself under its own key.
    """
    embedded: int = field(default=0, init=False)
    """How many windows went through the backbone, as opposed to being found in the store."""
    others: dict[str, FeatureStore] = field(default_factory=dict, init=False)
    """The stores of the second opinions' outputs, by their folders."""
    _held: dict[str, Tokens] = field(default_factory=dict, init=False)
    _has_warned: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.numerics = numerics_key(self.backbone.name)
        self.backbone_folder = f"features/{self.backbone.folder}"

    @classmethod
    @contextmanager
    def temporary(
        cls, image_loader: ImageLoader, backbone: Backbone, endpoint: str
    ) -> Iterator[Self]:
        """Keep features in a temporary folder, for when no later run is likely to use them."""
        with TemporaryDirectory(prefix="labelmend-") as folder:
            yield cls(Folder(folder), image_loader, backbone, endpoint)

    def network(self) -> Network:
        """Return the backbone, and load it if this process has not yet done so."""
        from labelmend.models.network import frozen_network

        return self.tuned or frozen_network(self.backbone, self.endpoint)

    def embedder(self) -> Embedder:
        """Return the network that computes the tokens which are not stored."""
        return self.network()

    @contextmanager
    def with_tuned(self, weights: dict[str, Tensor]) -> Iterator[Self]:
        """Yield temporary features of the backbone with these weights, or these if it has none."""
        from labelmend.models.network import tuned_network

        if not weights:
            yield self
            return
        with self.temporary(self.image_loader, self.backbone, self.endpoint) as features:
            features.tuned = tuned_network(self.backbone, self.endpoint, weights)
            yield features
            self.embedded += features.embedded

    def key_parts(self) -> list[object]:
        """Return all that decides features, apart from the image and the view, for cache keys."""
        parts: list[object] = [self._folder(self.numerics), self.image_loader.deep_white]
        others = {shard: key for shard, key in self.shard_numerics.items() if key != self.numerics}
        if others:
            parts += [self.shards, sorted(others.items())]
        if self.tuned:  # Each tuned backbone has a temporary store of its own.
            parts.append(self.store.address)
        return parts

    def ensure(self, wanted: Iterable[list[Views]], name: str = "", total: int = 0) -> None:
        """Embed and store the views that are not stored yet.

        Args:
            wanted: For each image, its views. An image is decoded once for all of them.
            name: What the progress is called. Without a name, none is shown.
            total: The number of images, for the progress.
        """
        missing = prefetch(self._missing, wanted, TRANSFERS)
        self._embed_missing(filter(None, track(missing, name, total) if name else missing))

    def fill_gaps(self, wanted: Iterable[list[Views]], name: str) -> None:
        """Do as `ensure` does, but show progress only for the images that lack features."""
        if missing := [views for views in prefetch(self._missing, wanted, TRANSFERS) if views]:
            self._embed_missing(track(missing, name, len(missing)))

    def _embed_missing(self, missing: Iterable[list[Views]]) -> None:
        jobs = chain.from_iterable(prefetch(self._jobs, decoding_groups(missing)))
        self.embedded += sum(prefetch(self._write, embed_jobs(jobs, self.embedder)))

    def load(self, wanted: Iterable[Views], keep: bool = False) -> Iterator[Tokens]:
        """Yield [windows, 1 + grid * grid, width] for each. A lost or damaged entry is made again.

        With `keep`, up to HELD_BYTES of tokens stay in memory until they are next loaded.
        """
        for views, tokens in prefetch(lambda views: (views, self._read(views)), wanted, TRANSFERS):
            if tokens is None:
                [job] = embed_jobs(self._jobs([[views]]), self.embedder)
                self.embedded += self._write(job)
                tokens = np.stack(job.outputs)
            if keep and (len(self._held) + 1) * tokens.nbytes < HELD_BYTES:
                self._held[self._file_name(views)] = tokens
            yield tokens

    def load_stacks(self, stacks: list[list[Views]], name: str) -> Iterator[Tokens]:
        """Yield the tokens of each stack of small views as one array.

        A stack is also stored as one file, which is quicker to read than thousands.
        """
        paths = [self._stack_path(stack) for stack in stacks]
        missing = [
            [views]
            for stack, path in zip(stacks, paths, strict=True)
            if not (path and self.store.exists(path))
            for views in stack
        ]
        if missing:
            self.ensure(missing, name, len(missing))
        for stack, path in zip(stacks, paths, strict=True):
            if not path or (tokens := self._read_file(path)) is None:
                tokens = np.concatenate(list(self.load(stack)))
                # With other hardware, this task may have computed some of the views itself.
                if path and self._embedding_numerics(stack[0]) == self.numerics:
                    entries.write_arrays(self.store, path, {"tokens": tokens})
            yield tokens

    def _folder(self, numerics: str) -> str:
        return f"{self.backbone_folder}/{numerics}-{preprocessing_digest()}"

    def _embedding_numerics(self, views: Views) -> str:
        return self.shard_numerics.get(views.sample.shard(self.shards), self.numerics)

    def _file_name(self, views: Views) -> str:
        sample = views.sample
        white = self.image_loader.deep_white if sample.deep_peak else 255
        view = view_digest(views.windows, white)
        if views.pooled:
            view += f"-pooled-{views.augmentation}"
        elif views.augmentation:
            view += f"-{views.augmentation}"
        return f"{sample.digest[:2]}/{sample.digest}-{views.grid}-{view}.safetensors"

    def _paths(self, views: Views) -> list[str]:
        """Return where the view's tokens may lie, in the order in which to look."""
        file_name = self._file_name(views)
        keys = dict.fromkeys([self._embedding_numerics(views), self.numerics])
        return [f"{self._folder(numerics)}/{file_name}" for numerics in keys]

    def _stack_path(self, stack: list[Views]) -> str | None:
        """Return the file of a stack, or None if its images were embedded on different hardware.

        All views of a stack have the same grid, windows and augmentation.
        """
        numerics, *others = {self._embedding_numerics(views) for views in stack}
        if others:
            return None
        images = [views.sample.digest for views in stack]
        key = json.dumps([self._file_name(stack[0]), self.image_loader.deep_white, images])
        return f"{self._folder(numerics)}/stacks/{digest(key.encode())}.safetensors"

    def _missing(self, image_views: list[Views]) -> list[Views]:
        wanted = (views for views in image_views if views.windows)
        return [views for views in wanted if not any(map(self.store.exists, self._paths(views)))]

    def _jobs(self, wanted: list[list[Views]]) -> list[Job]:
        """Decode some images together, and return a job for each of their views."""
        from labelmend.models.cutting import cut_views

        for image_views in wanted:
            self._warn_of_other_hardware(image_views[0])
        all_views = chain.from_iterable(wanted)
        with DECODED_PIXELS.reserve(sum(map(pixel_count, wanted))):
            pairs = zip(all_views, cut_views(wanted, self.image_loader), strict=True)
            return [Job(views, crops) for views, crops in pairs]

    def _warn_of_other_hardware(self, views: Views) -> None:
        if (numerics := self._embedding_numerics(views)) != self.numerics and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The images were embedded in %s, but this task runs in %s. It reads the stored"
                " features, and computes those that are missing in %s.",
                *(numerics, self.numerics, self.numerics),
            )

    def _read(self, views: Views) -> Tokens | None:
        if (tokens := self._held.pop(self._file_name(views), None)) is not None:
            return tokens
        stored = map(self._read_file, self._paths(views))
        return next((tokens for tokens in stored if tokens is not None), None)

    def _read_file(self, path: str) -> Tokens | None:
        return (entries.read_arrays(self.store, path) or {}).get("tokens")

    def _write(self, job: Job) -> int:
        path = f"{self._folder(self.numerics)}/{self._file_name(job.views)}"
        entries.write_arrays(self.store, path, {"tokens": np.stack(job.outputs)})
        return len(job.outputs)
