"""The verbs that work on images and their labels.

An address is a folder or `s3://bucket/prefix`. Keywords are the options of the command line, with
`_` for `-`. Each verb returns what its `summary.json` holds.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Unpack

from labelmend.api.keywords import (
    Address,
    AuditKeywords,
    CheckKeywords,
    MendKeywords,
    PredictKeywords,
    SelectKeywords,
)
from labelmend.core.parallel import run_concurrently
from labelmend.core.settings import PredictSettings, Settings

if TYPE_CHECKING:
    from labelmend.report.check_summary import CheckSummary
    from labelmend.report.prediction_summary import PredictionSummary
    from labelmend.report.selection_summary import SelectionSummary
    from labelmend.report.summary import Summary


def check(data: Address, out: Address, **options: Unpack[CheckKeywords]) -> "CheckSummary":
    """Find the faults that need no model: corrupt files, malformed labels, duplicates and leaks.

    Args:
        data: The dataset: a folder, a zip or an `s3://` address. It is only read.
        out: Where `findings.csv` and `summary.json` are written.
        **options: How to read the dataset, such as `format` or `labels`.

    Returns:
        The number of findings of each kind, and of images in each class and split.

    Raises:
        InputError: The dataset, an address or an option cannot be used.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> summary = labelmend.check("my-dataset", out="lint")
        >>> summary.findings.get("unreadable_image", 0)
    """
    from labelmend.steps.check import check

    return check(Settings.parse(verb="check", data=data, out=out, **options))


def audit(data: Address, out: Address, **options: Unpack[AuditKeywords]) -> "Summary":
    """Rank the images of a dataset by how likely their labels are wrong.

    Args:
        data: The dataset: a folder, a zip or an `s3://` address. It is only read.
        out: Where `ranking.csv`, `findings.csv`, `report.html` and `summary.json` are written.
        **options: The options of `labelmend audit`, such as `folds` or `fail_above`.

    Returns:
        Counts, the estimated number of errors, and the held-out quality of each class.

    Raises:
        InputError: The dataset, an address or an option cannot be used.
        GateError: The results are written, but the dataset does not pass `fail_above`.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> summary = labelmend.audit("my-dataset", out="audit", folds=5)
        >>> summary.estimated_errors, summary.counts.flagged_images
    """
    from labelmend import steps

    settings = Settings.parse(data=data, out=out, **options)
    with _workspace() as work:
        return _enforce_gate(steps.publish(*_cross_validate(settings, work)))


def mend(data: Address, out: Address, **options: Unpack[MendKeywords]) -> "Summary":
    """Audit a dataset, write a corrected and pseudo-labelled copy, and train a model on that.

    Args:
        data: The dataset: a folder, a zip or an `s3://` address. It is only read.
        out: Where an audit's files, `dataset/`, `model/`, `changes.csv` and `review.csv` go.
        **options: The options of `labelmend mend`, such as `confidence` or `decisions`.

    Returns:
        An audit's summary, whose `mended` counts the changes.

    Raises:
        InputError: The dataset, an address or an option cannot be used.
        GateError: The results are written, but the dataset does not pass `fail_above`.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> summary = labelmend.mend("my-dataset", out="mended", confidence=0.9)
        >>> summary.mended.changed_images, summary.mended.images_to_review
    """
    from labelmend import steps

    settings = Settings.parse(verb="mend", data=data, out=out, **options)
    with _workspace() as work:
        manifest, folds, audit_result = _cross_validate(settings, work)
        mending, model, comparisons = work / "mending", work / "model", work / "comparisons"
        steps.retrain_folds(manifest, folds, audit_result, work / "second")
        steps.pseudo_label(manifest, work / "second", mending)
        steps.retrain(manifest, mending, model, comparisons)
        summary = steps.publish_mended(manifest, folds, audit_result, mending, model, comparisons)
    return _enforce_gate(summary)


def select(
    data: Address, out: Address, *, budget: int, **options: Unpack[SelectKeywords]
) -> "SelectionSummary":
    """Choose the images to label next, and auto-label others within an error bound.

    Args:
        data: A dataset with few labels or none. It is only read.
        out: Where `to_label.csv`, `auto_labels.csv`, `rounds.json` and `model/` are written.
        budget: How many images to ask labels for.
        **options: The options of `labelmend select`, such as `max_error` or `strategy`.

    Returns:
        The round's counts, and for each label column how much was auto-labelled.

    Raises:
        InputError: The dataset, an address or an option cannot be used.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> summary = labelmend.select("my-pool", out="round", budget=200)
        >>> summary.round, summary.to_label
    """
    from labelmend import steps

    settings = Settings.parse(verb="select", data=data, out=out, budget=budget, **options)
    with _workspace() as work:
        manifest, outcome, model = work / "manifest", work / "outcome", work / "model"
        steps.ingest(settings, manifest)
        steps.embed(manifest, 0, work / "receipt")
        steps.choose(manifest, [work / "receipt"], outcome, model)
        return steps.publish_selection(manifest, outcome, model)


def predict(
    model: Address, images: Address, out: Address, **options: Unpack[PredictKeywords]
) -> "PredictionSummary":
    """Label new images with a model that `mend` or `select` saved.

    Args:
        model: The `model/` folder, or the results that hold it.
        images: One image, or a folder, a zip or an `s3://` address. Every image in it is labelled.
        out: Where `predictions.csv`, `summary.json` and any `masks/` are written.
        **options: The options of `labelmend predict`, such as `min_confidence`.

    Returns:
        The number of predictions of each class, and the images that could not be read.

    Raises:
        InputError: The model, the images or an option cannot be used.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> summary = labelmend.predict("mended/model", "new-images", out="predicted")
        >>> summary.detections
    """
    from labelmend import steps

    settings = PredictSettings.parse(model=model, data=images, out=out, **options)
    with _workspace() as work:
        steps.find_images(settings, work / "job")
        steps.detect(work / "job", 0, work / "predictions")
        return steps.publish_predictions(work / "job", [work / "predictions"])


def demo(out: Address, *, seed: int = 0) -> "Summary":
    """Draw a small dataset of boxes with planted errors, and audit it.

    Args:
        out: A new folder, which gets `data/`, `audit/` and the list `planted.csv`.
        seed: Each seed draws another dataset.

    Returns:
        The summary of the audit.

    Raises:
        InputError: `out` holds files that are not from an earlier demo.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> labelmend.demo("demo").counts.flagged_images
    """
    from labelmend.steps.demo import write_demo

    root = os.fspath(out).rstrip("/")
    write_demo(root, seed)
    return audit(f"{root}/data", f"{root}/audit", effort="quick")


def _enforce_gate(summary: "Summary") -> "Summary":
    from labelmend.report.summary import GateError

    if summary.gate_failure:
        raise GateError(summary.gate_failure, summary)
    return summary


@contextmanager
def _workspace() -> Iterator[Path]:
    with TemporaryDirectory(prefix="labelmend-") as folder:
        yield Path(folder)


def _cross_validate(settings: Settings, work: Path) -> tuple[Path, Path, Path]:
    """Run the steps up to the ranking. Return the files of the manifest, folds and result."""
    from labelmend import steps

    manifest, folds, receipt = work / "manifest", work / "folds", work / "receipt"
    models_at_once = steps.ingest(settings, manifest).models_at_once
    steps.embed(manifest, 0, receipt)
    steps.split_folds(manifest, [receipt], folds)

    def run_fold(fold: int) -> Path:
        model, predictions = work / f"model-{fold}", work / f"predictions-{fold}"
        steps.train_fold(manifest, folds, fold, model)
        steps.predict(manifest, folds, fold, model, predictions)
        steps.score(manifest, fold, predictions, scores := work / f"scores-{fold}")
        return scores

    jobs = [partial(run_fold, fold) for fold in range(settings.folds)]
    steps.merge_rankings(manifest, run_concurrently(jobs, models_at_once), work / "result")
    return manifest, folds, work / "result"
