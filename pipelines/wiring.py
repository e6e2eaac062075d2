"""What the pipelines share: how a task is set up, and the graph as far as the ranking."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from kfp import dsl, kubernetes

from labelmend.components import audit as components
from labelmend.settings import Settings

ENDPOINT = "http://minio-service.kubeflow:9000"
SECRET = "mlpipeline-minio-artifact"
SECRET_KEYS = {"accesskey": "AWS_ACCESS_KEY_ID", "secretkey": "AWS_SECRET_ACCESS_KEY"}
SHARDS = 2
ON_A_CLUSTER = {
    "data": "The dataset, as s3://bucket/prefix.",
    "model": "The model/ that mend wrote, as s3://bucket/prefix.",
    "images": "The images, as s3://bucket/prefix.",
    "out": "Where results go. Default: under labelmend/ in the bucket of the images.",
    "cache": "Where features are kept. Default: labelmend/cache in the bucket of the results.",
    "endpoint": "The URL of the MinIO or S3 server.",
    "secret": "The Secret that holds its accesskey and secretkey.",
    "image": "A container image with this version of labelmend installed.",
    "shards": "Pods that share the backbone pass.",
    "min_confidence": "Boxes of less confidence are left out.",
}
Graph = TypeVar("Graph", bound=Callable[..., str])


def documented(graph: Graph) -> Graph:
    """The Kubeflow UI takes each parameter's help from the docstring."""
    names = (name for name in graph.__annotations__ if name != "return")
    helps = (
        f"    {n}: {ON_A_CLUSTER.get(n) or Settings.model_fields[n].description}" for n in names
    )
    graph.__doc__ = "\n".join([str(graph.__doc__), "", "Args:", *helps])
    return graph


@dataclass(frozen=True)
class Pods:
    image: str
    secret: str

    def __call__(self, task: dsl.PipelineTask, storage: bool = True) -> dsl.PipelineTask:
        # KFP's cache knows addresses, not content. Features have a cache of their own that does.
        task.set_caching_options(False).set_container_image(self.image)
        if storage:
            kubernetes.use_secret_as_env(task, self.secret, SECRET_KEYS)
        return task

    def numbers(self, count: int, after: dsl.PipelineTask) -> Any:
        return self(components.count_to(count=count), storage=False).after(after).output


def judge(image: str, secret: str, **options: Any) -> tuple[Pods, dict[str, Any]]:
    """Add every task from ingest to merge rankings. Returns what the tasks after them read."""
    pod = Pods(image, secret)
    ingested = pod(components.ingest(**options))
    manifest = ingested.output
    shards, folds = (pod.numbers(options[name], ingested) for name in ("shards", "folds"))

    with dsl.ParallelFor(shards) as shard:
        embedded = pod(components.embed(manifest=manifest, shard=shard))
    receipts = dsl.Collected(embedded.output)
    split = pod(components.split_folds(manifest=manifest, receipts=receipts), storage=False)

    with dsl.ParallelFor(folds) as fold:
        own = {"manifest": manifest, "fold": fold}
        trained = pod(components.train_fold(folds=split.output, **own))
        predicted = pod(components.predict(folds=split.output, model=trained.output, **own))
        scored = pod(components.score_fold(predictions=predicted.output, **own), storage=False)

    merged = components.merge_rankings(manifest=manifest, scores=dsl.Collected(scored.output))
    verdict = pod(merged, storage=False).output
    return pod, {"manifest": manifest, "folds": split.output, "verdict": verdict}
