"""The components of the predict pipeline."""

from kfp.dsl import Artifact, Input, Markdown, Metrics, Output

from labelmend.components.base import component


@component
def find_images(
    model: str,
    images: str,
    out: str,
    min_confidence: float,
    image: str,
    gpus: int,
    gpu_type: str,
    node_selector: dict,
    tolerations: list,
    memory: str,
    shards: int,
    endpoint: str,
    secret: str,
    job: Output[Artifact],
) -> str:
    """Check the parameters and list the images. Return the number of GPUs as text."""
    arguments = dict(locals())
    from labelmend import steps
    from labelmend.cluster.in_pod import run_first_step

    return run_first_step(steps.find_images, arguments.pop("job").path, "predict", **arguments)


@component
def detect(job: Input[Artifact], shard: int, predictions: Output[Artifact]) -> None:
    """Run the model on the images of one shard."""
    from pathlib import Path

    from labelmend import steps

    steps.detect(Path(job.path), int(shard), Path(predictions.path))


@component
def publish_predictions(
    job: Input[Artifact],
    shards: Input[list[Artifact]],
    summary: Output[Markdown],
    metrics: Output[Metrics],
) -> str:
    """Write the predictions of all shards, and return their address."""
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.in_pod import show_summary

    run_summary = steps.publish_predictions(Path(job.path), [Path(shard.path) for shard in shards])
    show_summary(run_summary, summary, metrics)
    return run_summary.settings.out
