"""From a partly labelled dataset to what to label next, auto-labels and a model."""

from collections.abc import Iterable
from pathlib import Path

from labelmend.active import record
from labelmend.active.outcome import Outcome
from labelmend.active.round import play
from labelmend.active.standing import Standing
from labelmend.active.survey import survey
from labelmend.models import saved
from labelmend.report.selection import SelectionSummary, selection_files
from labelmend.steps.files import Step
from labelmend.steps.run import Run
from labelmend.storage.base import Store


def _records(run: Run) -> list[tuple[Store, str]]:
    """Beside the results, and in the cache for a next round whose results go elsewhere."""
    address = run.data.address
    return [
        (run.out, record.FILE),
        (run.features.store, record.cached_name(address)),
    ]


def choose(manifest: Path, receipts: Iterable[Path], outcome: Path, model: Path) -> None:
    step = Step("choose")
    run = step.join(manifest)
    step.gather(receipts, run.settings.shards)
    samples = dict(zip(record.keys(run.dataset.samples), run.dataset.samples, strict=True))
    labelled = {key for key, sample in samples.items() if sample.label_file}
    past = record.load(_records(run), labelled, {*samples}) or record.Record(seed=run.settings.seed)
    standing = Standing.of(run.dataset, run.settings, past)
    found = survey(run, standing)
    step.write(outcome, play(standing, found, run.settings))
    step.write(model, found.model)


def publish_selection(
    manifest: Path, outcome: Path, model: Path, page: Path | None = None
) -> SelectionSummary:
    step = Step("publish")
    run, concluded = step.join(manifest), step.parse(outcome, Outcome)
    summary = SelectionSummary.of(run.settings, run.dataset, concluded)
    files = selection_files(
        summary, run.dataset, concluded, run.features.pictures, run.features.store
    )
    if concluded.has_model:
        files |= saved.to_files(run.task.describe(), run.dataset, run.features, step.read(model))
    files[record.FILE] = concluded.record.model_dump_json().encode()
    # In the cache first, so that no auto-label is ever out without its record.
    run.features.store.write(record.cached_name(run.data.address), files[record.FILE])
    step.publish(run.out, files, summary, page)
    return summary
