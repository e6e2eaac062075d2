"""The mend pipeline: the audit's graph, and three tasks more."""

from kfp import dsl

from labelmend import settings
from labelmend.components import mend as components
from labelmend.components.audit import IMAGE
from labelmend.pipelines import wiring


@dsl.pipeline(name="labelmend-mend")
@wiring.documented
def mend(
    data: str,
    out: str = "",
    cache: str = "",
    endpoint: str = wiring.ENDPOINT,
    secret: str = wiring.SECRET,
    image: str = IMAGE,
    confidence: float = settings.CONFIDENCE,
    held_out: str = "keep",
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
    """Audit a detection dataset, write a corrected copy of it, and train a model on that."""
    pod, judged = wiring.judge(verb="mend", **locals())
    mending = pod(components.pseudo_label(**judged)).output
    retrained = pod(components.retrain(manifest=judged["manifest"], mending=mending))
    published = components.publish_mended(mending=mending, **judged, **retrained.outputs)
    return pod(published).output  # type: ignore[no-any-return]
