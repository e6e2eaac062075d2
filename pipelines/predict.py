"""The predict pipeline."""

from typing import Any

from labelmend.cluster.parameters import PredictForm
from labelmend.components import predict as components
from labelmend.pipelines.wiring import Pods, loop_body, pipeline


@loop_body
def one_shard(pods: Pods, shard: int, job: Any) -> Any:
    return pods.heavy(components.detect(job=job, shard=shard), "Predict").output


@pipeline(PredictForm)
def predict(**given: Any) -> str:
    """Label new images with a model that mend saved."""
    listed = components.find_images(**given)
    pods, job = Pods.begin(listed, "Check and find images", given), listed.outputs["job"]
    shards = pods.each(pods.numbers(given["shards"], "shards", listed), one_shard, "Shard", job=job)
    published = components.publish_predictions(job=job, shards=shards)
    return pods.light(published, "Publish").outputs["Output"]
