"""What models that never saw the random sample make of every image."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from labelmend.active import transfer
from labelmend.active.bound import Floats
from labelmend.active.standing import Standing
from labelmend.active.strategies import Points
from labelmend.core.dataset import Answer, Sample, cell_of
from labelmend.models.vectors import Vectors, choose_grid
from labelmend.tasks.classes.classifier import Classifier
from labelmend.tasks.protocol import RunContext
from labelmend.tasks.registry import finder_for

POINT_WIDTH = 96
RARITY = 0.5
"""An image is worth its doubt, times the rarity of the classes that it may be of to this power."""
FOCUS = (0.2, 0.35), (3, 0)
"""Mean doubts, and the further power of its doubt that an image's worth has there."""


@dataclass
class Guesses:
    """Of one column. For images that were trained on they are out-of-fold."""

    cells: NDArray[np.object_]
    confidence: Floats
    loss: Floats
    """Predicted; it only ranks."""


@dataclass
class Survey:
    points: Points
    doubt: Points
    worth: Points
    model: bytes = b""
    """Trained on every label, the sample's too. Empty while there is too little to learn from."""
    guesses: dict[str, Guesses] = field(default_factory=dict)
    proposals: list[Answer] = field(default_factory=list)


def vectors_of(run: RunContext) -> Vectors:
    """Images are chosen by these, whatever the task."""
    return Vectors(run.dataset.samples, choose_grid(run.dataset.samples), run.settings.shards)


def survey(run: RunContext, standing: Standing) -> Survey:
    import torch

    from labelmend.tasks.classes.space import MIXED, principal_axes, project

    samples, settings = run.dataset.samples, run.settings
    vectors = vectors_of(run).of(samples, run.features)
    some = torch.from_numpy(vectors[np.argsort(standing.keys)[:3000]]).float()
    mean, axes = some.mean(0), principal_axes(some, MIXED, POINT_WIDTH, 0)
    parts = torch.from_numpy(vectors).split(4096)
    points = torch.cat([project(part.float(), mean, axes) for part in parts]).numpy()
    found = Survey(points, np.zeros(len(points), "f"), np.ones(len(points), "f"))
    if isinstance(learner := run.task.learner, Classifier):
        if learner.heads:
            _classify(found, run, standing, learner, vectors)
    elif any(sample.taught for sample in standing.lessons()):
        found.model = run.train(learner, standing.lessons(), settings.seed, "train")
        found.proposals = finder_for(run.task.describe())(
            found.model, samples, run.features, "predict"
        )
    if settings.start_from and not found.model:
        found.proposals = transfer.answers(run)
    if found.proposals:
        found.doubt = np.array([answer.doubt for answer in found.proposals], "f")
        found.worth = found.doubt + np.float32(0.05 * found.doubt.mean() + 1e-6)
    return found


def _classify(
    found: Survey,
    run: RunContext,
    standing: Standing,
    learner: Classifier,
    vectors: NDArray[np.float16],
) -> None:
    from labelmend.active.loss_prediction import predicted_losses

    samples, settings = run.dataset.samples, run.settings
    guided = transfer.guide(run, standing)

    def trained(without: NDArray[np.bool_] | None, how: Classifier, name: str) -> bytes:
        lessons = guided(standing.lessons(without))
        return run.train(how, lessons, settings.seed, name) if _learnable(lessons) else b""

    found.model = trained(None, learner, "train")
    if learner.imbalance == "softened":  # auto-labels are held to plain errors, not balanced ones
        learner = replace(learner, imbalance="faint")
    if not (model := trained(standing.sample, learner, "train without the sample")):
        return
    logs = learner.run(model, samples, run.features).astype(float)
    taught, light = standing.labelled & ~standing.sample, replace(learner, tune_blocks=0)
    folds = np.full(len(samples), -1)
    folds[standing.by_ticket(taught)] = np.arange(taught.sum()) % settings.folds
    for fold in range(min(settings.folds, taught.sum())):
        if model := trained(standing.sample | (folds == fold), light, f"train fold {fold + 1}"):
            within = [samples[row] for row in np.flatnonzero(folds == fold)]
            logs[folds == fold] = light.run(model, within, run.features)

    columns = [column for column in standing.columns if column.heads]
    confidence, losses = (
        np.ones((len(samples), len(columns))),
        np.zeros((len(samples), len(columns))),
    )
    cells, found.worth = [], np.full(len(samples), 1e-4, "f")
    for number, column in enumerate(columns):
        for head in column.heads:
            chances, given = np.exp(head.own(logs)), np.array([head.given(s) for s in samples])
            second, first = np.sort(chances, 1)[:, -2:].T
            confidence[:, number] *= first
            losses[:, number] -= head.own(logs)[np.arange(len(samples)), given]
            sizes = np.bincount(given[taught & (given >= 0)], minlength=len(head.classes)) + 1
            found.doubt = np.maximum(found.doubt, 1 - first + second, dtype="f")
            found.worth += (1 - first + second) * (chances @ (sizes.mean() / sizes) ** RARITY)
        losses[~taught | [cell is None for cell in column.cells], number] = np.nan
        named = [np.array(head.classes, object)[head.own(logs).argmax(1)] for head in column.heads]
        cells.append(
            np.array([cell_of(column.heads, own) for own in zip(*named, strict=True)], object)
        )
    # Once the model is sure of most, only what it wavers on can teach it. Before that, doubt is
    # often the labels' own, and covering the pool does more.
    focus = np.interp(found.doubt.mean(), *FOCUS)
    found.worth = found.worth * (found.doubt + np.float32(1e-3)) ** np.float32(focus)
    predicted = -confidence
    if not np.isnan(losses).all():
        predicted = predicted_losses(vectors, confidence, losses, settings.seed)
    for number, column in enumerate(columns):
        found.guesses[column.name] = Guesses(
            cells[number], confidence[:, number], predicted[:, number]
        )


def _learnable(lessons: list[Sample]) -> bool:
    return len({tuple(sample.labels) for sample in lessons if sample.labels}) > 1
