"""From a ranking to a corrected dataset, and a model trained on it."""

from functools import partial
from itertools import compress
from pathlib import Path

from pydantic import BaseModel

from labelmend.core.dataset import Sample
from labelmend.core.parallel import side_by_side
from labelmend.core.results import Comparison, Mending, Verdict
from labelmend.data.folds import Folds
from labelmend.data.formats.source import Source
from labelmend.data.groups import originals
from labelmend.data.provenance import ACCEPTED, CHANGES, earlier_changes
from labelmend.data.rewrite import rewrite
from labelmend.models import saved
from labelmend.report.files import result_files
from labelmend.report.summary import Summary, summarise_mending
from labelmend.report.tables import changes_csv
from labelmend.review import decisions
from labelmend.steps import mirror
from labelmend.steps.audit import summarised
from labelmend.steps.files import Step
from labelmend.steps.run import Run

KEPT = "it is in a validation or test split (see --held-out)"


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
    proposed = run.review.obeyed(run.task.propose(concluded, settings.confidence))
    kept = {
        sample.image
        for sample in run.dataset.samples
        if sample.held_out and settings.held_out == "keep"
    }
    held = [c.image in kept and not c.detail.startswith(ACCEPTED) for c in proposed.changes]
    wanted = [change for change, back in zip(proposed.changes, held, strict=True) if not back]
    rewritten = rewrite(_source(run), run.dataset, settings, wanted)
    doubts = proposed.doubts + rewritten.refused
    doubts += [change.because(KEPT) for change in compress(proposed.changes, held)]
    decided = Mending(
        changes=sorted(rewritten.made, key=lambda change: change.certainty),
        doubts=sorted(doubts, key=lambda doubt: -doubt.score),
    )
    step.write(mending, decided)


def retrain(manifest: Path, mending: Path, model: Path, comparisons: Path) -> None:
    """Train on the mended labels; where there is a split to compare on, on the given ones too."""
    step = Step("retrain")
    run = step.join(manifest)
    task, settings, compared = run.task, run.settings, []
    decided = step.parse(mending, Mending).for_training(settings.threshold)
    labels = {"mended": task.mended(decided)}
    if yardsticks := _yardsticks(run):
        labels["given"] = run.dataset.samples
    trainings = [
        partial(run.train, task.learner, own, settings.seed, f"train on {name} labels")
        for name, own in labels.items()
    ]
    models = dict(zip(labels, side_by_side(trainings, run.manifest.models_at_once), strict=True))
    for split, samples in yardsticks.items():
        figures = {
            name: task.evaluate(weights, samples, run.features, f"{split}, {name} labels")
            for name, weights in models.items()
        }
        compared.append(Comparison(split=split, images=len(samples), **figures))
    step.write(model, models["mended"])
    step.write(comparisons, _Comparisons(splits=compared))


def _yardsticks(run: Run) -> dict[str, list[Sample]]:
    """The user's own splits, less copies of training images and labels that a model made."""
    samples = run.dataset.samples
    copies = list(zip(samples, originals(samples), strict=True))
    trained_on = {copy for sample, copy in copies if not sample.held_out}
    fair = [s for s, copy in copies if copy not in trained_on and s.trainable]
    splits = {
        n: [s for s in fair if s.split == n and not s.model_labelled] for n in ("val", "test")
    }
    return {name: own for name, own in splits.items() if any(s.taught for s in own)}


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
    record = changes_csv(dataset, decided.changes, earlier_changes(source), rewritten.moved)
    rewritten.files[CHANGES] = record.encode()
    if rejections := run.review.kept():
        rewritten.files[decisions.FILE] = rejections
    copy = partial(mirror.write, source, dataset, rewritten, settings)

    with summarised(run, step.parse(folds, Folds), concluded) as summary:
        summary.mended = summarise_mending(decided, compared)
        files = result_files(
            summary, dataset, concluded, run.features.pictures, run.features.store, decided
        )
        step.publish(run.out, files | kept, summary, page, copy)
    return summary
