"""From a dataset to its ranking."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from labelmend.active.scoring import vectors_of
from labelmend.active.transfer import load_start_model
from labelmend.core.results import Verdict
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds, require_splittable, split
from labelmend.data.ingest.reading import read_dataset
from labelmend.models import saved
from labelmend.models.backbone import find_backbone
from labelmend.report import history
from labelmend.report.result_files import result_files
from labelmend.report.summary import Summary, summarise
from labelmend.review import decisions
from labelmend.review.apply import Review
from labelmend.steps import mirror
from labelmend.steps.files import Step
from labelmend.steps.run import Manifest, Run
from labelmend.storage.output import PROPOSED, open_results
from labelmend.storage.stores import open_outside, read_file
from labelmend.tasks.registry import task_for

FOLDERS = {"mend": (mirror.FOLDER, saved.FOLDER), "select": (saved.FOLDER, PROPOSED)}


def ingest(settings: Settings, manifest: Path, rehearse: bool = False) -> Manifest:
    """Whatever can be found wrong with the options or the dataset is found here.

    With `rehearse` that includes the network, which later steps would load on a costlier machine.
    """
    step = Step("ingest")
    data = step.stores.open_data(settings.data, settings.endpoint, settings.images)
    open_results(data, settings.out, settings.endpoint, FOLDERS.get(settings.verb, ()))
    cache = open_outside(data, "the cache", settings.cache, settings.endpoint)
    if settings.verb == "mend":
        mirror.require_room(data, settings)
    backbone = find_backbone(settings.backbone, settings.endpoint)
    dataset = read_dataset(data, settings)
    settings, inputs = settings.for_labels(sum(bool(s.taught) for s in dataset.samples)), ""
    if settings.verb != "select":
        require_splittable(dataset, settings)
    if settings.start_from:
        backbone, inputs = load_start_model(dataset, settings, cache)
    inputs += task_for(dataset, settings).check_inputs()
    made = Manifest(settings=settings, dataset=dataset, backbone=backbone, inputs=inputs)
    if data.exists(decisions.FILE):
        made.decisions += decisions.parse(data.read(decisions.FILE), decisions.FILE)
    for file in settings.decisions:
        given = decisions.parse(read_file(file, settings.endpoint), file)
        made.decisions += [decision.model_copy(update={"source": file}) for decision in given]
    made.dataset.lint += Review(made.decisions, dataset).conflicts()
    if rehearse:
        run = Run(made)
        (run.task.learner if settings.verb == "mend" else run.task.judge).rehearse(run.features)
    step.write(manifest, made)
    return made


def embed(manifest: Path, shard: int, receipt: Path) -> None:
    """Store the features of every image in one shard. The receipt says that they are there."""
    step = Step(f"embed {shard}")
    run = step.join(manifest)
    samples = [s for s in run.dataset.samples if s.shard(run.settings.shards) == shard]
    run.embed(samples)
    if run.settings.verb == "select":
        vectors_of(run).embed(samples, run.features)
    step.write(receipt, b"")


def split_folds(manifest: Path, receipts: Iterable[Path], folds: Path) -> None:
    step = Step("split_folds")
    run = step.join(manifest)
    step.gather(receipts, run.settings.shards)
    step.write(folds, split(run.dataset, run.settings))


def train_fold(manifest: Path, folds: Path, fold: int, model: Path) -> None:
    step = Step(f"train_fold {fold}")
    run = step.join(manifest)
    samples = step.parse(folds, Folds).outside(fold, run.dataset.samples)
    step.write(model, run.train_fold(samples, fold))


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
    run = step.join(manifest)
    step.write(
        verdict, run.review.remove_rejected(run.task.merge(step.gather(scores, run.settings.folds)))
    )


def publish(manifest: Path, folds: Path, verdict: Path, page: Path | None = None) -> Summary:
    """`page` gets a copy of the report."""
    step = Step("publish")
    run, concluded = step.join(manifest), step.parse(verdict, Verdict)
    with summarised(run, step.parse(folds, Folds), concluded) as summary:
        files = result_files(
            summary, run.dataset, concluded, run.features.pictures, run.features.store
        )
        step.publish(run.out, files, summary, page)
    return summary


@contextmanager
def summarised(run: Run, folds: Folds, verdict: Verdict) -> Iterator[Summary]:
    """Once its results are written, the run is what the next on this dataset is compared with."""
    summary = summarise(run.task.name, run.settings, run.dataset, folds, verdict)
    cache, address = run.features.store, run.data.address
    record = history.build_record(cache, address, run.name, run.settings, run.dataset, verdict)
    summary.since_last_run = record.since
    yield summary
    history.save_record(cache, address, record)
