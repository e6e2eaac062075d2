"""Begin from a model that was saved on a similar dataset."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from labelmend.active.bound import Flags
from labelmend.active.pool_state import PoolState
from labelmend.core.dataset import Dataset, Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.options import BACKBONE
from labelmend.core.predictions import ImagePrediction
from labelmend.core.settings import Settings
from labelmend.models import saved
from labelmend.models.backbone import Backbone
from labelmend.models.features import FeatureStore
from labelmend.storage.base import Store
from labelmend.tasks.protocol import RunContext
from labelmend.tasks.registry import predictor_for

PSEUDO_LABELS_PER_CLASS = 25
"""Each class is filled up to this many labels with the earlier model's surest predictions."""


def load_start_model(dataset: Dataset, settings: Settings, cache: Store) -> tuple[Backbone, str]:
    """Return the `--start-from` model's backbone, as it was tuned, and that model's digest.

    A dataset that has no classes yet is given the model's.

    Raises:
        InputError: The model is for another task or has no backbone, or `--backbone` is also set.
    """
    card, weights = saved.load(settings.start_from, settings.endpoint)
    if card.task != dataset.task or card.kind == "yolo" or settings.backbone != BACKBONE:
        raise InputError(
            f"--start-from needs a model for {dataset.task} on a backbone,"
            " and takes the place of --backbone"
        )
    dataset.adopt_classes(card.heads, card.classes)
    if b"backbone.model." not in weights:
        return card.backbone, card.weights_digest
    from safetensors.torch import load, save

    from labelmend.models.network import Network

    state = Network(card.backbone, settings.endpoint).model.state_dict()
    tensors = {name.partition("backbone.model.")[2]: t for name, t in load(weights).items()}
    content = save(state | {name: tensor for name, tensor in tensors.items() if name})
    cache.write(file := f"backbones/{digest(content)}.safetensors", content)
    tuned = {"weights": f"{cache.address}/{file}", "digest": digest(content)}
    return card.backbone.model_copy(update=tuned), card.weights_digest


def predict_all(run: RunContext) -> list[ImagePrediction]:
    """Return the `--start-from` model's predictions for every image."""
    settings = run.settings
    card, weights = saved.load(settings.start_from, settings.endpoint)
    features = FeatureStore(
        run.features.store, run.features.image_loader, card.backbone, settings.endpoint
    )
    return predictor_for(card)(weights, run.dataset.samples, features, "predict with --start-from")


def pseudo_labeller(
    run: RunContext, state: PoolState, trained_on: dict[str, Flags]
) -> Callable[[list[Sample]], list[Sample]]:
    """Return a function that labels training samples with the earlier model's surest predictions.

    Those labels serve only for training. Without `--start-from` the function changes nothing.
    """
    added: dict[int, list[int]] = {}
    if run.settings.start_from:
        card, _ = saved.load(run.settings.start_from, run.settings.endpoint)
        earlier_heads = {head.name: number for number, head in enumerate(card.heads)}
        predicted = predict_all(run)
        # The calibration set is treated as the pool is: its true labels play no part.
        candidates = np.flatnonzero(state.pool | state.in_calibration_set).tolist()
        for head in (head for head in run.dataset.heads if head.name in earlier_heads):
            answer = {row: predicted[row].labels[earlier_heads[head.name]] for row in candidates}
            surest = sorted(candidates, key=lambda row: -answer[row].confidence)
            labelled = np.flatnonzero(trained_on[head.column])
            sizes = Counter(head.given(run.dataset.samples[row]) for row in labelled)
            for label, name in enumerate(head.classes):
                room = max(0, PSEUDO_LABELS_PER_CLASS - sizes[label])
                for row in [row for row in surest if answer[row].label == name][:room]:
                    added.setdefault(row, []).append(head.first + label)

    def add_pseudo_labels(samples: list[Sample]) -> list[Sample]:
        for row, labels in added.items():
            if not samples[row].labels:
                samples[row] = samples[row].model_copy(update={"labels": labels})
        return samples

    return add_pseudo_labels
