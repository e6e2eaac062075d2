"""From a saved model and images to a table of what is in them."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from labelmend.core.dataset import Answer, Dataset
from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.settings import PredictSettings
from labelmend.data.images import Pictures
from labelmend.data.ingest.reading import open_source, read_images
from labelmend.models import saved
from labelmend.models.features import Features
from labelmend.report.prediction_summary import PredictionSummary
from labelmend.steps.files import Step
from labelmend.storage.output import open_results
from labelmend.storage.stores import open_outside, open_store
from labelmend.tasks.labels import labels_for
from labelmend.tasks.registry import finder_for

IMAGES_AT_ONCE = 500
"""Without a cache, only this many images' features lie on disk at a time."""


class _Job(BaseModel):
    settings: PredictSettings
    images: Dataset
    model_digest: str


class _Shard(BaseModel):
    answers: dict[str, Answer]


def find_images(settings: PredictSettings, job: Path, rehearse: bool = False) -> None:
    step = Step("ingest")
    data = step.stores.open_data(settings.data, settings.endpoint)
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
    if rehearse:
        pictures = Pictures(data, images.deep_white)
        with Features.temporary(pictures, card.backbone, settings.endpoint) as features:
            finder_for(card)(weights, images.samples[:1], features, "try the model")
    step.write(job, _Job(settings=settings, images=images, model_digest=card.weights_digest))


def detect(job: Path, shard: int, output: Path) -> None:
    step = Step(f"predict {shard}")
    asked = step.parse(job, _Job)
    settings, result = asked.settings, _Shard(answers={})
    card, weights = saved.load(settings.model, settings.endpoint)
    if card.weights_digest != asked.model_digest:
        raise LabelmendError(f"{settings.model} changed during the run; start it again")
    data, find = step.stores.open_data(settings.data, settings.endpoint), finder_for(card)
    pictures = Pictures(data, asked.images.deep_white)
    samples = [s for s in asked.images.samples if s.shard(settings.shards) == shard]
    for first in range(0, len(samples), IMAGES_AT_ONCE):
        some = samples[first : first + IMAGES_AT_ONCE]
        name = f"predict {first + 1} to {first + len(some)}"
        with Features.temporary(pictures, card.backbone, settings.endpoint) as features:
            if settings.cache:
                features.store = step.stores.open(settings.cache, settings.endpoint)
            for sample, answer in zip(some, find(weights, some, features, name), strict=True):
                result.answers[sample.image] = answer.without_boxes_below(settings.min_confidence)
    step.write(output, result)


def publish_predictions(job: Path, shards: Iterable[Path]) -> PredictionSummary:
    step = Step("publish")
    asked = step.parse(job, _Job)
    parts = map(_Shard.model_validate_json, step.gather(shards, asked.settings.shards))
    answers = {image: answer for part in parts for image, answer in part.answers.items()}
    summary = PredictionSummary.of(asked.settings, asked.images, answers, asked.model_digest)
    out = open_store(asked.settings.out, asked.settings.endpoint)
    step.publish(out, labels_for(asked.images).prediction_files(answers), summary)
    return summary
