"""COCO JSON: any number of files, joined on class names."""

import json
from typing import Any

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.source import (
    Annotation,
    Labels,
    MalformedError,
    RawBox,
    Source,
    declared_size,
    number,
    parse_json,
    stem,
)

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
    found: dict[str, str] = {}
    for record in records:
        if "id" in record and record.get(key) is not None and (value := str(record[key]).strip()):
            first = found.setdefault(id_of(record, "id"), value)
            if first != value:
                raise InputError(
                    f"{file} gives the id {record['id']} to both {first} and {value}, so its"
                    " annotations are ambiguous; export it again with unique ids"
                )
    return found


def parse_box(note: Record, categories: dict[str, str], where: str) -> RawBox:
    bbox = note.get("bbox")
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise MalformedError("bbox is not a list of x, y, width and height")
    x, y, width, height = map(number, bbox)
    crowd = note.get("iscrowd") in (1, "1")
    return RawBox(
        categories[id_of(note, "category_id")], (x, y, x + width, y + height), where, crowd
    )


def _read_document(document: Record, file: str, source: Source, labels: Labels) -> None:
    images, notes = _records(document, "images"), _records(document, "annotations")
    if notes and all("caption" in note or "segments_info" in note for note in notes):
        return
    categories = _by_id(_records(document, "categories"), "name", file)
    file_names = _by_id(images, "file_name", file)
    sizes = {id_of(i, "id"): declared_size(i.get("width"), i.get("height")) for i in images}
    annotations = {key: Annotation(file, True, sizes[key], id=key) for key in file_names}
    for position, note in enumerate(notes):
        where, category = f"annotations[{position}]", id_of(note, "category_id")
        if not (annotation := annotations.get(id_of(note, "image_id"))):
            labels.image_for(f"the id {note.get('image_id')}", [], file, where)
        elif category not in categories:
            annotation.faults.append(("unknown_class", where, f"category {category} has no name"))
        else:
            try:
                annotation.boxes.append(parse_box(note, categories, where))
            except MalformedError as error:
                annotation.faults.append(("malformed_label", where, str(error)))
    labels.class_ids[file] = categories
    used = {box.name for annotation in annotations.values() for box in annotation.boxes}
    labels.classes += [name for name in categories.values() if name in used]
    for key, named in file_names.items():
        if image := labels.image_for(named, source.find_images(named, file), file):
            labels.attach(image, annotations[key])


def read(source: Source, settings: Settings) -> Labels:
    labels, files = Labels(), source.with_suffix(".json")
    if any(stem(file).startswith("instances_") for file in files):
        files = [file for file in files if not stem(file).startswith("person_keypoints_")]
    for file in files:
        try:
            document = parse_json(source.read(file))
            if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
                _read_document(document, file, source, labels)
        except json.JSONDecodeError as error:
            labels.report("malformed_label", file, f"not JSON: {error.msg}", f"line {error.lineno}")
        except (ValueError, RecursionError) as error:
            labels.report("malformed_label", file, str(error))
    return labels
