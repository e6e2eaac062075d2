"""Score every image, with models that never saw the labels of the calibration set."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from labelmend.active import transfer
from labelmend.active.auto_labels import Predictions
from labelmend.active.bound import Flags, Floats
from labelmend.active.labels import (
    all_labels,
    heads_of,
    labels_outside_calibration,
    training_samples,
)
from labelmend.active.pool_state import PoolState
from labelmend.active.strategies import Points
from labelmend.core.dataset import Sample, cell_of
from labelmend.core.predictions import ImagePrediction
from labelmend.models.vectors import Vectors, choose_grid
from labelmend.tasks.protocol import AutoLabeller, Learner, RunContext
from labelmend.tasks.registry import predictor_for

POINT_WIDTH = 96
PCA_IMAGES = 3000
RARITY = 0.5
"""An image's weight is its uncertainty, times the rarity of its likely classes to this power."""
FOCUS = (0.2, 0.35), (3, 0)
"""At these mean uncertainties, the weight is multiplied by the uncertainty to these powers."""
NEVER = -30.0
"""The log-probability of a class that the model has no example of."""


@dataclass
class PoolScores:
    """What is known of each image of the dataset, for choosing and auto-labelling."""

    points: Points
    """Embeddings of unit length."""
    uncertainty: Points
    acquisition_weight: Points
    model: bytes = b""
    """Trained on all of people's labels. It is empty while there is too little to learn from."""
    predictions: dict[str, Predictions] = field(default_factory=dict)
    """For class labels, by column."""
    proposals: list[ImagePrediction] = field(default_factory=list)
    """For boxes and masks."""


def vectors_of(run: RunContext) -> Vectors:
    """Return the embeddings by which images are chosen, whatever the task."""
    return Vectors(run.dataset.samples, choose_grid(run.dataset.samples), run.settings.shards)


def score_pool(run: RunContext, state: PoolState) -> PoolScores:
    """Train on people's labels, and score every image."""
    samples, settings = run.dataset.samples, run.settings
    vectors = vectors_of(run).load(samples, run.features)
    by_key = [row for row in np.argsort(state.keys).tolist() if not samples[row].held_out]
    points = _reduce(vectors, vectors[by_key[:PCA_IMAGES]])
    scores = PoolScores(points, np.zeros(len(points), "f"), np.ones(len(points), "f"))
    if labeller := run.task.auto_labeller():
        _score_classes(scores, run, state, labeller, vectors)
    else:
        labelled = training_samples(run.dataset, all_labels(state))
        if any(sample.class_ids for sample in labelled):
            scores.model = run.train(run.task.learner, labelled, settings.seed, "train")
            predict = predictor_for(run.task.describe())
            scores.proposals = predict(scores.model, samples, run.features, "predict")
    if settings.start_from and not scores.model:
        scores.proposals = transfer.predict_all(run)
    elif not scores.model:
        scores.proposals = run.task.predict_from_names(run.features)
    if scores.proposals:
        scores.uncertainty = np.array([answer.uncertainty for answer in scores.proposals], "f")
        floor = np.float32(0.05 * scores.uncertainty.mean() + 1e-6)
        scores.acquisition_weight = scores.uncertainty + floor
    return scores


def _reduce(vectors: NDArray[np.float16], fitted_on: NDArray[np.float16]) -> Points:
    """Project the vectors on the principal axes of `fitted_on`, and scale them to unit length."""
    import torch

    from labelmend.tasks.classes.space import MIXED, principal_axes, project

    subset = torch.from_numpy(fitted_on).float()
    mean, axes = subset.mean(0), principal_axes(subset, MIXED, POINT_WIDTH, 0)
    parts = torch.from_numpy(vectors).split(4096)
    return torch.cat([project(part.float(), mean, axes) for part in parts]).numpy()


def _score_classes(
    scores: PoolScores,
    run: RunContext,
    state: PoolState,
    labeller: AutoLabeller,
    vectors: NDArray[np.float16],
) -> None:
    """Fill in the model, the predictions and the weights, if the labels suffice to train."""
    from labelmend.active.loss_prediction import predicted_losses

    dataset, samples = run.dataset, run.dataset.samples
    trained_on = labels_outside_calibration(dataset, state)
    scores.model, log_probabilities = _train_and_predict(run, state, labeller, trained_on)
    if log_probabilities is None:
        return

    columns = list(dict.fromkeys(head.column for head in dataset.heads))
    confidence = np.ones((len(samples), len(columns)))
    losses = np.zeros((len(samples), len(columns)))
    cells, weights = [], np.full(len(samples), 1e-4, "f")
    for number, column in enumerate(columns):
        heads, predicted_classes = heads_of(dataset, column), []
        for head in heads:
            probabilities = np.exp(head.part_of(log_probabilities))
            given = np.array([head.given(sample) for sample in samples])
            second, first = np.sort(probabilities, 1)[:, -2:].T
            confidence[:, number] *= first
            losses[:, number] -= head.part_of(log_probabilities)[np.arange(len(samples)), given]
            sizes = np.bincount(given[trained_on[column]], minlength=len(head.classes)) + 1
            scores.uncertainty = np.maximum(scores.uncertainty, 1 - first + second, dtype="f")
            weights += (1 - first + second) * (probabilities @ (sizes.mean() / sizes) ** RARITY)
            predicted_classes.append(np.array(head.classes, object)[probabilities.argmax(1)])
        losses[~trained_on[column], number] = np.nan
        by_image = zip(*predicted_classes, strict=True)
        cells.append(np.array([cell_of(heads, classes) for classes in by_image], object))

    # Once the model is sure of most images, only the uncertain ones can teach it. Before that,
    # uncertainty often lies in the labels themselves, and covering the pool does more.
    focus = np.float32(np.interp(scores.uncertainty.mean(), *FOCUS))
    scores.acquisition_weight = weights * (scores.uncertainty + np.float32(1e-3)) ** focus
    predicted = -confidence
    if not np.isnan(losses).all():
        predicted = predicted_losses(vectors, confidence, losses, run.settings.seed)
    for number, column in enumerate(columns):
        scores.predictions[column] = Predictions(
            cells[number], confidence[:, number], predicted[:, number]
        )


def _train_and_predict(
    run: RunContext, state: PoolState, labeller: AutoLabeller, trained_on: dict[str, Flags]
) -> tuple[bytes, Floats | None]:
    """Return the model of all labels, and log-probabilities from models of `trained_on` alone.

    For the labels in `trained_on` the log-probabilities are out-of-fold. They are None if those
    labels are too few to train on.
    """
    dataset, settings = run.dataset, run.settings
    add_pseudo_labels = transfer.pseudo_labeller(run, state, trained_on)
    knows_names = bool(dataset.opinions.classifier) and dataset.has_declared_classes

    def train(learner: Learner, kept: dict[str, Flags], name: str) -> bytes:
        samples = add_pseudo_labels(training_samples(dataset, kept))
        can_train = knows_names or _learnable(samples)
        return run.train(learner, samples, settings.seed, name) if can_train else b""

    published = train(run.task.learner, all_labels(state), "train")
    if not (model := train(labeller, trained_on, "train without the random sample")):
        return published, None
    log_probabilities = labeller.run(model, dataset.samples, run.features).astype(float)

    rows = state.by_random_key(np.asarray(np.any([*trained_on.values()], 0)))
    folds, light = np.full(len(dataset.samples), -1), run.task.auto_labeller(light=True) or labeller
    folds[rows] = np.arange(len(rows)) % settings.folds
    for fold in range(min(settings.folds, len(rows))):
        others = {column: flags & (folds != fold) for column, flags in trained_on.items()}
        if model := train(light, others, f"train fold {fold + 1}"):
            within = np.flatnonzero(folds == fold)
            out_of_fold = light.run(model, [dataset.samples[row] for row in within], run.features)
            # In its unlabelled columns an image keeps the predictions that are to be certified.
            for head in dataset.heads:
                known = trained_on[head.column][within]
                head.part_of(log_probabilities)[within[known]] = head.part_of(out_of_fold)[known]

    # Classes that only the calibration set or copied auto-labels name must not be predicted.
    examples = add_pseudo_labels(training_samples(dataset, trained_on))
    unseen = np.full(len(dataset.classes), not knows_names)
    unseen[[label for sample in examples for label in sample.labels]] = False
    for head in dataset.heads:
        absent = unseen[head.first : head.first + len(head.classes)]
        if (~absent).sum() > 1:
            of_head = head.part_of(log_probabilities)
            of_head[:] = log_softmax(np.where(absent, NEVER, of_head), 1)
    return published, log_probabilities


def _learnable(samples: list[Sample]) -> bool:
    return len({tuple(sample.labels) for sample in samples if sample.labels}) > 1
