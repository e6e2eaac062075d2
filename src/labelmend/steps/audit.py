"""The steps of an audit, which lead from a dataset to its ranking. Mend begins with them too."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from labelmend.active.scoring import vectors_of
from labelmend.active.transfer import load_start_model
from labelmend.core.results import AuditResult
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds, assign_folds, require_splittable
from labelmend.data.ingest.reading import read_dataset
from labelmend.data.lint import image_lint, rare_classes
from labelmend.models import saved
from labelmend.models.backbone import find_backbone
from labelmend.report import history
from labelmend.report.result_files import result_files
from labelmend.report.summary import Summary, summarise
from labelmend.review import decisions
from labelmend.review.answers import notes_on_answers, recalibrate
from labelmend.review.apply import Review
from labelmend.review.journal import read_decisions
from labelmend.steps import mirror
from labelmend.steps.consulting import choose_opinions
from labelmend.steps.embeddings import embedding_files
from labelmend.steps.files import Step
from labelmend.steps.outliers import add_outliers, outliers_in, pack_vectors
from labelmend.steps.run import Manifest, Run
from labelmend.storage.base import Store
from labelmend.storage.output import PROPOSED, open_results
from labelmend.storage.stores import open_outside
from labelmend.tasks.registry import task_for

RESULT_FOLDERS = {"mend": (mirror.FOLDER, saved.FOLDER), "select": (saved.FOLDER, PROPOSED)}
"""The folders that each verb writes within `--out`."""


def ingest(settings: Settings, manifest: Path, dry_run: bool = False) -> Manifest:
    """Read the dataset, check the options, and write the manifest that all later steps read.

    Args:
        settings: The options of an audit, a mend or a round of select.
        manifest: The file to write.
        dry_run: Also load the network. On a cluster, a bad one would otherwise fail only in a later
            step, on a costlier machine.

    Raises:
        InputError: The dataset, an option or `--out` cannot be used.
    """
    step = Step("ingest")
    data = step.stores.open_data(settings.data, settings.endpoint, settings.images)
    open_results(data, settings.out, settings.endpoint, RESULT_FOLDERS.get(settings.verb, ()))
    cache = open_outside(data, "the cache", settings.cache, settings.endpoint)
    if settings.verb == "mend":
        mirror.require_replaceable(data, settings)
    backbone = find_backbone(settings.backbone, settings.endpoint)
    dataset = read_dataset(data, settings)
    dataset.lint += image_lint(dataset)
    if settings.verb != "select" and dataset.has_labels:
        dataset.lint += rare_classes(dataset)
    settings = settings.with_tune_blocks_for(
        sum(bool(sample.class_ids) for sample in dataset.samples)
    )
    if settings.verb != "select" and any(sample.label_file for sample in dataset.samples):
        require_splittable(dataset, settings)
    start_model_digest = ""
    if settings.start_from:
        backbone, start_model_digest = load_start_model(dataset, settings, cache)
    contents = Manifest(
        settings=settings,
        dataset=dataset,
        backbone=backbone,
        start_model_digest=start_model_digest,
        inputs_digest=task_for(dataset, settings).check_inputs(),
        decisions=_read_decisions(data, settings),
    )
    review = Review(contents.decisions, dataset)
    contents.dataset.lint += review.conflicts()
    contents.dataset.notes += review.notes()
    contents.dataset.opinions = choose_opinions(Run(contents, step.stores))
    if dry_run:
        run = Run(contents)
        learner = run.task.learner if settings.verb == "mend" else run.task.cv_learner
        learner.dry_run(run.features)
    step.write(manifest, contents)
    return contents


def _read_decisions(data: Store, settings: Settings) -> list[decisions.Decision]:
    """Return the decisions that an earlier mend left in the dataset, then those of each option."""
    return read_decisions(data, settings.decisions, settings.endpoint)


def embed(manifest: Path, shard: int, receipt: Path) -> None:
    """Store the features of every image in one shard. The receipt has a vector for each."""
    step = Step(f"embed {shard}")
    run = step.open_run(manifest)
    samples = [s for s in run.dataset.samples if s.shard(run.settings.shards) == shard]
    run.embed(samples)
    if run.settings.verb == "select":
        vectors_of(run).embed(samples, run.features)
        step.write(receipt, b"")
    else:
        step.write(receipt, pack_vectors(run, shard))


def split_folds(manifest: Path, receipts: Iterable[Path], folds: Path) -> None:
    """Assign the images to folds and find the foreign ones, once every shard is embedded."""
    step = Step("split_folds")
    run = step.open_run(manifest)
    outliers = outliers_in(run, step.gather(receipts, run.settings.shards))
    assigned = assign_folds(run.dataset, run.settings)
    assigned.outliers = outliers
    step.write(folds, assigned)


def train_fold(manifest: Path, folds: Path, fold: int, model: Path) -> None:
    """Train a model on the images outside one fold."""
    step = Step(f"train_fold {fold}")
    run = step.open_run(manifest)
    samples = step.parse(folds, Folds).outside(fold, run.dataset.samples)
    step.write(model, run.train_fold(samples, fold))


def predict(manifest: Path, folds: Path, fold: int, model: Path, predictions: Path) -> None:
    """Run a fold's model on the images of that fold, which it has never seen."""
    step = Step(f"predict {fold}")
    run = step.open_run(manifest)
    samples = step.parse(folds, Folds).within(fold, run.dataset.samples)
    step.write(predictions, run.predict(step.read(model), samples, f"predict fold {fold + 1}"))


def score(manifest: Path, fold: int, predictions: Path, scores: Path) -> None:
    """Compare one fold's predictions with its labels."""
    step = Step(f"score {fold}")
    step.write(scores, step.open_run(manifest).task.score(step.read(predictions)))


def merge_rankings(manifest: Path, scores: Iterable[Path], result: Path) -> None:
    """Rank the scores of all folds together, and bring in what people have decided."""
    step = Step("merge_rankings")
    run = step.open_run(manifest)
    merged = run.task.merge(step.gather(scores, run.settings.folds))
    if run.settings.verb == "audit":
        recalibrate(merged, run.review)
    step.write(result, run.review.remove_rejected(merged))


def publish(manifest: Path, folds: Path, result: Path, page: Path | None = None) -> Summary:
    """Write an audit's results to `--out`, and a copy of the report to `page` if that is given."""
    step = Step("publish")
    run, audit = step.open_run(manifest), step.parse(result, AuditResult)
    assigned = step.parse(folds, Folds)
    with summary_with_history(run, assigned, audit) as summary:
        loader, cache = run.features.image_loader, run.features.store
        files = result_files(summary, run.dataset, audit, loader, cache, folds=assigned)
        step.publish(run.out, files | embedding_files(run), summary, page)
    return summary


@contextmanager
def summary_with_history(run: Run, folds: Folds, audit: AuditResult) -> Iterator[Summary]:
    """Yield the run's summary, which includes what has changed since the last run on this dataset.

    The outliers are first added to `audit`. The block should publish the results. Only if it
    succeeds does this run become the last one.
    """
    add_outliers(audit, folds.outliers, run)
    summary = summarise(run.task.name, run.settings, run.dataset, folds, audit)
    if run.settings.verb == "audit":
        summary.notes += notes_on_answers(audit, run.review)
    cache, address = run.features.store, run.data.address
    record = history.build_record(cache, address, run.id, run.settings, run.dataset, audit)
    summary.since_last_run = record.since
    yield summary
    history.save_record(cache, address, record)
