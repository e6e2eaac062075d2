"""The components of the select pipeline, which also uses the audit's `embed`."""

from kfp.dsl import HTML, Artifact, Input, Markdown, Metrics, Model, Output

from labelmend.components.base import component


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
    """Check the parameters and read the dataset. Return the number of GPUs as text."""
    arguments = dict(locals())
    from labelmend import steps
    from labelmend.cluster.in_pod import run_first_step

    return run_first_step(steps.ingest, arguments.pop("manifest").path, "select", **arguments)


@component
def choose(
    manifest: Input[Artifact],
    receipts: Input[list[Artifact]],
    outcome: Output[Artifact],
    model: Output[Model],
) -> None:
    """Train on the labels so far, choose what to label next, and auto-label."""
    from pathlib import Path

    from labelmend import steps

    receipt_paths = [Path(receipt.path) for receipt in receipts]
    steps.choose(Path(manifest.path), receipt_paths, Path(outcome.path), Path(model.path))


@component
def publish_selection(
    manifest: Input[Artifact],
    outcome: Input[Artifact],
    model: Input[Model],
    report: Output[HTML],
    summary: Output[Markdown],
    metrics: Output[Metrics],
) -> str:
    """Write the results, and return their address."""
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.in_pod import show_summary

    files = manifest, outcome, model, report
    run_summary = steps.publish_selection(*(Path(file.path) for file in files))
    show_summary(run_summary, summary, metrics)
    return run_summary.settings.out
