"""Train a classifier by any method, keep it as bytes, and run it again."""

import math
import threading
from collections import defaultdict
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from labelmend.core.dataset import Head, Sample, rarest_first
from labelmend.models.device import device, on_threads
from labelmend.models.features import Features
from labelmend.models.network import Network
from labelmend.models.vectors import STRONG_VIEWS, Vectors
from labelmend.storage.keys import cache_key
from labelmend.tasks.classes import auto, imbalance
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.classifier import Classifier, image_digests
from labelmend.tasks.classes.lessons import Live, Stored
from labelmend.tasks.classes.space import MIXED_WIDTH, REFERENCES, Space, principal_axes, project

MAX_IMAGES = 50_000
"""A model learns from at most this many labelled images, and as many others."""
STORED_BATCH, LIVE_BATCH = 128, 16
LEAST_STEPS, STORED_EPOCHS, LIVE_EPOCHS = 300, 4, 10
ADAPTED = (0.3, 1.0, 0.3, 0.3)
"""As `space.MIXED`, for adapters."""
ROWS_AT_ONCE = 4096
SHIFT = "log_class_weights"


def train(
    how: Classifier, samples: list[Sample], features: Features, seed: int, name: str
) -> bytes:
    samples = _affordable(samples)
    labels = np.array([[head.given(sample) for head in how.heads] for sample in samples])
    if how.imbalance == "undersample":
        labels = imbalance.undersampled(labels)
    given, shift = torch.from_numpy(labels), {}
    if how.imbalance in imbalance.POWERS:
        weights = imbalance.class_weights(labels, how.heads) ** imbalance.POWERS[how.imbalance]
        shift[SHIFT] = torch.from_numpy(weights).log().float()
    beliefs: list[Tensor] = []
    if how.method == "auto":
        space, basis, described = _Shared.describe(how, samples, features)
        taught = given
        for view in STRONG_VIEWS * (how.imbalance == "augment"):
            if rare := imbalance.lacking(labels, view):
                some = [samples[row] for row in rare]
                more = space.describe(
                    _vectors(Vectors(some, how.vectors.grid), some, features, view)
                )
                described = {name: torch.cat([own, more[name]]) for name, own in described.items()}
                taught = torch.cat([taught, given[rare]])
        with on_threads(1):
            tensors, beliefs = auto.fit(described, basis, taught, how.heads)
        if not how.tune_blocks:
            return _saved(auto.Regressions(space, tensors).state() | shift)
    nets = _adapters(how, samples, given.to(device()), beliefs, features, seed, name)
    members = {f"{n}.{k}": v for n, net in enumerate(nets) for k, v in net.state().items()}
    return _saved(members | shift)


def _saved(state: dict[str, Tensor]) -> bytes:
    return save({name: own.detach().cpu().contiguous() for name, own in state.items()})


def _affordable(samples: list[Sample]) -> list[Sample]:
    """In an order that names do not decide. Rare classes are the last to lose images."""
    ordered = sorted(samples, key=lambda sample: sample.digest)
    labelled = rarest_first([s for s in ordered if s.labels], lambda sample: sample.labels)
    return labelled[:MAX_IMAGES] + [sample for sample in ordered if not sample.labels][:MAX_IMAGES]


def _vectors(vectors: Vectors, samples: list[Sample], features: Features, view: int = 0) -> Tensor:
    return torch.from_numpy(vectors.of(samples, features, view)).float()


class _Shared:
    """The space that was fitted last. It needs no labels, so the folds of a process share it."""

    lock: ClassVar = threading.Lock()
    key: ClassVar = ""
    fitted: ClassVar[tuple[Space, Tensor, auto.Described, dict[str, int]]]

    @classmethod
    def describe(
        cls, how: Classifier, samples: list[Sample], features: Features
    ) -> tuple[Space, Tensor, auto.Described]:
        references = image_digests(how.pool)[:REFERENCES]
        key = cache_key("space", [features.context(), how.vectors, references])
        with cls.lock:
            if cls.key != key:
                by_digest = {sample.digest: sample for sample in how.pool}
                pool = [by_digest[digest] for digest in references]
                space, described = Space.fit(_vectors(how.vectors, pool, features))
                rows = {digest: row for row, digest in enumerate(references)}
                cls.fitted, cls.key = (space, space.kernel_basis(), described, rows), key
            space, basis, described, rows = cls.fitted
        if all(sample.digest in rows for sample in samples):
            chosen = torch.tensor([rows[sample.digest] for sample in samples])
            return space, basis, {name: own[chosen] for name, own in described.items()}
        described = {n: own.new_empty(len(samples), own.shape[1]) for n, own in described.items()}
        vectors = torch.from_numpy(how.vectors.of(samples, features))
        for some in torch.arange(len(samples)).split(ROWS_AT_ONCE):
            for name, own in space.describe(vectors[some].float()).items():
                described[name][some] = own
        return space, basis, described


def _adapters(
    how: Classifier,
    samples: list[Sample],
    given: Tensor,
    beliefs: list[Tensor],
    features: Features,
    seed: int,
    name: str,
) -> list[Adapter]:
    """A backbone is tuned only once the adapters on it have learned from stored views."""
    from labelmend.tasks.classes.methods import METHODS, Distillation  # imports scikit-learn

    kind, generator = METHODS.get(how.method, Distillation), torch.Generator().manual_seed(seed)
    sizes = torch.tensor([len(head.classes) for head in how.heads])
    exists = (torch.arange(int(sizes.max())) < sizes[:, None]).to(device())

    def taught(lessons: Stored | Live, steps: int, stage: str) -> list[Adapter]:
        method = kind(nets, lessons, how.without)
        if isinstance(method, Distillation):
            method.targets = pad_sequence([own.T for own in beliefs]).permute(2, 1, 0).to(device())
        return method.train(max(steps, kind.stages), stage)

    def steps_of(epochs: int, batch: int) -> int:
        return math.ceil(epochs * len(samples) / batch)

    with on_threads(1):
        views = [_vectors(how.vectors, samples, features, view) for view in how.views()]
        mixed = views[0][torch.randperm(len(samples), generator=generator)]
        mean, axes = mixed.mean(0), principal_axes(mixed, ADAPTED, MIXED_WIDTH, 0)
        # Adam scales each coordinate alone, so along principal axes it would blow up the faintest.
        axes = axes @ torch.linalg.qr(torch.randn(MIXED_WIDTH, MIXED_WIDTH, generator=generator)).Q
        # Strong views are smaller, which shifts them all one way.
        views = [project(own, own.mean(0), axes).to(device()) for own in views]
        nets = [
            Adapter(mean, axes, exists, generator).to(device()) for _ in range(kind.nets_needed)
        ]
        if len(views) == 1:  # auto stores no strong views
            views *= 1 + len(STRONG_VIEWS)
        stored = Stored(given, exists, generator, STORED_BATCH, views)
        asked = 0 if how.tune_blocks else steps_of(how.epochs, STORED_BATCH)
        steps = asked or max(LEAST_STEPS, steps_of(STORED_EPOCHS, STORED_BATCH))
        result = taught(stored, steps, name)
    if not how.tune_blocks:
        return result
    for net in nets:
        net.backbone = Network(features.backbone, features.endpoint)
        net.backbone.unfreeze(how.tune_blocks)
    live = Live(given, exists, generator, LIVE_BATCH, samples, features.pictures, how.vectors.grid)
    return taught(live, steps_of(how.epochs or LIVE_EPOCHS, LIVE_BATCH), f"{name}, backbone")


@torch.no_grad()
def log_probabilities(
    model: bytes, heads: list[Head], vectors: Vectors, samples: list[Sample], features: Features
) -> NDArray[np.float32]:
    """[images, classes of all heads]"""
    sizes = [len(head.classes) for head in heads]
    if not samples:
        return np.zeros((0, sum(sizes)), np.float32)
    shift = (state := load(model)).pop(SHIFT, 0)
    logits = _logits(state, vectors, samples, features) + shift
    return torch.cat([own.log_softmax(1) for own in logits.split(sizes, 1)], 1).numpy()


def _logits(
    state: dict[str, Tensor], vectors: Vectors, samples: list[Sample], features: Features
) -> Tensor:
    if "offsets" in state:
        regressions = auto.Regressions.from_state(state)
        parts = torch.from_numpy(vectors.of(samples, features)).split(ROWS_AT_ONCE)
        return torch.cat([regressions.logits(part.float()) for part in parts])
    members = defaultdict[str, dict[str, Tensor]](dict)
    for name, tensor in state.items():
        members[name.partition(".")[0]][name.partition(".")[2]] = tensor
    answers = [_of_adapter(own, vectors, samples, features) for _, own in sorted(members.items())]
    return torch.stack(answers).logsumexp(0)


def _of_adapter(
    state: dict[str, Tensor], vectors: Vectors, samples: list[Sample], features: Features
) -> Tensor:
    net = Adapter.from_state(state)
    tuned = {k.removeprefix("backbone."): v for k, v in state.items() if "backbone." in k}
    with features.with_tuned(tuned) as own:
        described = _vectors(Vectors(samples, vectors.grid) if tuned else vectors, samples, own)
    return net.classify(project(described, net.mean, net.axes)).logits.log_softmax(-1)[
        :, net.exists
    ]
