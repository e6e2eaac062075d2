"""The state that every step of a run works with, and its cached training and predicting."""

import uuid
from collections.abc import Callable
from functools import cached_property

from pydantic import BaseModel, Field

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.core.settings import Settings
from labelmend.data.containers import Stores
from labelmend.data.images import ImageLoader
from labelmend.models.backbone import Backbone
from labelmend.models.features import FeatureStore
from labelmend.review.apply import Review
from labelmend.review.decisions import Decision
from labelmend.storage import entries
from labelmend.storage.base import Store
from labelmend.storage.keys import cache_key
from labelmend.storage.pruning import RECEIPTS
from labelmend.tasks.protocol import Learner
from labelmend.tasks.registry import task_for

LARGE_DATASET = 1000
"""On more images a fold may take a gigabyte, so more cores must not mean more folds at once."""


class Manifest(BaseModel):
    """All that `ingest` has read and decided. Every later step begins from it."""

    settings: Settings
    dataset: Dataset
    backbone: Backbone
    decisions: list[Decision] = []
    start_model_digest: str = ""
    """The digest of the model that `--start-from` names."""
    inputs_digest: str = ""
    """The digest of any other file that training reads, such as the weights of `--detector`."""
    run_id: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def models_at_once(self) -> int:
        """How many models train at once. A light one takes a core, and any other the machine."""
        if not self.settings.trains_heads_only:
            return 1
        return 2 if len(self.dataset.samples) > LARGE_DATASET else 4


class Run:
    """The dataset, the task and the stores of a run, with training and predicting cached.

    A store is opened only when it is used, since some tasks on a cluster have no S3 Secret.
    """

    def __init__(
        self,
        manifest: Manifest,
        stores: Stores | None = None,
        shard_numerics: dict[int, str] | None = None,
    ) -> None:
        self.manifest, self.stores = manifest, stores or Stores()
        self.shard_numerics = {} if shard_numerics is None else shard_numerics
        """The device and precision that embedded each shard. The step's files pass it on."""
        self.settings, self.dataset, self.id = manifest.settings, manifest.dataset, manifest.run_id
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
    def features(self) -> FeatureStore:
        cache = self.stores.open(self.settings.cache, self.settings.endpoint)
        image_loader = ImageLoader(self.data, self.dataset.deep_white)
        return FeatureStore(
            cache,
            image_loader,
            self.manifest.backbone,
            self.settings.endpoint,
            shards=self.settings.shards,
            shard_numerics=self.shard_numerics,
        )

    @cached_property
    def review(self) -> Review:
        return Review(self.manifest.decisions, self.dataset)

    @property
    def models_at_once(self) -> int:
        return self.manifest.models_at_once

    @property
    def embedded(self) -> int:
        """How many views went through a network, as opposed to being found in the cache."""
        if "features" not in vars(self):
            return 0
        return sum(store.embedded for store in (self.features, *self.features.others.values()))

    def embed(self, samples: list[Sample]) -> None:
        """Store the features of one shard's images.

        A receipt in the cache saves a rerun from looking for each file. If files are lost later,
        the step that needs them makes them again.
        """

        def embed() -> bytes:
            self.task.cv_learner.embed(samples, self.features)
            return b""

        self._cached(self._key(RECEIPTS, self.task.cv_learner, *samples), embed, "embed")
        for shard in {sample.shard(self.settings.shards) for sample in samples}:
            self.shard_numerics[shard] = self.features.numerics

    def train(self, learner: Learner, samples: list[Sample], seed: int, name: str) -> bytes:
        """Return a model trained on the samples that are neither held out nor damaged."""
        samples = _training_samples(samples)

        def train() -> bytes:
            model = learner.train(samples, self.features, seed, name)
            self._require_same_inputs()
            if model:
                self.trained += 1
            return model

        return self._cached(self._key("models", learner, seed, *samples), train, name)

    def train_fold(self, samples: list[Sample], fold: int) -> bytes:
        """Return a fold's model.

        With `keep_models`, that is the last model that trained on exactly these images, whatever
        their names and labels were then. It has therefore seen none of the fold's own images.
        """
        if not self.dataset.has_labels:  # There is nothing to cross-validate.
            return b""
        learner, seed = self.task.cv_learner, self.settings.fold_seed(fold)
        images = sorted(sample.digest for sample in _training_samples(samples))
        latest_key = self._key("models", "latest", learner, seed, images)
        latest = entries.read_bytes(self.features.store, latest_key)
        if self.settings.keep_models and latest:
            return latest
        if (model := self.train(learner, samples, seed, f"train fold {fold + 1}")) != latest:
            entries.write_bytes(self.features.store, latest_key, model)
        return model

    def predict(self, model: bytes, samples: list[Sample], name: str) -> bytes:
        """Return the task's predictions. They may depend only on the model and these samples."""

        def predict() -> bytes:
            return self.task.predict(model, samples, self.features, name)

        if not model:  # These predictions come from a file or a second opinion, and are stored.
            return predict()
        key = self._key("predictions", self.task.cv_learner, digest(model), *samples)
        return self._cached(key, predict, name)

    def _key(self, kind: str, *parts: object) -> str:
        """Return a cache key. The threshold and the score apply later, so they are left out."""
        inputs = [self.manifest.start_model_digest, self.manifest.inputs_digest]
        return cache_key(kind, [self.features.key_parts(), inputs, self.dataset.classes, *parts])

    def _require_same_inputs(self) -> None:
        """Raise if training may have read other files than those that its cache key stands for."""
        if self.manifest.inputs_digest and self.task.check_inputs() != self.manifest.inputs_digest:
            raise LabelmendError("the starting weights changed during the run; start it again")

    def _cached(self, key: str, make: Callable[[], bytes], name: str) -> bytes:
        try:
            return entries.read_or_make(self.features.store, key, make)
        except (RuntimeError, MemoryError, ArithmeticError) as error:  # torch's and NumPy's
            raise LabelmendError(f"{name} failed: {error!r}") from error


def _training_samples(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if not sample.damaged and not sample.held_out]
