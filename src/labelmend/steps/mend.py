"""From a ranking to a corrected dataset, and a model trained on it."""

from functools import partial
from pathlib import Path

from pydantic import BaseModel

from labelmend.core.dataset import Finding, Sample
from labelmend.core.parallel import side_by_side
from labelmend.core.results import Comparison, Mending, Verdict
from labelmend.core.settings import HeldOut
from labelmend.data.folds import Folds
from labelmend.data.formats.source import Source
from labelmend.data.formats.yolo.relocation import relocated_files
from labelmend.data.held_out import eval_splits
from labelmend.data.provenance import ACCEPTED, CHANGES, earlier_changes
from labelmend.data.rewrite import rewrite
from labelmend.models import saved
from labelmend.report.result_files import result_files
from labelmend.report.summary import Summary, summarise_mending
from labelmend.report.tables import changes_csv
from labelmend.review import decisions
from labelmend.steps import mirror
from labelmend.steps.audit import summarised
from labelmend.steps.files import Step
from labelmend.steps.run import Run

KEPT = "it is in a validation or test split (see --held-out)"
LEAKING = "it is a copy, a near-duplicate or a group member of a validation or test image"


class _Comparisons(BaseModel):
    splits: list[Comparison]


def _source(run: Run) -> Source:
    return Source(run.data, run.dataset.file_digests)


def retrain_folds(manifest: Path, folds: Path, verdict: Path, second: Path) -> None:
    """The verdict that mend acts on. All folds are one task here, since they take seconds."""
    step = Step("retrain_folds")
    run, first = step.join(manifest), step.parse(verdict, Verdict)
    step.write(second, run.task.reconsider(first, step.parse(folds, Folds), run))


def pseudo_label(manifest: Path, verdict: Path, mending: Path) -> None:
    """Decide which labels to change or add, and which to leave to a person."""
    step = Step("pseudo_label")
    run, concluded = step.join(manifest), step.parse(verdict, Verdict)
    settings = run.settings
    proposed = run.review.apply_to(run.task.propose(concluded, settings.confidence))
    samples = {sample.image: sample for sample in run.dataset.samples}
    wanted, doubts = [], list(proposed.doubts)
    for change in proposed.changes:
        if cause := _why_withheld(change, samples[change.image], settings.held_out):
            doubts.append(change.because(cause))
        else:
            wanted.append(change)
    rewritten = rewrite(_source(run), run.dataset, settings, wanted)
    doubts += rewritten.refused
    decided = Mending(
        changes=sorted(rewritten.made, key=lambda change: change.certainty),
        doubts=sorted(doubts, key=lambda doubt: -doubt.score),
    )
    step.write(mending, decided)


def _why_withheld(change: Finding, sample: Sample, held_out: HeldOut) -> str:
    """Return why a change to a held-out image must not be made, or "" if it may be."""
    accepted = change.detail.startswith(ACCEPTED)
    if not sample.held_out:
        return ""
    if sample.split != "train":
        return KEPT if held_out == "keep" and not accepted else ""
    # A first label would put the image into the copy's training split, whoever accepted it.
    return "" if accepted and sample.label_file else LEAKING


def retrain(manifest: Path, mending: Path, model: Path, comparisons: Path) -> None:
    """Train on the mended labels; where there is a split to compare on, on the given ones too."""
    step = Step("retrain")
    run = step.join(manifest)
    task, settings, compared = run.task, run.settings, []
    decided = step.parse(mending, Mending).for_training(settings.threshold)
    labels = {"mended": task.mended(decided)}
    if splits := eval_splits(run.dataset, settings):
        labels["given"] = run.dataset.samples
    trainings = [
        partial(run.train, task.learner, samples, settings.seed, f"train on {name} labels")
        for name, samples in labels.items()
    ]
    models = dict(zip(labels, side_by_side(trainings, run.manifest.models_at_once), strict=True))
    for split, samples in splits.items():
        figures = {
            name: task.evaluate(weights, samples, run.features, f"{split}, {name} labels")
            for name, weights in models.items()
        }
        compared.append(Comparison(split=split, images=len(samples), **figures))
    step.write(model, models["mended"])
    step.write(comparisons, _Comparisons(splits=compared))


def publish_mended(
    manifest: Path,
    folds: Path,
    verdict: Path,
    mending: Path,
    model: Path,
    comparisons: Path,
    page: Path | None = None,
) -> Summary:
    step = Step("publish")
    run = step.join(manifest)
    settings, dataset, source = run.settings, run.dataset, _source(run)
    concluded, decided = step.parse(verdict, Verdict), step.parse(mending, Mending)
    compared = step.parse(comparisons, _Comparisons).splits
    kept = saved.to_files(run.task.describe(), dataset, run.features, step.read(model))
    rewritten = rewrite(source, dataset, settings, decided.changes)
    if dataset.format != "yolo":  # Masks, and other labels too, may come with a data.yaml.
        rewritten.files |= relocated_files(source, dataset)
    record = changes_csv(dataset, decided.changes, earlier_changes(source), rewritten.moved)
    rewritten.files[CHANGES] = record.encode()
    if rejections := run.review.rejections_file():
        rewritten.files[decisions.FILE] = rejections
    copy = partial(mirror.write, source, dataset, rewritten, settings)

    with summarised(run, step.parse(folds, Folds), concluded) as summary:
        summary.mended = summarise_mending(decided, compared)
        files = result_files(
            summary, dataset, concluded, run.features.pictures, run.features.store, decided
        )
        step.publish(run.out, files | kept, summary, page, copy)
    return summary
