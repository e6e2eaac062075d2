"""The predict pipeline."""

from typing import Any

from labelmend.cluster.parameters import PredictParameters
from labelmend.components import predict as components
from labelmend.pipelines.pods import Pods, loop_body
from labelmend.pipelines.signatures import pipeline


@loop_body
def one_shard(pods: Pods, shard: int, job: Any) -> Any:
    return pods.heavy(components.detect(job=job, shard=shard), "Predict").output


@pipeline(PredictParameters)
def predict(**parameters: Any) -> str:
    """Label new images with a model that mend saved."""
    find_images = components.find_images(**parameters)
    pods = Pods.from_first_task(find_images, "Check and find images", parameters)
    job = find_images.outputs["job"]
    shard_numbers = pods.add_range(parameters["shards"], "Count shards", after=find_images)
    predictions = pods.parallel_for(shard_numbers, one_shard, "Shard", job=job)
    publish = components.publish_predictions(job=job, shards=predictions)
    return pods.light(publish, "Publish").outputs["Output"]
