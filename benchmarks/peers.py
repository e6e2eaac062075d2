"""Write the peers' rankings of a dataset, from the held-out detections that labelmend makes.

Usage: peers.py DATA RESULTS CACHE. Each peer gets a folder in RESULTS, with a ranking.csv. Those
named `PEER@SETTING` are one peer under several settings.
"""

import csv
import sys
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from cleanlab.object_detection import rank

from labelmend.core.dataset import Dataset
from labelmend.core.geometry import corners, extent
from labelmend.core.settings import Average, Settings
from labelmend.data.folds import split
from labelmend.data.ingest.reading import read_dataset
from labelmend.models.backbone import Backbone
from labelmend.steps.run import Manifest, Run
from labelmend.storage.stores import open_store
from labelmend.tasks.boxes.metrics import image_map, tally
from labelmend.tasks.boxes.predictions import Prediction
from labelmend.tasks.boxes.task import PREDICTIONS

HIGH = (0.95, 0.7, 0.5, 0.35, 0.2)
LOW = (0.5, 0.3, 0.1)


def held_out(run: Run) -> list[Prediction]:
    """After an audit, these come from its cache."""
    samples, folds, found = run.dataset.samples, split(run.dataset, run.settings), {}
    for fold in range(run.settings.folds):
        seed = run.settings.seed_of(fold)
        model = run.train(run.task.judge, folds.outside(fold, samples), seed, "train")
        made = run.predict(model, folds.within(fold, samples), "predict")
        found |= {prediction.image: prediction for prediction in PREDICTIONS.validate_json(made)}
    return [found[sample.image] for sample in samples]


def per_image_map(dataset: Dataset, predictions: list[Prediction], average: Average) -> list[float]:
    pairs = zip(dataset.samples, predictions, strict=True)
    return [1 - image_map(tally(found.detections, s.boxes), average) for s, found in pairs]


def objectlab(dataset: Dataset, predictions: list[Prediction]) -> dict[str, np.ndarray]:
    """As it comes, and with a grid of values for the threshold of each of its three scores."""
    labels, found = [], []
    for sample, prediction in zip(dataset.samples, predictions, strict=True):
        scale = (sample.width, sample.height) * 2
        classes = np.array([box.label for box in sample.objects], int)
        labels.append({"bboxes": corners(sample.objects) * scale, "labels": classes})
        confidence = [detection.confidence for detection in prediction.detections]
        rows = np.column_stack([prediction.xyxy * scale, confidence])
        by_class = np.empty(len(dataset.classes), object)
        for label in range(len(by_class)):
            by_class[label] = rows[prediction.classes == label]
        found.append(by_class)

    def pooled(score, **threshold: float) -> np.ndarray:
        return rank.pool_box_scores_per_image(score(labels=labels, predictions=found, **threshold))

    overlooked, swapped = (
        {high: pooled(score, high_probability_threshold=high) for high in HIGH}
        for score in (rank.compute_overlooked_box_scores, rank.compute_swap_box_scores)
    )
    badloc = {
        low: pooled(rank.compute_badloc_box_scores, low_probability_threshold=low) for low in LOW
    }
    tuned = {
        f"ObjectLab, tuned@{a}-{b}-{low}": -(overlooked[a] + swapped[b] + badloc[low])
        for a, b, low in product(HIGH, HIGH, LOW)
    }
    return tuned | {"ObjectLab": -rank.get_label_quality_scores(labels, found, verbose=False)}


def box_statistics(dataset: Dataset) -> list[float]:
    """No pixels at all: how rare an image's number of boxes is, and how odd its oddest size."""
    counts = Counter(len(sample.objects) for sample in dataset.samples)
    sizes = [np.log(extent(corners(sample.objects))) for sample in dataset.samples]
    every = np.concatenate(sizes)
    precision = np.linalg.inv(np.cov(every.T))
    offsets = (own - every.mean(0) for own in sizes)
    return [
        (own @ precision * own).sum(1).max(initial=0) / 4 - np.log(counts[len(own)])
        for own in offsets
    ]


def main(data: str, results: str, cache: str) -> None:
    settings = Settings(data=data, out=results, cache=cache)
    dataset = read_dataset(open_store(data), settings)
    predictions = held_out(Run(Manifest(settings=settings, dataset=dataset, backbone=Backbone())))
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
