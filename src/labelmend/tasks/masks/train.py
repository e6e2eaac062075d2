"""Train a segmentation head on stored tokens, and then with the backbone if that is asked for."""

from itertools import count

import numpy as np
import torch
from torch import Tensor

from labelmend.core.dataset import UNLABELLED, Sample, rarest_first
from labelmend.core.parallel import prefetch
from labelmend.data.images import room_for
from labelmend.models.augment import jitter_colours, random_window
from labelmend.models.batches import held_on_device
from labelmend.models.device import device, on_threads, to_device
from labelmend.models.features import FeatureStore
from labelmend.models.network import Network
from labelmend.models.projection import principal_projection
from labelmend.models.training import fit
from labelmend.models.tuning import LIGHTING, SMALLEST_WINDOW, Tuning
from labelmend.models.views import WHOLE, Views, crop
from labelmend.tasks.masks.config import REFERENCE_IMAGES, SegmenterConfig
from labelmend.tasks.masks.head import PROJECTED_WIDTH, Segmenter
from labelmend.tasks.masks.losses import PixelPool, segmentation_losses

MAX_IMAGES = 1200
"""This bounds the memory of training. Images with rare classes are the last to be left out."""
BATCH, LEARNING_RATE = 8, 0.008
WARM_UP = 0.2
"""The share of the steps that pass before the regulariser is turned on."""


def train(
    config: SegmenterConfig, samples: list[Sample], features: FeatureStore, seed: int, name: str
) -> bytes:
    """Return the weights of a model trained on the samples' labelled pixels.

    Raises:
        LabelmendError: A loss or a weight is not finite.
    """

    def has_labelled_pixel(sample: Sample) -> bool:
        if (
            sample.class_ids and sample.mask and sample.mask.edits
        ):  # Edits may unlabel every stroke.
            return bool(config.load_mask(sample, features).min() < UNLABELLED)
        return bool(sample.class_ids)

    samples = sorted(filter(has_labelled_pixel, samples), key=lambda sample: sample.digest)
    samples = rarest_first(samples, lambda sample: sample.class_ids)[:MAX_IMAGES]
    model = _train_on_stored_tokens(config, samples, features, seed, name)
    if config.tune_blocks:
        tuning = Tuning(features, config.tune_blocks, config.epochs, seed, name)
        _tune(model, config, samples, tuning)
    return model.to_bytes()


@on_threads(1)
def _train_on_stored_tokens(
    config: SegmenterConfig, samples: list[Sample], features: FeatureStore, seed: int, name: str
) -> Segmenter:
    generator = torch.Generator().manual_seed(seed)
    projection = principal_projection(samples, config.grid, features, PROJECTED_WIDTH)
    model = Segmenter(projection["weight"].shape[1], config.classes)
    model.project.load_state_dict(projection)
    model.initialise(generator)
    class_ids = torch.tensor([label for sample in samples for label in sample.class_ids])
    model.known[:] = torch.isin(torch.arange(config.classes), class_ids)
    model.to(device())

    def draw_pool(sample: Sample) -> PixelPool:
        rng = np.random.default_rng([seed, int(sample.digest, 16)])
        with room_for(sample):
            mask = config.load_mask(sample, features)
            return PixelPool.draw(features.image_loader.load(sample), mask, config.grid, rng)

    pools = PixelPool.join(list(prefetch(draw_pool, samples)))
    stored = features.load(Views(sample, config.grid) for sample in samples)
    tokens = held_on_device(stored, len(samples), lambda _, batch: model.project(batch[:, 1:]))
    steps = round(config.steps * max(0.5, len(samples) / REFERENCE_IMAGES) ** 0.5)
    step_numbers = count()

    def next_losses() -> dict[str, Tensor]:
        batch = to_device(torch.randperm(len(samples), generator=generator)[:BATCH])
        regularizer = config.regularizer if next(step_numbers) > WARM_UP * steps else "none"
        projected = tokens.index_select(0, batch).float()
        return segmentation_losses(model, projected, pools.of(batch), regularizer, generator)

    fit({model: LEARNING_RATE}, next_losses, steps, name)
    return model


def _tune(model: Segmenter, config: SegmenterConfig, samples: list[Sample], tuning: Tuning) -> None:
    """Train the head with the backbone's last blocks, on random crops under random lighting."""
    features, generator = tuning.features, torch.Generator().manual_seed(tuning.seed)

    def make_example(sample: Sample, _: int, rng: np.random.Generator) -> tuple[PixelPool, Tensor]:
        mask, image = config.load_mask(sample, features), features.image_loader.load(sample)
        x1, y1, x2, y2 = map(round, sample.in_pixels(random_window(SMALLEST_WINDOW, rng)))
        if (mask[y1:y2, x1:x2] != UNLABELLED).any():
            image, mask = image.crop((x1, y1, x2, y2)), mask[y1:y2, x1:x2]
        image = jitter_colours(image, LIGHTING, rng)
        pool = PixelPool.draw(image, mask, config.grid, rng)
        return pool, torch.tensor(crop(image, WHOLE, config.grid))

    def losses(network: Network, batch: list[tuple[PixelPool, Tensor]]) -> dict[str, Tensor]:
        pools, pixels = zip(*batch, strict=True)
        projected = model.project(network(to_device(torch.stack(pixels)))[:, 1:]).float()
        pool = PixelPool.join(pools)
        return segmentation_losses(model, projected, pool, config.regularizer, generator)

    tuning.run(model, samples, make_example, losses)
