"""The audit pipeline."""

from kfp import dsl

from labelmend import settings
from labelmend.components import audit as components
from labelmend.pipelines import wiring


@dsl.pipeline(name="labelmend-audit")
@wiring.documented
def audit(
    data: str,
    out: str = "",
    cache: str = "",
    endpoint: str = wiring.ENDPOINT,
    secret: str = wiring.SECRET,
    image: str = components.IMAGE,
    format: str = "auto",
    extra_columns: str = "auto",
    score: str = "tide",
    average: str = settings.AVERAGE,
    threshold: float = settings.THRESHOLD,
    folds: int = settings.FOLDS,
    shards: int = wiring.SHARDS,
    group: str = "",
    seed: int = 0,
    backbone: str = settings.BACKBONE,
    tune_blocks: int = 0,
    detector: str = "",
    epochs: int = 0,
    image_size: int = settings.IMAGE_SIZE,
    predictions: str = "",
) -> str:
    """Rank the images of a detection dataset by how likely their boxes are wrong."""
    pod, judged = wiring.judge(
        verb="audit", confidence=settings.CONFIDENCE, held_out="keep", **locals()
    )
    return pod(components.publish(**judged)).output  # type: ignore[no-any-return]
