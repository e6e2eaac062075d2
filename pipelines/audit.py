"""The audit pipeline."""

from kfp import dsl, kubernetes

from labelmend.components import audit as components
from labelmend.settings import FOLDS

SECRET_KEYS = {"accesskey": "AWS_ACCESS_KEY_ID", "secretkey": "AWS_SECRET_ACCESS_KEY"}


@dsl.pipeline(name="labelmend-audit")
def audit(
    data: str,
    out: str = "",
    cache: str = "",
    endpoint: str = "http://minio-service.kubeflow:9000",
    secret: str = "mlpipeline-minio-artifact",
    image: str = components.IMAGE,
    format: str = "auto",
    extra_columns: str = "auto",
    score: str = "tide",
    folds: int = FOLDS,
    shards: int = 2,
    group: str = "",
    seed: int = 0,
) -> str:
    """Rank the images of a detection dataset by how likely their boxes are wrong.

    Args:
        data: The dataset, as s3://bucket/prefix.
        out: Where results go. Default: labelmend/audits/PREFIX in the dataset's bucket.
        cache: Where features are kept. Default: labelmend/cache in the bucket of the results.
        endpoint: The URL of the MinIO or S3 server.
        secret: The Secret that holds its accesskey and secretkey.
        image: A container image with this version of labelmend installed.
        format: auto, yolo, coco or voc.
        extra_columns: What longer YOLO rows hold: auto, confidence, keypoints or polygon.
        score: tide ranks by the likeliest error, map by per-image mAP.
        folds: Folds of the cross-validation, trained in parallel.
        shards: Pods that share the backbone pass.
        group: A regular expression; paths with the same match share a fold.
        seed: The same seed gives the same result.
    """

    def pod(task: dsl.PipelineTask, storage: bool = True) -> dsl.PipelineTask:
        # KFP's cache knows addresses, not content. Features have a cache of their own that does.
        task.set_caching_options(False).set_container_image(image)
        if storage:
            kubernetes.use_secret_as_env(task, secret, SECRET_KEYS)
        return task

    ingested = components.ingest(
        data=data,
        out=out,
        cache=cache,
        endpoint=endpoint,
        format=format,
        extra_columns=extra_columns,
        score=score,
        folds=folds,
        shards=shards,
        group=group,
        seed=seed,
    )
    manifest = pod(ingested).output
    shard_numbers = pod(components.count_to(count=shards), storage=False).after(ingested)
    fold_numbers = pod(components.count_to(count=folds), storage=False).after(ingested)

    with dsl.ParallelFor(shard_numbers.output) as shard:
        embedded = pod(components.embed(manifest=manifest, shard=shard))
    receipts = dsl.Collected(embedded.output)
    split = pod(components.split_folds(manifest=manifest, receipts=receipts), storage=False)

    with dsl.ParallelFor(fold_numbers.output) as fold:
        own = {"manifest": manifest, "fold": fold}
        trained = pod(components.train_fold(folds=split.output, **own))
        predicted = pod(components.predict(folds=split.output, model=trained.output, **own))
        scored = pod(components.score_fold(predictions=predicted.output, **own), storage=False)

    merged = components.merge_rankings(manifest=manifest, scores=dsl.Collected(scored.output))
    verdict = pod(merged, storage=False).output
    published = pod(components.publish(manifest=manifest, folds=split.output, verdict=verdict))
    return published.output  # type: ignore[no-any-return]
