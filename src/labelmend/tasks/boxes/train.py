"""Train a detector on the frozen backbone's stored features."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from labelmend.core.dataset import Sample, rarest_first
from labelmend.core.geometry import as_array
from labelmend.models.batches import held_on_device
from labelmend.models.device import device, on_threads, to_device
from labelmend.models.features import FeatureStore
from labelmend.models.projection import principal_projection
from labelmend.models.training import drop_channels, fit
from labelmend.models.views import WHOLE, Views
from labelmend.tasks.boxes.detector import Detector, pool_box_tokens
from labelmend.tasks.boxes.head import PROJECTED_WIDTH, Head
from labelmend.tasks.boxes.losses import detection_losses, make_mosaics, token_targets
from labelmend.tasks.boxes.plan import CLOSE_GRID, Level, Plan, Query, close

MAX_TOKENS = 1_500_000
"""A fold trains on at most this many tokens, which bounds its memory on any dataset."""
STEPS = 240
"""The training steps for up to REFERENCE_LABELS labels. They grow with the root of that number."""
REFERENCE_LABELS = 200
LEARNING_RATE = 0.008
DROPOUT = 0.25
MOSAIC_PROBABILITY = 0.9
WIDE_TOKENS_PER_BATCH = 1536
CLOSE_VIEWS_PER_BATCH = 24
UNSEEN_LOGIT = -20.0


@dataclass(frozen=True)
class _Examples:
    """The projected tokens and the targets of some views of one size, on the device."""

    tokens: Tensor
    targets: Tensor

    def losses(
        self, head: Head, batch: Tensor, generator: torch.Generator, mosaic_probability: float = 0
    ) -> dict[str, Tensor]:
        """Return the losses of the views whose indices are in `batch`."""
        batch = to_device(batch)
        tokens, targets = self.tokens.index_select(0, batch), self.targets.index_select(0, batch)
        return augmented_losses(head, tokens.float(), targets, generator, mosaic_probability)


def augmented_losses(
    head: Head,
    tokens: Tensor,
    targets: Tensor,
    generator: torch.Generator,
    mosaic_probability: float,
) -> dict[str, Tensor]:
    """Return the detection losses under channel dropout, random mirroring and random mosaics."""
    tokens = drop_channels(tokens, DROPOUT, generator)
    probabilities = torch.tensor([mosaic_probability, 0.5])
    as_mosaics, mirror = (torch.rand(2, generator=generator) < probabilities).tolist()
    if as_mosaics:
        tokens, targets = make_mosaics(tokens, targets)
    return detection_losses(head(tokens, mirror), targets)


@on_threads(1)
def train(
    samples: list[Sample], classes: int, plan: Plan, features: FeatureStore, seed: int, name: str
) -> Detector:
    """Return a detector trained on the wide and close views that `plan` gives each sample.

    Raises:
        LabelmendError: A loss or a weight is not finite.
    """
    generator = torch.Generator().manual_seed(seed)
    samples = _within_token_budget(samples, plan, generator)
    projection = principal_projection(samples, plan.grid, features, PROJECTED_WIDTH)
    model = Detector(projection["weight"].shape[1], classes)
    model.project.load_state_dict(projection)

    wide_examples = {
        level: _load_wide_views(model, samples, level, features) for level in plan.levels
    }
    close_examples, queries, box_vectors = _load_close_views(model, samples, plan, features)

    # Any other decoy shows part of an object, so it is neither that class nor background.
    is_clear = [query.role in ("label", "spurious") for query in queries]
    class_ids = np.array([query.label if query.role == "label" else classes for query in queries])
    _fit_box_classifier(model, box_vectors[is_clear], class_ids[is_clear])

    # Decoys fill half of each batch, or the head would learn that the object is always centred.
    is_label = torch.tensor([query.role == "label" for query in queries])
    weights = 1 / torch.where(is_label, is_label.sum(), (~is_label).sum())
    steps = round(STEPS * max(1, int(is_label.sum()) / REFERENCE_LABELS) ** 0.5)

    def next_losses() -> dict[str, Tensor]:
        batch = torch.multinomial(
            weights, CLOSE_VIEWS_PER_BATCH, replacement=True, generator=generator
        )
        losses = close_examples.losses(model.head, batch, generator, MOSAIC_PROBABILITY)
        for level, examples in wide_examples.items():
            batch_size = max(1, round(WIDE_TOKENS_PER_BATCH / level.grid**2))
            batch = torch.randint(len(samples), (batch_size,), generator=generator)
            for term, loss in examples.losses(model.head, batch, generator).items():
                losses[term] = losses[term] + loss
        return losses

    model.head.cpu().initialise(generator)
    fit({model.head.to(device()): LEARNING_RATE}, next_losses, steps, name)
    return model


def _load_wide_views(
    model: Detector, samples: list[Sample], level: Level, features: FeatureStore
) -> _Examples:
    """Return the view of each whole image at one level."""
    stored = features.load(Views(sample, level.grid) for sample in samples)
    tokens = held_on_device(
        stored, len(samples), lambda _, batch: model.project_tokens(batch, level.grid)
    )
    targets = [token_targets(level.class_ids(sample), WHOLE, level.grid) for sample in samples]
    return _Examples(tokens, to_device(torch.stack(targets)))


def _load_close_views(
    model: Detector, samples: list[Sample], plan: Plan, features: FeatureStore
) -> tuple[_Examples, list[Query], Tensor]:
    """Return the close view of every label and decoy, its query, and its pooled tokens."""
    queried = [(sample, queries) for sample in samples if (queries := plan.queries(sample))]
    close_views = [close(sample, (query.xyxy for query in queries)) for sample, queries in queried]
    all_queries = [query for _, queries in queried for query in queries]
    windows = [window for views in close_views for window in views.windows]
    xyxy, vectors = as_array([query.xyxy for query in all_queries]), []

    def project_and_pool(rows: slice, batch: Tensor) -> Tensor:
        vectors.append(pool_box_tokens(batch, windows[rows], xyxy[rows]))
        return model.project_tokens(batch, CLOSE_GRID)

    tokens = held_on_device(features.load(close_views), len(windows), project_and_pool)
    targets = [
        token_targets(views.sample.boxes, window, CLOSE_GRID)
        for views in close_views
        for window in views.windows
    ]
    return _Examples(tokens, to_device(torch.stack(targets))), all_queries, torch.cat(vectors).cpu()


def _within_token_budget(
    samples: list[Sample], plan: Plan, generator: torch.Generator
) -> list[Sample]:
    """Return a random choice of samples with about MAX_TOKENS at most, rare classes first."""
    samples = sorted(samples, key=lambda sample: sample.digest)
    samples = [samples[index] for index in torch.randperm(len(samples), generator=generator)]
    samples = rarest_first(samples, lambda sample: {box.label for box in sample.objects} or {-1})
    wide_tokens = sum(level.grid**2 for level in plan.levels)
    close_views = np.array([len(sample.objects) + 3 * plan.decoys_per_image for sample in samples])
    total_tokens = np.cumsum(wide_tokens + close_views * CLOSE_GRID**2)
    return samples[: np.searchsorted(total_tokens, MAX_TOKENS) + 1]


def _fit_box_classifier(model: Detector, vectors: Tensor, class_ids: NDArray[np.integer]) -> None:
    """Fit the close-view classifier. A class that training never saw gets no probability."""
    weight = torch.zeros(model.recognise.weight.shape)
    bias = torch.full(model.recognise.bias.shape, UNSEEN_LOGIT)
    seen = np.unique(class_ids)
    bias[seen] = 0
    if len(seen) > 1:
        regression = LogisticRegression(alpha=1 / 30, max_iter=300, tol=1e-3)
        fitted = regression.fit(vectors.numpy(), class_ids)
        rows = seen[-len(fitted.coef_) :]  # Of two classes, only the second has coefficients.
        weight[rows] = torch.from_numpy(fitted.coef_).float()
        bias[rows] = torch.from_numpy(fitted.intercept_).float()
    model.recognise.load_state_dict({"weight": weight, "bias": bias})
