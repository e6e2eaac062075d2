"""Turn the evidence of all folds into the probability of each kind of box error.

No label is known to be right or wrong, so the models here learn from constructed examples:

- Misplaced, loose and spurious boxes: `placement` compares the labels with the decoys.
- Wrong classes: a noise model compares the given classes with the predicted ones.
- Missing boxes: `missing_boxes` compares unmatched detections with labelled objects and decoys.
- Bad outlines: `outline_errors` compares the outlines with damaged copies of them.
- Duplicates need no model, only the overlap of two labels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from labelmend.core.dataset import Box, Dataset, Finding, Sample, Xyxy
from labelmend.core.duplicate_boxes import find_repeats
from labelmend.core.geometry import Floats, area, pair_iou
from labelmend.data.box_edits import BAD_OUTLINE
from labelmend.tasks.boxes.box_classes import BoxClasses
from labelmend.tasks.boxes.evidence import BoxEvidence, Evidence, ObjectEvidence
from labelmend.tasks.boxes.false_alarms import (
    discounts,
    scatter_discount,
    thinness_discount,
    usual_fills,
)
from labelmend.tasks.boxes.matching import FOREGROUND_IOU
from labelmend.tasks.boxes.missing_boxes import MissingBoxScorer
from labelmend.tasks.boxes.outline_errors import OutlineScorer
from labelmend.tasks.boxes.placement import Placements, fit_placements
from labelmend.tasks.boxes.sided_classes import Placed
from labelmend.tasks.boxes.skill import Skill

Flags = NDArray[np.bool_]
MOVING_KINDS = ("misplaced", "loose", "wrong_class_misplaced", BAD_OUTLINE)
ONLY_AN_OPINION = "only a pretrained model can judge it, which has not learned from these labels"
SAME_OBJECT_IOU = 0.4
"""Two sources' detections that overlap this much are taken to be of one object."""


class _Fix(NamedTuple):
    """The box that a finding proposes."""

    class_id: int
    xyxy: Xyxy


class BoxErrorScorer:
    """Scores every label and every unmatched detection of a dataset, on one scale for all folds.

    Args:
        dataset: The dataset that is audited.
        evidence: The evidence on each of its samples, in order.
        skill: How well each class is found. The labels of a class that is not judged are checked
            only for duplicates, and for errors of the whole class.

    Attributes:
        separation: The AUC with which labels are told from misplaced and spurious decoys.
            `score_all` sets it, unless there are too few of either.
        outlines: The scores of the labels' outlines.
    """

    def __init__(self, dataset: Dataset, evidence: list[Evidence], skill: Skill) -> None:
        self.dataset, self.skill = dataset, skill
        self.images = list(zip(dataset.samples, evidence, strict=True))
        self.separation: float | None = None
        self._classes: BoxClasses | None = None
        self._usual_fills = usual_fills(box for one in dataset.samples for box in one.objects)
        self.outlines = OutlineScorer([label.outline for e in evidence for label in e.labels])

    @property
    def typos(self) -> set[int]:
        """The classes that `score_all` has taken for typos of others."""
        return self._classes.typos if self._classes else set()

    def score_all(self) -> list[Finding]:
        """Return a finding for every possible error, however improbable."""
        # The labels come first, because they fit the noise model that classifies missing objects.
        return [*self._score_labels(), *self._score_missing(), *self._score_duplicates()]

    def _score_labels(self) -> Iterator[Finding]:
        """Yield the most probable error of each label."""
        scored = [
            (sample, box, label)
            for sample, evidence in self.images
            if not evidence.skipped
            for box, label in zip(sample.objects, evidence.labels, strict=True)
        ]
        labels = [label for _, _, label in scored]
        decoys = [decoy for _, evidence in self.images for decoy in evidence.decoys]
        if (placements := fit_placements(labels, decoys, self.skill)) is None:
            return
        self.separation = placements.separation
        is_judged = self.skill.is_judged[[box.label for _, box, _ in scored]]
        alternatives, in_group = np.zeros((len(labels), 1)), np.zeros(len(labels), bool)
        if len(self.dataset.classes) > 1:
            on_object = (1 - placements.misplaced - placements.spurious) * is_judged
            self._classes = self._fit_classes(labels, weights=on_object)
            alternatives, in_group = self._classes.alternatives, self._classes.in_group
        self._discount_hard_labels(labels, placements, alternatives, is_judged & ~in_group)
        of_boxes = placements.misplaced, placements.spurious, placements.loose
        by_label = np.column_stack([*of_boxes, self.outlines.probabilities])
        for row in np.flatnonzero(is_judged | in_group):
            yield self._label_finding(
                *scored[row], by_label[row], alternatives[row], bool(in_group[row])
            )

    def _discount_hard_labels(
        self, labels: list[BoxEvidence], placements: Placements, alternatives: Floats, among: Flags
    ) -> None:
        """Lower, in place, the probabilities of error that are likely the models' own failures.

        A spurious box has no clear object by its nature, so that kind is never discounted.
        """
        share = self.skill.opinion_share[[label.query.label for label in labels]]
        clarity = (1 - share) * [label.confidence for label in labels]
        clarity = (clarity + share * [label.opinion_confidence for label in labels])[among]
        for probabilities in placements.misplaced, placements.loose:
            probabilities[among] *= discounts(probabilities[among], clarity)
        alternatives[among] *= discounts(alternatives[among].sum(1), clarity)[:, None]

    def _fit_classes(self, labels: list[BoxEvidence], weights: Floats) -> BoxClasses:
        name_logits = [logits for _, evidence in self.images for logits in evidence.name_logits]
        placed, images = [], []
        for number, (sample, evidence) in enumerate(self.images):
            for index, box in enumerate(objects := sample.objects[: len(evidence.labels)]):
                placed.append(Placed(box.xyxy, objects[:index] + objects[index + 1 :]))
                images.append(number)
        return BoxClasses(
            self.dataset.classes,
            given=np.array([label.query.label for label in labels]),
            log_probabilities=np.array([label.class_log_probabilities for label in labels]),
            name_logits=np.array(name_logits) if name_logits else None,
            weights=weights,
            placed=placed,
            images=np.array(images),
        )

    def _label_finding(
        self,
        sample: Sample,
        box: Box,
        label: BoxEvidence,
        placement: Floats,
        alternatives: Floats,
        in_group: bool,
    ) -> Finding:
        """Return a finding of the most probable kind. Its score is the probability of any error."""
        better_xyxy = label.proposed_xyxy
        if self.skill.prefers_opinion[box.label] and label.opinion_xyxy:
            better_xyxy = label.opinion_xyxy
        wrong_class = min(1.0, alternatives.sum())
        probabilities = _error_probabilities(box, better_xyxy, placement, wrong_class)
        kind = max(probabilities, key=probabilities.__getitem__)
        class_id, class_probability = box.label, 1.0
        if kind.startswith("wrong_class"):
            class_id, class_probability = (
                int(alternatives.argmax()),
                alternatives.max() / wrong_class,
            )
        # To notice a wrong class, the model need only know one of the two classes well.
        reliability = float(self.skill.reliability[[box.label, class_id]].max())
        reliability *= scatter_discount(box)
        if kind == "spurious":
            reliability *= thinness_discount(box, self._usual_fills[box.label])
        if in_group and kind == "wrong_class":  # This does not rest on the detections.
            reliability = 1
        misplaced, _, loose, bad_outline = placement
        if kind == BAD_OUTLINE and bad_outline > misplaced + loose:
            better_xyxy = box.xyxy  # The box is right, so the outline is sought within it.
        fix = _Fix(class_id, better_xyxy if kind in MOVING_KINDS else box.xyxy)
        return self._finding(
            sample,
            kind,
            score=reliability * sum(probabilities.values()),
            certainty=reliability * class_probability * probabilities[kind],
            given=box,
            fix=None if kind == "spurious" else fix,
        )

    def _score_missing(self) -> Iterator[Finding]:
        """Yield a `missing` finding for each object that no label accounts for."""
        labelled = [(sample, evidence) for sample, evidence in self.images if sample.trainable]
        unlabelled = [(sample, e) for sample, e in self.images if not sample.trainable]
        for _, evidence in self.images:
            evidence.unmatched_detections = self._one_per_object(evidence.unmatched_detections)
        scorer = MissingBoxScorer(
            self.skill,
            positives=[one for _, evidence in labelled for one in evidence.labelled_objects],
            negatives=[one for _, evidence in labelled for one in evidence.decoy_detections],
            backgrounds=[
                one
                for _, evidence in labelled
                for one, decoy in zip(evidence.decoy_detections, evidence.decoys, strict=True)
                if decoy.query.role == "spurious"
            ],
            in_labelled_images=[one for _, e in labelled for one in e.unmatched_detections],
            in_unlabelled_images=[one for _, e in unlabelled for one in e.unmatched_detections],
        )
        if not scorer.has_enough_examples():
            return
        samples = [sample for sample, e in labelled + unlabelled for _ in e.unmatched_detections]
        for sample, candidate, probability in zip(
            samples, scorer.candidates, scorer.probabilities(), strict=True
        ):
            probabilities = softmax(np.mean(candidate.class_log_probabilities, 0))
            if self._classes:
                placed = Placed(candidate.xyxy, sample.objects)
                probabilities = self._classes.probabilities(
                    candidate.class_log_probabilities, placed
                )
            class_id = int(probabilities.argmax())
            if score := self.skill.reliability[class_id] * probability:
                fix = _Fix(class_id, candidate.xyxy)
                yield self._finding(sample, "missing", score, score * probabilities.max(), fix=fix)

    def _one_per_object(self, detections: list[ObjectEvidence]) -> list[ObjectEvidence]:
        """Where both sources detect an object, keep the box of the better one at its class."""
        prefers_opinion = self.skill.prefers_opinion
        preferred = [d for d in detections if d.is_opinion == prefers_opinion[d.class_id]]
        return [
            detection
            for detection in detections
            if detection.is_opinion == prefers_opinion[detection.class_id]
            or not any(
                other.is_opinion != detection.is_opinion
                and pair_iou(other.xyxy, detection.xyxy) >= SAME_OBJECT_IOU
                for other in preferred
            )
        ]

    def _score_duplicates(self) -> Iterator[Finding]:
        """Yield a `duplicate` finding for each label that overlaps an earlier one of its class."""
        for sample in self.dataset.samples:
            for repeat in find_repeats(sample.objects):
                yield self._finding(
                    sample, "duplicate", repeat.probability, repeat.certainty, given=repeat.box
                )

    def _finding(
        self,
        sample: Sample,
        kind: str,
        score: float,
        certainty: float,
        given: Box | None = None,
        fix: _Fix | None = None,
    ) -> Finding:
        class_names = self.dataset.classes
        class_ids = [*([given.label] if given else []), *([fix.class_id] if fix else [])]
        return Finding(
            image=sample.image,
            kind=kind,
            score=min(1.0, score),
            certainty=min(1.0, certainty),
            file=sample.label_file,
            where=given.where if given else "",
            given_label=class_names[given.label] if given else "",
            given_xyxy=given.xyxy if given else None,
            proposed_label=class_names[fix.class_id] if fix else "",
            proposed_xyxy=fix.xyxy if fix else None,
            obstacle=ONLY_AN_OPINION if self.skill.rests_on_opinion[class_ids].all() else "",
        )


def _error_probabilities(
    box: Box, better_xyxy: Xyxy, placement: Floats, wrong_class: float
) -> dict[str, float]:
    """Return the probability of each kind of error of one label. The kinds exclude each other.

    Args:
        box: The label.
        better_xyxy: Where the models place its object.
        placement: The probabilities that its box is misplaced, spurious and loose, and that its
            outline is bad.
        wrong_class: The probability that its class is wrong, which is taken to be independent.
    """
    misplaced, spurious, loose, bad_outline = placement
    off, kind = misplaced + loose, "misplaced"
    if not area(np.array(better_xyxy)):  # There is no object to move the box to.
        off, spurious = 0, misplaced + spurious
    elif pair_iou(box.xyxy, better_xyxy) >= FOREGROUND_IOU:
        kind = BAD_OUTLINE if box.is_outlined else "loose"
    probabilities = {
        kind: off * (1 - wrong_class),
        "spurious": spurious,
        "wrong_class": (1 - off - spurious) * wrong_class,
        "wrong_class_misplaced": off * wrong_class,
    }
    only_outline = (1 - off - spurious) * (1 - wrong_class) * bad_outline
    return probabilities | {BAD_OUTLINE: probabilities.get(BAD_OUTLINE, 0) + only_outline}
