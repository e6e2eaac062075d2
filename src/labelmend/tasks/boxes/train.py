"""Train a fold's detector on stored features."""

from dataclasses import dataclass, field

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from labelmend.core.dataset import Box, Sample, rarest_first
from labelmend.core.geometry import as_array
from labelmend.models.device import device, on_threads
from labelmend.models.features import Features
from labelmend.models.projection import principal_projection
from labelmend.models.training import fit
from labelmend.models.views import Views
from labelmend.tasks.boxes.detector import Detector, pool_box_tokens, tokens_to_device
from labelmend.tasks.boxes.head import PROJECTED_WIDTH, Head
from labelmend.tasks.boxes.losses import detection_losses, make_mosaics, token_targets
from labelmend.tasks.boxes.plan import CLOSE_GRID, Plan, close

MAX_TOKENS = 1_500_000
"""A fold trains on at most this many tokens, which bounds its memory on any dataset."""
STEPS = 240
RATE = 0.008
DROPOUT = 0.25
MOSAIC = 0.9
WIDE_TOKENS_PER_BATCH = 1536
CLOSE_BATCH = 24


@dataclass
class _Examples:
    """Reduced tokens and their targets, view by view."""

    tokens: list[Tensor] = field(default_factory=list)
    targets: list[Tensor] = field(default_factory=list)

    def add(self, model: Detector, views: Views, tokens: Tensor, boxes: list[Box]) -> None:
        self.tokens += model.project_tokens(tokens, views.grid).half()
        self.targets += [token_targets(boxes, w, views.grid).to(device()) for w in views.windows]

    def losses(
        self, head: Head, chosen: list[int], generator: torch.Generator, mosaic: float = 0
    ) -> dict[str, Tensor]:
        tokens = torch.stack([self.tokens[i].float() for i in chosen])
        target = torch.stack([self.targets[i] for i in chosen])
        return augmented_losses(head, tokens, target, generator, mosaic)


def augmented_losses(
    head: Head, tokens: Tensor, target: Tensor, generator: torch.Generator, mosaic: float
) -> dict[str, Tensor]:
    """With channels dropped, read from either side, and as mosaics with the chance given."""
    kept = torch.rand(len(tokens), 1, 1, PROJECTED_WIDTH, generator=generator) > DROPOUT
    tokens = tokens * (kept / (1 - DROPOUT)).to(device())
    tiled, mirror = (torch.rand(2, generator=generator) < torch.tensor([mosaic, 0.5])).tolist()
    if tiled:
        tokens, target = make_mosaics(tokens, target)
    return detection_losses(head(tokens, mirror), target)


@on_threads(1)
def train(
    samples: list[Sample], classes: int, plan: Plan, features: Features, seed: int, name: str
) -> Detector:
    generator = torch.Generator().manual_seed(seed)
    samples = _affordable(samples, plan, generator)
    projection = principal_projection(samples, plan.grid, features, PROJECTED_WIDTH)
    model = Detector(projection["weight"].shape[1], classes)
    model.project.load_state_dict(projection)

    wide, near = {level: _Examples() for level in plan.levels}, _Examples()
    for level, examples in wide.items():
        wide_views = [Views(sample, level.grid) for sample in samples]
        for views, stored in zip(wide_views, features.load(wide_views), strict=True):
            examples.add(model, views, tokens_to_device(stored), level.taught(views.sample))
    asked = [(sample, queries) for sample in samples if (queries := plan.queries(sample))]
    close_views = [close(sample, (q.xyxy for q in queries)) for sample, queries in asked]
    described = []
    close_tokens = map(tokens_to_device, features.load(close_views))
    for (_, own), views, tokens in zip(asked, close_views, close_tokens, strict=True):
        near.add(model, views, tokens, views.sample.boxes)
        described.append(pool_box_tokens(tokens, views, as_array([query.xyxy for query in own])))
    queries = [query for _, own in asked for query in own]

    clear = [query.role != "misplaced" for query in queries]
    shows = np.array([query.label if query.role == "label" else classes for query in queries])
    _fit_classifier(model, torch.cat(described).cpu()[clear], shows[clear])

    # Decoys fill half of each batch, or the head would learn that the object is always centred.
    is_label = torch.tensor([query.role == "label" for query in queries])
    chance = 1 / torch.where(is_label, is_label.sum(), (~is_label).sum())
    steps = round(STEPS * max(1, int(is_label.sum()) / 200) ** 0.5)

    def losses() -> dict[str, Tensor]:
        boxes = torch.multinomial(chance, CLOSE_BATCH, replacement=True, generator=generator)
        terms = near.losses(model.head, boxes.tolist(), generator, MOSAIC)
        for level, examples in wide.items():
            batch = max(1, round(WIDE_TOKENS_PER_BATCH / level.grid**2))
            images = torch.randint(len(samples), (batch,), generator=generator)
            for term, loss in examples.losses(model.head, images.tolist(), generator).items():
                terms[term] = terms[term] + loss
        return terms

    model.head.cpu().initialise(generator)
    fit({model.head.to(device()): RATE}, losses, steps, name)
    return model


def _affordable(samples: list[Sample], plan: Plan, generator: torch.Generator) -> list[Sample]:
    """The samples in random order, up to MAX_TOKENS; those with the rarest classes always stay."""
    samples = sorted(samples, key=lambda sample: sample.digest)
    samples = [samples[i] for i in torch.randperm(len(samples), generator=generator)]
    samples = rarest_first(samples, lambda s: {box.label for box in s.objects} or {-1})
    wide = sum(level.grid**2 for level in plan.levels)
    cost = [wide + (len(s.objects) + 2 * plan.decoys_per_image) * CLOSE_GRID**2 for s in samples]
    return samples[: np.searchsorted(np.cumsum(cost), MAX_TOKENS) + 1]


def _fit_classifier(model: Detector, described: Tensor, shows: np.ndarray) -> None:
    """Classes that the fold never saw get no probability."""
    weight = torch.zeros(model.recognise.weight.shape)
    bias = torch.full(model.recognise.bias.shape, -20.0)
    seen = np.unique(shows)
    bias[seen] = 0
    if len(seen) > 1:
        fitted = LogisticRegression(C=30, max_iter=300, tol=1e-3).fit(described.numpy(), shows)
        rows = seen[-len(fitted.coef_) :]  # of two classes, only the second has coefficients
        weight[rows] = torch.from_numpy(fitted.coef_).float()
        bias[rows] = torch.from_numpy(fitted.intercept_).float()
    model.recognise.load_state_dict({"weight": weight, "bias": bias})
