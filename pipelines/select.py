"""The select pipeline."""

from typing import Any

from labelmend.cluster.parameters import SelectParameters
from labelmend.components import select as components
from labelmend.pipelines.audit import one_shard
from labelmend.pipelines.pods import Pods
from labelmend.pipelines.signatures import pipeline


@pipeline(SelectParameters)
def select(**parameters: Any) -> str:
    """Choose what to label next, and auto-label as much as an error bound allows."""
    ingest = components.ingest_pool(**parameters)
    pods = Pods.from_first_task(ingest, "Check and ingest", parameters)
    manifest = ingest.outputs["manifest"]
    shard_numbers = pods.add_range(parameters["shards"], "Count shards", after=ingest)
    receipts = pods.parallel_for(shard_numbers, one_shard, "Shard", manifest=manifest)
    choose = pods.heavy(components.choose(manifest=manifest, receipts=receipts), "Train and choose")
    publish = components.publish_selection(manifest=manifest, **choose.outputs)
    results = pods.light(publish, "Publish").outputs["Output"]
    pods.add_kili_push(results, parameters)
    return results
