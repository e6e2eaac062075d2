"""Read a user's held-out predictions, in the COCO results format."""

import codecs
from collections import defaultdict
from pathlib import PurePosixPath

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from labelmend.core.dataset import Dataset, Sample, Xyxy
from labelmend.core.errors import InputError
from labelmend.core.geometry import as_array, as_xyxy, corners, iou
from labelmend.tasks.boxes.matching import FOREGROUND_IOU
from labelmend.tasks.boxes.predictions import Detection

AGREEMENT = 0.5
"""The share of the detections on labels that must name the label's class, for ids to be trusted."""


class _Result(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    image_id: str = ""
    file_name: str = ""
    category_id: str
    bbox: tuple[float, float, float, float]
    score: float = Field(ge=0, le=1)

    @field_validator("image_id", "category_id")
    @classmethod
    def _whole(cls, id: str) -> str:
        return id.removesuffix(".0")

    def xyxy(self, sample: Sample) -> Xyxy:
        x, y, width, height = self.bbox
        pixels = as_array([x, y, x + width, y + height])
        return as_xyxy((pixels / sample.in_pixels((1, 1, 1, 1))).clip(0, 1))


def read_coco_results(content: bytes, file: str, dataset: Dataset) -> dict[str, list[Detection]]:
    """The detections in each image that has any."""
    try:
        results = TypeAdapter(list[_Result]).validate_json(content.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" for part in first["loc"])
        raise InputError(f"{file}{place} is not COCO results: {first['msg']}") from error
    if not results:
        raise InputError(f"{file} holds no detection")
    if max(max(result.bbox) for result in results) <= 1:
        raise InputError(f"the boxes in {file} look like fractions; COCO results are in pixels")
    rows = list(zip(_images(results, file, dataset), results, strict=True))
    labels = {name: label for label, name in enumerate(dataset.classes)}
    found = defaultdict(list)
    for (sample, result), name in zip(rows, _classes(rows, file, dataset), strict=True):
        x1, y1, x2, y2 = xyxy = result.xyxy(sample)
        if name in labels and x1 < x2 and y1 < y2:
            found[sample.image].append(
                Detection(label=labels[name], confidence=result.score, xyxy=xyxy)
            )
    return found


def _images(results: list[_Result], file: str, dataset: Dataset) -> list[Sample]:
    """By `file_name` or `image_id`: a COCO id, or the end of a path, with or without extension."""
    by_id, by_name = defaultdict(list), defaultdict(list)
    for sample in dataset.samples:
        by_id[sample.id].append(sample)
        path = PurePosixPath(sample.image)
        endings = {"/".join(path.parts[start:]) for start in range(len(path.parts))}
        # Ultralytics turns a numeric stem into a number.
        for name in endings | {path.stem, path.stem.lstrip("0") or "0"}:
            by_name[name].append(sample)
    samples = []
    for index, result in enumerate(results):
        named = result.file_name or result.image_id
        parts = PurePosixPath(named.replace("\\", "/")).parts
        tried = (by_name.get("/".join(parts[start:])) for start in range(len(parts)))
        found = by_id.get(named) if named and not result.file_name else None
        found = found or next(filter(None, tried), [])
        if len(found) != 1:
            cause = "several images: add a file_name" if found else "no readable image"
            raise InputError(f"{file}[{index}]: '{named}' names {cause}")
        samples += found
    return samples


def _classes(rows: list[tuple[Sample, _Result]], file: str, dataset: Dataset) -> list[str]:
    """Tools number classes from 0 or from 1. The numbering that agrees with the labels is meant."""
    alphabetical = {str(index): name for index, name in enumerate(sorted(dataset.classes))}
    shared = next(iter(dataset.class_ids.values()), alphabetical)

    def named(sample: Sample, id: str, first: int) -> str | None:
        ids = dataset.class_ids.get(sample.label_file, shared)
        if not id.isdecimal():
            return id if id in ids.values() or id in dataset.classes else None
        return ids.get(str(int(id) - first))

    surest = sorted(range(len(rows)), key=lambda row: -rows[row][1].score)
    given = {}
    for row in surest[: min(2000, sum(len(s.boxes) for s in dataset.samples) // 2 + 1)]:
        sample, result = rows[row]
        overlap = iou(as_array(result.xyxy(sample)), corners(sample.boxes))[0]
        if overlap.max(initial=0) >= FOREGROUND_IOU:
            given[row] = dataset.classes[sample.boxes[overlap.argmax()].label]
    readings = [[named(s, r.category_id, first) for s, r in rows] for first in (0, 1)]
    agreed = [sum(names[row] == name for row, name in given.items()) for names in readings]
    names = readings[agreed.index(max(agreed))]
    if not given or max(agreed) < AGREEMENT * len(given):
        raise InputError(
            f"{file} does not fit the dataset: {len(given)} of its surest boxes lie on labels, and"
            f" {max(agreed)} of those name the label's class; check its image and category ids"
        )
    if None in names:
        row = names.index(None)
        raise InputError(f"{file}[{row}]: the dataset has no category {rows[row][1].category_id}")
    return [str(name) for name in names]
