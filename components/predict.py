"""The components of the predict pipeline."""

from kfp.dsl import Artifact, Input, Output

from labelmend.components.audit import component


@component
def find_images(
    model: str,
    data: str,
    out: str,
    endpoint: str,
    min_confidence: float,
    shards: int,
    job: Output[Artifact],
) -> None:
    options = {name: value for name, value in locals().items() if name != "job"}
    from pathlib import Path

    from labelmend import steps
    from labelmend.settings import PredictSettings

    steps.find_images(PredictSettings.for_pods(**options), Path(job.path))


@component
def detect(job: Input[Artifact], shard: int, found: Output[Artifact]) -> None:
    from pathlib import Path

    from labelmend import steps

    steps.detect(Path(job.path), int(shard), Path(found.path))


@component
def publish_predictions(job: Input[Artifact], shards: Input[list[Artifact]]) -> str:
    """Returns the address of the results."""
    from pathlib import Path

    from labelmend import steps

    return steps.publish_predictions(Path(job.path), [Path(s.path) for s in shards]).settings.out
