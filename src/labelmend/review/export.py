"""Write a queue in the form that a labelling tool imports."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.ndimage import find_objects

from labelmend.core.dataset import UNLABELLED, Dataset, Xyxy
from labelmend.core.polygons import as_rings
from labelmend.core.settings import ExportSettings
from labelmend.data.formats.coco.segmentation import segmentation_fields
from labelmend.data.formats.parsing import for_xml
from labelmend.data.formats.tools.base import Record
from labelmend.data.formats.tools.cvat import Cvat, CvatImage
from labelmend.data.formats.tools.label_studio import POLYGON_CONTROL, POLYGONS, LabelStudio, Task
from labelmend.data.formats.tools.objects import IGNORED_LABEL
from labelmend.data.formats.tools.rle import Painted, brush_code, run_lengths
from labelmend.review.export_queue import QueueItem, load_queue
from labelmend.review.queue import Results
from labelmend.storage.output import write_files
from labelmend.storage.stores import open_outside, open_store
from labelmend.tasks.labels import labels_for

Files = dict[str, bytes]
SHAPE_CONTROLS = {"boxes": "RectangleLabels", "layers": "BrushLabels"}
"""The control with which Label Studio draws each kind of shape."""


def _json(content: object) -> bytes:
    return json.dumps(content).encode()


def _add_boxes_and_cells(entry: Task | CvatImage, item: QueueItem) -> None:
    """Add the item's labels. The tools know no regions to ignore, so those get a class for it."""
    entry.ensure_annotation()
    for box in item.labels.boxes:
        name = IGNORED_LABEL if box.ignore else box.label
        if rings := item.outline_of(box):
            entry.add_polygons(name, as_rings(rings), item.sample)
        else:
            node: Any = entry.add(name, item.sample)
            entry.move(node, box.xyxy, item.sample)
    for column, labels in item.labels.cells.items():
        entry.set_cell(column, labels)


def _shape_classes(dataset: Dataset) -> list[str]:
    has_ignored = any(box.ignore for sample in dataset.samples for box in sample.boxes)
    return list(dict.fromkeys([*dataset.classes, *([IGNORED_LABEL] if has_ignored else [])]))


def _class_masks(item: QueueItem, dataset: Dataset) -> Iterator[tuple[str, Painted]]:
    """Yield the name and the binary mask of each class in the item's mask, if it has one."""
    if item.labels.mask is None:
        return
    for label in np.unique(item.labels.mask):
        if label != UNLABELLED:
            yield dataset.classes[label], item.labels.mask == label


def label_studio_files(dataset: Dataset, items: Iterable[QueueItem], url_prefix: str) -> Files:
    """Return Label Studio's tasks, with the labels as predictions, and a config for its project."""
    tasks = [_label_studio_task(item, dataset, url_prefix) for item in items]
    kinds = {node["type"] for task in tasks for node in task["predictions"][0]["result"]}
    config = _label_studio_config(dataset, has_polygons=POLYGONS in kinds)
    return {"tasks.json": _json(tasks), "label_config.xml": config}


def _label_studio_task(item: QueueItem, dataset: Dataset, url_prefix: str) -> Record:
    sample, rank = item.sample, item.ranked.rank
    entry = LabelStudio("", []).append(url_prefix + quote(sample.image), sample)
    _add_boxes_and_cells(entry, item)
    for name, mask in _class_masks(item, dataset):
        node = entry.add(name, sample, "brushlabels")
        node["value"] |= {"format": "rle", "rle": brush_code(mask)}
        node |= {"original_width": sample.width, "original_height": sample.height}
    prediction = {
        "model_version": "labelmend",
        "score": rank / (rank + 100),  # Label Studio serves the lowest score first
        "result": [node | {"id": f"r{number}"} for number, node in enumerate(entry.nodes())],
    }
    data = entry.task["data"] | {"rank": rank, "reason": item.ranked.reason}
    return {"data": data, "predictions": [prediction]}


def _label_studio_config(dataset: Dataset, has_polygons: bool) -> bytes:
    labels, view = labels_for(dataset), Element("View")
    SubElement(view, "Header", value="$reason")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    for column in labels.label_columns():
        mode = "multiple" if column.allows_several else "single"
        control = SubElement(view, "Choices", name=column.name, toName="image", choice=mode)
        control.extend(Element("Choice", value=name) for name in column.choices)
    controls = {"label": SHAPE_CONTROLS.get(labels.display)}
    if has_polygons:
        controls[POLYGON_CONTROL] = "PolygonLabels"
    for control_name, tag in controls.items():
        if tag:
            control = SubElement(view, tag, name=control_name, toName="image")
            control.extend(Element("Label", value=name) for name in _shape_classes(dataset))
    indent(view)
    return for_xml(tostring(view, "unicode")).encode()


def cvat_files(dataset: Dataset, items: Iterable[QueueItem], url_prefix: str) -> Files:
    """Return CVAT's annotations, its labels, and the list of files that fixes a task's order."""
    columns = labels_for(dataset).label_columns()

    def as_tags(cells: dict[str, list[str]]) -> list[str]:
        """Return the names of the tags. CVAT has no columns, so the name has to tell it."""
        return [
            f"{column}: {name}" if len(columns) > 1 else name
            for column, names in cells.items()
            for name in names
        ]

    document, images = Cvat("", Element("annotations")), []
    SubElement(document.root, "version").text = "1.1"
    for item in items:
        item.labels.cells = {"": as_tags(item.labels.cells)}
        entry = document.append(item.sample.image, item.sample)
        _add_boxes_and_cells(entry, item)
        entry.image.extend(_cvat_mask(name, mask) for name, mask in _class_masks(item, dataset))
        images.append(item.sample.image)
    indent(document.root)
    tags = as_tags({column.name: column.choices for column in columns})
    labels = [
        {"name": for_xml(name), "attributes": []}
        for name in (tags if columns else _shape_classes(dataset))
    ]
    return {
        "annotations.xml": for_xml(document.content().decode()).encode(),
        "labels.json": _json(labels),
        "files.txt": "".join(" ".join(image.splitlines()) + "\n" for image in images).encode(),
    }


def _cvat_mask(name: str, mask: Painted) -> Element:
    """Return the element for a binary mask, which CVAT stores cropped to its bounding box."""
    [(rows, columns)] = find_objects(mask.astype(np.uint8))
    cropped = mask[rows, columns]
    height, width = cropped.shape
    return Element(
        "mask",
        label=name,
        source="auto",
        occluded="0",
        z_order="0",
        rle=", ".join(map(str, run_lengths(cropped))),
        left=str(columns.start),
        top=str(rows.start),
        height=str(height),
        width=str(width),
    )


def fiftyone_files(dataset: Dataset, items: Iterable[QueueItem], url_prefix: str) -> Files:
    """Return a COCO file in which every annotation carries its image's score, rank and reason."""
    images: list[Record] = []
    annotations: list[Record] = []
    # The classes of label columns get their ids as they occur, since tags are no dataset classes.
    shape_classes = [] if labels_for(dataset).label_columns() else dataset.classes
    category_ids = {name: number for number, name in enumerate(shape_classes, 1)}
    for item in items:
        sample, ranked = item.sample, item.ranked
        size = {"width": sample.width, "height": sample.height}
        images.append({"id": ranked.rank, "file_name": sample.image} | size)
        for name, (x1, y1, x2, y2), extra_fields in _coco_shapes(item, dataset):
            annotation = {
                "id": len(annotations) + 1,
                "image_id": ranked.rank,
                "iscrowd": 0,
                "category_id": category_ids.setdefault(name, len(category_ids) + 1),
                "area": (x2 - x1) * (y2 - y1),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": ranked.score,
                "rank": ranked.rank,
                "reason": ranked.reason,
            }
            annotations.append(annotation | extra_fields)
    categories = [{"id": number, "name": name} for name, number in category_ids.items()]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    return {"labels.json": _json(coco)}


def _coco_shapes(item: QueueItem, dataset: Dataset) -> Iterator[tuple[str, Xyxy, Record]]:
    """Yield each label's class, its box in pixels, and the fields that only its kind has.

    A class label and a mask get a box around the whole image.
    """
    sample = item.sample
    whole_image = (0, 0, sample.width, sample.height)
    for box in item.labels.boxes:
        rings = item.outline_of(box)
        fields = segmentation_fields(rings, sample.width, sample.height) if rings else {}
        fields |= item.coco_fields_of(box) | {
            "iscrowd": int(box.ignore),
            "proposed": box.probability > 0,
        }
        yield box.label, sample.in_pixels(box.xyxy), fields
    for column, names in item.labels.cells.items():
        for name in names:
            yield name, whole_image, {"head": column}
    for name, mask in _class_masks(item, dataset):
        segmentation = {"size": list(mask.shape), "counts": run_lengths(mask.T)}
        yield name, whole_image, {"segmentation": segmentation}


EXPORTERS: dict[str, Callable[[Dataset, Iterable[QueueItem], str], Files]] = {
    "label-studio": label_studio_files,
    "cvat": cvat_files,
    "fiftyone": fiftyone_files,
}


def export(settings: ExportSettings) -> list[str]:
    """Write the files for a labelling tool, and return their addresses.

    Raises:
        InputError: The results are incomplete, the dataset has changed, or `out` cannot be used.
    """
    results = Results.open(open_store(settings.results, settings.endpoint))
    data = results.open_data(settings.data, settings.endpoint)
    out = open_outside(data, "--out", settings.out, settings.endpoint)
    dataset, items = load_queue(results, data, settings.top)
    files = EXPORTERS[settings.to](dataset, items, settings.url_prefix)
    write_files(out, files)
    return [f"{out.address}/{name}" for name in files]
