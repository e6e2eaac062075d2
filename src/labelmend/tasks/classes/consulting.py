"""Decide whether a second opinion on the class labels is worth its cost."""

import numpy as np

from labelmend.core.dataset import Dataset
from labelmend.core.opinions import SecondOpinion, SecondOpinions
from labelmend.core.settings import Settings
from labelmend.models.features import FeatureStore
from labelmend.models.opinions import ask
from labelmend.models.vectors import GRIDS, choose_grid
from labelmend.models.views import Views
from labelmend.tasks import agreement

TRIAL_IMAGES = 96


def choose_opinions(
    dataset: Dataset, settings: Settings, words: tuple[str, ...], features: FeatureStore
) -> SecondOpinions:
    """Return SigLIP if its answers on a few images agree with their labels, in any head."""
    # The first two learn from the backbone alone, and the user's own model gets no second opinion.
    if settings.method != "auto" or settings.tune_blocks or settings.predictions:
        return SecondOpinions()
    if settings.effort == "thorough":  # Its embeddings may help even where the names do not.
        return SecondOpinions(classifier=SecondOpinion(model="siglip", names=words, grid=GRIDS[-1]))
    if not any(words):
        return SecondOpinions()
    opinion = SecondOpinion(model="siglip", names=words, grid=choose_grid(dataset.samples))
    trial = agreement.trial_samples(dataset.samples, lambda sample: sample.labels, TRIAL_IMAGES)
    # The error bound of `select` needs a model that no label of its random sample has shaped.
    if len(trial) < agreement.MIN_LABELS_TO_REJECT or settings.verb == "select":
        return SecondOpinions(classifier=opinion)
    answers = ask(opinion, [Views(sample, opinion.grid) for sample in trial], features)
    logits = np.concatenate([answer.logits for answer in answers])
    for head in dataset.heads:
        given = np.array([head.given(sample) for sample in trial])
        is_labelled = given >= 0
        if len(set(given[is_labelled])) > 1 and agreement.is_worth_asking(
            head.part_of(logits)[is_labelled].astype(float), given[is_labelled]
        ):
            return SecondOpinions(classifier=opinion)
    return SecondOpinions()
