"""The components of the audit pipeline, which mend uses too. All logic is in `labelmend.steps`."""

from typing import NamedTuple

from kfp import dsl
from kfp.dsl import HTML, Artifact, ClassificationMetrics, Input, Markdown, Metrics, Model, Output

from labelmend.cluster.parameters import IMAGE

component = dsl.component(base_image=IMAGE, install_kfp_package=False)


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
    """Returns the number of GPUs as text, which alone KFP can put into a pod's limits."""
    given = dict(locals())
    from labelmend import steps
    from labelmend.cluster.tasks import begin

    return begin(steps.ingest, given.pop("manifest").path, **given)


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
def publish(
    manifest: Input[Artifact],
    folds: Input[Artifact],
    verdict: Input[Artifact],
    report: Output[HTML],
    summary: Output[Markdown],
    metrics: Output[Metrics],
    noise: Output[ClassificationMetrics],
) -> NamedTuple("Published", results=str, gate=str):
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.tasks import show

    done = steps.publish(*(Path(file.path) for file in (manifest, folds, verdict, report)))
    return show(done, summary, metrics, noise)


@component
def push_kili(results: str, kili_project: str, options: dict, endpoint: str) -> None:
    given = dict(locals())
    from labelmend.cluster.tasks import push

    push(**given)


@component
def gate(verdict: str) -> None:
    """A task of its own, since KFP keeps no artifact of a task that fails."""
    if verdict != "passed":
        raise SystemExit(f"labelmend: {verdict}")
