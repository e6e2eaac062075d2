"""The components of the audit pipeline, which mend uses too."""

from typing import NamedTuple

from kfp.dsl import HTML, Artifact, ClassificationMetrics, Input, Markdown, Metrics, Model, Output

from labelmend.components.base import component


@component
def ingest(
    verb: str,
    data: str,
    out: str,
    fail_above: float,
    folds: int,
    options: dict,
    cache: str,
    kili_project: str,
    image: str,
    gpus: int,
    gpu_type: str,
    node_selector: dict,
    tolerations: list,
    memory: str,
    shards: int,
    endpoint: str,
    secret: str,
    manifest: Output[Artifact],
) -> str:
    """Check the parameters and read the dataset. Return the number of GPUs as text."""
    arguments = dict(locals())
    from labelmend import steps
    from labelmend.cluster.in_pod import run_first_step

    return run_first_step(steps.ingest, arguments.pop("manifest").path, **arguments)


@component
def embed(manifest: Input[Artifact], shard: int, receipt: Output[Artifact]) -> None:
    """Store the backbone's features of the images in one shard."""
    from pathlib import Path

    from labelmend import steps

    steps.embed(Path(manifest.path), int(shard), Path(receipt.path))


@component
def split_folds(
    manifest: Input[Artifact], receipts: Input[list[Artifact]], folds: Output[Artifact]
) -> None:
    """Assign each image to a fold, once every shard has been embedded."""
    from pathlib import Path

    from labelmend import steps

    receipt_paths = [Path(receipt.path) for receipt in receipts]
    steps.split_folds(Path(manifest.path), receipt_paths, Path(folds.path))


@component
def train_fold(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    fold: int,
    model: Output[Model],
) -> None:
    """Train a model on the images outside one fold."""
    from pathlib import Path

    from labelmend import steps

    steps.train_fold(Path(manifest.path), Path(folds.path), int(fold), Path(model.path))


@component
def predict(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    fold: int,
    model: Input[Model],
    predictions: Output[Artifact],
) -> None:
    """Run a fold's model on the images of that fold, which it has not seen."""
    from pathlib import Path

    from labelmend import steps

    steps.predict(
        Path(manifest.path), Path(folds.path), int(fold), Path(model.path), Path(predictions.path)
    )


@component
def score_fold(
    manifest: Input[Artifact], fold: int, predictions: Input[Artifact], scores: Output[Artifact]
) -> None:
    """Compare a fold's predictions with its labels."""
    from pathlib import Path

    from labelmend import steps

    steps.score(Path(manifest.path), int(fold), Path(predictions.path), Path(scores.path))


@component
def merge_rankings(
    manifest: Input[Artifact],
    scores: Input[list[Artifact]],
    result: Output[Artifact],
) -> None:
    """Merge the scores of all folds into one ranking."""
    from pathlib import Path

    from labelmend import steps

    score_paths = [Path(fold.path) for fold in scores]
    steps.merge_rankings(Path(manifest.path), score_paths, Path(result.path))


@component
def publish(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    result: Input[Artifact],
    report: Output[HTML],
    summary: Output[Markdown],
    metrics: Output[Metrics],
    noise: Output[ClassificationMetrics],
) -> NamedTuple("Published", results=str, gate=str):
    """Write the results. Return their address, and the status of the gate."""
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.in_pod import gate_status, show_noise, show_summary

    run_summary = steps.publish(*(Path(file.path) for file in (manifest, folds, result, report)))
    show_summary(run_summary, summary, metrics)
    show_noise(run_summary.noise, noise)
    return run_summary.settings.out, gate_status(run_summary)
