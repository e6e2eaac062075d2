"""Write the peers' rankings of a dataset, from the held-out detections that labelmend makes.

Usage: peers.py DATA RESULTS CACHE. Each peer gets a folder in RESULTS, with a ranking.csv.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from cleanlab.object_detection.rank import get_label_quality_scores

from labelmend.boxes.geometry import corners, extent
from labelmend.boxes.metrics import image_map, tally
from labelmend.boxes.predictions import Prediction
from labelmend.boxes.task import PREDICTIONS
from labelmend.dataset import Dataset
from labelmend.folds import split
from labelmend.ingest import read_dataset
from labelmend.settings import Settings
from labelmend.steps import Manifest
from labelmend.storage import open_store


def held_out(run: Manifest) -> list[Prediction]:
    task, features, found = run.task, run.features(), {}
    pairs = list(zip(run.dataset.samples, split(run.dataset, run.settings).fold, strict=True))
    for fold in range(run.settings.folds):
        model = task.train([s for s, own in pairs if own != fold], features, fold, "train")
        made = task.predict(model, [s for s, own in pairs if own == fold], features, "predict")
        found |= {prediction.image: prediction for prediction in PREDICTIONS.validate_json(made)}
    return [found[sample.image] for sample in run.dataset.samples]


def per_image_map(dataset: Dataset, predictions: list[Prediction]) -> list[float]:
    pairs = zip(dataset.samples, predictions, strict=True)
    return [1 - image_map(tally(found.detections, sample.boxes)) for sample, found in pairs]


def objectlab(dataset: Dataset, predictions: list[Prediction], stretch: bool) -> list[float]:
    """With `stretch`, confidences are rescaled to reach the 0.95 that ObjectLab asks for."""
    best = [p.detections[0].confidence for p in predictions if p.detections]
    gain = 1 / np.quantile(best, 0.25) if stretch else 1
    labels, found = [], []
    for sample, prediction in zip(dataset.samples, predictions, strict=True):
        scale = (sample.width, sample.height) * 2
        classes = np.array([box.label for box in sample.objects], int)
        labels.append({"bboxes": corners(sample.objects) * scale, "labels": classes})
        confidence = [min(1, gain * d.confidence) for d in prediction.detections]
        rows = np.column_stack([prediction.xyxy * scale, confidence])
        by_class = np.empty(len(dataset.classes), object)
        for label in range(len(by_class)):
            by_class[label] = rows[prediction.classes == label]
        found.append(by_class)
    return (1 - get_label_quality_scores(labels, found, verbose=False)).tolist()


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
    predictions = held_out(Manifest(settings=settings, dataset=dataset))
    for name, scores in {
        "per-image mAP": per_image_map(dataset, predictions),
        "ObjectLab": objectlab(dataset, predictions, stretch=False),
        "ObjectLab, confidences stretched": objectlab(dataset, predictions, stretch=True),
        "box statistics": box_statistics(dataset),
    }.items():
        (Path(results) / name).mkdir()
        order = np.argsort(-np.array(scores), kind="stable")
        with (Path(results) / name / "ranking.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["image"], *([dataset.samples[i].image] for i in order)])


if __name__ == "__main__":
    main(*sys.argv[1:])
