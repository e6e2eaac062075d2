"""The steps of `predict`, which runs a saved model on new images."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.predictions import ImagePrediction
from labelmend.core.settings import PredictSettings
from labelmend.data.containers import Joined
from labelmend.data.formats.source import suffix
from labelmend.data.images import EXTENSIONS, ImageLoader
from labelmend.data.ingest.reading import open_source, read_images
from labelmend.models import saved
from labelmend.models.features import FeatureStore
from labelmend.report.prediction_summary import PredictionSummary
from labelmend.steps.files import Step
from labelmend.storage.base import Store
from labelmend.storage.output import open_results
from labelmend.storage.stores import locate, open_outside, open_store
from labelmend.tasks.labels import labels_for
from labelmend.tasks.registry import predictor_for

IMAGES_AT_ONCE = 500
"""Without a cache, only this many images' features lie on disk at a time."""


class _Job(BaseModel):
    settings: PredictSettings
    images: Dataset
    model_digest: str


class _ShardPredictions(BaseModel):
    predictions: dict[str, ImagePrediction]


def _open_images(step: Step, settings: PredictSettings) -> Store:
    """Open the images to label. A single file is a dataset of one image, under its own name."""
    if suffix(settings.data) in EXTENSIONS:
        folder, name = locate(settings.data, settings.endpoint)
        if folder.exists(name):
            step.stores.opened.append(image := Joined(folder, name, None))
            return image
    return step.stores.open_data(settings.data, settings.endpoint)


def find_images(settings: PredictSettings, job: Path, dry_run: bool = False) -> None:
    """List the images, check the model and the options, and write the job for the later steps.

    Args:
        settings: The options of `predict`.
        job: The file to write.
        dry_run: Also run the model on one image. On a cluster, a bad model would otherwise fail
            only in a later step, on a costlier machine.

    Raises:
        InputError: The model or `--out` cannot be used, or no image is readable.
    """
    step = Step("ingest")
    data = _open_images(step, settings)
    if settings.cache:
        open_outside(data, "the cache", settings.cache, settings.endpoint)
    card, weights = saved.load(settings.model, settings.endpoint)
    source, images = open_source(data), card.blank_dataset()
    folders = labels_for(images).prediction_folders(source.images)
    open_results(data, settings.out, settings.endpoint, folders)
    read_images(source, source.images, images)
    if not images.samples:
        first = images.lint[0]
        raise InputError(f"no image in {data.address} is readable ({first.file}: {first.detail})")
    images.deep_white = card.deep_white or images.deep_white
    if dry_run:
        image_loader = ImageLoader(data, images.deep_white)
        with FeatureStore.temporary(image_loader, card.backbone, settings.endpoint) as features:
            predictor_for(card)(weights, images.samples[:1], features, "try the model")
    step.write(job, _Job(settings=settings, images=images, model_digest=card.weights_digest))


def detect(job: Path, shard: int, output: Path) -> None:
    """Run the model on the images of one shard."""
    step = Step(f"predict {shard}")
    request = step.parse(job, _Job)
    settings, images = request.settings, request.images
    card, weights = saved.load(settings.model, settings.endpoint)
    if card.weights_digest != request.model_digest:
        raise LabelmendError(f"{settings.model} changed during the run; start it again")
    predictor = predictor_for(card)
    image_loader = ImageLoader(_open_images(step, settings), images.deep_white)
    samples = [sample for sample in images.samples if sample.shard(settings.shards) == shard]
    predictions = {}
    for first in range(0, len(samples), IMAGES_AT_ONCE):
        batch = samples[first : first + IMAGES_AT_ONCE]
        name = f"predict {first + 1} to {first + len(batch)}"
        with FeatureStore.temporary(image_loader, card.backbone, settings.endpoint) as features:
            if settings.cache:
                features.store = step.stores.open(settings.cache, settings.endpoint)
            outputs = predictor(weights, batch, features, name)
        for sample, prediction in zip(batch, outputs, strict=True):
            predictions[sample.image] = prediction.without_boxes_below(settings.min_confidence)
    step.write(output, _ShardPredictions(predictions=predictions))


def publish_predictions(job: Path, shards: Iterable[Path]) -> PredictionSummary:
    """Write the predictions of all shards to `--out`."""
    step = Step("publish")
    request = step.parse(job, _Job)
    settings, images = request.settings, request.images
    predictions: dict[str, ImagePrediction] = {}
    for shard in step.gather(shards, settings.shards):
        predictions |= _ShardPredictions.model_validate_json(shard).predictions
    summary = PredictionSummary.of(settings, images, predictions, request.model_digest)
    out = open_store(settings.out, settings.endpoint)
    step.publish(out, labels_for(images).prediction_files(predictions), summary)
    return summary
