"""The audit pipeline. Its tasks as far as the ranking are also the start of mend."""

from typing import Any

from labelmend.cluster.parameters import AuditParameters
from labelmend.components import audit as components
from labelmend.components.base import gate
from labelmend.pipelines.pods import Pods, loop_body
from labelmend.pipelines.signatures import pipeline


@loop_body
def one_shard(pods: Pods, shard: int, manifest: Any) -> Any:
    return pods.heavy(components.embed(manifest=manifest, shard=shard), "Embed").output


@loop_body
def one_fold(pods: Pods, fold: int, manifest: Any, folds: Any) -> Any:
    train = components.train_fold(manifest=manifest, folds=folds, fold=fold)
    model = pods.heavy(train, "Train fold").output
    predict = components.predict(manifest=manifest, folds=folds, fold=fold, model=model)
    predictions = pods.heavy(predict, "Predict").output
    score = components.score_fold(manifest=manifest, fold=fold, predictions=predictions)
    return pods.light(score, "Score", uses_s3=False).output


def add_cross_validation(verb: str, parameters: dict[str, Any]) -> tuple[Pods, dict[str, Any]]:
    """Add every task from ingest to merge rankings.

    Returns:
        The settings of the run's pods, and the artifacts that later tasks read, by name.
    """
    ingest = components.ingest(verb=verb, **parameters)
    pods = Pods.from_first_task(ingest, "Check and ingest", parameters)
    manifest = ingest.outputs["manifest"]
    shard_numbers = pods.add_range(parameters["shards"], "Count shards", after=ingest)
    fold_numbers = pods.add_range(parameters["folds"], "Count folds", after=ingest)

    receipts = pods.parallel_for(shard_numbers, one_shard, "Shard", manifest=manifest)
    split = components.split_folds(manifest=manifest, receipts=receipts)
    folds = pods.light(split, "Split folds", uses_s3=False).output
    scores = pods.parallel_for(fold_numbers, one_fold, "Fold", manifest=manifest, folds=folds)
    merge = components.merge_rankings(manifest=manifest, scores=scores)
    result = pods.light(merge, "Merge rankings", uses_s3=False).output
    return pods, {"manifest": manifest, "folds": folds, "result": result}


def add_final_tasks(pods: Pods, publish: Any, parameters: dict[str, Any]) -> str:
    """Set up `publish`, add the gate and the push to Kili, and return the results' address."""
    outputs = pods.light(publish, "Publish").outputs
    pods.minimal(gate(status=outputs["gate"]), "Gate")
    pods.add_kili_push(outputs["results"], parameters)
    return outputs["results"]


@pipeline(AuditParameters)
def audit(**parameters: Any) -> str:
    """Rank the images of a dataset by how likely their labels are wrong."""
    pods, artifacts = add_cross_validation("audit", parameters)
    return add_final_tasks(pods, components.publish(**artifacts), parameters)
