"""Edit a labelling tool's export. Records that no change names keep every field."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from labelmend.core.dataset import Dataset, Finding, Ring, Sample, Xyxy
from labelmend.core.settings import Settings
from labelmend.data.box_edits import added_box, deletes_box, moved_box, renames_box
from labelmend.data.formats.labels import Labels, RawBox, Shape
from labelmend.data.formats.source import Source
from labelmend.data.formats.tools.base import STRUCTURE_ERRORS, Control, Document, Entry
from labelmend.data.formats.tools.controls import Controls
from labelmend.data.formats.tools.objects import ShapeRecord, boxes_of, lies_within, shape_records
from labelmend.data.formats.tools.reader import entries, matching_images, read_shapes
from labelmend.data.formats.writer import (
    NOT_A_PLAIN_BOX,
    RefusedError,
    Writer,
    changes_for_copy,
    path_from,
)
from labelmend.data.tags import edit_cell

MaskEdit = Callable[[], object]
"""An edit that has been checked, but not yet made."""


@dataclass
class _Listing:
    """One file's entry for one image."""

    document: Document
    entry: Entry
    is_new: bool = False

    def shapes(self) -> list[Shape]:
        return read_shapes(self.entry)[0] if self.entry.labelled() else []

    def boxes(self) -> list[RawBox]:
        return boxes_of(self.shapes(), self.entry.brushes_are_objects)

    def cells(self) -> dict[str, list[str]]:
        return self.entry.cells() if self.entry.labelled() else {}


class ToolWriter(Writer):
    """Checks all of an image's changes against every file that lists it, and then makes them."""

    tool: type[Document]
    writes_outlines = True

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        self._heads = {head.name: head for head in dataset.heads}
        self._listings: dict[str, list[_Listing]] = defaultdict(list)
        self._images_in: dict[str, set[str]] = defaultdict(set)
        self._columns_in: dict[str, set[str]] = defaultdict(set)
        self._controls = Controls()
        self._changed: dict[str, Document] = {}
        for image, document, entry in entries(self.tool, source, Labels()):
            self._listings[image].append(listing := _Listing(document, entry))
            self._images_in[document.file].add(image)
            try:
                self._count_usage(listing)
            except STRUCTURE_ERRORS:
                continue  # the reader reported it as lint, so the image gets no change

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        listings = self._listings.get(sample.image) or self._new_listings(sample)
        plan = self._plan_boxes if self.dataset.task == "boxes" else self._plan_cells
        planned = list(plan(listings, sample, changes))
        for listing, edits in planned:
            if listing.is_new:
                listing.document.insert(listing.entry)
                listing.is_new = False
            listing.entry.ensure_annotation()
            for edit in edits:
                edit()
            self._changed[listing.document.file] = listing.document
            self.written[listing.document.file] = b""  # reserves the name; `files` has the content
        first_listing, _ = planned[0]
        return first_listing.document.file

    def files(self) -> dict[str, bytes]:
        return {file: document.content() for file, document in self._changed.items()}

    def _count_usage(self, listing: _Listing) -> None:
        self._columns_in[listing.document.file] |= listing.cells().keys()
        if self.dataset.task == "boxes" and (shapes := listing.shapes()):
            records, _ = shape_records(listing.entry, shapes)
            for box in boxes_of(shapes, listing.entry.brushes_are_objects):
                self._controls.count(listing.document, records[box.where])

    def _plan_boxes(
        self, listings: list[_Listing], sample: Sample, changes: list[Finding]
    ) -> Iterator[tuple[_Listing, list[MaskEdit]]]:
        # Where another entry is labelled, an unlabelled one stays so: it would lack the old boxes.
        listings = [listing for listing in listings if listing.entry.labelled()] or listings
        audited = listings[0].boxes()
        for listing in listings:
            located = changes_for_copy(changes, audited, listing.boxes())
            yield listing, list(self._box_edits(listing, sample, located))

    def _box_edits(
        self, listing: _Listing, sample: Sample, changes: list[Finding]
    ) -> Iterator[MaskEdit]:
        document, entry, shapes = listing.document, listing.entry, listing.shapes()
        records, has_unread = shape_records(entry, shapes) if entry.labelled() else ({}, False)
        if has_unread:
            raise RefusedError("the image has a shape of an unsupported kind, such as a skeleton")
        for change in changes:
            name = change.proposed_label
            if xyxy := added_box(change):
                hull = sample.in_pixels(xyxy) if entry.in_pixels else xyxy
                strokes = (s for s in shapes if s.kind in ("line", "points") and s.name == name)
                if any(lies_within(stroke.hull(), hull) for stroke in strokes):
                    raise RefusedError(f"a line or a point labels this {name} already")
                if rings := change.proposed_outline:
                    like = self._controls.for_new_outline(document, name)
                    document.check_label(name, like.node)
                    yield partial(_add_outline, entry, name, rings, sample, like)
                else:
                    document.check_label(name, None)
                    control = self._controls.for_new_box(document, name)
                    yield partial(_add_box, entry, name, xyxy, sample, control)
            if not change.given_xyxy:
                continue
            record = records[change.where]
            if deletes_box(change):
                for node in (*record.piece_nodes, *_keypoints_of(record, records, entry)):
                    yield partial(entry.delete, node)
            if change.proposed_outline:
                yield from _redraw(entry, record, records, change, sample)
            elif xyxy := moved_box(change):
                if not record.plain:
                    raise RefusedError(NOT_A_PLAIN_BOX)
                yield partial(entry.move, record.node, xyxy, sample)
            if renames_box(change):
                document.check_label(name, record.node)
                control = self._controls.for_renamed(document, record, name)
                for node in record.piece_nodes:
                    yield partial(entry.rename, node, name, control)

    def _plan_cells(
        self, listings: list[_Listing], sample: Sample, changes: list[Finding]
    ) -> Iterator[tuple[_Listing, list[MaskEdit]]]:
        by_column = defaultdict(list)
        for change in changes:
            head = self._heads[change.head]
            by_column[head.column].append((head, change.proposed_label))
        for column, proposals in by_column.items():
            targets = [listing for listing in listings if listing.cells().get(column)]
            if not targets:
                targets = [
                    listing for listing in listings if self._has_column(listing.document, column)
                ]
            if not targets:
                raise RefusedError(f"no export that lists the image has the column {column}")
            for listing in targets:
                names = edit_cell(listing.cells().get(column, []), proposals)
                if not names:
                    raise RefusedError(
                        "the image would have no tag left, and so be read as unlabelled"
                    )
                listing.document.check_choice(listing.entry, column, names)
                yield listing, [partial(listing.entry.set_cell, column, names)]

    def _has_column(self, document: Document, column: str) -> bool:
        """Return whether the file's project has the column, as far as its answers tell."""
        columns = self._columns_in[document.file]
        return document.per_image or not columns or column in columns

    def _new_listings(self, sample: Sample) -> list[_Listing]:
        """Return entries, not yet inserted, for an image that no file lists.

        It gets a file of its own where its neighbour has one. Otherwise it joins its neighbour's
        file, and each other file that lists all the images of that one.
        """
        neighbour = self.neighbour(sample)
        by_file = {listing.document.file: listing for listing in self._listings[neighbour.image]}
        example = by_file[neighbour.label_file]
        if example.document.per_image:
            file = self.new_file_like(sample, neighbour, self.tool.suffix)
            document = self.tool(file, None, example.document.layout)
            targets = [(document, example.entry)]
        else:
            images = self._images_in[self.neighbour_in_split(sample).label_file]
            targets = [
                (listing.document, listing.entry)
                for file, listing in by_file.items()
                if not listing.document.per_image and images <= self._images_in[file]
            ]
        listings = []
        for document, like in targets:
            entry = document.entry_like(like, path_from(neighbour.image, sample.image), sample)
            matches = matching_images(self.source, entry.names(), document.file)
            if matches != [sample.image] or not sample.image.isprintable():
                raise RefusedError(f"{document.file} cannot refer to this image unambiguously")
            listings.append(_Listing(document, entry, is_new=True))
        return listings


def _keypoints_of(
    record: ShapeRecord, records: dict[str, ShapeRecord], entry: Entry
) -> Iterator[Any]:
    """Yield the nodes of the keypoints to delete with a shape, or refuse if more refers to it.

    A point that only lies within a box, with no id to tie them, may belong to another object.
    """
    for where in {other.where if other else "" for other in record.linked}:
        point = records.get(where)
        is_tied = point and not set(entry.links(record.node)).isdisjoint(entry.links(point.node))
        if not (point and is_tied and point.shape.kind == "points" and all(point.linked)):
            raise RefusedError("keypoints, a group or a relation refer to the shape")
        yield point.node


def _redraw(
    entry: Entry,
    record: ShapeRecord,
    records: dict[str, ShapeRecord],
    change: Finding,
    sample: Sample,
) -> Iterator[MaskEdit]:
    """Yield the edits that give an object a new outline. A box that was drawn around it follows."""
    linked = {other.where: records[other.where] for other in record.linked if other}
    if record.shape.plain and len(linked) == 1 and change.proposed_xyxy:
        yield partial(entry.move, record.node, change.proposed_xyxy, sample)
        _, record = linked.popitem()
    can_draw = all(map(entry.outline_type, record.piece_nodes))
    if not (can_draw and all(other.outline_type for other in linked.values())):
        raise RefusedError("the object is not just a polygon or a mask, so it cannot be redrawn")
    rings, last = change.proposed_outline, len(record.piece_nodes) - 1
    for index, node in enumerate(record.piece_nodes):  # The last piece takes all remaining rings.
        if piece := rings[index : index + 1 if index < last else None]:
            yield partial(entry.draw, node, piece, sample)
        else:
            yield partial(entry.delete, node)


def _add_outline(
    entry: Entry, name: str, rings: list[Ring], sample: Sample, like: ShapeRecord
) -> None:
    entry.draw(entry.add_outline(name, sample, like.control, like.outline_type), rings, sample)


def _add_box(entry: Entry, name: str, xyxy: Xyxy, sample: Sample, control: Control) -> None:
    entry.move(entry.add_box(name, sample, control), xyxy, sample)
