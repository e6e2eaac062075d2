"""Find the files that must change when an image changes its split."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from labelmend.core.errors import InputError
from labelmend.data.formats.coco.reader import keypoint_files
from labelmend.data.formats.image_lists import Line, read_list
from labelmend.data.formats.image_rows import image_rows
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.masks.sets import mask_sets
from labelmend.data.formats.parsing import parse_json
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.split_names import split_mentioned
from labelmend.data.formats.tools.base import Document
from labelmend.data.formats.tools.cvat import Cvat
from labelmend.data.formats.tools.kili import Kili
from labelmend.data.formats.tools.label_studio import LabelStudio
from labelmend.data.formats.tools.labelme import LabelMe
from labelmend.data.formats.tools.reader import entries
from labelmend.data.formats.writer import JsonLayout
from labelmend.data.splitting.listings import CocoFile, Listing, Table, TextList, ToolFile

TOOLS: dict[str, type[Document]] = {
    "cvat": Cvat,
    "kili": Kili,
    "label-studio": LabelStudio,
    "labelme": LabelMe,
}


@dataclass
class Inventory:
    """The files that hold something about a dataset's images."""

    listings: list[Listing] = field(default_factory=list)
    companions: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The files that are about one image alone, such as its labels and masks, by that image."""


def take_inventory(source: Source, labels: Labels, format: str, masks: str) -> Inventory:
    """Open the tables, the lists and the label files of a dataset.

    Args:
        source: The dataset's files.
        labels: What was read from them.
        format: The name of their format.
        masks: The value of `--masks`.
    """
    inventory = Inventory(_tables(source, labels))
    if format == "coco":
        inventory.listings += _coco_files(source, labels)
    elif format in TOOLS:
        _add_export(inventory, source, format)
    elif format not in ("csv", "jsonl", "folders"):
        for image, annotation in labels.annotations.items():
            inventory.companions[image] |= {annotation.file, *labels.label_files.get(image, ())}
    for mask_set in mask_sets(source, masks).values():
        for file, images in mask_set.items():
            if len(images) == 1 and file in labels.not_images:
                inventory.companions[images[0]].add(file)
    inventory.listings += _text_lists(source, labels, set().union(*inventory.companions.values()))
    return inventory


def _tables(source: Source, labels: Labels) -> list[Listing]:
    sheets, records = {}, defaultdict(list)
    for sheet, row, image in image_rows(source, Labels(not_images=labels.not_images)):
        sheets[sheet.file] = sheet
        records[sheet.file].append((image, row))
    return [Table(sheet, records[file]) for file, sheet in sheets.items()]


def _text_lists(source: Source, labels: Labels, label_files: set[str]) -> list[Listing]:
    def only_image(line: Line) -> str:
        images = [image for image in line.images if image not in labels.not_images]
        return images[0] if len(images) == 1 else ""

    lists: list[Listing] = []
    for file in source.with_suffix(".txt"):
        if file not in label_files and split_mentioned(stem(file)):
            with suppress(InputError):  # It is no list, or reading the splits would have failed.
                lines = [(only_image(line), line.text) for line in read_list(source, file)]
                if (listing := TextList(file, lines)).records or not lines:
                    lists.append(listing)
    return lists


def _coco_files(source: Source, labels: Labels) -> list[Listing]:
    listings: list[Listing] = []
    files = {file for listed_in in labels.label_files.values() for file in listed_in}
    for file in sorted({*files, *labels.class_names_by_id, *keypoint_files(source)}):
        root = parse_json(content := source.read(file))
        records = [
            (images[0], record)
            for record in root.get("images") or []
            if isinstance(record, dict) and record.get("file_name")
            if len(images := source.find_images(str(record["file_name"]).strip(), file)) == 1
        ]
        listings.append(CocoFile(file, records, root, JsonLayout(content)))
    return listings


def _add_export(inventory: Inventory, source: Source, format: str) -> None:
    documents, records = {}, defaultdict(list)
    for image, document, entry in entries(TOOLS[format], source, Labels()):
        if document.per_image:
            inventory.companions[image].add(document.file)
        else:
            documents[document.file] = document
            records[document.file].append((image, entry))
    inventory.listings += [
        ToolFile(document, records[file]) for file, document in documents.items()
    ]
