"""Read COCO JSON. A dataset may have any number of files, whose classes are joined by name."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.coco.segmentation import only_repeats_boxes, rings_of
from labelmend.data.formats.labels import Annotation, Labels, RawBox
from labelmend.data.formats.object_shapes import MALFORMED_SHAPE, RawShape, visible_keypoints
from labelmend.data.formats.parsing import MalformedError, declared_size, number, parse_json
from labelmend.data.formats.rotation import rotated_corners, rotated_hull
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.writer import position_in

Record = dict[str, Any]


def id_of(record: Record, key: str) -> str:
    """Return an id as text. Tools write the same id as 7, 7.0 or "7"."""
    return str(record.get(key)).removesuffix(".0")


def _records(document: Record, key: str) -> list[Record]:
    """Return a table. An entry that is no JSON object becomes empty, so that positions stay."""
    entries = document.get(key) or []
    if not isinstance(entries, list):
        raise MalformedError(f"'{key}' is not a list")
    return [entry if isinstance(entry, dict) else {} for entry in entries]


def _by_id(records: list[Record], key: str, file: str) -> dict[str, str]:
    """Return one field of each record by its id, or raise InputError if an id has two values."""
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


def single_objects(records: list[Record]) -> list[Record]:
    """Return the annotations that are no crowds, or all if there are none: CVAT calls masks so."""
    return [record for record in records if not is_crowd(record)] or records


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


def _parse_shape(record: Record, has_outlines: bool) -> RawShape | None:
    """Return the outline, the rotation and the keypoints of a record that `parse_box` has read."""
    keypoints = visible_keypoints(record["keypoints"]) if record.get("keypoints") else []
    if degrees := rotation_of(record):
        x, y, width, height = map(number, record["bbox"])
        corners = rotated_corners((x, y, x + width, y + height), number(degrees))
        return RawShape([corners], oriented=True, keypoints=keypoints)
    rings = rings_of(record["segmentation"]) if has_outlines and record.get("segmentation") else []
    return RawShape(rings, keypoints=keypoints) if rings or keypoints else None


def _add_shapes(annotations: list[Annotation], records: list[Record]) -> None:
    """Give each box of a file its shape. One whose shape cannot be read still counts as a box."""
    objects = single_objects(records)
    has_outlines, all_count = not only_repeats_boxes(objects), len(objects) == len(records)
    for annotation in annotations:
        for index, box in enumerate(annotation.boxes):
            record = records[position_in(box.where)]
            try:
                if (all_count or not box.ignore) and (shape := _parse_shape(record, has_outlines)):
                    annotation.boxes[index] = replace(box, shape=shape)
            except MalformedError as error:
                detail = f"its outline or its keypoints cannot be read: {error}"
                annotation.faults.append((MALFORMED_SHAPE, box.where, detail))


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
    labels.class_names_by_id[file] = categories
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
    """Read every JSON file that has `images` and `annotations`."""
    labels, skipped = Labels(task="boxes"), keypoint_files(source)
    listings = {}
    for file in source.with_suffix(".json"):
        if file in skipped:
            continue
        try:
            document = parse_json(source.read(file))
            if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
                listings[file] = list(listed_images(document, file, source, labels))
                _add_shapes([one for _, one in listings[file]], _records(document, "annotations"))
        except json.JSONDecodeError as error:
            labels.report("malformed_label", file, f"not JSON: {error.msg}", f"line {error.lineno}")
        except (ValueError, RecursionError) as error:
            labels.report("malformed_label", file, str(error))
    with_objects = {
        image for listing in listings.values() for image, annotation in listing if annotation.boxes
    }
    for file, listing in listings.items():
        if _only_lists_images(listing, with_objects):
            del labels.class_names_by_id[file]
            for image, _ in listing:
                labels.label_files.setdefault(image, []).append(file)  # its name may state a split
        else:
            for image, annotation in listing:
                labels.attach(image, annotation)
    return labels


def _only_lists_images(listing: list[tuple[str, Annotation]], with_objects: set[str]) -> bool:
    """Return whether a file is an index of images, like COCO's `image_info`, and not background.

    Such a file has no annotation at all, although another file has boxes for some of its images.
    """
    is_empty = not any(annotation.boxes or annotation.faults for _, annotation in listing)
    return is_empty and any(image in with_objects for image, _ in listing)
