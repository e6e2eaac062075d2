"""Train on partial cross entropy plus a regulariser, both at pixels drawn afresh for each step."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import UNLABELLED, Sample, rarest_first
from labelmend.core.parallel import prefetch
from labelmend.data import mask_files
from labelmend.models.augment import relit, window
from labelmend.models.device import device, on_threads
from labelmend.models.features import Features
from labelmend.models.network import Network
from labelmend.models.projection import principal_projection
from labelmend.models.training import fit
from labelmend.models.tuning import LIGHTING, SMALLEST_WINDOW, Tuning
from labelmend.models.views import WHOLE, Views, crop
from labelmend.tasks.masks.affinity import REGULARIZERS, Affinity, normalized_cut
from labelmend.tasks.masks.head import REDUCED, Points, Segmenter, cell_colours, picked
from labelmend.tasks.masks.learner import Learner

MAX_IMAGES = 1200
"""Bounds the memory of training on any dataset. Images with rare classes are the last to go."""
POOL = 4096
"""Pixels kept of each image: this many labelled ones, and as many from anywhere."""
LEAST_SHARE = 0.005
"""Of an image's labelled pixels, for each class in it, so that a speck is learned too."""
LABELLED, ANYWHERE = 192, 512
ANCHORS, COLUMNS = 48, 192
"""Of a step's labelled pixels ANCHORS join the regulariser, among the affinity's COLUMNS."""
BATCH, RATE, DROPOUT = 8, 0.008, 0.2
WARM_UP = 0.2
BANDWIDTHS = {"xy": 0.35, "colour": 0.12, "features": 0.5}
AFFINITY_CHANNELS = 32


@dataclass(frozen=True)
class Example:
    """Some of an image's pixels: first labelled ones, then as many from anywhere."""

    xy: Tensor
    colour: Tensor
    label: Tensor
    cells: Tensor

    @classmethod
    def of(
        cls, image: Image.Image, mask: mask_files.Indices, grid: int, rng: np.random.Generator
    ) -> "Example":
        labelled = np.flatnonzero(mask != UNLABELLED)
        labels = mask.ravel()[labelled]
        weights = np.maximum(1, LEAST_SHARE * len(labels) / np.bincount(labels)[labels])
        labelled = rng.choice(labelled, POOL, p=weights / weights.sum())
        pixels = np.append(labelled, rng.integers(mask.size, size=POOL))
        label = torch.from_numpy(mask.ravel()[pixels])
        return cls(*picked(np.asarray(image), pixels), label, cell_colours(image, grid))


def losses(
    model: Segmenter,
    reduced: Tensor,
    batch: list[Example],
    regularizer: str,
    generator: torch.Generator,
) -> dict[str, Tensor]:
    terms = REGULARIZERS[regularizer]
    chosen = torch.randint(POOL, (LABELLED + ANYWHERE * bool(terms),), generator=generator)
    chosen[LABELLED:] += POOL
    xy, colour, label = (
        torch.stack([getattr(example, name)[chosen] for example in batch]).to(device())
        for name in ("xy", "colour", "label")
    )
    cells = torch.stack([example.cells for example in batch]).to(device())
    points, label = Points.at(xy, colour / 255, cells / 255), label.long()
    kept = torch.rand(len(batch), 1, REDUCED, generator=generator) > DROPOUT
    mirror = bool(torch.rand((), generator=generator) < 0.5)
    logits = model(model.maps(reduced * (kept / (1 - DROPOUT)).to(device()), mirror), points)
    found = {"partial": F.cross_entropy(logits[:, :LABELLED].mT, label[:, :LABELLED])}
    if terms:
        first, classes = LABELLED - ANCHORS, torch.arange(logits.shape[2], device=device())
        label = label[:, first:, None]
        maps = torch.where(label == UNLABELLED, logits[:, first:].softmax(2), label == classes)
        affinity = _affinity(points.after(first), reduced)
        for term, weight in terms.items():
            share = int(model.known.sum()) if term is normalized_cut else 1
            found[term.__name__] = weight / share * term(maps, affinity).mean()
    return found


@torch.no_grad()
def _affinity(points: Points, reduced: Tensor) -> Affinity:
    """Position, colour and the backbone's features, which tell apart what is equally grey."""
    seen = points.read(reduced[..., -AFFINITY_CHANNELS:], points.xy.new_tensor([1.0, 2.0]))
    parts = {"xy": points.xy, "colour": points.colour, "features": F.normalize(seen, dim=2)}
    described = torch.cat([own / BANDWIDTHS[name] for name, own in parts.items()], 2)
    return Affinity(described, torch.arange(COLUMNS, device=device()), balanced=True)


def train(how: Learner, samples: list[Sample], features: Features, seed: int, name: str) -> bytes:
    samples = sorted((sample for sample in samples if sample.taught), key=lambda s: s.digest)
    # Doubts may have left an image with no stroke.
    samples = [
        s
        for s in samples
        if not (s.mask and s.mask.edits) or how.mask(s, features).min() < UNLABELLED
    ]
    samples = rarest_first(samples, lambda sample: sample.taught)[:MAX_IMAGES]
    model = _on_stored_tokens(how, samples, features, seed, name)
    if how.tune_blocks:
        _tune(model, how, samples, Tuning(features, how.tune_blocks, how.epochs, seed, name))
    return model.to_bytes()


@on_threads(1)
def _on_stored_tokens(
    how: Learner, samples: list[Sample], features: Features, seed: int, name: str
) -> Segmenter:
    generator, turns = torch.Generator().manual_seed(seed), count()
    projection = principal_projection(samples, how.grid, features, REDUCED)
    model = Segmenter(projection["weight"].shape[1], how.classes)
    model.project.load_state_dict(projection)
    model.initialise(generator)
    model.known[:] = torch.isin(
        torch.arange(how.classes), torch.tensor([k for s in samples for k in s.taught])
    )
    model.to(device())

    def example(sample: Sample) -> Example:
        rng = np.random.default_rng([seed, int(sample.digest, 16)])
        return Example.of(features.pictures.load(sample), how.mask(sample, features), how.grid, rng)

    examples = list(prefetch(example, samples))
    # Tokens are held in float16 to save memory. A batch is widened before it is stacked, since
    # autocast in bfloat16 refuses float16 inputs.
    tokens = [
        model.project(torch.tensor(stored[0, 1:], device=device()).float()).half()
        for stored in features.load(Views(sample, how.grid) for sample in samples)
    ]
    steps = round(how.steps * max(0.5, len(samples) / 170) ** 0.5)

    def step() -> dict[str, Tensor]:
        batch = torch.randperm(len(samples), generator=generator)[:BATCH].tolist()
        regularizer = how.regularizer if next(turns) > WARM_UP * steps else "none"
        reduced = torch.stack([tokens[i].float() for i in batch])
        return losses(model, reduced, [examples[i] for i in batch], regularizer, generator)

    fit({model: RATE}, step, steps, name)
    return model


def _tune(model: Segmenter, how: Learner, samples: list[Sample], tuning: Tuning) -> None:
    """On parts of the images, under other light."""
    features, generator = tuning.features, torch.Generator().manual_seed(tuning.seed)

    def example(sample: Sample, _: int, rng: np.random.Generator) -> tuple[Example, Tensor]:
        image, mask = features.pictures.load(sample), how.mask(sample, features)
        x1, y1, x2, y2 = map(round, sample.in_pixels(window(SMALLEST_WINDOW, rng)))
        if (mask[y1:y2, x1:x2] != UNLABELLED).any():
            image, mask = image.crop((x1, y1, x2, y2)), mask[y1:y2, x1:x2]
        image = relit(image, LIGHTING, rng)
        return Example.of(image, mask, how.grid, rng), torch.tensor(crop(image, WHOLE, how.grid))

    def step(network: Network, examples: list[tuple[Example, Tensor]]) -> dict[str, Tensor]:
        batch, pixels = zip(*examples, strict=True)
        reduced = model.project(network(torch.stack(pixels).to(device()))[:, 1:]).float()
        return losses(model, reduced, list(batch), how.regularizer, generator)

    tuning.run(model, samples, example, step)
