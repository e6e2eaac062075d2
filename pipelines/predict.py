"""The predict pipeline."""

from kfp import dsl

from labelmend import settings
from labelmend.components import predict as components
from labelmend.components.audit import IMAGE
from labelmend.pipelines import wiring


@dsl.pipeline(name="labelmend-predict")
@wiring.documented
def predict(
    model: str,
    images: str,
    out: str = "",
    endpoint: str = wiring.ENDPOINT,
    secret: str = wiring.SECRET,
    image: str = IMAGE,
    min_confidence: float = settings.MIN_CONFIDENCE,
    shards: int = wiring.SHARDS,
) -> str:
    """Find the objects in new images, with a model that mend saved."""
    pod = wiring.Pods(image, secret)
    places = {"model": model, "data": images, "out": out, "endpoint": endpoint}
    listed = pod(components.find_images(min_confidence=min_confidence, shards=shards, **places))
    with dsl.ParallelFor(pod.numbers(shards, listed)) as shard:
        found = pod(components.detect(job=listed.output, shard=shard))
    published = components.publish_predictions(
        job=listed.output, shards=dsl.Collected(found.output)
    )
    return pod(published).output  # type: ignore[no-any-return]
