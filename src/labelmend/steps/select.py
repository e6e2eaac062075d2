"""From a partly labelled dataset to what to label next, auto-labels and a model."""

from collections.abc import Iterable
from pathlib import Path

from labelmend.active import record
from labelmend.active.labels import take_snapshot
from labelmend.active.outcome import Outcome
from labelmend.active.pool_state import PoolState
from labelmend.active.round import run_round
from labelmend.active.scoring import score_pool
from labelmend.models import saved
from labelmend.report.selection import selection_files
from labelmend.report.selection_summary import SelectionSummary
from labelmend.steps.files import Step
from labelmend.steps.run import Run
from labelmend.storage.base import Store


def _records(run: Run) -> list[tuple[Store, str]]:
    """Return the record's places: beside the results, and in the cache in case `--out` changes."""
    address = run.data.address
    return [
        (run.out, record.FILE),
        (run.features.store, record.cached_name(address)),
    ]


def choose(manifest: Path, receipts: Iterable[Path], outcome: Path, model: Path) -> None:
    """Run one round, and write its outcome and its model."""
    step = Step("choose")
    run = step.open_run(manifest)
    step.gather(receipts, run.settings.shards)
    samples = dict(zip(record.keys(run.dataset.samples), run.dataset.samples, strict=True))
    labelled = {key for key, sample in samples.items() if sample.label_file}
    past = record.load(_records(run), labelled, {*samples}) or record.Record(seed=run.settings.seed)
    start_model = run.manifest.start_model_digest
    state = PoolState(take_snapshot(run.dataset), past, run.settings, start_model)
    scores = score_pool(run, state)
    step.write(outcome, run_round(run.dataset, state, scores))
    step.write(model, scores.model)


def publish_selection(
    manifest: Path, outcome: Path, model: Path, page: Path | None = None
) -> SelectionSummary:
    """Write a round's results to `--out`. `page` gets a copy of the report."""
    step = Step("publish")
    run, result = step.open_run(manifest), step.parse(outcome, Outcome)
    summary = SelectionSummary.of(run.settings, run.dataset, result)
    files = selection_files(
        summary, run.dataset, result, run.features.image_loader, run.features.store
    )
    if result.has_model:
        files |= saved.to_files(run.task.describe(), run.dataset, run.features, step.read(model))
    files[record.FILE] = result.record.model_dump_json().encode()
    # In the cache first, so that no auto-label is ever out without its record.
    run.features.store.write(record.cached_name(run.data.address), files[record.FILE])
    step.publish(run.out, files, summary, page)
    return summary
