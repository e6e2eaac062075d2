"""Begin from a model that was saved on a similar dataset."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from labelmend.core.dataset import Answer, Dataset, Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.settings import BACKBONE, Settings
from labelmend.models import saved
from labelmend.models.backbone import Backbone
from labelmend.models.features import Features
from labelmend.storage.base import Store
from labelmend.tasks.protocol import RunContext
from labelmend.tasks.registry import finder_for

if TYPE_CHECKING:
    from labelmend.active.standing import Standing

GUIDED_PER_CLASS = 25
"""The old model's surest answers stand in for labels, until a class has this many of its own."""


def adopt(dataset: Dataset, settings: Settings, cache: Store) -> tuple[Backbone, str]:
    """Its backbone, as tuned, and a digest of the model. A dataset without classes gets its own."""
    card, weights = saved.load(settings.start_from, settings.endpoint)
    if card.task != dataset.task or card.kind == "yolo" or settings.backbone != BACKBONE:
        raise InputError(
            f"--start-from needs a model for {dataset.task} on a backbone,"
            " and takes the place of --backbone"
        )
    dataset.borrow(card.heads, card.classes)
    if b"backbone.model." not in weights:
        return card.backbone, card.weights_digest
    from safetensors.torch import load, save

    from labelmend.models.network import Network

    state = Network(card.backbone, settings.endpoint).model.state_dict()
    named = ((name.partition("backbone.model.")[2], own) for name, own in load(weights).items())
    content = save(state | {name: own for name, own in named if name})
    cache.write(file := f"backbones/{digest(content)}.safetensors", content)
    tuned = {"weights": f"{cache.address}/{file}", "digest": digest(content)}
    return card.backbone.model_copy(update=tuned), card.weights_digest


def answers(run: RunContext) -> list[Answer]:
    settings, ours = run.settings, run.features
    card, weights = saved.load(settings.start_from, settings.endpoint)
    features = Features(ours.store, ours.pictures, card.backbone, settings.endpoint)
    return finder_for(card)(weights, run.dataset.samples, features, "ask the earlier model")


def guide(run: RunContext, standing: "Standing") -> Callable[[list[Sample]], list[Sample]]:
    """What adds the old model's answers to lessons. They only ever serve for training."""
    added: dict[int, list[int]] = {}
    if run.settings.start_from:
        card, _ = saved.load(run.settings.start_from, run.settings.endpoint)
        old, said = {head.name: n for n, head in enumerate(card.heads)}, answers(run)
        # The sample is among them as any image is, though never with its true label.
        unknown = np.flatnonzero(standing.pool | standing.sample).tolist()
        known = [s for s in standing.lessons(standing.sample) if s.labels]
        for head in (head for head in run.dataset.heads if head.name in old):
            found = {row: said[row].found[old[head.name]] for row in unknown}
            surest = sorted(unknown, key=lambda row: -found[row].confidence)
            for label, name in enumerate(head.classes):
                room = max(0, GUIDED_PER_CLASS - sum(head.given(s) == label for s in known))
                for row in [row for row in surest if found[row].label == name][:room]:
                    added.setdefault(row, []).append(head.first + label)

    def guided(lessons: list[Sample]) -> list[Sample]:
        for row, labels in added.items():
            if not lessons[row].labels:
                lessons[row] = lessons[row].model_copy(update={"labels": labels})
        return lessons

    return guided
