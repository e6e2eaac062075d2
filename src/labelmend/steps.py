"""The steps of an audit, each a function from files to files.

`api` calls them in one process, and each pipeline component calls one. They pass small files.
Images and features never travel between steps: each reads what it needs from its store.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from labelmend.dataset import Dataset, Sample
from labelmend.errors import InputError
from labelmend.folds import Folds, require_splittable, split
from labelmend.images import Pictures
from labelmend.ingest import read_dataset
from labelmend.report import write_results
from labelmend.report.summary import Cost, Summary, summarise
from labelmend.settings import Settings
from labelmend.storage import Store, lies_within, open_store
from labelmend.task import Task, task_for
from labelmend.verdict import Verdict

if TYPE_CHECKING:
    from labelmend.features.store import Features


class Manifest(BaseModel):
    settings: Settings
    dataset: Dataset

    @property
    def task(self) -> Task:
        return task_for(self.dataset, self.settings)

    def store(self, address: str) -> Store:
        return open_store(address, self.settings.endpoint)

    def pictures(self) -> Pictures:
        return Pictures(self.store(self.settings.data), self.dataset.deep_white)

    def features(self) -> "Features":
        from labelmend.features.store import Features  # imports torch

        return Features(self.store(self.settings.cache), self.pictures())


class _Header(BaseModel):
    costs: dict[str, Cost]


@dataclass
class _Step:
    """A step's file is a line with the cost of every task that led to it, then its content."""

    name: str
    costs: dict[str, Cost] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)

    def read(self, path: Path) -> bytes:
        header, _, content = path.read_bytes().partition(b"\n")
        self.costs |= _Header.model_validate_json(header).costs
        return content

    def manifest(self, path: Path) -> Manifest:
        return Manifest.model_validate_json(self.read(path))

    def finish(self, embedded: int = 0) -> dict[str, Cost]:
        own = Cost(seconds=time.perf_counter() - self.started, embedded=embedded)
        return self.costs | {self.name: own}

    def write(self, path: Path, content: bytes | BaseModel, embedded: int = 0) -> None:
        body = content if isinstance(content, bytes) else content.model_dump_json().encode()
        header = _Header(costs=self.finish(embedded)).model_dump_json().encode()
        open_store(str(path.parent)).write(path.name, header + b"\n" + body)

    def samples(self, run: Manifest, folds: Path, fold: int, held_out: bool) -> list[Sample]:
        pairs = zip(
            run.dataset.samples, Folds.model_validate_json(self.read(folds)).fold, strict=True
        )
        return [sample for sample, own in pairs if (own == fold) == held_out]


def ingest(settings: Settings, manifest: Path) -> None:
    step = _Step("ingest")
    data = open_store(settings.data, settings.endpoint)
    for option, address in (("--out", settings.out), ("the cache", settings.cache)):
        store = open_store(address, settings.endpoint)
        if lies_within(store, data):
            raise InputError(
                f"{option} ({address}) lies inside the dataset, which is never written to"
            )
        store.require_writable()
    dataset = read_dataset(data, settings)
    require_splittable(dataset, settings)
    step.write(manifest, Manifest(settings=settings, dataset=dataset))


def embed(manifest: Path, shard: int, receipt: Path) -> None:
    """Store the features of every image in one shard. The receipt says that they are there."""
    step = _Step(f"embed {shard}")
    run = step.manifest(manifest)
    task, features, shards = run.task, run.features(), run.settings.shards
    samples = [s for s in run.dataset.samples if int(s.digest, 16) % shards == shard]
    features.ensure(map(task.views, samples), "embed", len(samples))
    step.write(receipt, b"", features.embedded)


def split_folds(manifest: Path, receipts: Iterable[Path], folds: Path) -> None:
    step = _Step("split_folds")
    run = step.manifest(manifest)
    for receipt in receipts:
        step.read(receipt)
    step.write(folds, split(run.dataset, run.settings))


def train_fold(manifest: Path, folds: Path, fold: int, model: Path) -> None:
    step = _Step(f"train_fold {fold}")
    run = step.manifest(manifest)
    samples, features = step.samples(run, folds, fold, held_out=False), run.features()
    seed = run.settings.seed * run.settings.folds + fold
    trained = run.task.train(samples, features, seed, f"train fold {fold + 1}")
    step.write(model, trained, features.embedded)


def predict(manifest: Path, folds: Path, fold: int, model: Path, predictions: Path) -> None:
    step = _Step(f"predict {fold}")
    run = step.manifest(manifest)
    samples, features = step.samples(run, folds, fold, held_out=True), run.features()
    found = run.task.predict(step.read(model), samples, features, f"predict fold {fold + 1}")
    step.write(predictions, found, features.embedded)


def score(manifest: Path, fold: int, predictions: Path, scores: Path) -> None:
    step = _Step(f"score {fold}")
    step.write(scores, step.manifest(manifest).task.score(step.read(predictions)))


def merge_rankings(manifest: Path, scores: Iterable[Path], verdict: Path) -> None:
    step = _Step("merge_rankings")
    step.write(verdict, step.manifest(manifest).task.merge([step.read(path) for path in scores]))


def publish(manifest: Path, folds: Path, verdict: Path) -> Summary:
    step = _Step("publish")
    run = step.manifest(manifest)
    split_as = Folds.model_validate_json(step.read(folds))
    concluded = Verdict.model_validate_json(step.read(verdict))
    out = run.store(run.settings.out)
    summary = summarise(run.task.name, run.settings, run.dataset, split_as, concluded)
    write_results(out, summary, run.dataset, concluded, run.pictures())
    # Written last, so that a summary vouches for the files beside it.
    summary.add_costs(step.finish())
    out.write("summary.json", summary.model_dump_json(indent=2).encode())
    return summary
