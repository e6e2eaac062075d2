"""A queue in the form that a labelling tool imports."""

import json
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.ndimage import find_objects

from labelmend.core.dataset import UNLABELLED, Dataset
from labelmend.core.settings import ExportSettings
from labelmend.data.containers import open_data
from labelmend.data.formats.tools.base import Entry, Record
from labelmend.data.formats.tools.cvat import Cvat
from labelmend.data.formats.tools.label_studio import LabelStudio
from labelmend.data.formats.tools.rle import Painted, brush_code, run_lengths
from labelmend.review.queue import Item, Results, queued
from labelmend.storage.output import write_files
from labelmend.storage.stores import open_outside, open_store
from labelmend.tasks.labels import labels_for

Files = dict[str, bytes]
SHAPE_CONTROLS = {"boxes": "RectangleLabels", "layers": "BrushLabels"}
"""The control with which Label Studio draws each kind of shape."""


def _json(content: object) -> bytes:
    return json.dumps(content).encode()


def _fill(entry: Entry, item: Item) -> None:
    entry.ensure_annotation()
    for name, xyxy, _ in item.labels.boxes:
        entry.move(entry.add(name, item.sample), xyxy, item.sample)
    for column, labels in item.labels.cells.items():
        entry.set_cell(column, labels)


def _regions(item: Item, dataset: Dataset) -> Iterator[tuple[str, Painted]]:
    for label in np.unique(item.labels.mask) if item.labels.mask is not None else ():
        if label != UNLABELLED:
            yield dataset.classes[label], item.labels.mask == label


def _choices(dataset: Dataset) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {column: [] for column in dataset.columns}
    for head in dataset.heads:
        found[head.column] += filter(None, [head.nothing, head.tag]) if head.tag else head.classes
    return {column: list(dict.fromkeys(names)) for column, names in found.items()}


def label_studio(dataset: Dataset, items: Iterable[Item], prefix: str) -> Files:
    """It serves the lowest prediction score first, so that score rises with the rank."""
    tasks = []
    for item in items:
        sample, place = item.sample, item.place
        _fill(task := LabelStudio("", []).append(prefix + quote(sample.image), sample), item)
        for name, painted in _regions(item, dataset):
            node = task.add(name, sample, "brushlabels")
            node["value"] |= {"format": "rle", "rle": brush_code(painted)}
            node |= {"original_width": sample.width, "original_height": sample.height}
        result = [node | {"id": f"r{number}"} for number, node in enumerate(task.nodes())]
        prediction = {"model_version": "labelmend", "score": place.rank / (place.rank + 100)}
        data = task.task["data"] | {"rank": place.rank, "reason": place.reason}
        tasks.append({"data": data, "predictions": [prediction | {"result": result}]})

    view = Element("View")
    SubElement(view, "Header", value="$reason")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    for column, names in _choices(dataset).items():
        several = any(head.tag for head in dataset.heads if head.column == column)
        how = {"name": column, "toName": "image", "choice": "multiple" if several else "single"}
        SubElement(view, "Choices", how).extend(Element("Choice", value=name) for name in names)
    if kind := SHAPE_CONTROLS.get(labels_for(dataset).display):
        control = SubElement(view, kind, name="label", toName="image")
        control.extend(Element("Label", value=name) for name in dataset.classes)
    indent(view)
    return {"tasks.json": _json(tasks), "label_config.xml": tostring(view, "unicode").encode()}


def cvat(dataset: Dataset, items: Iterable[Item], prefix: str) -> Files:
    """Its order is fixed when a task is made, from the list of files."""
    document, order = Cvat("", Element("annotations")), []
    SubElement(document.root, "version").text = "1.1"
    several = len(dataset.columns) > 1

    def tags(cells: dict[str, list[str]]) -> list[str]:
        return [f"{column}: " * several + name for column, own in cells.items() for name in own]

    for item in items:
        item.labels.cells = {"": tags(item.labels.cells)}
        _fill(entry := document.append(item.sample.image, item.sample), item)
        for name, painted in _regions(item, dataset):
            [(rows, columns)] = find_objects(painted.astype(np.uint8))
            part = painted[rows, columns]
            place = {
                "left": columns.start,
                "top": rows.start,
                "height": len(part),
                "width": part.shape[1],
            }
            stated = {"label": name, "source": "auto", "occluded": "0", "z_order": "0"}
            stated["rle"] = ", ".join(map(str, run_lengths(part)))
            SubElement(entry.image, "mask", stated | {key: str(own) for key, own in place.items()})
        order.append(item.sample.image)
    indent(document.root)
    names = tags(_choices(dataset)) if dataset.columns else dataset.classes
    return {
        "annotations.xml": document.content(),
        "labels.json": _json([{"name": name, "attributes": []} for name in names]),
        "files.txt": "".join(f"{image}\n" for image in order).encode(),
    }


def fiftyone(dataset: Dataset, items: Iterable[Item], prefix: str) -> Files:
    """COCO. Every annotation has its image's score, and a class label is a box around all."""
    images: list[Record] = []
    notes: list[Record] = []
    ids = (
        {name: number for number, name in enumerate(dataset.classes, 1)}
        if not dataset.columns
        else {}
    )
    for item in items:
        sample, place = item.sample, item.place
        size = {"width": sample.width, "height": sample.height}
        images.append({"id": place.rank, "file_name": sample.image} | size)
        whole = (0, 0, sample.width, sample.height)
        found: list[tuple[str, tuple[float, ...], Record]]
        found = [
            (name, sample.in_pixels(xyxy), {"proposed": p > 0})
            for name, xyxy, p in item.labels.boxes
        ]
        found += [
            (n, whole, {"head": column}) for column, own in item.labels.cells.items() for n in own
        ]
        for name, painted in _regions(item, dataset):
            code = {"size": list(painted.shape), "counts": run_lengths(painted.T)}
            found.append((name, whole, {"segmentation": code}))
        for name, (x1, y1, x2, y2), more in found:
            note: Record = {"id": len(notes) + 1, "image_id": place.rank, "iscrowd": 0}
            note |= {
                "category_id": ids.setdefault(name, len(ids) + 1),
                "area": (x2 - x1) * (y2 - y1),
            }
            note |= {"bbox": [x1, y1, x2 - x1, y2 - y1], "score": place.score}
            notes.append(note | {"rank": place.rank, "reason": place.reason} | more)
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    return {
        "labels.json": _json({"images": images, "annotations": notes, "categories": categories})
    }


EXPORTS: dict[str, Callable[[Dataset, Iterable[Item], str], Files]] = {
    "label-studio": label_studio,
    "cvat": cvat,
    "fiftyone": fiftyone,
}


def export(settings: ExportSettings) -> list[str]:
    results = Results.at(open_store(settings.results, settings.endpoint))
    data = open_data(
        settings.data or results.settings.data, settings.endpoint, results.settings.images
    )
    out = open_outside(data, "--out", settings.out, settings.endpoint)
    files = EXPORTS[settings.to](*queued(results, data, settings.top), settings.url_prefix)
    write_files(out, files)
    return [f"{out.address}/{name}" for name in files]
