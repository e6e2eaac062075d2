"""Print what each part of each method adds to the test accuracy, on stored features.

Usage: ablation.py DATA CACHE [SEED...]

Each model trains once on a case's labels as they are given, as `mend` would with nothing to change.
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
from class_peers import images_in

from labelmend.core.parallel import side_by_side
from labelmend.core.settings import Settings
from labelmend.data.images import Pictures
from labelmend.data.ingest.reading import read_dataset
from labelmend.models.features import Features
from labelmend.models.vectors import Vectors
from labelmend.storage.stores import open_store
from labelmend.tasks.classes.methods import METHODS, Method
from labelmend.tasks.classes.ranking import accuracies
from labelmend.tasks.classes.task import ClassTask

TABLES = {
    ("dual", "anti-curriculum"): ("cifar-40", "clothing-few", "busi-few"),
    ("teacher-student", "negative"): ("cifar-worst", "cifar-sym90", "busi-noisy"),
}


class LabelsAlone(Method):
    def begin(self, stage):
        pass

    def losses(self):
        return {"given": self.supervised(self.nets[0])}


def variants(methods: tuple[str, ...]) -> list[tuple[str, str]]:
    own = [(name, part) for name in methods for part in ("", *METHODS[name].parts)]
    return [("labels alone", ""), *own, ("auto", "")]


def grade(case: Path, cache: str, wanted: list[tuple[str, str]], seed: int) -> list[float]:
    settings, stores = (
        Settings(data="", out=""),
        [open_store(str(case / p)) for p in ("data", "test")],
    )
    dataset, test = read_dataset(stores[0], settings), images_in(case / "test")
    known, new = (Features(open_store(cache), Pictures(store, 255)) for store in stores)
    learner, key = ClassTask(dataset, settings).learner, json.loads((case / "key.json").read_text())
    replace(learner, method="dual").embed(dataset.samples, known)
    runner = replace(learner, vectors=Vectors(test, learner.vectors.grid))
    runner.embed(test, new)
    true = np.array([dataset.classes.index(key["test"][sample.image]["label"]) for sample in test])

    def accuracy(method: str, without: str) -> float:
        model = replace(learner, method=method, without=without).train(
            dataset.samples, known, seed, method
        )
        figures = accuracies(runner.run(model, test, new).argmax(1), true)
        return figures["balanced_accuracy" if case.name.startswith("busi") else "accuracy"]

    return side_by_side([partial(accuracy, *variant) for variant in wanted], 4)


def main(data: str, cache: str, *seeds: str) -> None:
    make, METHODS["labels alone"] = runpy.run_path(f"{data}/../cases.py")["make"], LabelsAlone
    for methods, names in TABLES.items():
        wanted, columns = variants(methods), []
        for name in names:
            runs = []
            for seed in map(int, seeds or (10, 11, 12)):
                with tempfile.TemporaryDirectory() as folder:
                    make(name, case := Path(folder) / name, seed)
                    runs.append(grade(case, cache, wanted, seed))
            columns.append([mean(own) for own in zip(*runs, strict=True)])
        print("\n| |", " | ".join(f"`{name}`" for name in names), "|\n|---|---|---|---|")
        for (method, part), *row in zip(wanted, *columns, strict=True):
            title = f"without {part}" if part else f"**{method}**"
            print(f"| {title} |", " | ".join(f"{value:.3f}" for value in row), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
