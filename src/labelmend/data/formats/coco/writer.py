"""Edit COCO files. Records that no change names keep every field, and ids are never reused."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from labelmend.core.dataset import Finding, Sample
from labelmend.core.errors import InputError
from labelmend.data.box_edits import added_box, deletes_box, moved_box, outline_of, renames_box
from labelmend.data.formats.coco.reader import Record, id_of, keypoint_files, listed_images
from labelmend.data.formats.coco.records import AnnotationSchema
from labelmend.data.formats.coco.segmentation import rectangle, segmentation_fields
from labelmend.data.formats.labels import Annotation, Labels
from labelmend.data.formats.parsing import parse_json
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import (
    JsonLayout,
    RefusedError,
    Writer,
    changes_for_copy,
    ids_above,
    path_from,
    position,
    sibling_path,
)

TABLES = ("images", "annotations", "categories")


class _Document:
    """One COCO file. Annotations keep their positions until it is written."""

    def __init__(self, source: Source, file: str) -> None:
        content = source.read(file)
        self.file, self.layout = file, JsonLayout(content)
        self.root: Record = parse_json(content)
        for table in TABLES:
            self.root[table] = self.root.get(table) or []
        self.images = {id_of(image, "id"): image for image in self.records("images")}
        self.listings: dict[str, list[Annotation]] = defaultdict(list)
        for image, listing in listed_images(self.root, file, source, Labels()):
            self.listings[image].append(listing)
        self.schema = AnnotationSchema(self.records("annotations"), self.records("categories"))
        self.deleted: set[int] = set()
        """The positions of the annotations that are left out when the file is written."""

    def records(self, table: str) -> list[Record]:
        return [record for record in self.root[table] if isinstance(record, dict)]

    def category(self, name: str) -> Record | None:
        """Return the category of that name, preferring one that annotations use.

        Roboflow may give an unused parent category the name of a class.
        """
        named = [c for c in self.records("categories") if str(c.get("name")).strip() == name]
        if len(named) > 1:
            used = {id_of(annotation, "category_id") for annotation in self.records("annotations")}
            named.sort(key=lambda category: id_of(category, "id") not in used)
        return next((category for category in named if "id" in category), None)

    def check(self, changes: list[Finding]) -> None:
        """Raise RefusedError if one of the changes cannot be written as a whole annotation."""
        for change in changes:
            if outline_of(change) and added_box(change):
                self.schema.check_add_outlined(change.proposed_label)
            elif outline_of(change):
                self.schema.check_redraw(self.root["annotations"][position(change)])
            elif added_box(change):
                self.schema.check_add(change.proposed_label)
            elif moved_box(change):
                self.schema.check_move(self.root["annotations"][position(change)])
            if renames_box(change):
                self.schema.check_rename(change.given_label, change.proposed_label)

    def content(self) -> bytes:
        kept = [a for index, a in enumerate(self.root["annotations"]) if index not in self.deleted]
        return self.layout.dump(self.root | {"annotations": kept})


MaskEdit = tuple[_Document, Record, list[Finding]]
"""A file, an image's record in it, and the changes with their places in that file."""


class CocoWriter(Writer):
    """Checks an image's changes against every file that lists it, and then makes them."""

    writes_outlines = True

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        if sample.label_file:
            edits = list(self._edits(sample, changes))
        else:
            edits = list(self._first_edits(sample, changes))
        for document, _, located in edits:
            document.check(located)
        if not sample.label_file:
            image_id = next(self._ids["images"])
            for document, image, _ in edits:
                image["id"] = _id_like(image["id"], image_id)
                document.root["images"].append(image)
        # An object has one id in all files, unless a file lists its image twice.
        shared_ids = [next(self._ids["annotations"]) for change in changes if added_box(change)]
        new_ids = {d.file: chain(shared_ids, self._ids["annotations"]) for d, _, _ in edits}
        for document, image, located in edits:
            for change in located:
                self._edit(document, image, change, sample, new_ids[document.file])
            self.written[document.file] = b""  # `files` makes the content, once for all images
        return sample.label_file or self.neighbour(sample).label_file

    def files(self) -> dict[str, bytes]:
        return {file: self._documents[file].content() for file in self.written}

    def _edits(self, sample: Sample, changes: list[Finding]) -> Iterator[MaskEdit]:
        """Yield the edits for a labelled image, in each file that lists it."""
        audited = self._documents[sample.label_file].listings[sample.image][0]
        for document in self._documents.values():
            for listing in document.listings.get(sample.image, ()):
                located = changes_for_copy(changes, audited.boxes, listing.boxes)
                if document.file not in self.dataset.class_names_by_id:  # a keypoint file
                    located = [c for c in located if _concerns(document, c)]
                    _require_same_objects(document, changes, located)
                if located:
                    yield document, document.images[listing.id], located

    def _first_edits(self, sample: Sample, changes: list[Finding]) -> Iterator[MaskEdit]:
        """Yield the edits that add an unlabelled image to the files that cover its neighbour's."""
        neighbour = self.neighbour_in_split(sample)
        for document in self._files_covering[neighbour.label_file]:
            like = document.images[document.listings[neighbour.image][0].id]
            name = sibling_path(str(like["file_name"]), path_from(neighbour.image, sample.image))
            if self.source.find_images(name, document.file) != [sample.image]:
                raise RefusedError(f"in {document.file}, {name} could mean another image")
            size = {"width": sample.width, "height": sample.height}
            yield document, {"id": like["id"], "file_name": name} | size, changes

    def _edit(
        self,
        document: _Document,
        image: Record,
        change: Finding,
        sample: Sample,
        new_ids: Iterator[int],
    ) -> None:
        annotations = document.root["annotations"]
        if deletes_box(change):
            document.deleted.add(position(change))
        if not change.proposed_xyxy:
            return
        if change.given_xyxy:
            annotation = annotations[position(change)]
        else:
            like = annotations[0] if annotations and isinstance(annotations[0], dict) else {}
            new_id = _id_like(like.get("id"), next(new_ids))
            annotation = {"id": new_id, "image_id": image["id"]} | document.schema.new_fields(
                change
            )
            annotations.append(annotation)
        stored_like = annotation.get("segmentation") or document.schema.run_length_example
        if added_box(change) or renames_box(change):
            annotation["category_id"] = self._category_id(document, change.proposed_label)
            annotation |= dict.fromkeys(document.schema.name_fields, change.proposed_label)
        if xyxy := added_box(change) or moved_box(change):
            x1, y1, x2, y2 = sample.in_pixels(xyxy)
            annotation["bbox"] = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            if added_box(change) or "area" in annotation:
                annotation["area"] = round((x2 - x1) * (y2 - y1), 2)
            if document.schema.boxes_as_polygons:
                annotation["segmentation"] = [rectangle(annotation["bbox"])]
        if rings := outline_of(change):
            annotation |= segmentation_fields(rings, sample.width, sample.height, stored_like)

    def _category_id(self, document: _Document, name: str) -> Any:
        """Return a class's id. If the file lacks the class, copy it from another file first."""
        if not (category := document.category(name)):
            elsewhere = (other.category(name) for other in self._documents.values())
            category = dict(next(filter(None, elsewhere), {"name": name}))
            taken = {id_of(record, "id") for record in document.records("categories")}
            if "id" not in category or id_of(category, "id") in taken:
                category["id"] = next(self._ids["categories"])
            document.root["categories"].append(category)
        return category["id"]

    @cached_property
    def _documents(self) -> dict[str, _Document]:
        """The audited files, and the keypoint files that repeat some of their objects."""
        documents = {file: _Document(self.source, file) for file in self.dataset.class_names_by_id}
        # A file without objects shows no schema, so its new annotations follow the largest file's.
        largest = max((d.schema for d in documents.values()), key=lambda s: s.total.total())
        for document in documents.values():
            if not document.schema.total:
                document.schema = largest
        for file in keypoint_files(self.source):
            try:
                documents[file] = _Document(self.source, file)
            except ValueError, AttributeError, RecursionError, InputError:
                continue  # it is no COCO file, so it has no labels that could disagree
        return documents

    @cached_property
    def _files_covering(self) -> dict[str, list[_Document]]:
        """For each audited file, the files that list all of its images, including itself."""
        audited = [self._documents[file] for file in self.dataset.class_names_by_id]
        return {
            document.file: [d for d in audited if document.listings.keys() <= d.listings.keys()]
            for document in audited
        }

    @cached_property
    def _ids(self) -> dict[str, Iterator[int]]:
        """The new ids for each table. They lie above every file's, as splits are often merged."""

        def above(table: str) -> Iterator[int]:
            ids = (id_of(r, "id") for d in self._documents.values() for r in d.records(table))
            return ids_above(ids, first=1)

        return {table: above(table) for table in TABLES}


def _id_like(example: object, number: int) -> int | str:
    """Return a new id as text if the file's other ids are text."""
    return str(number) if isinstance(example, str) else number


def _concerns(document: _Document, change: Finding) -> bool:
    """Return whether a change is about an object or a class that a keypoint file lists."""
    return bool(change.given_xyxy or document.category(change.proposed_label))


def _require_same_objects(
    document: _Document, changes: list[Finding], located: list[Finding]
) -> None:
    """Refuse to give an object a class of a keypoint file that does not list the object."""

    def renamed(findings: list[Finding]) -> int:
        return sum(renames_box(f) and bool(document.category(f.proposed_label)) for f in findings)

    if renamed(changes) > renamed(located):
        raise RefusedError(f"{document.file} would lack the keypoints of the object")
