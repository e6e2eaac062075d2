"""A saved segmenter as an ONNX graph, which takes the steps of `masks/segment.py`.

Pixels are numbered row by row. They are classified some at a time, so that the memory which this
takes does not grow with the image.
"""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.deployment.onnx_graph import Graph, Value
from labelmend.deployment.onnx_views import box, resized, size_of, view
from labelmend.models.network import Network, tuned_network
from labelmend.models.saved import ModelCard
from labelmend.models.views import WHOLE
from labelmend.tasks.masks.head import Points, Segmenter
from labelmend.tasks.masks.segment import CONFIDENT, POINTS_AT_ONCE, PROBES_PER_TOKEN


def build(
    graph: Graph, image: Value, card: ModelCard, weights: bytes, endpoint: str
) -> dict[str, Value]:
    """Add the segmenter to the graph, and return its outputs by name."""
    model = Segmenter.from_bytes(weights).eval().requires_grad_(False)
    backbone = tuned_network(card.backbone, endpoint, model.tuned)
    maps, colours, probes, stride = graph.call(partial(_prepare, backbone, model, card.grid), image)
    classify = partial(_classify, model)

    def classify_rows(rows: Value) -> list[Value]:
        rows = replace(rows, shape=(None, None))  # One trace then serves rows of every length.
        return graph.map(lambda pixels: graph.call(classify, pixels, image, maps, colours), rows)

    coarse_mask, confidence, in_detail = graph.call(
        _coarse_mask, image, stride, probes, *classify_rows(probes)
    )
    classes, _ = classify_rows(in_detail)
    [mask] = graph.call(_refined_mask, coarse_mask, in_detail, classes)
    return {"mask": mask, "confidence": confidence}


def _prepare(backbone: Network, model: Segmenter, grid: int, image: Tensor) -> list[Tensor]:
    """Return the tokens' maps and colours, the probes [rows, columns], and their stride."""
    projected = model.project(backbone(view(image, grid))[:, 1:])
    maps = (model.token_maps(projected) + model.token_maps(projected, mirror=True)) / 2
    colours = resized(image, torch.tensor(WHOLE), grid, box).reshape(1, -1, 3) / 255
    size = size_of(image)
    stride = ((size[0] * size[1]).sqrt() / (grid * PROBES_PER_TOKEN)).round().clamp(min=1).long()
    rows, columns = (
        ((torch.arange(length) % stride == 0).nonzero()[:, 0] + stride // 2).clamp(max=length - 1)
        for length in image.shape[:2]
    )
    return [maps, colours, rows[:, None] * image.shape[1] + columns, stride]


def _classify(
    model: Segmenter, pixels: Tensor, image: Tensor, maps: Tensor, token_colours: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the class of each of these pixels, and its probability."""
    size = size_of(image)
    width = size[0].long()
    xy = (torch.stack([pixels % width, pixels // width], 1) + 0.5) / size
    colours = image.reshape(-1, 3).index_select(0, pixels) / 255
    probabilities = model(maps, Points.at(xy[None], colours[None], token_colours))[0].softmax(1)
    return probabilities.argmax(1).to(torch.uint8), probabilities.amax(1)


def _coarse_mask(
    image: Tensor, stride: Tensor, probes: Tensor, classes: Tensor, confidence: Tensor
) -> list[Tensor]:
    """Return the probes' mask and mean confidence, and rows of the pixels to classify in detail."""
    rows, columns = (torch.arange(length) // stride for length in image.shape[:2])

    def at_pixels(by_probe: Tensor) -> Tensor:
        return by_probe.index_select(1, columns).index_select(0, rows)

    signed = torch.stack([classes.float(), -classes.float()])
    at_edge = F.max_pool2d(signed[None], 3, stride=1, padding=1)[0].sum(0) != 0
    needs_detail = at_pixels(at_edge | (confidence < CONFIDENT))
    # The first probe is classified once more, so that there is always a row.
    pixels = torch.cat([probes[0, :1], needs_detail.flatten().nonzero()[:, 0]])
    firsts = torch.arange(0, pixels.shape[0], POINTS_AT_ONCE)
    positions = (firsts[:, None] + torch.arange(POINTS_AT_ONCE)) % torch.tensor(pixels.shape[0])
    return [at_pixels(classes), confidence.mean((0, 1)), pixels[positions]]


def _refined_mask(mask: Tensor, pixels: Tensor, classes: Tensor) -> Tensor:
    return mask.flatten().index_put((pixels.flatten(),), classes.flatten()).view_as(mask)
