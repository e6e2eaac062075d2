"""The examples and losses with which a detector fine-tunes the backbone's last blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Sample
from labelmend.core.geometry import as_array, as_xyxy, extent
from labelmend.models.augment import jitter_colours, random_window
from labelmend.models.device import to_device
from labelmend.models.features import FeatureStore
from labelmend.models.network import Network
from labelmend.models.tuning import LIGHTING, SMALLEST_WINDOW, Tuning
from labelmend.models.views import Views, crop
from labelmend.tasks.boxes.detector import Detector, pool_box_tokens
from labelmend.tasks.boxes.losses import token_targets
from labelmend.tasks.boxes.plan import Level, Plan, Query, close
from labelmend.tasks.boxes.train import MOSAIC_PROBABILITY, augmented_losses

CLOSE_VIEWS_PER_IMAGE = 4
JITTER = 0.05
"""Each edge of a close view's box moves by up to this share of the box's size."""
NO_CLASS = -1


@dataclass(frozen=True)
class _Crops:
    """Some views of one image, with their pixels."""

    views: Views
    pixels: NDArray[np.uint8]

    @classmethod
    def cut(cls, image: Image.Image, views: Views) -> Self:
        return cls(views, np.stack([crop(image, part, views.grid) for part in views.windows]))


@dataclass(frozen=True)
class _Example:
    wide: _Crops
    close: _Crops
    queries: list[Query]
    """The label or decoy that each close view is of."""


def tune(model: Detector, samples: list[Sample], plan: Plan, tuning: Tuning) -> None:
    """Continue to train a detector in place, together with the backbone's last blocks."""
    generator = torch.Generator().manual_seed(tuning.seed)

    def make_example(sample: Sample, batch_number: int, rng: np.random.Generator) -> _Example:
        level = plan.levels[batch_number % len(plan.levels)]
        return _make_example(sample, level, plan, tuning.features, rng)

    def head_losses(
        network: Network, batch: list[_Crops], mosaic_probability: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the backbone's tokens for the crops, and the dense head's losses on them."""
        grid = batch[0].views.grid
        pixels = torch.from_numpy(np.concatenate([crops.pixels for crops in batch]))
        targets = torch.stack(
            [
                token_targets(crops.views.sample.boxes, part, grid)
                for crops in batch
                for part in crops.views.windows
            ]
        )
        tokens, targets = network(to_device(pixels)), to_device(targets)
        projected = model.project_tokens(tokens, grid)
        losses = augmented_losses(model.head, projected, targets, generator, mosaic_probability)
        return tokens, losses

    def losses(network: Network, batch: list[_Example]) -> dict[str, Tensor]:
        _, wide_losses = head_losses(network, [example.wide for example in batch], 0)
        close_crops = [example.close for example in batch]
        tokens, close_losses = head_losses(network, close_crops, MOSAIC_PROBABILITY)
        sums = {term: wide_losses[term] + close_losses[term] for term in wide_losses}
        return sums | {"classifier": _classifier_loss(model, batch, tokens)}

    model.recognise.requires_grad_(True)
    tuning.run(model, sorted(samples, key=lambda sample: sample.digest), make_example, losses)


def _classifier_loss(model: Detector, batch: list[_Example], close_tokens: Tensor) -> Tensor:
    """Return the close-view classifier's cross entropy. Decoys on an object count as zero."""
    windows = [window for example in batch for window in example.close.views.windows]
    queries = [query for example in batch for query in example.queries]
    vectors = pool_box_tokens(close_tokens, windows, as_array([query.xyxy for query in queries]))
    background = model.recognise.out_features - 1
    decoy_classes = {"misplaced": NO_CLASS, "loose": NO_CLASS, "spurious": background}
    class_ids = [decoy_classes.get(query.role, query.label) for query in queries]
    logits = model.recognise(vectors).float()
    targets = to_device(torch.tensor(class_ids))
    return F.cross_entropy(logits, targets, ignore_index=NO_CLASS, reduction="none").mean()


def _make_example(
    sample: Sample, level: Level, plan: Plan, features: FeatureStore, rng: np.random.Generator
) -> _Example:
    """Return a random crop, and close views of some labels and decoys, under random lighting."""
    image = features.image_loader.load(sample)
    at_level = sample.model_copy(update={"boxes": level.class_ids(sample)})
    wide_views = Views(at_level, level.grid, (random_window(SMALLEST_WINDOW, rng),))
    candidates = plan.queries(sample, rng)
    if not candidates:  # This is a background image for which no decoy was drawn.
        candidates = [Query(role="spurious", label=0, xyxy=wide_views.windows[0])]
    queries = [candidates[i] for i in rng.integers(len(candidates), size=CLOSE_VIEWS_PER_IMAGE)]
    xyxy = as_array([query.xyxy for query in queries])
    xyxy += rng.uniform(-JITTER, JITTER, xyxy.shape) * np.tile(extent(xyxy), 2)
    close_views = close(sample, map(as_xyxy, xyxy))
    image = jitter_colours(image, LIGHTING, rng)
    return _Example(_Crops.cut(image, wide_views), _Crops.cut(image, close_views), queries)
