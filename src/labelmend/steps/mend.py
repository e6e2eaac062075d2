"""The steps of `mend` that follow the audit: change labels, retrain, and publish the copy."""

from functools import partial
from pathlib import Path

from pydantic import BaseModel

from labelmend.core.dataset import Finding, Sample, by_image
from labelmend.core.options import HeldOut
from labelmend.core.parallel import run_concurrently
from labelmend.core.results import AuditResult, Comparison, Mending
from labelmend.data.folds import Folds
from labelmend.data.formats.changes_file import CHANGES, earlier_changes
from labelmend.data.formats.source import Source
from labelmend.data.held_out import LEAKS_EVAL_SPLIT, eval_splits
from labelmend.data.outliers import FOREIGN
from labelmend.data.provenance import ACCEPTED
from labelmend.data.rewrite import rewrite
from labelmend.models import saved
from labelmend.report.result_files import result_files
from labelmend.report.summary import Summary, summarise_mending
from labelmend.report.tables import changes_csv
from labelmend.review import decisions
from labelmend.steps import mirror
from labelmend.steps.audit import summary_with_history
from labelmend.steps.embeddings import embedding_files
from labelmend.steps.files import Step
from labelmend.steps.run import Run

IN_EVAL_SPLIT = "it is in a validation or test split (see --held-out)"


class _Comparisons(BaseModel):
    """The file in which `retrain` passes its figures to `publish_mended`."""

    splits: list[Comparison]


def _open_source(run: Run) -> Source:
    """List the dataset's files, so that a label file that has changed since stops the run."""
    return Source(run.data, run.dataset.file_digests)


def retrain_folds(manifest: Path, folds: Path, audit_result: Path, second: Path) -> None:
    """Retrain the folds on the audit's corrections, and write the new result to `second`.

    That result is the one that `mend` acts on. All folds are one step, since they take seconds.
    """
    step = Step("retrain_folds")
    run, audit = step.open_run(manifest), step.parse(audit_result, AuditResult)
    assigned = step.parse(folds, Folds)
    rescored = run.task.rescore(audit, assigned, run)
    rescored.outliers = assigned.outliers
    step.write(second, rescored)


def pseudo_label(manifest: Path, audit_result: Path, mending: Path) -> None:
    """Decide which labels to change or add, and which to leave to a person."""
    step = Step("pseudo_label")
    run, audit = step.open_run(manifest), step.parse(audit_result, AuditResult)
    settings = run.settings
    proposed = run.review.apply_to(run.task.propose(audit, settings.confidence), run.features.store)
    samples = {sample.image: sample for sample in run.dataset.samples}
    foreign = {finding.image for finding in audit.outliers}
    allowed, for_review = [], list(proposed.for_review)
    for image, changes in by_image(proposed.changes).items():
        sample = samples[image]
        causes = [_why_withheld(c, sample, settings.held_out, image in foreign) for c in changes]
        if not sample.label_file:  # A new label file says that there are no other objects.
            causes = [next(filter(None, causes), "")] * len(changes)
        for change, cause in zip(changes, causes, strict=True):
            if cause:
                for_review.append(change.with_cause(cause))
            else:
                allowed.append(change)
    rewritten = rewrite(_open_source(run), run.dataset, settings, allowed)
    for_review += rewritten.refused
    decided = Mending(
        changes=sorted(rewritten.made, key=lambda change: change.certainty),
        for_review=sorted(for_review, key=lambda finding: -finding.score),
    )
    step.write(mending, decided)


def _why_withheld(change: Finding, sample: Sample, held_out: HeldOut, is_foreign: bool) -> str:
    """Return why a change to a foreign or held-out image must not be made, or "" if it may be."""
    accepted = change.detail.startswith(ACCEPTED)
    if is_foreign and not accepted:
        return FOREIGN
    if not sample.held_out:
        return ""
    if sample.split != "train":
        return IN_EVAL_SPLIT if held_out == "keep" and not accepted else ""
    # A first label would put the image into the copy's training split, whoever accepted it.
    return "" if accepted and sample.label_file else LEAKS_EVAL_SPLIT


def retrain(manifest: Path, mending: Path, model: Path, comparisons: Path) -> None:
    """Train the final model on the mended labels.

    If there is a held-out split, a second model is trained on the labels as given, and the two are
    compared on it.
    """
    step = Step("retrain")
    run = step.open_run(manifest)
    task, settings, compared = run.task, run.settings, []
    decided = step.parse(mending, Mending).for_training(settings.threshold)
    labels = {"mended": task.mended(decided)}
    if splits := eval_splits(run.dataset, settings):
        labels["given"] = run.dataset.samples
    trainings = [
        partial(run.train, task.learner, samples, settings.seed, f"train on {name} labels")
        for name, samples in labels.items()
    ]
    models = dict(
        zip(labels, run_concurrently(trainings, run.manifest.models_at_once), strict=True)
    )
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
    audit_result: Path,
    mending: Path,
    model: Path,
    comparisons: Path,
    page: Path | None = None,
) -> Summary:
    """Write the corrected copy of the dataset, the model, the tables and the report to `--out`."""
    step = Step("publish")
    run = step.open_run(manifest)
    settings, dataset, source = run.settings, run.dataset, _open_source(run)
    audit, decided = step.parse(audit_result, AuditResult), step.parse(mending, Mending)
    compared = step.parse(comparisons, _Comparisons).splits
    model_files = saved.to_files(run.task.describe(), dataset, run.features, step.read(model))
    rewritten = rewrite(source, dataset, settings, decided.changes)
    change_log = changes_csv(dataset, decided.changes, earlier_changes(source), rewritten.moved)
    rewritten.files[CHANGES] = change_log.encode()
    if kept := run.review.file_for_copy(decided.changes):
        rewritten.files[decisions.FILE] = kept
    write_copy = partial(mirror.write, source, dataset, rewritten, settings)

    assigned = step.parse(folds, Folds)
    with summary_with_history(run, assigned, audit) as summary:
        summary.mended = summarise_mending(decided, compared)
        loader, cache = run.features.image_loader, run.features.store
        files = result_files(summary, dataset, audit, loader, cache, decided, assigned)
        files |= embedding_files(run)
        step.publish(run.out, files | model_files, summary, page, write_copy)
    return summary
