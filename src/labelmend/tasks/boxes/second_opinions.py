"""Ask pretrained models about the boxes of some images, and choose which models to ask."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.geometry import as_xyxy, non_maximum_suppression
from labelmend.core.opinions import ModelName, SecondOpinion, SecondOpinions
from labelmend.core.options import Effort
from labelmend.models.features import FeatureStore
from labelmend.models.opinions import Answer, ask, detr_classes, outputs_of
from labelmend.models.views import Views
from labelmend.tasks import agreement
from labelmend.tasks.boxes.matching import FOREGROUND_IOU
from labelmend.tasks.boxes.metrics import average_precisions, match_by_class
from labelmend.tasks.boxes.plan import close
from labelmend.tasks.boxes.predictions import Detection

GRIDS: dict[Effort, dict[ModelName, int]] = {
    "standard": {"siglip": 12, "owl-vit": 55, "detr": 46},
    "thorough": {"siglip": 16, "owl-vit": 55, "detr": 66},
}
CROP_MARGIN = 0.1
CALIBRATION: dict[ModelName, tuple[float, float]] = {"owl-vit": (2.5, 3.0), "detr": (0.85, -2.1)}
"""The slope and the offset that turn a model's logit into the log-odds that a box is right."""
MIN_CONFIDENCE = 0.02
TRIAL_IMAGES: dict[Effort, int] = {"standard": 16, "thorough": 64}
TRIAL_BOXES = 96
MIN_TRIAL_AP50 = 0.4
"""A detector is asked about all images if it reaches this on the trial's."""
WELL_LEARNED = 100
"""If every class has this many labels, the fold models tell them apart without a classifier."""
MIN_LABELS_TO_MATCH = 5
"""With this many labels in the trial, a class may be matched to one of DETR's by its boxes."""


def store_answers(opinions: SecondOpinions, samples: list[Sample], features: FeatureStore) -> None:
    """Have each model see these images, so that the folds find its answers in the store."""
    if detector := opinions.detector:
        wanted = ([Views(sample, detector.grid)] for sample in samples)
        outputs_of(detector, features).fill_gaps(wanted, f"ask {detector.pretrained.title}")
    if classifier := opinions.classifier:
        wanted = ([_crops(classifier, sample)] for sample in samples)
        outputs_of(classifier, features).fill_gaps(wanted, f"ask {classifier.pretrained.title}")


def detect(
    detector: SecondOpinion, samples: list[Sample], features: FeatureStore
) -> list[list[Detection]]:
    """Return each image's detections after NMS within each class, the most confident first."""
    answers = ask(detector, [Views(sample, detector.grid) for sample in samples], features)
    return [_detections(answer, *CALIBRATION[detector.model]) for answer in answers]


def classify_labels(
    classifier: SecondOpinion, samples: list[Sample], features: FeatureStore
) -> Iterator[list[list[float]]]:
    """Yield for each image the logits of its labelled objects, as [objects, classes]."""
    answers = ask(classifier, [_crops(classifier, s) for s in samples if s.objects], features)
    for sample in samples:
        yield next(answers).logits.round(2).tolist() if sample.objects else []


def _crops(classifier: SecondOpinion, sample: Sample) -> Views:
    return close(sample, (box.xyxy for box in sample.objects), classifier.grid, CROP_MARGIN)


def _detections(answer: Answer, slope: float, offset: float) -> list[Detection]:
    confidences, detections = expit(slope * answer.logits + offset), []
    confidences *= (answer.xyxy[:, 2:] > answer.xyxy[:, :2]).all(1, keepdims=True)
    for label in np.flatnonzero(confidences.max(0) >= MIN_CONFIDENCE).tolist():
        rows = np.flatnonzero(confidences[:, label] >= MIN_CONFIDENCE)
        xyxy, of_class = answer.xyxy[rows], confidences[rows, label]
        detections += [
            Detection(label=label, confidence=of_class[best], xyxy=as_xyxy(xyxy[best]))
            for best, *_ in non_maximum_suppression(xyxy, of_class, FOREGROUND_IOU)
        ]
    return sorted(detections, key=lambda detection: -detection.confidence)


def choose_opinions(
    dataset: Dataset, effort: Effort, words: tuple[str, ...], features: FeatureStore
) -> SecondOpinions:
    """Return the detector and the classifier whose answers on a few images agree with the labels.

    Without any label, the names alone decide on a detector.
    """

    def opinion(model: ModelName, names: tuple[str, ...]) -> SecondOpinion:
        return SecondOpinion(model=model, names=names, grid=GRIDS[effort][model])

    coco_names = tuple(_coco_name(name) for name in words)
    if not dataset.has_labels:
        by_name = opinion("detr", coco_names) if all(coco_names) else opinion("owl-vit", words)
        return SecondOpinions(detector=by_name if any(words) else None)

    by_rarity = agreement.trial_samples(dataset.samples, lambda s: s.class_ids, TRIAL_BOXES)
    trial = by_rarity[: TRIAL_IMAGES[effort]]

    def candidates() -> Iterator[SecondOpinion]:
        """Yield the detectors in the order in which they are likely to agree."""
        if all(coco_names):
            yield opinion("detr", coco_names)
        if any(words):
            yield opinion("owl-vit", words)
        if not all(coco_names):
            every_class = opinion("detr", tuple(detr_classes()))
            yield opinion("detr", _matched_by_boxes(every_class, coco_names, trial, features))

    detector = next((c for c in candidates() if _agrees(c, trial, features)), None)
    classifier = opinion("siglip", words)
    sizes = Counter(box.label for s in dataset.samples if not s.held_out for box in s.objects)
    can_matter = effort == "thorough" or min(sizes[c] for c in range(len(words))) < WELL_LEARNED
    if not (can_matter and _names_agree(classifier, by_rarity, features)):
        return SecondOpinions(detector=detector)
    return SecondOpinions(detector=detector, classifier=classifier)


def _coco_name(words: str) -> str:
    """Return the class of DETR's that has this name, with or without spaces, or else ""."""
    spelling = words.replace(" ", "")
    return next((name for name in detr_classes() if name.replace(" ", "") == spelling), "")


def _matched_by_boxes(
    every_class: SecondOpinion, names: tuple[str, ...], trial: list[Sample], features: FeatureStore
) -> tuple[str, ...]:
    """Fill in empty names with the class of DETR's whose detections best match the labels."""
    all_detections, matched = detect(every_class, trial, features), list(names)
    for label in (label for label, name in enumerate(names) if not name):
        labelled = [[box for box in sample.boxes if box.label == label] for sample in trial]
        if sum(map(len, labelled)) < MIN_LABELS_TO_MATCH:
            continue
        ap50 = dict.fromkeys(sorted({d.label for image in all_detections for d in image}), 0.0)
        for column in ap50:
            renamed = (
                [d.model_copy(update={"label": label}) for d in image if d.label == column]
                for image in all_detections
            )
            matches = (
                m for pair in zip(renamed, labelled, strict=True) for m in match_by_class(*pair)
            )
            ap50[column] = average_precisions(matches).get(label, [0])[0]
        if ap50 and ap50[best := max(ap50, key=ap50.__getitem__)] >= MIN_TRIAL_AP50:
            matched[label] = every_class.names[best]
    return tuple(matched)


def _agrees(detector: SecondOpinion, trial: list[Sample], features: FeatureStore) -> bool:
    """Return whether a detector finds enough of the trial's labelled objects."""
    if not any(detector.names):
        return False
    pairs = zip(detect(detector, trial, features), trial, strict=True)
    precisions = average_precisions(m for d, s in pairs for m in match_by_class(d, s.boxes))
    ap50s = [precisions[box.label][0] for sample in trial for box in sample.objects]
    return bool(np.mean(ap50s) >= MIN_TRIAL_AP50)


def _names_agree(classifier: SecondOpinion, samples: list[Sample], features: FeatureStore) -> bool:
    """Return whether a classifier tells the classes of the first images' labels apart."""
    box_counts = np.cumsum([len(sample.objects) for sample in samples])
    trial = samples[: np.searchsorted(box_counts, TRIAL_BOXES) + 1]
    given = np.array([box.label for sample in trial for box in sample.objects])
    if len(set(given)) < 2 or not any(classifier.names):
        return False
    logits = np.concatenate(list(classify_labels(classifier, trial, features)))
    return agreement.is_worth_asking(logits, given)
