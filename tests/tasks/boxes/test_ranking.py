"""Damage a label, and watch its score move. A simulated detector stands in for the model."""

import numpy as np
import pytest

from labelmend.core.dataset import Box, Dataset, Sample
from labelmend.core.geometry import pair_iou
from labelmend.core.settings import Settings
from labelmend.tasks.boxes.evidence import gather_evidence
from labelmend.tasks.boxes.external_detections import prediction_from_detections
from labelmend.tasks.boxes.plan import Plan
from labelmend.tasks.boxes.predictions import Detection
from labelmend.tasks.boxes.ranking import rank_images

CLASSES = ["cat", "dog", "owl"]
CAT = Box(label=0, xyxy=(0.1, 0.1, 0.4, 0.4), where="line 1")
DOG = Box(label=1, xyxy=(0.6, 0.5, 0.9, 0.9), where="line 2")
OWL = Box(label=2, xyxy=(0.1, 0.7, 0.3, 0.9), where="line 3")
SHIFTED = (0.22, 0.18, 0.52, 0.48)
LABELS_BY_ERROR = {
    "missing": [DOG],
    "misplaced": [CAT.model_copy(update={"xyxy": SHIFTED}), DOG],
    "loose": [CAT.model_copy(update={"xyxy": (0.1, 0.1, 0.6, 0.4)}), DOG],
    "wrong_class": [CAT.model_copy(update={"label": 1}), DOG],
    "spurious": [CAT, DOG, OWL.model_copy(update={"label": 0})],
    "duplicate": [CAT, DOG, CAT.model_copy(update={"where": "line 3"})],
}


@pytest.fixture(scope="module")
def entries():
    """Return the ranking by image. Every image shows CAT and DOG, and some are labelled wrongly."""
    rng, plan = np.random.default_rng(0), Plan(grid=16, decoys_per_image=2)
    labels = {f"clean {number}": [CAT, DOG] for number in range(60)}
    labels |= LABELS_BY_ERROR | {"rare class": [CAT, DOG, OWL]}
    samples, evidence = [], []
    for number, (name, boxes) in enumerate(labels.items()):
        sample = Sample(
            image=name,
            digest=f"{number:032x}",
            width=200,
            height=200,
            fingerprint="",
            label_file="labels",
            boxes=boxes,
        )
        detections = [
            Detection(
                label=box.label,
                confidence=0.9 if name in LABELS_BY_ERROR else rng.uniform(0.6, 1),
                xyxy=(box.xyxy + rng.normal(0, 0.005, 4)).tolist(),
            )
            for box in (CAT, DOG)
        ]
        prediction = prediction_from_detections(sample, detections, len(CLASSES), plan)
        samples.append(sample)
        evidence.append(gather_evidence(sample, prediction, len(CLASSES)))
    dataset = Dataset(task="boxes", format="yolo", classes=CLASSES, samples=samples)
    result = rank_images(dataset, evidence, Settings(data="data", out="out"))
    return {entry.image: entry for entry in result.ranking}


def test_damaged_images_rank_first_and_clean_ones_are_not_flagged(entries):
    assert set(list(entries)[: len(LABELS_BY_ERROR)]) == set(LABELS_BY_ERROR)
    assert max(entry.score for name, entry in entries.items() if name.startswith("clean")) < 0.2


@pytest.mark.parametrize("kind", LABELS_BY_ERROR)
def test_each_error_is_named_and_its_fix_restores_the_truth(entries, kind):
    [finding] = [finding for finding in entries[kind].findings if finding.score > 0.5]
    assert finding.kind == kind
    if kind in ("spurious", "duplicate"):
        assert (finding.where, finding.proposed_xyxy) == ("line 3", None)
    else:
        assert finding.proposed_label == "cat"
        assert pair_iou(finding.proposed_xyxy, CAT.xyxy) > 0.9


def test_a_class_too_rare_to_learn_is_not_called_wrong(entries):
    entry = entries["rare class"]
    assert (entry.reason, entry.score, entry.findings) == ("cannot judge owl", 0.02, [])
