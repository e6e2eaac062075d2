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

MIN_CLASS_AGREEMENT = 0.5
"""The fraction of the detections on labels that must have the label's class. With fewer, the
file's category ids are taken to mean something else."""
MAX_COMPARED_DETECTIONS = 2000


class _CocoResult(BaseModel):
    """One record of the file, which is one detection."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    image_id: str = ""
    file_name: str = ""
    category_id: str
    bbox: tuple[float, float, float, float]
    """Left, top, width and height, in pixels."""
    score: float = Field(ge=0, le=1)

    @field_validator("image_id", "category_id")
    @classmethod
    def _drop_decimal_point(cls, id: str) -> str:
        """Read 4.0 as 4, because some tools write every number as a float."""
        return id.removesuffix(".0")

    def xyxy(self, sample: Sample) -> Xyxy:
        """Return the box in fractions of the sample's image, clipped to it."""
        x, y, width, height = self.bbox
        pixels = as_array([x, y, x + width, y + height])
        return as_xyxy((pixels / sample.in_pixels((1, 1, 1, 1))).clip(0, 1))


_Rows = list[tuple[Sample, _CocoResult]]
"""Each record of the file, in order, with its image."""


def read_coco_results(content: bytes, file: str, dataset: Dataset) -> dict[str, list[Detection]]:
    """Parse a COCO results file, and match its images and categories to a dataset's.

    Args:
        content: The file's bytes.
        file: Its name, for error messages.
        dataset: The dataset that the predictions are for.

    Returns:
        The detections by image path. An image without detections is absent.

    Raises:
        InputError: The file is not COCO results, or its ids do not fit the dataset.
    """
    results = _parse(content, file)
    rows = list(zip(_find_samples(results, file, dataset), results, strict=True))
    class_ids = {name: class_id for class_id, name in enumerate(dataset.classes)}
    detections = defaultdict(list)
    for (sample, result), name in zip(rows, _find_class_names(rows, file, dataset), strict=True):
        x1, y1, x2, y2 = xyxy = result.xyxy(sample)
        if name in class_ids and x1 < x2 and y1 < y2:
            detection = Detection(label=class_ids[name], confidence=result.score, xyxy=xyxy)
            detections[sample.image].append(detection)
    return detections


def _parse(content: bytes, file: str) -> list[_CocoResult]:
    adapter = TypeAdapter(list[_CocoResult])
    try:
        results = adapter.validate_json(content.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        first = error.errors()[0]
        location = "".join(f"[{part}]" for part in first["loc"])
        raise InputError(f"{file}{location} is not COCO results: {first['msg']}") from error
    if not results:
        raise InputError(f"{file} holds no detection")
    if max(max(result.bbox) for result in results) <= 1:
        raise InputError(f"the boxes in {file} look like fractions; COCO results are in pixels")
    return results


def _find_samples(results: list[_CocoResult], file: str, dataset: Dataset) -> list[Sample]:
    """Return the sample that each record's `file_name`, or else its `image_id`, refers to.

    Either may be the end of a path, or a file's name without its extension. An `image_id` is first
    tried as a COCO id.
    """
    by_id, by_name = defaultdict(list), defaultdict(list)
    for sample in dataset.samples:
        by_id[sample.id].append(sample)
        stem = PurePosixPath(sample.image).stem
        stem_as_number = stem.lstrip("0") or "0"  # as Ultralytics writes a numeric stem
        for name in {*_path_endings(sample.image), stem, stem_as_number}:
            by_name[name].append(sample)

    samples = []
    for index, result in enumerate(results):
        reference = result.file_name or result.image_id
        if reference and not result.file_name and reference in by_id:
            candidates = by_id[reference]
        else:
            endings = _path_endings(reference.replace("\\", "/"))
            candidates = next((by_name[ending] for ending in endings if ending in by_name), [])
        if len(candidates) != 1:
            problem = "several images: add a file_name" if candidates else "no readable image"
            raise InputError(f"{file}[{index}]: '{reference}' names {problem}")
        samples.append(candidates[0])
    return samples


def _path_endings(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for the path `a/b/c`."""
    parts = PurePosixPath(path).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _find_class_names(rows: _Rows, file: str, dataset: Dataset) -> list[str]:
    """Return the class name of each record.

    Some tools write the dataset's own category ids, and others add 1. The numbering that agrees
    better with the labels is used.
    """
    labelled_as = _classes_of_matched_labels(rows, dataset)

    def count_agreements(names: list[str | None]) -> int:
        return sum(names[row] == name for row, name in labelled_as.items())

    names = max((_class_names(rows, dataset, offset) for offset in (0, 1)), key=count_agreements)
    agreements = count_agreements(names)
    if not labelled_as or agreements < MIN_CLASS_AGREEMENT * len(labelled_as):
        raise InputError(
            f"{file} does not fit the dataset: {len(labelled_as)} of its most confident boxes match"
            f" a label, and {agreements} of those have the label's class; check its image and"
            " category ids"
        )
    if None in names:
        row = names.index(None)
        raise InputError(f"{file}[{row}]: the dataset has no category {rows[row][1].category_id}")
    return [str(name) for name in names]


def _class_names(rows: _Rows, dataset: Dataset, id_offset: int) -> list[str | None]:
    """Return each record's class name if its id is `id_offset` too high, or None if it has none."""
    alphabetical = {str(index): name for index, name in enumerate(sorted(dataset.classes))}
    default_names = next(iter(dataset.class_names_by_id.values()), alphabetical)

    def class_name(sample: Sample, category: str) -> str | None:
        name_by_id = dataset.class_names_by_id.get(sample.label_file, default_names)
        if category.isdecimal():
            return name_by_id.get(str(int(category) - id_offset))
        is_name = category in name_by_id.values() or category in dataset.classes
        return category if is_name else None

    return [class_name(sample, result.category_id) for sample, result in rows]


def _classes_of_matched_labels(rows: _Rows, dataset: Dataset) -> dict[int, str]:
    """Return the class of the label under each of the most confident records, by row."""
    label_count = sum(len(sample.boxes) for sample in dataset.samples)
    by_confidence = sorted(range(len(rows)), key=lambda row: -rows[row][1].score)
    class_names = {}
    for row in by_confidence[: min(MAX_COMPARED_DETECTIONS, label_count // 2 + 1)]:
        sample, result = rows[row]
        overlaps = iou(as_array(result.xyxy(sample)), corners(sample.boxes))[0]
        if overlaps.max(initial=0) >= FOREGROUND_IOU:
            class_names[row] = dataset.classes[sample.boxes[overlaps.argmax()].label]
    return class_names
