"""Write the peers' rankings of a dataset, from the held-out detections that labelmend makes.

Usage: peers.py DATA RESULTS CACHE. Each peer gets a folder in RESULTS, with a ranking.csv. Those
named `PEER@SETTING` are one peer under several settings.
"""

import csv
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from cleanlab.object_detection import rank

from labelmend.core.dataset import Dataset
from labelmend.core.geometry import as_array, corners, extent
from labelmend.core.options import Average
from labelmend.core.settings import Settings
from labelmend.data.folds import assign_folds
from labelmend.steps.audit import ingest
from labelmend.steps.run import Run
from labelmend.tasks.boxes.metrics import image_map, match_by_class
from labelmend.tasks.boxes.predictions import Prediction
from labelmend.tasks.boxes.task import PREDICTIONS

HIGH_THRESHOLDS = (0.95, 0.7, 0.5, 0.35, 0.2)
LOW_THRESHOLDS = (0.5, 0.3, 0.1)
"""The values tried for ObjectLab's high and low probability thresholds."""


def held_out_predictions(run: Run) -> list[Prediction]:
    """Return each image's prediction by the fold that held it out. An audit has cached them."""
    samples, folds, by_image = run.dataset.samples, assign_folds(run.dataset, run.settings), {}
    for fold in range(run.settings.folds):
        seed = run.settings.fold_seed(fold)
        model = run.train(run.task.cv_learner, folds.outside(fold, samples), seed, "train")
        as_json = run.predict(model, folds.within(fold, samples), "predict")
        for prediction in PREDICTIONS.validate_json(as_json):
            by_image[prediction.image] = prediction
    return [by_image[sample.image] for sample in samples]


def per_image_map(dataset: Dataset, predictions: list[Prediction], average: Average) -> list[float]:
    """Score each image by 1 minus its mAP."""
    return [
        1 - image_map(match_by_class(prediction.detections, sample.boxes), average)
        for sample, prediction in zip(dataset.samples, predictions, strict=True)
    ]


def objectlab(dataset: Dataset, predictions: list[Prediction]) -> dict[str, np.ndarray]:
    """Score the images by cleanlab's ObjectLab: by default, and over a grid of its thresholds."""
    labels, detections = [], []
    for sample, prediction in zip(dataset.samples, predictions, strict=True):
        scale = (sample.width, sample.height) * 2
        classes = np.array([box.label for box in sample.objects], int)
        labels.append({"bboxes": corners(sample.objects) * scale, "labels": classes})
        confidence = [detection.confidence for detection in prediction.detections]
        xyxy = as_array([detection.xyxy for detection in prediction.detections])
        class_ids = np.array([detection.label for detection in prediction.detections], int)
        rows = np.column_stack([xyxy * scale, confidence])
        by_class = np.empty(len(dataset.classes), object)
        for label in range(len(by_class)):
            by_class[label] = rows[class_ids == label]
        detections.append(by_class)

    def image_scores(score, **threshold: float) -> np.ndarray:
        return rank.pool_box_scores_per_image(
            score(labels=labels, predictions=detections, **threshold)
        )

    overlooked, swapped = (
        {high: image_scores(score, high_probability_threshold=high) for high in HIGH_THRESHOLDS}
        for score in (rank.compute_overlooked_box_scores, rank.compute_swap_box_scores)
    )
    badloc = {
        low: image_scores(rank.compute_badloc_box_scores, low_probability_threshold=low)
        for low in LOW_THRESHOLDS
    }
    tuned = {
        f"ObjectLab, tuned@{a}-{b}-{low}": -(overlooked[a] + swapped[b] + badloc[low])
        for a, b, low in product(HIGH_THRESHOLDS, HIGH_THRESHOLDS, LOW_THRESHOLDS)
    }
    return tuned | {"ObjectLab": -rank.get_label_quality_scores(labels, detections, verbose=False)}


def box_statistics(dataset: Dataset) -> list[float]:
    """Score each image without its pixels, by how unusual its number and sizes of boxes are."""
    counts = Counter(len(sample.objects) for sample in dataset.samples)
    log_sizes_by_image = [np.log(extent(corners(sample.objects))) for sample in dataset.samples]
    all_log_sizes = np.concatenate(log_sizes_by_image)  # [boxes, 2]
    mean, precision = all_log_sizes.mean(0), np.linalg.inv(np.cov(all_log_sizes.T))
    scores = []
    for log_sizes in log_sizes_by_image:
        offsets = log_sizes - mean
        squared_mahalanobis = (offsets @ precision * offsets).sum(1)
        scores.append(squared_mahalanobis.max(initial=0) / 4 - np.log(counts[len(log_sizes)]))
    return scores


def main(data: str, results: str, cache: str) -> None:
    settings = Settings(data=data, out=results, cache=cache)
    with tempfile.TemporaryDirectory() as folder:
        manifest = ingest(settings.model_copy(update={"out": folder}), Path(folder) / "manifest")
    dataset, predictions = manifest.dataset, held_out_predictions(Run(manifest))
    for name, scores in {
        "per-image mAP, by classes": per_image_map(dataset, predictions, "classes"),
        "per-image mAP, by objects": per_image_map(dataset, predictions, "objects"),
        "box statistics": box_statistics(dataset),
        **objectlab(dataset, predictions),
    }.items():
        (Path(results) / name).mkdir()
        order = np.argsort(-np.array(scores), kind="stable")
        with (Path(results) / name / "ranking.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["image"], *([dataset.samples[i].image] for i in order)])


if __name__ == "__main__":
    main(*sys.argv[1:])
