"""Run a segmentation model: coarsely everywhere, and pixel by pixel wherever there is an edge."""

from collections.abc import Callable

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
from labelmend.models.device import device, on_threads, to_device
from labelmend.models.features import FeatureStore, Tokens
from labelmend.models.precision import not_finite
from labelmend.models.views import Views
from labelmend.tasks.masks.head import Points, Segmenter, positions_and_colours, token_colours

Floats = NDArray[np.float32]
PROBES_PER_TOKEN = 4
"""The coarse pass classifies this many pixels across each token."""
CONFIDENT = 0.8
"""Around a probe whose confidence is lower than this, every pixel is classified."""
POINTS_AT_ONCE = 8192
PIXELS_AT_ONCE = 131072
"""The probabilities of at most about this many pixels are held together."""


class ImageSegmenter:
    """A model applied to one image, which predicts whichever pixels it is asked for."""

    @torch.inference_mode()
    def __init__(self, model: Segmenter, sample: Sample, image: Image.Image, tokens: Tokens):
        self.model, self.sample, self.image = model, sample, rgb_array(image)
        projected = model.project(torch.tensor(tokens[:, 1:], device=device()).float())
        self.maps = (model.token_maps(projected) + model.token_maps(projected, mirror=True)) / 2
        if not self.maps.isfinite().all():
            raise not_finite(f"the model's prediction for {sample.image}")
        self.grid = round(projected.shape[1] ** 0.5)
        self.token_colours = token_colours(image, self.grid)[None].to(device()) / 255

    @torch.inference_mode()
    def probabilities(self, pixels: NDArray[np.intp], bias: Floats | float = 0) -> Floats:
        """Return [pixels, classes] probabilities for pixels that are numbered row by row.

        `bias` is added to each pixel's logits.
        """
        parts, step = [], POINTS_AT_ONCE if device().type == "cpu" else PIXELS_AT_ONCE
        bias_on_device = to_device(torch.as_tensor(bias))
        for first in range(0, len(pixels), step):
            batch = positions_and_colours(self.image, pixels[first : first + step])
            xy, colour = (to_device(tensor[None]) for tensor in batch)
            logits = self.model(self.maps, Points.at(xy, colour / 255, self.token_colours))[0]
            parts.append((logits + bias_on_device).softmax(1))
        if not parts:
            return np.zeros((0, len(self.model.known)), np.float32)
        return torch.cat(parts).cpu().numpy()

    def segment(self, bias: Floats | float = 0) -> tuple[Indices, Floats]:
        """Return each pixel's class, and a coarse map of [rows, columns, classes] probabilities.

        `bias` is added to each pixel's logits.
        """
        height, width, _ = self.image.shape
        stride = max(1, round((height * width) ** 0.5 / (self.grid * PROBES_PER_TOKEN)))
        rows, columns = (
            (np.arange(0, side, stride) + stride // 2).clip(max=side - 1)
            for side in (height, width)
        )
        probes = self.probabilities((rows[:, None] * width + columns).ravel(), bias)
        probes = probes.reshape(len(rows), len(columns), -1)
        classes, confidence = probes.argmax(2).astype(np.uint8), probes.max(2)
        at_edge = maximum_filter(classes, 3) != minimum_filter(classes, 3)
        needs_detail = at_edge | (confidence < CONFIDENT)

        mask, probe_columns = np.empty((height, width), np.uint8), np.arange(width) // stride
        for band in row_bands(height, width):
            probe_rows = np.arange(band.start, band.stop) // stride
            mask[band] = classes[probe_rows][:, probe_columns]
            pixels = np.flatnonzero(needs_detail[probe_rows][:, probe_columns]) + band.start * width
            for part in np.array_split(pixels, 1 + len(pixels) // PIXELS_AT_ONCE):
                mask.flat[part] = self.probabilities(part, bias).argmax(1)
        return mask, probes


def map_images[Result](
    function: Callable[[ImageSegmenter], Result],
    weights: bytes,
    grid: int,
    samples: list[Sample],
    features: FeatureStore,
    name: str,
) -> list[Result]:
    """Apply a saved model to each image, and return the results of `function` in order.

    `function` runs on several threads. Each image is released once it returns.
    """
    model = Segmenter.from_bytes(weights)

    def process(pair: tuple[Sample, Tokens]) -> Result:
        torch.set_num_threads(1)  # The images are shared out among the cores instead.
        sample, tokens = pair
        with room_for(sample):
            return function(
                ImageSegmenter(model, sample, features.image_loader.load(sample), tokens)
            )

    with features.with_tuned(model.tuned) as model_features:
        views = [Views(sample, grid) for sample in samples]
        model_features.fill_gaps(([view] for view in views), f"{name}, embed")
        with on_threads(1):
            pairs = zip(samples, model_features.load(views), strict=True)
            return list(track(prefetch(process, pairs), name, len(samples)))
