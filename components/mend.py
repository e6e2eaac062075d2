"""The components that the mend pipeline adds to the audit's."""

from kfp.dsl import Artifact, Input, Model, Output

from labelmend.components.audit import component


@component
def pseudo_label(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    verdict: Input[Artifact],
    mending: Output[Artifact],
) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.pseudo_label(*(Path(file.path) for file in (manifest, folds, verdict, mending)))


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
) -> str:
    """Returns the address of the results."""
    from pathlib import Path

    from labelmend import steps

    files = manifest, folds, verdict, mending, model, comparisons
    return steps.publish_mended(*(Path(file.path) for file in files)).settings.out
