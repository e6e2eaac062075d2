"""The components of the audit pipeline, which mend uses too. All logic is in `labelmend.steps`."""

from importlib.metadata import version

from kfp import dsl
from kfp.dsl import Artifact, Input, Model, Output

IMAGE = f"labelmend:{version('labelmend')}"
component = dsl.component(base_image=IMAGE, install_kfp_package=False)


@component
def ingest(
    data: str,
    out: str,
    cache: str,
    endpoint: str,
    format: str,
    extra_columns: str,
    score: str,
    folds: int,
    shards: int,
    group: str,
    seed: int,
    average: str,
    threshold: float,
    backbone: str,
    tune_blocks: int,
    detector: str,
    epochs: int,
    image_size: int,
    predictions: str,
    verb: str,
    confidence: float,
    held_out: str,
    manifest: Output[Artifact],
) -> None:
    options = {name: value for name, value in locals().items() if name != "manifest"}
    from pathlib import Path

    from labelmend import steps
    from labelmend.settings import Settings

    steps.ingest(Settings.for_pods(**options), Path(manifest.path))


@component
def count_to(count: int) -> list[int]:
    """The items of a loop. KFP's local runner cannot loop over one output among several."""
    return list(range(count))


@component
def embed(manifest: Input[Artifact], shard: int, receipt: Output[Artifact]) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.embed(Path(manifest.path), int(shard), Path(receipt.path))


@component
def split_folds(
    manifest: Input[Artifact], receipts: Input[list[Artifact]], folds: Output[Artifact]
) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.split_folds(Path(manifest.path), [Path(r.path) for r in receipts], Path(folds.path))


@component
def train_fold(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    fold: int,
    model: Output[Model],
) -> None:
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
    from pathlib import Path

    from labelmend import steps

    steps.predict(
        Path(manifest.path), Path(folds.path), int(fold), Path(model.path), Path(predictions.path)
    )


@component
def score_fold(
    manifest: Input[Artifact], fold: int, predictions: Input[Artifact], scores: Output[Artifact]
) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.score(Path(manifest.path), int(fold), Path(predictions.path), Path(scores.path))


@component
def merge_rankings(
    manifest: Input[Artifact],
    scores: Input[list[Artifact]],
    verdict: Output[Artifact],
) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.merge_rankings(Path(manifest.path), [Path(s.path) for s in scores], Path(verdict.path))


@component
def publish(manifest: Input[Artifact], folds: Input[Artifact], verdict: Input[Artifact]) -> str:
    """Returns the address of the results."""
    from pathlib import Path

    from labelmend import steps

    return steps.publish(Path(manifest.path), Path(folds.path), Path(verdict.path)).settings.out
