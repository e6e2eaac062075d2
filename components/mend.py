"""The components that the mend pipeline adds to the audit's."""

from typing import NamedTuple

from kfp.dsl import HTML, Artifact, ClassificationMetrics, Input, Markdown, Metrics, Model, Output

from labelmend.components.base import component


@component
def retrain_folds(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    result: Input[Artifact],
    rescored: Output[Artifact],
) -> None:
    """Retrain each fold on the first corrections, and score the given labels again."""
    from pathlib import Path

    from labelmend import steps

    steps.retrain_folds(*(Path(file.path) for file in (manifest, folds, result, rescored)))


@component
def pseudo_label(
    manifest: Input[Artifact], result: Input[Artifact], mending: Output[Artifact]
) -> None:
    """Decide which labels to change or add, and which to leave for review."""
    from pathlib import Path

    from labelmend import steps

    steps.pseudo_label(*(Path(file.path) for file in (manifest, result, mending)))


@component
def retrain(
    manifest: Input[Artifact],
    mending: Input[Artifact],
    model: Output[Model],
    comparisons: Output[Artifact],
) -> None:
    """Train a model on the mended labels, and compare it with one trained on the given labels."""
    from pathlib import Path

    from labelmend import steps

    steps.retrain(*(Path(file.path) for file in (manifest, mending, model, comparisons)))


@component
def publish_mended(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    result: Input[Artifact],
    mending: Input[Artifact],
    model: Input[Model],
    comparisons: Input[Artifact],
    report: Output[HTML],
    summary: Output[Markdown],
    metrics: Output[Metrics],
    noise: Output[ClassificationMetrics],
) -> NamedTuple("Published", results=str, gate=str):
    """Write the results and the dataset. Return their address, and the status of the gate."""
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.in_pod import gate_status, show_noise, show_summary

    files = manifest, folds, result, mending, model, comparisons, report
    run_summary = steps.publish_mended(*(Path(file.path) for file in files))
    show_summary(run_summary, summary, metrics)
    show_noise(run_summary.noise, noise)
    return run_summary.settings.out, gate_status(run_summary)
