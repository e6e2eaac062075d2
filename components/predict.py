"""The components of the predict pipeline."""

from kfp.dsl import Artifact, Input, Markdown, Metrics, Output

from labelmend.components.audit import component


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
    given = dict(locals())
    from labelmend import steps
    from labelmend.cluster.tasks import begin

    return begin(steps.find_images, given.pop("job").path, "predict", **given)


@component
def detect(job: Input[Artifact], shard: int, found: Output[Artifact]) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.detect(Path(job.path), int(shard), Path(found.path))


@component
def publish_predictions(
    job: Input[Artifact],
    shards: Input[list[Artifact]],
    summary: Output[Markdown],
    metrics: Output[Metrics],
) -> str:
    """Returns the address of the results."""
    from pathlib import Path

    from labelmend import steps
    from labelmend.cluster.tasks import show

    done = steps.publish_predictions(Path(job.path), [Path(s.path) for s in shards])
    return show(done, summary, metrics)[0]
