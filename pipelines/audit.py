"""The audit pipeline, whose graph as far as the ranking is also mend's."""

from typing import Any

from labelmend.cluster.parameters import AuditForm
from labelmend.components import audit as components
from labelmend.pipelines.wiring import Pods, loop_body, pipeline


@loop_body
def one_shard(pods: Pods, shard: int, manifest: Any) -> Any:
    return pods.heavy(components.embed(manifest=manifest, shard=shard), "Embed").output


@loop_body
def one_fold(pods: Pods, fold: int, manifest: Any, folds: Any) -> Any:
    own = {"manifest": manifest, "fold": fold}
    model = pods.heavy(components.train_fold(folds=folds, **own), "Train fold").output
    found = pods.heavy(components.predict(folds=folds, model=model, **own), "Predict").output
    scored = components.score_fold(predictions=found, **own)
    return pods.light(scored, "Score", storage=False).output


def judge(verb: str, given: dict[str, Any]) -> tuple[Pods, dict[str, Any]]:
    """Add every task from ingest to merge rankings. Returns what the tasks after them read."""
    ingested = components.ingest(verb=verb, **given)
    pods = Pods.begin(ingested, "Check and ingest", given)
    manifest = ingested.outputs["manifest"]
    shards, numbers = (pods.numbers(given[of], of, ingested) for of in ("shards", "folds"))

    receipts = pods.each(shards, one_shard, "Shard", manifest=manifest)
    split = components.split_folds(manifest=manifest, receipts=receipts)
    folds = pods.light(split, "Split folds", storage=False).output
    scores = pods.each(numbers, one_fold, "Fold", manifest=manifest, folds=folds)
    merged = components.merge_rankings(manifest=manifest, scores=scores)
    verdict = pods.light(merged, "Merge rankings", storage=False).output
    return pods, {"manifest": manifest, "folds": folds, "verdict": verdict}


def gated(pods: Pods, published: Any, given: dict[str, Any]) -> str:
    """End with the gate. Returns the address of the results."""
    outputs = pods.light(published, "Publish").outputs
    pods.bare(components.gate(verdict=outputs["gate"]), "Gate")
    pods.push(outputs["results"], given)
    return outputs["results"]


@pipeline(AuditForm)
def audit(**given: Any) -> str:
    """Rank the images of a dataset by how likely their labels are wrong."""
    pods, judged = judge("audit", given)
    return gated(pods, components.publish(**judged), given)
