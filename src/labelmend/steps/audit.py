"""From a dataset to its ranking."""

from collections.abc import Iterable
from pathlib import Path

from labelmend import mirror
from labelmend.features.backbone import find_backbone
from labelmend.folds import Folds, require_splittable, split
from labelmend.ingest import read_dataset
from labelmend.report import result_files
from labelmend.report.summary import Summary, summarise
from labelmend.run import Manifest
from labelmend.settings import Settings
from labelmend.steps.files import Step
from labelmend.storage import open_outside, open_store
from labelmend.task import task_for
from labelmend.verdict import Verdict


def ingest(settings: Settings, manifest: Path) -> None:
    """Whatever can be found wrong with the options or the dataset is found here."""
    step = Step("ingest")
    data = open_store(settings.data, settings.endpoint)
    open_outside(data, "--out", settings.out, settings.endpoint)
    open_outside(data, "the cache", settings.cache, settings.endpoint)
    if settings.verb == "mend":
        mirror.require_room(data, settings)
    backbone = find_backbone(settings.backbone, settings.endpoint)
    dataset = read_dataset(data, settings)
    require_splittable(dataset, settings)
    inputs = task_for(dataset, settings).check_inputs()
    step.write(
        manifest, Manifest(settings=settings, dataset=dataset, backbone=backbone, inputs=inputs)
    )


def embed(manifest: Path, shard: int, receipt: Path) -> None:
    """Store the features of every image in one shard. The receipt says that they are there."""
    step = Step(f"embed {shard}")
    run = step.join(manifest)
    samples = [s for s in run.dataset.samples if s.shard(run.settings.shards) == shard]
    run.features.ensure(map(run.task.judge.views, samples), "embed", len(samples))
    step.write(receipt, b"")


def split_folds(manifest: Path, receipts: Iterable[Path], folds: Path) -> None:
    step = Step("split_folds")
    run = step.join(manifest)
    for receipt in receipts:
        step.read(receipt)
    step.write(folds, split(run.dataset, run.settings))


def train_fold(manifest: Path, folds: Path, fold: int, model: Path) -> None:
    step = Step(f"train_fold {fold}")
    run = step.join(manifest)
    samples = step.parse(folds, Folds).outside(fold, run.dataset.samples)
    seed, name = run.settings.seed_of(fold), f"train fold {fold + 1}"
    given = run.settings.predictions
    step.write(model, b"" if given else run.train(run.task.judge, samples, seed, name))


def predict(manifest: Path, folds: Path, fold: int, model: Path, predictions: Path) -> None:
    step = Step(f"predict {fold}")
    run = step.join(manifest)
    samples = step.parse(folds, Folds).within(fold, run.dataset.samples)
    step.write(predictions, run.predict(step.read(model), samples, f"predict fold {fold + 1}"))


def score(manifest: Path, fold: int, predictions: Path, scores: Path) -> None:
    step = Step(f"score {fold}")
    step.write(scores, step.join(manifest).task.score(step.read(predictions)))


def merge_rankings(manifest: Path, scores: Iterable[Path], verdict: Path) -> None:
    step = Step("merge_rankings")
    step.write(verdict, step.join(manifest).task.merge([step.read(path) for path in scores]))


def publish(manifest: Path, folds: Path, verdict: Path) -> Summary:
    step = Step("publish")
    run, concluded = step.join(manifest), step.parse(verdict, Verdict)
    summary = summarise(
        run.task.name, run.settings, run.dataset, step.parse(folds, Folds), concluded
    )
    files = result_files(summary, run.dataset, concluded, run.features.pictures)
    step.publish(run.store(run.settings.out), files, summary)
    return summary
