"""The select pipeline."""

from typing import Any

from labelmend.cluster.parameters import SelectForm
from labelmend.components import select as components
from labelmend.pipelines.audit import one_shard
from labelmend.pipelines.wiring import Pods, pipeline


@pipeline(SelectForm)
def select(**given: Any) -> str:
    """Choose what to label next, and auto-label what can be within an error bound."""
    ingested = components.ingest_pool(**given)
    pods, manifest = Pods.begin(ingested, "Check and ingest", given), ingested.outputs["manifest"]
    shards = pods.numbers(given["shards"], "shards", ingested)
    receipts = pods.each(shards, one_shard, "Shard", manifest=manifest)
    chosen = pods.heavy(components.choose(manifest=manifest, receipts=receipts), "Train and choose")
    published = components.publish_selection(manifest=manifest, **chosen.outputs)
    pods.push(results := pods.light(published, "Publish").outputs["Output"], given)
    return results
