"""Go on training a detector together with the backbone's last blocks, on fresh augmented pixels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Sample
from labelmend.core.geometry import as_array, as_xyxy, extent
from labelmend.models.augment import jitter_colours, random_window
from labelmend.models.device import device
from labelmend.models.features import Features
from labelmend.models.network import Network
from labelmend.models.tuning import LIGHTING, SMALLEST_WINDOW, Tuning
from labelmend.models.views import Views, crop
from labelmend.tasks.boxes.detector import Detector, pool_box_tokens
from labelmend.tasks.boxes.losses import token_targets
from labelmend.tasks.boxes.plan import Level, Plan, Query, close
from labelmend.tasks.boxes.train import MOSAIC, augmented_losses

CLOSE_VIEWS = 4
JITTER = 0.05


@dataclass(frozen=True)
class _Example:
    wide: Views
    near: Views
    queries: list[Query]
    pixels: dict[str, np.ndarray]


def tune(model: Detector, samples: list[Sample], plan: Plan, tuning: Tuning) -> None:
    generator = torch.Generator().manual_seed(tuning.seed)
    unclear = {"misplaced": -1, "spurious": model.recognise.out_features - 1}

    def example(sample: Sample, batch: int, rng: np.random.Generator) -> _Example:
        return _example(sample, plan.levels[batch % len(plan.levels)], plan, tuning.features, rng)

    def losses(network: Network, batch: list[_Example]) -> dict[str, Tensor]:
        def look(view: str, mosaic: float) -> tuple[Tensor, dict[str, Tensor]]:
            views: list[Views] = [getattr(example, view) for example in batch]
            pixels = torch.from_numpy(np.concatenate([example.pixels[view] for example in batch]))
            wanted = [
                token_targets(v.sample.boxes, part, v.grid) for v in views for part in v.windows
            ]
            tokens, target = network(pixels.to(device())), torch.stack(wanted).to(device())
            reduced = model.project_tokens(tokens, views[0].grid)
            return tokens, augmented_losses(model.head, reduced, target, generator, mosaic)

        (_, of_wide), (tokens, of_close) = look("wide", 0), look("near", MOSAIC)
        described = [
            pool_box_tokens(own, example.near, as_array([query.xyxy for query in example.queries]))
            for example, own in zip(batch, tokens.split(CLOSE_VIEWS), strict=True)
        ]
        shows = [unclear.get(query.role, query.label) for e in batch for query in e.queries]
        logits, wanted = model.recognise(torch.cat(described)), torch.tensor(shows, device=device())
        wrong = F.cross_entropy(logits.float(), wanted, ignore_index=-1, reduction="none").mean()
        return {term: of_wide[term] + of_close[term] for term in of_wide} | {"recognise": wrong}

    model.recognise.requires_grad_(True)
    tuning.run(model, sorted(samples, key=lambda sample: sample.digest), example, losses)


def _example(
    sample: Sample, level: Level, plan: Plan, features: Features, rng: np.random.Generator
) -> _Example:
    """A part of the image, and close views of some labels and decoys, under other lighting."""
    image = features.pictures.load(sample)
    taught = sample.model_copy(update={"boxes": level.taught(sample)})
    wide = Views(taught, level.grid, (random_window(SMALLEST_WINDOW, rng),))
    options = plan.queries(sample, rng)
    if not options:  # a background image that drew no decoy
        options = [Query(role="spurious", label=0, xyxy=wide.windows[0])]
    queries = [options[i] for i in rng.integers(len(options), size=CLOSE_VIEWS)]
    xyxy = as_array([query.xyxy for query in queries])
    xyxy += rng.uniform(-JITTER, JITTER, xyxy.shape) * np.tile(extent(xyxy), 2)
    near = close(sample, map(as_xyxy, xyxy))
    image = jitter_colours(image, LIGHTING, rng)
    pixels = {
        name: np.stack([crop(image, part, views.grid) for part in views.windows])
        for name, views in (("wide", wide), ("near", near))
    }
    return _Example(wide, near, queries, pixels)
