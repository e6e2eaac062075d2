"""Print what each part of each method adds to the test accuracy, on stored features.

Usage: ablation.py DATA CACHE [SEED...]

Each model trains once on a case's labels as they are given, as `mend` would with nothing to change.
A method without one of its parts is a subclass, which this script adds to the table of methods.
"""

import json
import runpy
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from labelmend.core.dataset import Dataset
from labelmend.core.parallel import run_concurrently
from labelmend.core.settings import Settings
from labelmend.data.images import ImageLoader
from labelmend.data.ingest.reading import open_source, read_dataset, read_images
from labelmend.models.features import FeatureStore
from labelmend.models.vectors import Vectors
from labelmend.storage.stores import open_store
from labelmend.tasks.classes import losses
from labelmend.tasks.classes.methods import (
    METHODS,
    AntiCurriculum,
    Dual,
    Method,
    Negative,
    TeacherStudent,
)
from labelmend.tasks.classes.methods.loss_mixture import clean_probabilities
from labelmend.tasks.classes.ranking import accuracies
from labelmend.tasks.classes.task import ClassTask

TABLES = {
    ("dual", "anti-curriculum"): ("cifar-40", "clothing-few", "busi-few"),
    ("teacher-student", "negative"): ("cifar-worst", "cifar-sym90", "busi-noisy"),
}
"""The methods of each table, and the cases that they run on."""


class LabelsAlone(Method):
    def begin_stage(self, stage):
        pass

    def losses(self):
        return {"given": self.supervised_loss(self.nets[0])}


class DualUnweighted(Dual):
    def row_weights(self, target):
        return losses.balance_weight(losses.harden(target), self.class_sizes)


class AntiCurriculumInRandomOrder(AntiCurriculum):
    def hardness(self):
        random = torch.rand(len(self.data.given), generator=self.data.generator)
        return random.to(self.data.given.device)


class AntiCurriculumOnOneView(AntiCurriculum):
    def predict_pseudo_labels(self):
        return self.data.predict_all(self.nets[0])


class AntiCurriculumUnrefined(AntiCurriculum):
    def target(self, rows, logits):
        return self.pseudo_labels[rows]


class TeacherStudentWithOneMixture(TeacherStudent):
    def trusted(self, predicted):
        given = self.data.given
        return clean_probabilities(predicted, given, groups=torch.zeros_like(given)) > 0.5


class NegativeUnrefined(Negative):
    def refine_labels(self, clean):
        return self.data.one_hot


class NegativeNeverStable(Negative):
    def track_stability(self):
        return torch.zeros_like(self.data.is_labelled)


def without_loss(method: type[Method], term: str) -> type[Method]:
    """Return a subclass of the method that drops the loss term of this name."""

    class Ablated(method):
        def losses(self):
            return {name: loss for name, loss in super().losses().items() if name != term}

    return Ablated


ABLATIONS = {
    "dual": {
        "hard target": without_loss(Dual, "hard target"),
        "soft target": without_loss(Dual, "soft target"),
        "confidence weights": DualUnweighted,
        "layer agreement": without_loss(Dual, "layer agreement"),
    },
    "anti-curriculum": {
        "hardest first": AntiCurriculumInRandomOrder,
        "averaging over views": AntiCurriculumOnOneView,
        "temporal refinement": AntiCurriculumUnrefined,
    },
    "teacher-student": {
        "mixtures per class": TeacherStudentWithOneMixture,
        "semi-supervised teacher": without_loss(TeacherStudent, "consistency"),
        "FSR": without_loss(TeacherStudent, "FSR"),
    },
    "negative": {
        "refined labels": NegativeUnrefined,
        "stable predictions": NegativeNeverStable,
        "negative learning": without_loss(Negative, "negative learning"),
        "FSR": without_loss(Negative, "FSR"),
    },
}
"""For each method, the subclass that lacks each of its parts."""


def images_in(folder: Path) -> list:
    """Return a sample for each image in the folder, without labels."""
    source = open_source(open_store(str(folder)))
    dataset = Dataset(task="classes", format="", classes=[], samples=[])
    read_images(source, source.images, dataset)
    return dataset.samples


def register_rows(methods: tuple[str, ...]) -> dict[str, str]:
    """Add a table's variants to METHODS, and return the title of each one's row by its name."""
    METHODS["labels alone"] = LabelsAlone
    titles = {"labels alone": "**labels alone**"}
    for method in methods:
        titles[method] = f"**{method}**"
        for part, ablated in ABLATIONS[method].items():
            METHODS[f"{method} without {part}"] = ablated
            titles[f"{method} without {part}"] = f"without {part}"
    return titles | {"auto": "**auto**"}


def grade_methods(case: Path, cache: str, methods: list[str], seed: int) -> list[float]:
    """Train each method on the case, and return its accuracy on the test images."""
    settings = Settings(data="", out="")
    stores = [open_store(str(case / folder)) for folder in ("data", "test")]
    dataset, test = read_dataset(stores[0], settings), images_in(case / "test")
    features, test_features = (FeatureStore(open_store(cache), ImageLoader(s, 255)) for s in stores)
    learner = ClassTask(dataset, settings).learner
    replace(learner, method="dual").embed(dataset.samples, features)
    predictor = replace(learner, vectors=Vectors(test, learner.vectors.grid))
    predictor.embed(test, test_features)
    truth = json.loads((case / "key.json").read_text())["test"]
    true = np.array([dataset.classes.index(truth[sample.image]["label"]) for sample in test])

    def accuracy(method: str) -> float:
        model = replace(learner, method=method).train(dataset.samples, features, seed, method)
        figures = accuracies([(predictor.run(model, test, test_features).argmax(1), true)])
        return figures["balanced_accuracy" if case.name.startswith("busi") else "accuracy"]

    return run_concurrently([partial(accuracy, method) for method in methods], 4)


def main(data: str, cache: str, *seeds: str) -> None:
    make_case = runpy.run_path(f"{data}/../cases.py")["make"]
    for methods, case_names in TABLES.items():
        titles, columns = register_rows(methods), []
        for name in case_names:
            runs = []
            for seed in map(int, seeds or (10, 11, 12)):
                with tempfile.TemporaryDirectory() as folder:
                    make_case(name, case := Path(folder) / name, seed)
                    runs.append(grade_methods(case, cache, [*titles], seed))
            columns.append([mean(by_seed) for by_seed in zip(*runs, strict=True)])
        print("\n| |", " | ".join(f"`{name}`" for name in case_names), "|\n|---|---|---|---|")
        for title, *row in zip(titles.values(), *columns, strict=True):
            print(f"| {title} |", " | ".join(f"{value:.3f}" for value in row), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
