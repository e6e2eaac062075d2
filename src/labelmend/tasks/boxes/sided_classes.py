"""Find the classes that differ only by a side, and tell them apart by their surroundings.

A left and a right mirror of a car look alike in a close view, and the backbone was trained to
ignore mirroring. What differs is on which side of them the other objects lie. So two classes are a
sided pair if the classifiers confuse them, and that side alone tells them apart. Their names play
no part.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from labelmend.core.dataset import Box, Xyxy
from labelmend.core.geometry import Floats, Ints, corners

MIN_IMAGES = 15
"""Each class of a pair must be in this many images."""
MIN_CONFUSION = 0.05
"""On the labels of each class of a pair, the other class has at least this mean probability."""
MIN_SIDE_AUC = 0.85
"""The sides of the other labels must tell a pair apart at least this well."""
MAX_LABELS = 2000
"""The trial of a pair looks at no more labels than this."""
SIDE_SCALE = 0.05
"""An object counts as clearly to one side from this share of the image's width on."""
FOLDS = 5


@dataclass(frozen=True)
class Placed:
    """A box, and the other labels of its image."""

    xyxy: Xyxy
    others: list[Box]

    def layout(self, class_count: int) -> Floats:
        """Return [2, classes]: each class's side, from -1 to 1, and whether it is there."""
        labels = np.array([box.label for box in self.others], np.int64)
        offsets = corners(self.others)[:, ::2].mean(1) - np.mean(self.xyxy[::2])
        counts = np.bincount(labels, minlength=class_count)
        sides = np.bincount(labels, np.tanh(offsets / SIDE_SCALE), class_count) / counts.clip(1)
        return np.stack([sides, counts > 0])


@dataclass(frozen=True)
class SidedPair:
    """Two classes that look alike, and a classifier that chooses between them."""

    classes: list[int]
    classifier: LogisticRegression

    @classmethod
    def fit(
        cls, classes: list[int], placed: list[Placed], given: Ints, images: Ints, blended: Floats
    ) -> Self | None:
        """Return the pair if sides tell its classes apart, and then correct `blended` in place.

        Args:
            classes: The two classes.
            placed: Each label of the dataset, in its surroundings.
            given: The class of each label.
            images: The number of each label's image.
            blended: [labels, classes]: held-out probabilities, by the looks of each object.
        """
        rows = np.flatnonzero(np.isin(given, classes))
        is_second = given[rows] == classes[1]

        def held_out(inputs: Floats, part: slice) -> Floats:
            folds, groups = GroupKFold(FOLDS), images[rows[part]]
            splits = list(folds.split(inputs, groups=groups))
            if any(len(set(is_second[part][training])) < 2 for training, _ in splits):
                return np.full((len(inputs), 2), 0.5)
            answers = cross_val_predict(
                _classifier(), inputs, is_second[part], cv=splits, method="predict_proba"
            )
            return np.asarray(answers)

        trial = np.s_[:: 1 + len(rows) // MAX_LABELS]
        sides = np.array([placed[row].layout(blended.shape[1])[0] for row in rows[trial]])
        if not roc_auc_score(is_second[trial], held_out(sides, trial)[:, 1]) >= MIN_SIDE_AUC:
            return None
        inputs = np.array([_inputs(classes, placed[row], blended[row]) for row in rows])
        pair = cls(classes, _classifier().fit(inputs, is_second))
        cells = np.ix_(rows, classes)
        blended[cells] = blended[cells].sum(1, keepdims=True) * held_out(inputs, np.s_[:])
        for row in np.flatnonzero(np.isin(blended.argmax(1), classes) & ~np.isin(given, classes)):
            pair.correct(blended[row], placed[row])
        return pair

    def correct(self, probabilities: Floats, placed: Placed) -> None:
        """Divide anew, in place, the probability that one object has either class of the pair."""
        [shares] = self.classifier.predict_proba([_inputs(self.classes, placed, probabilities)])
        probabilities[self.classes] = probabilities[self.classes].sum() * shares


def confused_pairs(given: Ints, images: Ints, blended: Floats) -> list[list[int]]:
    """Return the pairs of common classes of which each is taken for the other more than for any."""
    class_count = blended.shape[1]
    confusion = np.zeros((class_count, class_count))
    np.add.at(confusion, given, blended)
    confusion /= confusion.sum(1, keepdims=True) + 1e-12
    np.fill_diagonal(confusion, 0)
    rivals = confusion.argmax(1)
    image_counts = np.bincount(np.unique([given, images], axis=1)[0], minlength=class_count)
    qualifies = (confusion.max(1) >= MIN_CONFUSION) & (image_counts >= MIN_IMAGES)
    return [
        [label, rival]
        for label, rival in enumerate(rivals.tolist())
        if label < rival and rivals[rival] == label and qualifies[[label, rival]].all()
    ]


def _classifier() -> LogisticRegression:
    return LogisticRegression(max_iter=300)


def _inputs(classes: list[int], placed: Placed, probabilities: Floats) -> Floats:
    first, second = np.log(probabilities[classes] + 1e-9)
    return np.append(placed.layout(len(probabilities)), second - first)
