"""Run a segmentation model: coarsely everywhere, and pixel by pixel wherever there is an edge."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter

from labelmend.core.dataset import Sample
from labelmend.core.parallel import prefetch
from labelmend.core.progress import track
from labelmend.data.images import rgb_array, room_for
from labelmend.data.large_images import row_bands
from labelmend.data.mask_files import Indices
from labelmend.models.device import device, on_threads
from labelmend.models.features import Features, Tokens
from labelmend.models.precision import not_finite
from labelmend.models.views import Views
from labelmend.tasks.masks.head import Points, Segmenter, cell_colours, picked

Result = TypeVar("Result")
Chances = NDArray[np.float32]
PROBES = 4
"""Coarse samples across a token."""
SURE = 0.8
POINTS_AT_ONCE = 8192


class Reading:
    """One image as a model sees it."""

    @torch.inference_mode()
    def __init__(self, model: Segmenter, sample: Sample, image: Image.Image, tokens: Tokens):
        self.model, self.sample, self.image = model, sample, rgb_array(image)
        reduced = model.project(torch.tensor(tokens[:, 1:], device=device()).float())
        self.maps = (model.maps(reduced) + model.maps(reduced, mirror=True)) / 2
        if not self.maps.isfinite().all():
            raise not_finite(f"the model's prediction for {sample.image}")
        self.grid = round(reduced.shape[1] ** 0.5)
        self.cells = cell_colours(image, self.grid)[None].to(device()) / 255

    @torch.inference_mode()
    def chances(self, pixels: NDArray[np.intp], bias: Chances | float = 0) -> Chances:
        """[pixels, classes], for pixels that are numbered row by row."""
        parts = []
        for first in range(0, len(pixels), POINTS_AT_ONCE):
            some = picked(self.image, pixels[first : first + POINTS_AT_ONCE])
            xy, colour = (own[None].to(device()) for own in some)
            logits = self.model(self.maps, Points.at(xy, colour / 255, self.cells))[0]
            parts.append((logits + torch.as_tensor(bias, device=device())).softmax(1).cpu())
        return torch.cat(parts).numpy() if parts else np.zeros((0, len(self.model.known)), "f")

    def segment(self, bias: Chances | float = 0) -> tuple[Indices, Chances]:
        """Each pixel's class, and a coarse map of how sure that is. `bias` is added to logits."""
        height, width, _ = self.image.shape
        stride = max(1, round((height * width) ** 0.5 / (self.grid * PROBES)))
        rows, columns = (
            (np.arange(0, side, stride) + stride // 2).clip(max=side - 1)
            for side in (height, width)
        )
        coarse = self.chances((rows[:, None] * width + columns).ravel(), bias)
        coarse = coarse.reshape(len(rows), len(columns), -1)
        classes, sureness = coarse.argmax(2).astype(np.uint8), coarse.max(2)
        edge = (maximum_filter(classes, 3) != minimum_filter(classes, 3)) | (sureness < SURE)
        mask, probe_columns = np.empty((height, width), np.uint8), np.arange(width) // stride
        for band in row_bands(height, width):
            probe_rows = np.arange(band.start, band.stop) // stride
            mask[band] = classes[probe_rows][:, probe_columns]
            pixels = np.flatnonzero(edge[probe_rows][:, probe_columns]) + band.start * width
            for some in np.array_split(pixels, 1 + len(pixels) // (16 * POINTS_AT_ONCE)):
                mask.flat[some] = self.chances(some, bias).argmax(1)
        return mask, sureness


def read_each(
    use: Callable[[Reading], Result],
    weights: bytes,
    grid: int,
    samples: list[Sample],
    features: Features,
    name: str,
) -> list[Result]:
    model = Segmenter.from_bytes(weights)

    def work(pair: tuple[Sample, Tokens]) -> Result:
        torch.set_num_threads(1)  # for this worker: images are shared out instead
        sample, tokens = pair
        with room_for(sample):
            return use(Reading(model, sample, features.pictures.load(sample), tokens))

    with features.with_tuned(model.tuned) as own:
        views = [Views(sample, grid) for sample in samples]
        own.fill_gaps(([view] for view in views), f"{name}, embed")
        with on_threads(1):
            pairs = zip(samples, own.load(views), strict=True)
            return list(track(prefetch(work, pairs), name, len(samples)))
