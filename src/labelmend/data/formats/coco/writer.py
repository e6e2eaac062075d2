"""Edit COCO files. Records that no change names keep every field, and ids are never reused."""

import json
import posixpath
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any

from labelmend.core.dataset import Finding, Sample
from labelmend.data.formats.coco.reader import Record, id_of
from labelmend.data.formats.writer import OUTLINED, RefusedError, Writer, position


class _Document:
    def __init__(self, content: bytes) -> None:
        self.root: Record = json.loads(content)
        for key in ("annotations", "categories"):
            self.root[key] = self.root.get(key) or []
        self.images = {id_of(i, "id"): i for i in self.records("images")}
        self.deleted: set[int] = set()
        self.segmented = any("segmentation" in note for note in self.records("annotations"))

    def records(self, key: str) -> list[Record]:
        return [record for record in self.root[key] if isinstance(record, dict)]

    def to_bytes(self) -> bytes:
        kept = [note for i, note in enumerate(self.root["annotations"]) if i not in self.deleted]
        return json.dumps(self.root | {"annotations": kept}).encode()


class CocoWriter(Writer):
    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        near = sample if sample.label_file else self.neighbour(sample)
        document = self._documents[near.label_file]
        notes = document.root["annotations"]
        for change in changes:
            moved = change.given_xyxy and change.proposed_xyxy not in (None, change.given_xyxy)
            if moved and any(map(notes[position(change)].get, ("segmentation", "keypoints"))):
                raise RefusedError(OUTLINED)
        image = document.images[near.id]
        if near is not sample:
            image = self._add_image(document, sample, near, image)
        for change in changes:
            if change.given_xyxy and change.proposed_xyxy:
                self._fill(notes[position(change)], change, sample, document)
            elif change.given_xyxy:
                document.deleted.add(position(change))
            elif change.proposed_xyxy:
                note = {"id": next(self._ids["annotations"]), "image_id": image["id"]}
                self._fill(note, change, sample, document)
                unsegmented: Record = {"segmentation": []} if document.segmented else {}
                notes.append(note | {"iscrowd": 0} | unsegmented)
        self.written[near.label_file] = b""
        return near.label_file

    def files(self) -> dict[str, bytes]:
        return {file: self._documents[file].to_bytes() for file in self.written}

    def _fill(self, note: Record, change: Finding, sample: Sample, document: _Document) -> None:
        if change.proposed_label != change.given_label:
            note["category_id"] = self._category(document, change.proposed_label)
        if change.proposed_xyxy and change.proposed_xyxy != change.given_xyxy:
            x1, y1, x2, y2 = sample.in_pixels(change.proposed_xyxy)
            note["bbox"] = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            note["area"] = round((x2 - x1) * (y2 - y1), 2)

    def _category(self, document: _Document, name: str) -> Any:
        """Roboflow may give an unused parent the name of a class, so a used id wins."""
        found = [c for c in document.records("categories") if str(c.get("name")).strip() == name]
        if len(found) > 1:
            used = {id_of(note, "category_id") for note in document.records("annotations")}
            found.sort(key=lambda category: id_of(category, "id") not in used)
        if not found:
            found = [{"id": next(self._ids["categories"]), "name": name}]
            document.root["categories"] += found
        return found[0]["id"]

    def _add_image(self, document: _Document, sample: Sample, near: Sample, like: Record) -> Record:
        """Its file name is stated from the same place as its neighbour's."""
        way = posixpath.relpath(f"/{sample.image}", f"/{posixpath.dirname(near.image)}")
        folder = posixpath.dirname(str(like["file_name"]).replace("\\", "/"))
        name = posixpath.normpath(posixpath.join(folder, way))
        if self.source.find_images(name, near.label_file) != [sample.image]:
            raise RefusedError(f"in {near.label_file}, {name} could mean another image")
        number = next(self._ids["images"])
        image = {"id": str(number) if isinstance(like["id"], str) else number, "file_name": name}
        document.root["images"].append(image | {"width": sample.width, "height": sample.height})
        return image

    @cached_property
    def _documents(self) -> dict[str, _Document]:
        return {file: _Document(self.source.read(file)) for file in self.dataset.class_ids}

    @cached_property
    def _ids(self) -> dict[str, Iterator[int]]:
        """Above those of every file, since splits are often merged."""

        def above(key: str) -> Iterator[int]:
            ids = (id_of(r, "id") for d in self._documents.values() for r in d.records(key))
            return count(1 + max((int(id) for id in ids if id.isdecimal()), default=0))

        return {key: above(key) for key in ("images", "annotations", "categories")}
