"""A simulated pretrained detector, beside fold models that have learned nothing."""

import numpy as np

from labelmend.core.dataset import Box, Dataset, Sample
from labelmend.core.geometry import as_array
from labelmend.core.opinions import SecondOpinion, SecondOpinions
from labelmend.core.settings import Settings
from labelmend.tasks.boxes.evidence import gather_evidence
from labelmend.tasks.boxes.external_detections import DetectionArrays, prediction_from_detections
from labelmend.tasks.boxes.mending import propose
from labelmend.tasks.boxes.opinion_evidence import OpinionEvidence
from labelmend.tasks.boxes.plan import Plan
from labelmend.tasks.boxes.predictions import Detection, opinions_needing_close_view
from labelmend.tasks.boxes.ranking import rank_images

CLASSES = ["person", "dog", "gadget"]
OBJECTS = [(0.1, 0.1, 0.4, 0.4), (0.6, 0.5, 0.9, 0.9), (0.1, 0.7, 0.3, 0.9)]
WITHOUT_PERSON = 15


def audit():
    """The first images lack their person's box. The detector sees gadgets where there are none."""
    rng, plan, samples, evidence = (
        np.random.default_rng(0),
        Plan(grid=16, decoys_per_image=2),
        [],
        [],
    )
    for number in range(80):
        boxes = [Box(label=n, xyxy=xyxy, where=f"line {n + 1}") for n, xyxy in enumerate(OBJECTS)]
        sample = Sample(
            image=str(number),
            digest=f"{number:032x}",
            width=200,
            height=200,
            fingerprint="",
            label_file="labels",
            boxes=boxes[number < WITHOUT_PERSON :],
        )
        seen = [*OBJECTS[:2], (0.6, 0.1, 0.8, 0.3)]
        opinion = [
            Detection(label=n, confidence=rng.uniform(0.7, 1), xyxy=xyxy + rng.normal(0, 0.005, 4))
            for n, xyxy in enumerate(seen)
        ]
        prediction = prediction_from_detections(sample, [], len(CLASSES), plan)
        prediction.opinion = sorted(opinion, key=lambda detection: -detection.confidence)
        for detection in opinions_needing_close_view(sample, prediction.opinion):
            detection.features = DetectionArrays([], len(CLASSES)).features_at(detection.xyxy)
        samples.append(sample)
        evidence.append(gather_evidence(sample, prediction, len(CLASSES)))
    detector = SecondOpinion(model="owl-vit", names=CLASSES, grid=55)
    dataset = Dataset(task="boxes", format="yolo", classes=CLASSES, samples=samples)
    dataset.opinions = SecondOpinions(detector=detector)
    return dataset, rank_images(dataset, evidence, Settings(data="data", out="out"))


def test_a_detector_judges_the_classes_on_which_it_agrees_with_the_labels_and_no_other():
    _, result = audit()
    assert [quality.judged for quality in result.classes] == [True, True, False]
    findings = {(f.image, f.kind, f.proposed_label) for f in result.likely_errors()}
    assert findings == {(str(number), "missing", "person") for number in range(WITHOUT_PERSON)}
    assert result.patterns == [
        "Objects of the class person are often left out: 15 seem to have no box, and 65 have one."
    ]


def test_mend_leaves_to_a_person_what_rests_on_the_pretrained_detector_alone():
    dataset, result = audit()
    mending = propose(dataset, result, confidence=0.5)
    assert not mending.changes and len(mending.for_review) >= WITHOUT_PERSON
    assert all("only a pretrained model" in finding.detail for finding in mending.for_review)


def test_the_detection_of_a_person_says_nothing_about_the_bag_that_they_carry():
    person, bag = (0.1, 0.1, 0.5, 0.9), (0.2, 0.3, 0.5, 0.7)
    detections = [Detection(label=0, confidence=0.99, xyxy=person)]
    support = OpinionEvidence(detections, as_array([person, bag]), 2).support(bag, 1)
    assert support.xyxy is None and len(set(support.class_log_probabilities)) == 1
