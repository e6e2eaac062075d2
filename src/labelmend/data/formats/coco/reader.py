"""COCO JSON: any number of files, joined on class names."""

import json
from collections.abc import Iterator
from typing import Any

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Labels, RawBox
from labelmend.data.formats.parsing import MalformedError, declared_size, number, parse_json
from labelmend.data.formats.rotation import rotated_hull
from labelmend.data.formats.source import Source, stem

Record = dict[str, Any]


def id_of(record: Record, key: str) -> str:
    """Tools write one id as 7, 7.0 or "7"."""
    return str(record.get(key)).removesuffix(".0")


def _records(document: Record, key: str) -> list[Record]:
    """Entries keep their positions: one that is no object counts as an empty one."""
    entries = document.get(key) or []
    if not isinstance(entries, list):
        raise MalformedError(f"'{key}' is not a list")
    return [entry if isinstance(entry, dict) else {} for entry in entries]


def _by_id(records: list[Record], key: str, file: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for record in records:
        if "id" in record and record.get(key) is not None and (value := str(record[key]).strip()):
            first = values.setdefault(id_of(record, "id"), value)
            if first != value:
                raise InputError(
                    f"{file} gives the id {record['id']} to both {first} and {value}, so its"
                    " annotations are ambiguous; export it again with unique ids"
                )
    return values


def is_crowd(record: Record) -> bool:
    return record.get("iscrowd") in (1, "1")


def rotation_of(record: Record) -> object:
    """Return the angle by which CVAT rotates the box about its centre, or 0."""
    attributes = record.get("attributes")
    angle = attributes.get("rotation") if isinstance(attributes, dict) else None
    return angle if isinstance(angle, int | float) else 0


def parse_box(record: Record, categories: dict[str, str], where: str) -> RawBox:
    bbox = record.get("bbox")
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise MalformedError("bbox is not a list of x, y, width and height")
    x, y, width, height = map(number, bbox)
    xyxy = rotated_hull((x, y, x + width, y + height), number(rotation_of(record)))
    return RawBox(categories[id_of(record, "category_id")], xyxy, where, is_crowd(record))


def listed_images(
    document: Record, file: str, source: Source, labels: Labels
) -> Iterator[tuple[str, Annotation]]:
    """Yield each image that a COCO file lists, with its boxes. Classes and lint go to `labels`."""
    images, records = _records(document, "images"), _records(document, "annotations")
    if records and all("caption" in record or "segments_info" in record for record in records):
        return
    categories = _by_id(_records(document, "categories"), "name", file)
    file_names = _by_id(images, "file_name", file)
    sizes = {id_of(i, "id"): declared_size(i.get("width"), i.get("height")) for i in images}
    annotations = {key: Annotation(file, True, sizes[key], id=key) for key in file_names}
    for position, record in enumerate(records):
        where, category = f"annotations[{position}]", id_of(record, "category_id")
        if not (annotation := annotations.get(id_of(record, "image_id"))):
            labels.image_for(f"the id {record.get('image_id')}", [], file, where)
        elif category not in categories:
            annotation.faults.append(("unknown_class", where, f"category {category} has no name"))
        else:
            try:
                annotation.boxes.append(parse_box(record, categories, where))
            except MalformedError as error:
                annotation.faults.append(("malformed_label", where, str(error)))
    labels.class_ids[file] = categories
    used = {box.name for annotation in annotations.values() for box in annotation.boxes}
    labels.classes += [name for name in categories.values() if name in used]
    for key, file_name in file_names.items():
        if image := labels.image_for(file_name, source.find_images(file_name, file), file):
            yield image, annotations[key]


def keypoint_files(source: Source) -> list[str]:
    """Return the files that repeat some objects of `instances_*` files, and are not audited."""
    files = source.with_suffix(".json")
    if not any(stem(file).startswith("instances_") for file in files):
        return []
    return [file for file in files if stem(file).startswith("person_keypoints_")]


def read(source: Source, settings: Settings) -> Labels:
    labels, repeated = Labels(task="boxes"), keypoint_files(source)
    for file in source.with_suffix(".json"):
        if file in repeated:
            continue
        try:
            document = parse_json(source.read(file))
            if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
                for image, annotation in listed_images(document, file, source, labels):
                    labels.attach(image, annotation)
        except json.JSONDecodeError as error:
            labels.report("malformed_label", file, f"not JSON: {error.msg}", f"line {error.lineno}")
        except (ValueError, RecursionError) as error:
            labels.report("malformed_label", file, str(error))
    return labels
