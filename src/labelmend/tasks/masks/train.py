"""Train on partial cross entropy plus a regulariser, both at pixels drawn afresh for each step."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import UNLABELLED, Sample, rarest_first
from labelmend.core.parallel import prefetch
from labelmend.data import mask_files
from labelmend.data.images import rgb_array, room_for
from labelmend.data.large_images import row_bands
from labelmend.models.augment import jitter_colours, random_window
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
        pixels = np.append(draw_labelled(mask, POOL, rng), rng.integers(mask.size, size=POOL))
        label = torch.from_numpy(mask.ravel()[pixels])
        return cls(*picked(rgb_array(image), pixels), label, cell_colours(image, grid))


def draw_labelled(
    mask: mask_files.Indices, draws: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Draw labelled pixels, numbered row by row. Each class gets about LEAST_SHARE or more.

    This is `rng.choice` with a weight for each pixel, but holds the weights of one band at a time.
    """
    bands = list(row_bands(*mask.shape))
    counts = np.array([np.bincount(mask[rows].ravel(), minlength=256) for rows in bands])
    counts[:, UNLABELLED] = 0
    class_weights = np.maximum(1, LEAST_SHARE * counts.sum() / np.maximum(1, counts.sum(0)))
    band_starts = np.append(0, np.cumsum(counts @ class_weights))
    targets = rng.random(draws) * band_starts[-1]
    band_of = band_starts.searchsorted(targets, "right") - 1
    pixels = np.empty(draws, np.intp)
    for band in np.unique(band_of):
        labels, is_here = mask[bands[band]].ravel(), band_of == band
        labelled = np.flatnonzero(labels != UNLABELLED)
        ends = band_starts[band] + np.cumsum(class_weights[labels[labelled]])
        places = ends[:-1].searchsorted(targets[is_here], "right")
        pixels[is_here] = labelled[places] + bands[band].start * mask.shape[1]
    return pixels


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
    named = {"partial": F.cross_entropy(logits[:, :LABELLED].mT, label[:, :LABELLED])}
    if terms:
        first, classes = LABELLED - ANCHORS, torch.arange(logits.shape[2], device=device())
        label = label[:, first:, None]
        maps = torch.where(label == UNLABELLED, logits[:, first:].softmax(2), label == classes)
        affinity = _affinity(points.after(first), reduced)
        for term, weight in terms.items():
            share = int(model.known.sum()) if term is normalized_cut else 1
            named[term.__name__] = weight / share * term(maps, affinity).mean()
    return named


@torch.no_grad()
def _affinity(points: Points, reduced: Tensor) -> Affinity:
    """Position, colour and the backbone's features, which tell apart what is equally grey."""
    seen = points.read(reduced[..., -AFFINITY_CHANNELS:], points.xy.new_tensor([1.0, 2.0]))
    parts = {"xy": points.xy, "colour": points.colour, "features": F.normalize(seen, dim=2)}
    described = torch.cat([part / BANDWIDTHS[name] for name, part in parts.items()], 2)
    return Affinity(described, torch.arange(COLUMNS, device=device()), balanced=True)


def train(
    learner: Learner, samples: list[Sample], features: Features, seed: int, name: str
) -> bytes:
    samples = sorted((sample for sample in samples if sample.taught), key=lambda s: s.digest)
    # Doubts may have left an image with no stroke.
    samples = [
        s
        for s in samples
        if not (s.mask and s.mask.edits) or learner.mask(s, features).min() < UNLABELLED
    ]
    samples = rarest_first(samples, lambda sample: sample.taught)[:MAX_IMAGES]
    model = _on_stored_tokens(learner, samples, features, seed, name)
    if learner.tune_blocks:
        _tune(
            model,
            learner,
            samples,
            Tuning(features, learner.tune_blocks, learner.epochs, seed, name),
        )
    return model.to_bytes()


@on_threads(1)
def _on_stored_tokens(
    learner: Learner, samples: list[Sample], features: Features, seed: int, name: str
) -> Segmenter:
    generator, turns = torch.Generator().manual_seed(seed), count()
    projection = principal_projection(samples, learner.grid, features, REDUCED)
    model = Segmenter(projection["weight"].shape[1], learner.classes)
    model.project.load_state_dict(projection)
    model.initialise(generator)
    model.known[:] = torch.isin(
        torch.arange(learner.classes), torch.tensor([k for s in samples for k in s.taught])
    )
    model.to(device())

    def example(sample: Sample) -> Example:
        rng = np.random.default_rng([seed, int(sample.digest, 16)])
        with room_for(sample):
            mask = learner.mask(sample, features)
            return Example.of(features.pictures.load(sample), mask, learner.grid, rng)

    examples = list(prefetch(example, samples))
    # Tokens are held in float16 to save memory. A batch is widened before it is stacked, since
    # autocast in bfloat16 refuses float16 inputs.
    tokens = [
        model.project(torch.tensor(stored[0, 1:], device=device()).float()).half()
        for stored in features.load(Views(sample, learner.grid) for sample in samples)
    ]
    steps = round(learner.steps * max(0.5, len(samples) / 170) ** 0.5)

    def step() -> dict[str, Tensor]:
        batch = torch.randperm(len(samples), generator=generator)[:BATCH].tolist()
        regularizer = learner.regularizer if next(turns) > WARM_UP * steps else "none"
        reduced = torch.stack([tokens[i].float() for i in batch])
        return losses(model, reduced, [examples[i] for i in batch], regularizer, generator)

    fit({model: RATE}, step, steps, name)
    return model


def _tune(model: Segmenter, learner: Learner, samples: list[Sample], tuning: Tuning) -> None:
    """Train the head with the backbone's last blocks, on parts of images under other lighting."""
    features, generator = tuning.features, torch.Generator().manual_seed(tuning.seed)

    def example(sample: Sample, _: int, rng: np.random.Generator) -> tuple[Example, Tensor]:
        mask, image = learner.mask(sample, features), features.pictures.load(sample)
        x1, y1, x2, y2 = map(round, sample.in_pixels(random_window(SMALLEST_WINDOW, rng)))
        if (mask[y1:y2, x1:x2] != UNLABELLED).any():
            image, mask = image.crop((x1, y1, x2, y2)), mask[y1:y2, x1:x2]
        image = jitter_colours(image, LIGHTING, rng)
        return Example.of(image, mask, learner.grid, rng), torch.tensor(
            crop(image, WHOLE, learner.grid)
        )

    def step(network: Network, examples: list[tuple[Example, Tensor]]) -> dict[str, Tensor]:
        batch, pixels = zip(*examples, strict=True)
        reduced = model.project(network(torch.stack(pixels).to(device()))[:, 1:]).float()
        return losses(model, reduced, list(batch), learner.regularizer, generator)

    tuning.run(model, samples, example, step)
