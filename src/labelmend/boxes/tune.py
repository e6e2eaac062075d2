"""Go on training a detector together with the backbone's last blocks, on fresh augmented pixels."""

import math
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.boxes.detector import Detector, describe
from labelmend.boxes.geometry import as_array, as_xyxy, extent
from labelmend.boxes.losses import targets
from labelmend.boxes.plan import Level, Plan, Query, close
from labelmend.boxes.train import MOSAIC, augmented_losses
from labelmend.dataset import Sample
from labelmend.device import device
from labelmend.features.augment import relit, window
from labelmend.features.network import Network
from labelmend.features.store import Features
from labelmend.features.views import Views, crop
from labelmend.parallel import prefetch
from labelmend.training import fit

EPOCHS = 10
MIN_STEPS = 10
IMAGES_PER_BATCH = 4
CLOSE_VIEWS = 4
BACKBONE_RATE = 2e-5
HEAD_RATE = 1e-3
SMALLEST_WINDOW = 0.7
JITTER = 0.05


@dataclass(frozen=True)
class _Example:
    wide: Views
    near: Views
    queries: list[Query]
    pixels: dict[str, np.ndarray]


def tune(
    model: Detector,
    samples: list[Sample],
    plan: Plan,
    features: Features,
    *,
    blocks: int,
    epochs: int,
    seed: int,
    name: str,
) -> None:
    network = Network(features.backbone, features.endpoint)
    network.unfreeze(blocks)
    samples = sorted(samples, key=lambda sample: sample.digest)
    steps = max(MIN_STEPS, math.ceil((epochs or EPOCHS) * len(samples) / IMAGES_PER_BATCH))
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    order = rng.permutation(steps * IMAGES_PER_BATCH) % len(samples)

    def example(turn: int) -> _Example:
        level = plan.levels[turn // IMAGES_PER_BATCH % len(plan.levels)]
        own = np.random.default_rng([seed, turn])
        return _example(samples[order[turn % len(order)]], level, plan, features, own)

    examples = prefetch(example, count())  # a step may be repeated
    background = model.recognise.out_features - 1

    def look(batch: list[_Example], view: str, mosaic: float) -> tuple[Tensor, dict[str, Tensor]]:
        views: list[Views] = [getattr(example, view) for example in batch]
        pixels = torch.from_numpy(np.concatenate([example.pixels[view] for example in batch]))
        wanted = [targets(v.sample.boxes, window, v.grid) for v in views for window in v.windows]
        tokens, target = network(pixels.to(device())), torch.stack(wanted).to(device())
        reduced = model.reduce(tokens, views[0].grid)
        return tokens, augmented_losses(model.head, reduced, target, generator, mosaic)

    def losses() -> dict[str, Tensor]:
        batch = [next(examples) for _ in range(IMAGES_PER_BATCH)]
        (_, of_wide), (tokens, of_close) = look(batch, "wide", 0), look(batch, "near", MOSAIC)
        described = [
            describe(own, example.near, as_array([query.xyxy for query in example.queries]))
            for example, own in zip(batch, tokens.split(CLOSE_VIEWS), strict=True)
        ]
        unclear = {"misplaced": -1, "spurious": background}
        shows = [unclear.get(query.role, query.label) for e in batch for query in e.queries]
        logits, wanted = model.recognise(torch.cat(described)), torch.tensor(shows, device=device())
        wrong = F.cross_entropy(logits.float(), wanted, ignore_index=-1, reduction="none").mean()
        return {term: of_wide[term] + of_close[term] for term in of_wide} | {"recognise": wrong}

    model.recognise.requires_grad_(True)
    rates = {network: BACKBONE_RATE, model.head: HEAD_RATE, model.recognise: HEAD_RATE}
    fit(rates, losses, steps, name)
    model.recognise.requires_grad_(False)
    model.tuned = {n: p.detach() for n, p in network.named_parameters() if p.requires_grad}


def _example(
    sample: Sample, level: Level, plan: Plan, features: Features, rng: np.random.Generator
) -> _Example:
    """A part of the image, and close views of some labels and decoys, under other lighting."""
    image = features.pictures.load(sample)
    taught = sample.model_copy(update={"boxes": level.taught(sample)})
    wide = Views(taught, level.grid, (window(SMALLEST_WINDOW, rng),))
    options = plan.queries(sample, rng)
    if not options:  # a background image that drew no decoy
        options = [Query(role="spurious", label=0, xyxy=wide.windows[0])]
    queries = [options[i] for i in rng.integers(len(options), size=CLOSE_VIEWS)]
    xyxy = as_array([query.xyxy for query in queries])
    xyxy += rng.uniform(-JITTER, JITTER, xyxy.shape) * np.tile(extent(xyxy), 2)
    near = close(sample, map(as_xyxy, xyxy))
    image = relit(image, 0.2, rng)
    pixels = {
        name: np.stack([crop(image, part, views.grid) for part in views.windows])
        for name, views in (("wide", wide), ("near", near))
    }
    return _Example(wide, near, queries, pixels)
