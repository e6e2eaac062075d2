"""The components that the mend pipeline adds to the audit's."""

from typing import NamedTuple

from kfp.dsl import HTML, Artifact, ClassificationMetrics, Input, Markdown, Metrics, Model, Output

from labelmend.components.audit import component


@component
def retrain_folds(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    verdict: Input[Artifact],
    second: Output[Artifact],
) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.retrain_folds(*(Path(file.path) for file in (manifest, folds, verdict, second)))


@component
def pseudo_label(
    manifest: Input[Artifact], verdict: Input[Artifact], mending: Output[Artifact]
) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.pseudo_label(*(Path(file.path) for file in (manifest, verdict, mending)))


@component
def retrain(
    manifest: Input[Artifact],
    mending: Input[Artifact],
    model: Output[Model],
    comparisons: Output[Artifact],
) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.retrain(*(Path(file.path) for file in (manifest, mending, model, comparisons)))


@component
def publish_mended(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    verdict: Input[Artifact],
    mending: Input[Artifact],
    model: Input[Model],
    comparisons: Input[Artifact],
    report: Output[HTML],
    summary: Output[Markdown],
    metrics: Output[Metrics],
    noise: Output[ClassificationMetrics],
) -> NamedTuple("Published", results=str, gate=str):
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.tasks import show

    files = manifest, folds, verdict, mending, model, comparisons, report
    return show(steps.publish_mended(*(Path(file.path) for file in files)), summary, metrics, noise)
