"""A saved detector as an ONNX graph, which takes the steps of `boxes/inference.py`.

The wide views propose boxes, a close view refines each, and non-maximum suppression removes the
repeats. Most tensors keep a fixed length, so a box that has been dropped is one with confidence 0.
Boxes are `xyxy` in fractions of the image until the last step.
"""

from functools import partial
from itertools import batched
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area, box_iou, nms

from labelmend.core.geometry import CENTRALITY_SIGMA, token_boxes
from labelmend.core.options import MIN_BOX_CONFIDENCE
from labelmend.deployment.onnx_graph import Graph, Value
from labelmend.deployment.onnx_views import size_of, view
from labelmend.models.network import Network, tuned_network
from labelmend.models.saved import ModelCard
from labelmend.models.views import WHOLE
from labelmend.tasks.boxes.dense_predictions import BOX_VOTING_IOU, MIN_CONFIDENCE, NMS_IOU
from labelmend.tasks.boxes.detector import Detector
from labelmend.tasks.boxes.matching import FOREGROUND_IOU
from labelmend.tasks.boxes.plan import CLOSE_GRID, MARGIN, OVERLAP, Level, Plan
from labelmend.tasks.boxes.predictions import (
    ALWAYS_CLOSE_VIEW_CONFIDENCE,
    CLOSE_VIEWS_PER_IMAGE,
    MAX_DETECTIONS,
    MIN_CLOSE_VIEW_CONFIDENCE,
)

TINY = 1e-12


class _Dense(NamedTuple):
    """The head's output for each token of a view, as in `DensePredictions`."""

    confidence: Tensor
    xyxy: Tensor
    log_edge_spread: Tensor
    class_logits: Tensor


class _AtBox(NamedTuple):
    """The head's output, pooled within one box."""

    confidence: Tensor
    xyxy: Tensor
    precision: Tensor
    """The inverse of the variance of `xyxy`."""
    class_log_probabilities: Tensor


def build(
    graph: Graph, image: Value, card: ModelCard, weights: bytes, endpoint: str
) -> dict[str, Value]:
    """Add the detector to the graph, and return its outputs by name."""
    detector = Detector.from_bytes(weights).eval().requires_grad_(False)
    backbone = tuned_network(card.backbone, endpoint, detector.tuned)
    levels = Plan(grid=card.grid, decoys_per_image=0).levels
    for grid in (CLOSE_GRID, *(level.grid for level in levels)):
        # The head caches a tensor for each grid, which must not be a traced one.
        detector(torch.zeros(1, 1 + grid**2, detector.project.in_features), grid)

    proposals, *wide = graph.call(partial(_propose, backbone, detector, levels), image)
    refine = partial(_refine, backbone, detector, levels)
    refined = graph.map(lambda proposal: graph.call(refine, image, proposal, *wide), proposals)
    outputs = graph.call(_final_boxes, image, *refined)
    return dict(zip(("xyxy", "confidences", "class_ids"), outputs, strict=True))


def _propose(
    backbone: Network, detector: Detector, levels: list[Level], image: Tensor
) -> list[Tensor]:
    """Return the boxes that get a close view, as rows of `xyxy` and confidence.

    The fields of each level's `_Dense` follow.
    """
    all_dense, all_xyxy, all_confidence = list[Tensor](), [], []
    for level in levels:
        tokens = backbone(view(image, level.grid))
        all_dense += (dense := _run_head(detector, tokens, level.grid, torch.tensor(WHOLE)))
        xyxy, confidence = _detections(dense)
        all_xyxy.append(xyxy)
        all_confidence.append(confidence * _holds(level, xyxy, OVERLAP))
    xyxy, confidence = torch.cat(all_xyxy), torch.cat(all_confidence)
    if len(levels) > 1:
        confidence = _suppressed(xyxy, confidence, NMS_IOU)
    confidence, best = confidence.topk(min(MAX_DETECTIONS, len(confidence)))
    rank = torch.arange(len(best))
    is_allowed = (rank < CLOSE_VIEWS_PER_IMAGE) & (confidence > MIN_CLOSE_VIEW_CONFIDENCE)
    is_examined = (rank == 0) | is_allowed | (confidence > ALWAYS_CLOSE_VIEW_CONFIDENCE)
    return [torch.cat([xyxy[best], confidence[:, None]], 1)[is_examined], *all_dense]


def _run_head(detector: Detector, tokens: Tensor, grid: int, window: Tensor) -> _Dense:
    output = detector(tokens, grid)
    xyxy = output.xyxy[0] * _extent(window).repeat(2) + window[:2].repeat(2)
    return _Dense(
        output.confidence_logits[0].sigmoid(),
        xyxy.clamp(0, 1),
        output.log_edge_spread[0],
        output.class_logits[0],
    )


def _detections(dense: _Dense) -> tuple[Tensor, Tensor]:
    """Return the boxes and confidences of `DensePredictions.detections`."""
    confidence = dense.confidence * (_extent(dense.xyxy).amin(1) > 0)
    confidence = confidence * (confidence >= confidence.amax(0).clamp(max=MIN_CONFIDENCE))
    survivors = _suppressed(dense.xyxy, confidence, NMS_IOU)
    best_confidence, best = survivors.topk(min(MAX_DETECTIONS, len(survivors)))
    overlaps = box_iou(dense.xyxy[best], dense.xyxy)  # [detections, tokens]
    # A token votes for the first detection that suppresses it, and for no later one.
    is_first = (overlaps >= NMS_IOU).float().cumsum(0) == 1
    weights = confidence.square() * (is_first & (overlaps > BOX_VOTING_IOU))
    return weights @ dense.xyxy / weights.sum(1, keepdim=True).clamp(min=TINY), best_confidence


def _refine(
    backbone: Network,
    detector: Detector,
    levels: list[Level],
    image: Tensor,
    proposal: Tensor,
    *wide_fields: Tensor,
) -> list[Tensor]:
    """Return the box, the confidence and the class of `Detection.refined`."""
    xyxy, confidence = proposal[:4], proposal[4]
    all_dense = (
        _Dense(*fields) for fields in batched(wide_fields, len(_Dense._fields), strict=True)
    )
    wide, *finer = (_pool(d, xyxy, level.grid) for d, level in zip(all_dense, levels, strict=True))
    for level, pooled in zip(levels[1:], finer, strict=True):
        is_held = _holds(level, xyxy)
        wide = _AtBox(
            *(torch.where(is_held, new, old) for new, old in zip(pooled, wide, strict=True))
        )

    margins = torch.maximum(MARGIN * _extent(xyxy), 2 / size_of(image))
    window = (xyxy + torch.cat([-margins, margins])).clamp(0, 1)
    tokens = backbone(view(image, CLOSE_GRID, window))
    in_window = (xyxy - window[:2].repeat(2)) / _extent(window).repeat(2)
    close = _pool(_run_head(detector, tokens, CLOSE_GRID, window), in_window, CLOSE_GRID)

    last_block = tokens[0, :, tokens.shape[2] // 2 :]
    box_token = _coverage(in_window, CLOSE_GRID) @ last_block[1:]
    logits = detector.recognise(F.normalize(torch.stack([last_block[0], box_token])).flatten())
    by_head = (wide.class_log_probabilities + close.class_log_probabilities) / 2
    probabilities = ((logits[:-1] + by_head) / 2).softmax(0)
    agreement = box_iou(xyxy[None], close.xyxy[None])[0, 0].nan_to_num()
    is_object = confidence * close.confidence * agreement * logits.softmax(0)[:-1].sum(0)
    mean_xyxy = xyxy.lerp(close.xyxy, close.precision / (wide.precision + close.precision))
    return [mean_xyxy, (is_object * probabilities.amax(0)).sqrt(), probabilities.argmax(0)]


def _pool(dense: _Dense, box: Tensor, grid: int) -> _AtBox:
    """Pool the tokens as `DensePredictions.features_at` does. `box` is in fractions of the view."""
    tokens = torch.from_numpy(token_boxes(grid)).float()
    touches_box = _coverage(box, grid) > 0
    offset = (tokens[:, :2] + tokens[:, 2:] - box[:2] - box[2:]) / 2
    squared_distance = (offset / _extent(box).clamp(min=1.5 / grid)).square().sum(1)
    centrality = (-squared_distance / (2 * CENTRALITY_SIGMA**2)).exp() * touches_box
    confidence = dense.confidence * touches_box + TINY
    weights = centrality / centrality.amax(0).clamp(min=TINY) * confidence + 1e-18
    weights = weights / weights.sum(0)
    return _AtBox(
        confidence.amax(0),
        weights @ dense.xyxy,
        1 / ((weights @ dense.log_edge_spread).exp().mean(0).square() + TINY),
        (weights @ dense.class_logits).log_softmax(0),
    )


def _final_boxes(
    image: Tensor, xyxy: Tensor, confidence: Tensor, class_ids: Tensor
) -> list[Tensor]:
    """Return the boxes in pixels, without repeats and with the most confident first."""
    kept = nms(xyxy, confidence, FOREGROUND_IOU)
    kept = kept[confidence[kept] >= MIN_BOX_CONFIDENCE]
    columns = xyxy * size_of(image).repeat(2), confidence, class_ids
    return [column.index_select(0, kept) for column in columns]


def _suppressed(xyxy: Tensor, confidence: Tensor, iou_threshold: float) -> Tensor:
    """Return the confidences, with 0 for each box that non-maximum suppression drops."""
    kept = nms(xyxy, confidence, iou_threshold)
    return torch.zeros_like(confidence).scatter(0, kept, confidence[kept])


def _holds(level: Level, xyxy: Tensor, slack: float = 1) -> Tensor:
    """Return what `Level.holds` does, for one box or several."""
    side: Tensor = box_area(xyxy).sqrt()
    return (level.smallest / slack <= side) & (side < level.largest * slack)


def _coverage(box: Tensor, grid: int) -> Tensor:
    """Return the fraction of each token that lies within the box."""
    tokens = torch.from_numpy(token_boxes(grid)).float()
    shared = torch.minimum(tokens[:, 2:], box[2:]) - torch.maximum(tokens[:, :2], box[:2])
    width, height = (shared.clamp(min=0) * grid).unbind(1)
    return width * height


def _extent(xyxy: Tensor) -> Tensor:
    return xyxy[..., 2:] - xyxy[..., :2]
