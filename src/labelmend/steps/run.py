"""What each step of an audit or a mend works with, and the results that runs share."""

import os
import uuid
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, Field

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.core.settings import FLOAT32, Settings
from labelmend.data.containers import Stores
from labelmend.data.images import Pictures
from labelmend.models.backbone import Backbone
from labelmend.models.features import Features
from labelmend.report.summary import PACKAGES
from labelmend.review.decisions import Decision, Review
from labelmend.storage import entries
from labelmend.storage.base import Store
from labelmend.tasks.protocol import Learner
from labelmend.tasks.registry import task_for

LARGE = 1000
"""On more images a fold may take a gigabyte, so more cores must not mean more folds at once."""


class Manifest(BaseModel):
    settings: Settings
    dataset: Dataset
    backbone: Backbone
    decisions: list[Decision] = []
    inputs: str = ""
    """A digest of the other files that the options name."""
    run: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def models_at_once(self) -> int:
        """A light model takes one core, and any other the whole machine."""
        return (2 if len(self.dataset.samples) > LARGE else 4) if self.settings.light else 1


class Run:
    """A store is opened only when it is used, since some tasks on a cluster have no S3 Secret."""

    def __init__(self, manifest: Manifest, stores: Stores | None = None) -> None:
        self.manifest, self.stores = manifest, stores or Stores()
        self.settings, self.dataset, self.name = manifest.settings, manifest.dataset, manifest.run
        self.task = task_for(self.dataset, self.settings)
        self.trained = 0
        """How many models were trained, as opposed to being found in the cache."""

    @cached_property
    def data(self) -> Store:
        settings = self.settings
        return self.stores.open_data(settings.data, settings.endpoint, settings.images)

    @cached_property
    def out(self) -> Store:
        return self.stores.open(self.settings.out, self.settings.endpoint)

    @cached_property
    def features(self) -> Features:
        cache = self.stores.open(self.settings.cache, self.settings.endpoint)
        pictures = Pictures(self.data, self.dataset.deep_white)
        return Features(cache, pictures, self.manifest.backbone, self.settings.endpoint)

    @cached_property
    def review(self) -> Review:
        return Review(self.manifest.decisions, self.dataset)

    @property
    def models_at_once(self) -> int:
        return self.manifest.models_at_once

    @property
    def embedded(self) -> int:
        return self.features.embedded if "features" in vars(self) else 0

    def embed(self, samples: list[Sample]) -> None:
        """A note that it was done spares a rerun even the import of torch.

        Should entries be lost later, whichever step needs them makes them again.
        """

        def embed() -> bytes:
            self.task.judge.embed(samples, self.features)
            return b""

        self._reused(self._name("embedded", repr(self.task.judge), _whole(samples)), embed, "embed")

    def train(self, learner: Learner, samples: list[Sample], seed: int, name: str) -> bytes:
        """On those of the samples that may be trained on."""
        samples = [s for s in samples if not s.damaged and not s.held_out]

        def train() -> bytes:
            model = learner.train(samples, self.features, seed, name)
            self.trained += bool(model)
            return model

        return self._reused(
            self._name("models", f"{learner!r} {seed}", _whole(samples)), train, name
        )

    def train_fold(self, samples: list[Sample], fold: int) -> bytes:
        """With `keep_models`, the last model of these very images serves, whatever their labels."""
        judge, seed = self.task.judge, self.settings.seed_of(fold)
        images = (f"{s.digest} {s.held_out}" for s in samples)
        last = self._name("models", f"last {judge!r} {seed} {self.dataset.classes}", images)
        kept = entries.stored(self.features.store, last)
        if self.settings.keep_models and kept:
            return kept
        if (model := self.train(judge, samples, seed, f"train fold {fold + 1}")) != kept:
            entries.keep(self.features.store, last, model)
        return model

    def predict(self, model: bytes, samples: list[Sample], name: str) -> bytes:
        def predict() -> bytes:
            return self.task.predict(model, samples, self.features, name)

        if not model:  # the user's own predictions, which are quicker read again
            return predict()
        how = f"{self.task.judge!r} {digest(model)}"
        return self._reused(self._name("predictions", how, _whole(samples)), predict, name)

    def _name(self, kind: str, how: str, images: Iterable[str]) -> str:
        """Of all that decides a result, which a threshold or the score does not."""
        context = self.manifest.backbone.folder, self.manifest.inputs, self.dataset.deep_white
        name = sha256(repr((code_digest(), context, os.environ.get(FLOAT32, ""), how)).encode())
        for image in images:
            name.update(image.encode())
        return f"{kind}/{name.hexdigest()}"

    def _reused(self, entry: str, make: Callable[[], bytes], name: str) -> bytes:
        try:
            return entries.reused(self.features.store, entry, make)
        except (RuntimeError, MemoryError, ArithmeticError) as error:  # as torch and NumPy raise
            raise LabelmendError(f"{name} failed: {error!r}") from error


def _whole(samples: list[Sample]) -> Iterable[str]:
    return (sample.model_dump_json() for sample in samples)


@cache
def code_digest() -> str:
    """Changes with labelmend's source and with the libraries that it computes by."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    own = (path for path in sources if path.parent.name not in ("components", "pipelines"))
    return digest(b"".join(map(Path.read_bytes, own))) + "".join(map(version, PACKAGES))
