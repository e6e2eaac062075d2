"""The probability of each kind of box error, on one scale for all folds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from labelmend.core.dataset import Box, Dataset, Finding, Sample, Xyxy
from labelmend.core.geometry import Floats, area, corners, iou
from labelmend.core.results import LIKELY
from labelmend.tasks.boxes.evidence import BoxEvidence, Evidence, ObjectEvidence
from labelmend.tasks.calibration import (
    MIN_EXAMPLES,
    ClassNoise,
    auc,
    fit_class_noise,
    fit_mixture,
    held_out_posterior,
)

DUPLICATE_IOU = (0.72, 0.8)
"""From the first, two labels are probably of one object; from the second, one can be deleted."""
DUPLICATE_SOFTNESS = 0.015
UNLABELLED = np.array([0.5, 0.5])
"""Where labels are absent or unreadable, a detection is as likely to be real as not."""


@dataclass
class Judge:
    dataset: Dataset
    evidence: list[Evidence]
    judged: list[bool]
    """For each class, whether it has enough examples to be learned."""
    trust: Mapping[int, float]
    """For each class, how much of the model's suspicion counts."""
    noise: ClassNoise | None = None
    separation: float | None = None
    """The chance that a decoy looks worse than a given label does."""

    def suspicions(self) -> Iterator[Finding]:
        yield from self._labels()
        yield from self._missing()
        for sample in self.dataset.samples:
            yield from self._duplicates(sample)

    def _labels(self) -> Iterator[Finding]:
        rows = [
            (sample, box, label)
            for sample, evidence in zip(self.dataset.samples, self.evidence, strict=True)
            if not evidence.skipped
            for box, label in zip(sample.objects, evidence.labels, strict=True)
            if self.judged[box.label]
        ]
        labels = [label for _, _, label in rows]
        decoys = [d for e in self.evidence for d in e.decoys if self.judged[d.query.label]]
        known = {
            kind: np.array(fits)
            for kind in ("misplaced", "spurious")
            if len(fits := [d.fit for d in decoys if d.query.role == kind]) >= MIN_EXAMPLES
        }
        if not labels or not known:
            return
        observed = np.array([label.fit for label in labels])
        posterior = held_out_posterior(observed, list(known.values()))
        self.separation = _separation(observed, list(known.values()))

        wrong_classes = self._wrong_classes(labels, posterior[:, 0])
        for row, (fits, *faults), wrong in zip(rows, posterior, wrong_classes, strict=True):
            yield self._label(*row, fits, dict(zip(known, faults, strict=True)), wrong)

    def _wrong_classes(self, labels: list[BoxEvidence], fits: Floats) -> Floats:
        if len(self.dataset.classes) < 2:
            return np.zeros(len(labels))
        given = np.array([label.query.label for label in labels])
        classes = np.array([label.classes for label in labels])
        self.noise = fit_class_noise(classes, given, fits)
        return self.noise.wrong(classes, given)

    def _label(
        self,
        sample: Sample,
        box: Box,
        label: BoxEvidence,
        fits: float,
        faults: dict[str, float],
        wrong: float,
    ) -> Finding:
        misplaced, spurious = faults.get("misplaced", 0), faults.get("spurious", 0)
        if not area(np.array(label.proposed_xyxy)):  # there is nothing to move the box to
            misplaced, spurious = 0, misplaced + spurious
        chances = {
            "misplaced": misplaced * (1 - wrong),
            "spurious": spurious,
            "wrong_class": fits * wrong,
            "wrong_class_misplaced": misplaced * wrong,
        }
        kind = max(chances, key=chances.__getitem__)
        renamed = "wrong_class" in kind
        proposed, sure = self._likeliest(label, but=box.label) if renamed else (box.label, 1)
        xyxy = label.proposed_xyxy if "misplaced" in kind else box.xyxy
        fix = None if kind == "spurious" else (proposed, xyxy)
        # Another class is an answer of the model's too, so knowing either class will do.
        trust = max(self.trust[box.label], self.trust[proposed])
        wrong, mendable = trust * sum(chances.values()), trust * sure * chances[kind]
        return self._finding(sample, kind, wrong, mendable, box, fix)

    def _missing(self) -> Iterator[Finding]:
        pairs = list(zip(self.dataset.samples, self.evidence, strict=True))
        trusted = [evidence for sample, evidence in pairs if sample.trainable]
        found = [seen for evidence in trusted for seen in evidence.found]
        decoys = [seen for evidence in trusted for seen in evidence.not_missing]
        labelled = [(s, seen) for s, e in pairs if s.trainable for seen in e.unclaimed]
        others = [(s, seen) for s, e in pairs if not s.trainable for seen in e.unclaimed]
        if min(len(found), len(decoys) + len(labelled)) < MIN_EXAMPLES:
            return

        def judged_by(measures: Callable[[ObjectEvidence], list[float]]) -> Floats:
            def rows(objects: Iterable[ObjectEvidence]) -> Floats:
                return np.reshape([measures(o) for o in objects], (-1, len(measures(found[0]))))

            piles = rows(seen for _, seen in labelled), [rows(found)], rows(decoys)
            per_label = len(labelled) / len(found)
            unchecked = fit_mixture(*piles, per_label).posterior(
                rows(o for _, o in others), UNLABELLED
            )
            return np.vstack([held_out_posterior(*piles, per_label), unchecked])[:, 1]

        # Where labellers skipped many objects, the mixture takes those for a kind of their own.
        # So what stands free, and is surer than a quarter of the labelled objects, is reported too.
        candidates = [seen for _, seen in labelled + others]
        usual = np.sort([seen.confidence for seen in found])
        surer = np.searchsorted(usual, [seen.confidence for seen in candidates]) / len(usual)
        objectness, *overlaps = np.reshape([seen.appearance for seen in candidates], (-1, 3)).T
        plain = np.sqrt(surer) * expit(objectness) * (1 - np.maximum(*overlaps))
        chances = np.maximum(
            judged_by(lambda seen: seen.appearance + seen.circumstances),
            plain * (plain > LIKELY),
        )
        # People overlook small and secondary objects, which look unlike the typical labelled one.
        # Appearance alone brings those up the ranking, but is too little to report them.
        scores = np.maximum(chances, judged_by(lambda seen: seen.appearance) * LIKELY)
        for (sample, seen), score, chance in zip(labelled + others, scores, chances, strict=True):
            label, sure = self._likeliest(seen)
            if self.judged[label]:
                trust, fix = self.trust[label], (label, seen.xyxy)
                yield self._finding(
                    sample, "missing", trust * score, trust * sure * chance, None, fix
                )

    def _duplicates(self, sample: Sample) -> Iterator[Finding]:
        """The later of two labels of one class on one object. This needs no model."""
        boxes = sample.objects
        labels = np.array([box.label for box in boxes])
        overlap = np.tril(iou(corners(boxes), corners(boxes)) * (labels[:, None] == labels), -1)
        for box, most in zip(boxes, overlap.max(1, initial=0), strict=True):
            chance, certainty = expit((most - np.array(DUPLICATE_IOU)) / DUPLICATE_SOFTNESS)
            yield self._finding(sample, "duplicate", chance, certainty, box, None)

    def _likeliest(
        self, seen: BoxEvidence | ObjectEvidence, but: int | None = None
    ) -> tuple[int, float]:
        """A class, and its probability among those that are left."""
        votes = np.array([seen.classes])
        chances = self.noise.blend(votes)[0] if self.noise else softmax(votes[0].mean(0))
        chances = np.where(np.arange(len(chances)) == but, 0, chances + 1e-300)
        return int(chances.argmax()), float(chances.max() / chances.sum())

    def _finding(
        self,
        sample: Sample,
        kind: str,
        score: float,
        certainty: float,
        given: Box | None,
        fix: tuple[int, Xyxy] | None,
    ) -> Finding:
        names = self.dataset.classes
        return Finding(
            image=sample.image,
            kind=kind,
            score=min(1.0, score),
            certainty=min(1.0, certainty),
            file=sample.label_file,
            where=given.where if given else "",
            given_label=names[given.label] if given else "",
            given_xyxy=given.xyxy if given else None,
            proposed_label=names[fix[0]] if fix else "",
            proposed_xyxy=fix[1] if fix else None,
        )


def _separation(labels: Floats, decoys: list[Floats]) -> float:
    """Measured on rows that the mixture was not fitted on, or it would flatter a small dataset."""
    mixture = fit_mixture(labels[::2], [kind[::2] for kind in decoys])
    given, planted = labels[1::2], np.concatenate([kind[1::2] for kind in decoys])
    return auc(mixture.posterior(given)[:, 0], mixture.posterior(planted)[:, 0])
