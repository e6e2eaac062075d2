"""The components of the select pipeline, beside the audit's `embed`."""

from kfp.dsl import HTML, Artifact, Input, Markdown, Metrics, Model, Output

from labelmend.components.audit import component


@component
def ingest_pool(
    data: str,
    budget: int,
    out: str,
    max_error: float,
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
    given = dict(locals())
    from labelmend import steps
    from labelmend.cluster.tasks import begin

    return begin(steps.ingest, given.pop("manifest").path, "select", **given)


@component
def choose(
    manifest: Input[Artifact],
    receipts: Input[list[Artifact]],
    outcome: Output[Artifact],
    model: Output[Model],
) -> None:
    from pathlib import Path

    from labelmend import steps

    stored = [Path(receipt.path) for receipt in receipts]
    steps.choose(Path(manifest.path), stored, Path(outcome.path), Path(model.path))


@component
def publish_selection(
    manifest: Input[Artifact],
    outcome: Input[Artifact],
    model: Input[Model],
    report: Output[HTML],
    summary: Output[Markdown],
    metrics: Output[Metrics],
) -> str:
    """Returns the address of the results."""
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.tasks import show

    done = steps.publish_selection(*(Path(f.path) for f in (manifest, outcome, model, report)))
    return show(done, summary, metrics)[0]
