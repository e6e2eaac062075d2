"""Attach an image's annotation to its sample, and check each box against the image."""

from labelmend.core.dataset import Box, Dataset, Finding, Sample, Xyxy
from labelmend.data.formats.labels import Annotation, Labels, RawBox
from labelmend.data.formats.object_shapes import MALFORMED_SHAPE
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.tools.objects import IGNORED_LABEL

MAX_OVERHANG = 0.1
"""A box may pass the image's edge by this share of the image, and is then clipped."""


def box_classes(labels: Labels) -> list[str]:
    """Return the classes that the label files declare or use. A region to ignore is of none."""
    used = (box.name for annotation in labels.annotations.values() for box in annotation.boxes)
    names = list(dict.fromkeys([*labels.classes, *used]))
    return [name for name in names if name != IGNORED_LABEL] or names


def use_crowds_if_alone(dataset: Dataset) -> None:
    """Take COCO's crowds for objects if there is nothing else, as when CVAT exports masks."""
    boxes = [box for sample in dataset.samples for box in sample.boxes]
    if dataset.format == "coco" and boxes and all(box.ignore for box in boxes):
        for box in boxes:
            box.ignore = False
        dataset.notes.append(
            "Every annotation has iscrowd set, as when a tool exports masks, so each is audited as"
            " one object. Where some have iscrowd 0, the others are regions to ignore."
        )


def attach_annotation(
    annotation: Annotation, sample: Sample, class_ids: dict[str, int]
) -> list[Finding]:
    """Give the sample its label file and its usable boxes, and return a finding for each fault."""
    faults, size = list(annotation.faults), (sample.width, sample.height)
    declared = annotation.declared_size
    if declared and declared != size:
        detail = f"declared {declared[0]:g}x{declared[1]:g}, is {size[0]}x{size[1]}"
        if declared[::-1] == size:
            detail += " (swapped: labelled before EXIF rotation?)"
        faults.append(("size_mismatch", "", detail))
    for raw in annotation.boxes:
        try:
            xyxy = _as_fractions(raw, sample, annotation.in_pixels)
        except MalformedError as error:
            faults.append(("malformed_label", raw.where, str(error)))
            continue
        label = class_ids.get(raw.name, 0)  # A region to ignore needs no class of its own.
        box = Box(label=label, xyxy=xyxy, ignore=raw.ignore, where=raw.where)
        if raw.shape:
            raw.shape.attach_to(box, size if annotation.in_pixels else (1, 1))
        sample.boxes.append(box)
    sample.label_file, sample.id, sample.where = annotation.file, annotation.id, annotation.where
    sample.damaged = any(kind not in ("size_mismatch", MALFORMED_SHAPE) for kind, _, _ in faults)
    return [
        Finding(image=sample.image, kind=kind, file=annotation.file, where=where, detail=detail)
        for kind, where, detail in faults
    ]


def _as_fractions(box: RawBox, sample: Sample, in_pixels: bool) -> Xyxy:
    """Return a box's corners as fractions of the image, clipped to it, or raise MalformedError."""
    corners = list(box.xyxy)
    if in_pixels:
        sides = (sample.width, sample.height) * 2
        corners = [value / side for value, side in zip(corners, sides, strict=True)]
    elif max(corners) > 2:
        raise MalformedError("the coordinates look like pixels, not fractions of the image")
    if min(corners) < -MAX_OVERHANG or max(corners) > 1 + MAX_OVERHANG:
        raise MalformedError("the box lies far outside the image")
    x1, y1, x2, y2 = (round(min(1.0, max(0.0, value)), 6) for value in corners)
    if x2 <= x1 or y2 <= y1:
        raise MalformedError("the box has no area")
    return x1, y1, x2, y2
