"""Train a fold's outline head, and add its masks to the detector's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import as_array, to_window
from labelmend.core.polygons import rasterise, unpack
from labelmend.models.batches import held_on_device
from labelmend.models.device import autocast, device, on_threads, to_device
from labelmend.models.features import FeatureStore, Tokens
from labelmend.models.training import drop_channels, fit
from labelmend.models.views import Views
from labelmend.tasks.boxes.detector import Detector
from labelmend.tasks.boxes.head import initialise_layers
from labelmend.tasks.boxes.outline_head import FINE_GRID, OutlineHead, outline_losses
from labelmend.tasks.boxes.plan import Plan, close, source_label
from labelmend.tasks.boxes.predicted_masks import MASK_SIDE, Cells, PredictedMask
from labelmend.tasks.boxes.predictions import (
    Prediction,
    boxes_to_outline,
    needing_close_view,
    opinions_needing_close_view,
)

PREFIX = "outline."
"""In a fold's model, the names of the outline head's weights begin with this."""
MAX_EXAMPLES = 2500
"""A fold trains on about this many boxes at most, which bounds its memory on any dataset."""
MIN_STEPS, EXAMPLES_PER_STEP = 150, 6
BATCH = 16
LEARNING_RATE = 0.008
DROPOUT = 0.15
LOOSE_WEIGHT = 2
"""Loose decoys are drawn this much more often than labels, as there are far fewer of them."""
IMAGES_PER_CHUNK = {"cpu": 8, "cuda": 64}


@dataclass(frozen=True)
class _Boxes:
    """Some boxes of one image. Their close views are stored as one file."""

    sample: Sample
    xyxy: list[Xyxy]
    rows: list[int]
    """The positions of the boxes that are wanted."""

    @classmethod
    def all_of(cls, sample: Sample, xyxy: list[Xyxy]) -> _Boxes:
        return cls(sample, xyxy, list(range(len(xyxy))))

    @cached_property
    def views(self) -> Views:
        return close(self.sample, self.xyxy)

    @property
    def windows(self) -> list[Xyxy]:
        return list(map(self.views.windows.__getitem__, self.rows))


@dataclass(frozen=True)
class Outliner:
    """Trains and runs an outline head on frozen tokens, as a fold's detector projects them."""

    detector: Detector
    plan: Plan
    features: FeatureStore

    @on_threads(1)
    def train(self, samples: list[Sample], seed: int, name: str) -> OutlineHead | None:
        """Return a head trained on the outlined labels of the samples, or None if they have none.

        It also learns the true outline from a loose box, because detections are not exact either.
        """
        generator = torch.Generator().manual_seed(seed)
        samples = sorted(samples, key=lambda sample: sample.digest)
        boxes, masks, weights = list[_Boxes](), list[Cells](), list[int]()
        for index in torch.randperm(len(samples), generator=generator).tolist():
            if len(masks) >= MAX_EXAMPLES:
                break
            sample, queries = samples[index], self.plan.queries(samples[index])
            outlines = {}
            for row, query in enumerate(queries):
                if query.role in ("label", "loose"):
                    label = row if query.role == "label" else source_label(sample, query)
                    if (box := sample.objects[label]).is_outlined:
                        outlines[row] = unpack(box.outline)
                        weights.append(1 if query.role == "label" else LOOSE_WEIGHT)
            boxes.append(_Boxes(sample, [query.xyxy for query in queries], list(outlines)))
            for rings, window in zip(outlines.values(), boxes[-1].windows, strict=True):
                masks.append(rasterise(rings, window, (MASK_SIDE, MASK_SIDE)))
        if not masks:
            return None
        inputs = [torch.cat(parts) for parts in zip(*self._inputs(boxes), strict=True)]
        examples = [*inputs, to_device(torch.from_numpy(np.stack(masks)))]
        head, odds = OutlineHead(), torch.tensor(weights, dtype=torch.float32)

        def next_losses() -> dict[str, Tensor]:
            batch = to_device(torch.multinomial(odds, BATCH, replacement=True, generator=generator))
            near, wide, xyxy, covered = (part.index_select(0, batch).float() for part in examples)
            near, wide = (drop_channels(tokens, DROPOUT, generator) for tokens in (near, wide))
            return outline_losses(head(near, wide, xyxy), covered)

        initialise_layers(head, generator)
        steps = max(MIN_STEPS, len(masks) // EXAMPLES_PER_STEP)
        fit({head.to(device()): LEARNING_RATE}, next_losses, steps, f"{name}, outlines")
        return head

    @on_threads(1)
    def add_masks(
        self, head: OutlineHead, samples: list[Sample], predictions: list[Prediction]
    ) -> None:
        """Add a mask to each box that had a close view, and add those that fixes may propose."""
        boxes, receivers = [], []
        for sample, prediction in zip(samples, predictions, strict=True):
            unmatched = needing_close_view(sample, prediction.detections)
            unmatched += opinions_needing_close_view(sample, prediction.opinion or [])
            queried = [(query.xyxy, features) for query, features in prediction.query_features]
            for pairs in queried, [(one.xyxy, one.features) for one in unmatched]:
                boxes.append(_Boxes.all_of(sample, [xyxy for xyxy, _ in pairs]))
                receivers += [features for _, features in pairs]
        for features, mask in zip(receivers, self._masks(head, boxes), strict=True):
            if features:
                features.mask = mask

        pairs_by_image = zip(samples, predictions, strict=True)
        boxes = [_Boxes.all_of(sample, boxes_to_outline(one)) for sample, one in pairs_by_image]
        masks = self._masks(head, boxes)
        for prediction, image_boxes in zip(predictions, boxes, strict=True):
            prediction.masks = [next(masks) for _ in image_boxes.xyxy]

    def _masks(self, head: OutlineHead, boxes: list[_Boxes]) -> Iterator[PredictedMask]:
        self.features.ensure([one.views] for one in boxes)
        places = ((one.xyxy[row], w) for one in boxes for row, w in enumerate(one.windows))
        for inputs in self._inputs(boxes):
            with torch.inference_mode(), autocast():
                probabilities = head(*(part.float() for part in inputs)).sigmoid().cpu().numpy()
            for cells in probabilities:
                yield PredictedMask.of(*next(places), cells)

    def _inputs(self, boxes: list[_Boxes]) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield the arguments of `OutlineHead.forward` for a few images at a time."""
        from torchvision.ops import roi_align  # It loads slowly, and plain boxes do not need it.

        wanted, grid = (one for one in boxes if one.rows), self.plan.grid
        for chunk in batched(wanted, IMAGES_PER_CHUNK[device().type], strict=False):
            windows, xyxy = [], []
            for index, one in enumerate(chunk):
                for row, window in zip(one.rows, one.windows, strict=True):
                    windows.append((index, *window))
                    xyxy.append(to_window(as_array(one.xyxy[row]), window)[0])
            stored = self.features.load([one.views for one in chunk])
            rows = (tokens[one.rows] for one, tokens in zip(chunk, stored, strict=True))
            near = self._projected(rows, len(windows), chunk[0].views.grid)
            whole = self.features.load([Views(one.sample, grid) for one in chunk])
            wide = self._projected(whole, len(chunk), grid).float().permute(0, 3, 1, 2)
            regions = to_device(torch.tensor(windows))
            wide = roi_align(wide, regions, FINE_GRID, grid, sampling_ratio=1, aligned=True)
            in_windows = to_device(torch.from_numpy(np.stack(xyxy)).float())
            yield near, wide.permute(0, 2, 3, 1).half().contiguous(), in_windows

    def _projected(self, stored: Iterator[Tokens], count: int, grid: int) -> Tensor:
        return held_on_device(stored, count, lambda _, t: self.detector.project_tokens(t, grid))


def with_outline_head(model: bytes, head: OutlineHead) -> bytes:
    """Return a detector's saved weights together with those of an outline head."""
    return save(load(model) | {PREFIX + key: one for key, one in head.state_dict().items()})


def split_outline_head(model: bytes) -> tuple[bytes, OutlineHead | None]:
    """Undo `with_outline_head`. A model that was saved without a head gives None."""
    state = load(model)
    keys = [key for key in state if key.startswith(PREFIX)]
    if not keys:
        return model, None
    head = OutlineHead()
    head.load_state_dict({key.removeprefix(PREFIX): state.pop(key) for key in keys})
    return save(state), head.to(device())
