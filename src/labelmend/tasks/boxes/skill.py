"""Measure how well the fold models and a pretrained detector find each class."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset
from labelmend.core.geometry import Floats
from labelmend.core.results import ClassQuality
from labelmend.tasks.agreement import PRIOR_LABELS
from labelmend.tasks.boxes.evidence import Evidence
from labelmend.tasks.boxes.metrics import IOU_THRESHOLDS, ClassMatches, average_precisions

MIN_IMAGES_PER_CLASS = 6
"""A class in fewer images cannot be learned from the part of them that a fold trains on."""
MIN_AP50 = 0.1
"""A class that no model finds this well is not judged."""
RELIABLE_AP50 = 0.3
"""The scores of a class are scaled down in proportion as its AP50 falls below this.

Otherwise a model that seldom finds a class would report its own failures as label errors.
"""
RELIABLE_OPINION_AP50 = 0.8
"""The same for a pretrained detector. It must agree more, because it has not learned where this
dataset's labellers draw a box, nor what they call a borderline object."""
SHARE_POWER = 4
"""Each source's say is in proportion to its AP to this power, so that the better one leads."""


@dataclass(frozen=True)
class Skill:
    """The agreement of each source of detections with the given labels. Rows are classes."""

    label_counts: NDArray[np.int64]
    image_counts: NDArray[np.int64]
    fold_ap: Floats
    """[classes, IoU thresholds]: the held-out AP of the fold models."""
    opinion_ap: Floats
    """The same for the pretrained detector. It is 0 for a class that it was not asked about."""

    @classmethod
    def measure(cls, dataset: Dataset, evidence: list[Evidence]) -> Self:
        """Measure both sources, given the evidence on each of the dataset's samples."""
        labels = Counter(box.label for sample in dataset.samples for box in sample.objects)
        images = Counter(label for sample in dataset.samples for label in sample.class_ids)
        label_counts, image_counts = (
            np.array([counts[label] for label in range(len(dataset.classes))])
            for counts in (labels, images)
        )
        labelled = [e for s, e in zip(dataset.samples, evidence, strict=True) if s.trainable]

        def by_class(matches: list[ClassMatches]) -> Floats:
            precisions = np.zeros((len(dataset.classes), len(IOU_THRESHOLDS)))
            for label, precision in average_precisions(matches).items():
                precisions[label] = precision
            return precisions

        fold_ap = by_class([matches for e in labelled for matches in e.class_matches])
        opinion_ap = by_class([matches for e in labelled for matches in e.opinion_matches])
        if detector := dataset.opinions.detector:
            # A few labels say little, so a rare class is drawn towards the mean of all classes.
            is_asked, weights = np.array(list(map(bool, detector.names))), image_counts[:, None]
            overall = np.average(opinion_ap, 0, is_asked * np.sqrt(image_counts) + 1e-9)
            opinion_ap = (weights * opinion_ap + PRIOR_LABELS * overall) / (weights + PRIOR_LABELS)
            opinion_ap *= is_asked[:, None]
        return cls(label_counts, image_counts, fold_ap, opinion_ap)

    @property
    def opinion_ap50(self) -> Floats:
        return self.opinion_ap[:, 0]

    @cached_property
    def _learned_ap(self) -> Floats:
        return self.fold_ap * (self.image_counts >= MIN_IMAGES_PER_CLASS)[:, None]

    @cached_property
    def prefers_opinion(self) -> NDArray[np.bool_]:
        """Whether the pretrained detector's boxes of each class are the better ones."""
        return np.asarray(self.opinion_ap.mean(1) > self._learned_ap.mean(1))

    @cached_property
    def best_ap(self) -> Floats:
        """[classes, IoU thresholds]: the AP of whichever source is better at each class."""
        return np.where(self.prefers_opinion[:, None], self.opinion_ap, self._learned_ap)

    @cached_property
    def is_judged(self) -> NDArray[np.bool_]:
        """Whether each class is found well enough for its labels to be checked."""
        return self.best_ap[:, 0] >= MIN_AP50

    @property
    def ap75(self) -> float:
        """The AP at an IoU of 0.75, as a mean over the labels that are judged."""
        at_75 = self.best_ap[:, np.isclose(IOU_THRESHOLDS, 0.75).argmax()]
        return float(np.average(at_75, weights=self.label_counts * self.is_judged))

    @cached_property
    def reliability(self) -> Floats:
        """A factor from 0 to 1 for the scores of each class."""
        learned = np.minimum(1, self._learned_ap[:, 0] / RELIABLE_AP50)
        share = self.opinion_share
        return ((1 - share) * learned + share * self.opinion_weight) * self.is_judged

    @cached_property
    def rests_on_opinion(self) -> NDArray[np.bool_]:
        """Whether only the pretrained detector can judge each class, as the fold models fail."""
        learned = self._learned_ap[:, 0]
        learnable = learned[self.image_counts >= MIN_IMAGES_PER_CLASS]
        overall = learnable.mean() if len(learnable) else 0
        return np.asarray((np.minimum(learned, overall) < RELIABLE_AP50) & (self.opinion_ap50 > 0))

    @cached_property
    def opinion_weight(self) -> Floats:
        """A factor from 0 to 1 for what the pretrained detector says of each class."""
        return np.minimum(1, self.opinion_ap50 / RELIABLE_OPINION_AP50)

    @cached_property
    def opinion_share(self) -> Floats:
        """The pretrained detector's share of the say on each class, beside the fold models."""
        opinion, learned = (ap.mean(1) ** SHARE_POWER for ap in (self.opinion_ap, self._learned_ap))
        return np.asarray(opinion / (opinion + learned + 1e-12))

    def weighted(self, opinion_features: list[float], class_id: int) -> list[float]:
        """Scale the pretrained detector's features of a box by its weight, and add that weight."""
        weight = self.opinion_weight[class_id]
        return [weight * value for value in (*opinion_features, 1)] if opinion_features else []

    def qualities(self, names: list[str]) -> list[ClassQuality]:
        """Return the counts of each class, and the AP of the source that is better at it."""
        shown = np.where(self.prefers_opinion[:, None], self.opinion_ap, self.fold_ap)
        return [
            ClassQuality(
                name=name,
                labels=self.label_counts[label],
                images=self.image_counts[label],
                judged=self.is_judged[label],
                figures={
                    "ap50": shown[label, 0] if self.image_counts[label] else None,
                    "ap50_95": shown[label].mean() if self.image_counts[label] else None,
                },
            )
            for label, name in enumerate(names)
        ]
