"""Train a classifier by any method, and return it in the form that `inference` runs."""

import math
import threading
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from labelmend.core.dataset import Sample, rarest_first
from labelmend.models.device import device, on_threads
from labelmend.models.features import FeatureStore
from labelmend.models.opinions import name_embeddings
from labelmend.models.tuning import tunable_backbone
from labelmend.models.vectors import STRONG_VIEWS, Vectors
from labelmend.storage.keys import cache_key
from labelmend.tasks.classes import auto, imbalance
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.inference import CLASS_WEIGHTS, ROWS_AT_ONCE
from labelmend.tasks.classes.methods import METHODS, Distillation, Method
from labelmend.tasks.classes.space import (
    MAX_REFERENCES,
    MIXED_WIDTH,
    Representations,
    Space,
    principal_axes,
    project,
)
from labelmend.tasks.classes.spec import ClassifierSpec, image_digests
from labelmend.tasks.classes.training_data import LiveViews, StoredViews, TrainingData

MAX_IMAGES = 50_000
"""A model learns from at most this many labelled images, and as many unlabelled ones."""
STORED_BATCH, LIVE_BATCH = 128, 16
STORED_EPOCHS, LIVE_EPOCHS = 4, 10
MIN_STORED_STEPS = 300
ADAPTER_PART_WEIGHTS = (0.3, 1.0, 0.3, 0.3)
"""The `part_weights` of `principal_axes`, for an adapter's input."""


def train(
    spec: ClassifierSpec, samples: list[Sample], features: FeatureStore, seed: int, name: str
) -> bytes:
    """Return a model trained on these samples. `name` is shown beside the progress."""
    samples = _limited(samples)
    labels = np.array([[head.given(sample) for head in spec.heads] for sample in samples])
    if spec.imbalance == "undersample":
        labels = imbalance.undersampled(labels)

    state: dict[str, Tensor] = {}
    posteriors: list[Tensor] = []
    if spec.method == "auto":
        regressions, posteriors = _fit_regressions(spec, samples, labels, features)
        state = regressions.state()
    if spec.method != "auto" or spec.tune_blocks:
        nets = _train_adapters(spec, samples, labels, posteriors, features, seed, name)
        state = {
            f"{number}.{key}": tensor
            for number, net in enumerate(nets)
            for key, tensor in net.state().items()
        }
    if power := imbalance.WEIGHT_POWERS.get(spec.imbalance):
        weights = imbalance.class_weights(labels, spec.heads) ** power
        state[CLASS_WEIGHTS] = torch.from_numpy(weights).log().float()
    return save({key: tensor.detach().cpu().contiguous() for key, tensor in state.items()})


def _limited(samples: list[Sample]) -> list[Sample]:
    """Return the samples within MAX_IMAGES, in an order that does not depend on their names.

    Rare classes are the last to lose images.
    """
    ordered = sorted(samples, key=lambda sample: sample.digest)
    labelled = rarest_first([s for s in ordered if s.labels], lambda sample: sample.labels)
    unlabelled = [sample for sample in ordered if not sample.labels]
    return labelled[:MAX_IMAGES] + unlabelled[:MAX_IMAGES]


def _load_vectors(
    vectors: Vectors, samples: list[Sample], features: FeatureStore, view: int = 0
) -> Tensor:
    return torch.from_numpy(vectors.load(samples, features, view)).float()


def _fit_regressions(
    spec: ClassifierSpec, samples: list[Sample], labels: imbalance.Labels, features: FeatureStore
) -> tuple[auto.Regressions, list[Tensor]]:
    """Return the model of `--method auto`, and each head's posterior for every sample."""
    pool = _PoolSpace.of(spec, features)
    representations, given = pool.represent(samples, spec.vectors, features), labels
    if spec.imbalance == "augment":
        for copies, view in enumerate(STRONG_VIEWS, 1):
            if rows := imbalance.rows_to_augment(labels, copies):
                rare = [samples[row] for row in rows]
                vectors = _load_vectors(replace(spec.vectors, samples=rare), rare, features, view)
                for key, added in pool.space.represent(vectors).items():
                    representations[key] = torch.cat([representations[key], added])
                given = np.concatenate([given, labels[rows]])
    with on_threads(1):
        tensors, posteriors = auto.fit(
            representations, pool.kernel_basis, torch.from_numpy(given), spec.heads
        )
    return auto.Regressions(pool.space, tensors), posteriors


class _PoolSpace:
    """The `Space` of a run's images. It needs no labels, so the folds of a process share it."""

    lock: ClassVar = threading.Lock()
    latest: ClassVar[_PoolSpace | None] = None

    def __init__(self, key: str, digests: list[str], vectors: Tensor, names: Tensor | None) -> None:
        self.key, self.row_of = key, {digest: row for row, digest in enumerate(digests)}
        self.space, self.representations = Space.fit(vectors, names)
        self.kernel_basis = self.space.kernel_basis()

    @classmethod
    def of(cls, spec: ClassifierSpec, features: FeatureStore) -> _PoolSpace:
        """Return the space of the spec's pool, fitting it unless it is the latest one."""
        digests = image_digests(spec.pool)[:MAX_REFERENCES]
        key = cache_key("space", [features.key_parts(), spec.vectors, digests])
        with cls.lock:
            if cls.latest is None or cls.latest.key != key:
                by_digest = {sample.digest: sample for sample in spec.pool}
                references = [by_digest[digest] for digest in digests]
                vectors, names = _load_vectors(spec.vectors, references, features), None
                if opinion := spec.vectors.opinion:
                    names = torch.from_numpy(name_embeddings(opinion, features)).float()
                cls.latest = cls(key, digests, vectors, names)
            return cls.latest

    def represent(
        self, samples: list[Sample], vectors: Vectors, features: FeatureStore
    ) -> Representations:
        """Return the samples' representations, without computing them if all are references."""
        if all(sample.digest in self.row_of for sample in samples):
            rows = torch.tensor([self.row_of[sample.digest] for sample in samples])
            return {key: tensor[rows] for key, tensor in self.representations.items()}
        representations = {
            key: tensor.new_empty(len(samples), tensor.shape[1])
            for key, tensor in self.representations.items()
        }
        inputs = torch.from_numpy(vectors.load(samples, features))
        for rows in torch.arange(len(samples)).split(ROWS_AT_ONCE):
            for key, tensor in self.space.represent(inputs[rows].float()).items():
                representations[key][rows] = tensor
        return representations


def _train_adapters(
    spec: ClassifierSpec,
    samples: list[Sample],
    labels: imbalance.Labels,
    posteriors: list[Tensor],
    features: FeatureStore,
    seed: int,
    name: str,
) -> list[Adapter]:
    """Train adapters on stored views and then, with `tune_blocks`, together with the backbone.

    For `--method auto` they learn its `posteriors`. Other methods have none.
    """
    method_class: type[Method] = Distillation if spec.method == "auto" else METHODS[spec.method]
    given, generator = torch.from_numpy(labels).to(device()), torch.Generator().manual_seed(seed)
    head_sizes = torch.tensor([len(head.classes) for head in spec.heads])
    class_exists = (torch.arange(int(head_sizes.max())) < head_sizes[:, None]).to(device())

    def train_on(data: TrainingData, epochs: int, min_steps: int, title: str) -> list[Adapter]:
        if spec.method == "auto":
            targets = pad_sequence([posterior.T for posterior in posteriors]).permute(2, 1, 0)
            method: Method = Distillation(nets, data, targets.to(device()))
        else:
            method = method_class(nets, data)
        steps = math.ceil(epochs * len(samples) / data.batch_size)
        return method.train(max(steps, min_steps, method.stages), title)

    with on_threads(1):
        mean, axes, views = _projected_views(spec, samples, features, generator)
        nets = [
            Adapter(mean, axes, class_exists, generator).to(device())
            for _ in range(method_class.net_count)
        ]
        stored = StoredViews(given, class_exists, generator, STORED_BATCH, views)
        if spec.epochs and not spec.tune_blocks:
            return train_on(stored, spec.epochs, 0, name)
        trained = train_on(stored, STORED_EPOCHS, MIN_STORED_STEPS, name)
    if not spec.tune_blocks:
        return trained
    for net in nets:
        net.backbone = tunable_backbone(features, spec.tune_blocks)
    live = LiveViews(
        given,
        class_exists,
        generator,
        LIVE_BATCH,
        samples,
        features.image_loader,
        spec.vectors.grid,
    )
    return train_on(live, spec.epochs or LIVE_EPOCHS, 0, f"{name}, backbone")


def _projected_views(
    spec: ClassifierSpec, samples: list[Sample], features: FeatureStore, generator: torch.Generator
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Return an adapter's mean and axes, and the plain and strong views projected on the axes."""
    views = [_load_vectors(spec.vectors, samples, features, view) for view in spec.views()]
    shuffled = views[0][torch.randperm(len(samples), generator=generator)]
    axes = principal_axes(shuffled, ADAPTER_PART_WEIGHTS, MIXED_WIDTH, 0)
    # Adam scales each coordinate separately, so along principal axes it would amplify the weakest.
    # A random rotation spreads the variance over all coordinates.
    axes = axes @ torch.linalg.qr(torch.randn(MIXED_WIDTH, MIXED_WIDTH, generator=generator)).Q
    # Each view is centred on its own mean, since the strong views' lower resolution shifts them.
    projected = [project(view, view.mean(0), axes).to(device()) for view in views]
    if spec.method == "auto":  # It stores no strong views, so the plain one stands in for them.
        projected *= 1 + len(STRONG_VIEWS)
    return shuffled.mean(0), axes, projected
