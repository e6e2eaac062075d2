"""Edit VOC files through their DOM, so that comments, attributes and layout stay."""

import math
import posixpath
from collections import Counter, defaultdict
from functools import cached_property
from xml.dom.minidom import Document, Element, Node

from defusedxml.minidom import parseString

from labelmend.core.dataset import Finding, Sample, Xyxy
from labelmend.data.box_edits import added_box, deletes_box, moved_box, renames_box
from labelmend.data.formats.labels import Annotation, Labels
from labelmend.data.formats.parsing import xml_text
from labelmend.data.formats.source import stem
from labelmend.data.formats.voc.reader import listed_images, mask_files
from labelmend.data.formats.writer import (
    NOT_A_PLAIN_BOX,
    RefusedError,
    Writer,
    changes_for_copy,
    position,
    require_plain_boxes,
)

Tree = dict[str, "Tree | str | int"]


class VocWriter(Writer):
    """Edits every XML file that labels an image, or writes a new one beside its neighbour's."""

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        # A mask repeats the class, the extent and even the position in the file of each object.
        if mask := self._masks.get(stem(sample.image)):
            raise RefusedError(f"the image has a mask, {mask}, which would contradict its boxes")
        for change in filter(added_box, changes):
            name = change.proposed_label
            plain, other = self._box_counts[name, True], self._box_counts[name, False]
            require_plain_boxes(name, plain, plain + other)
        if not sample.label_file:
            file, document = self._new_document(sample)
            self.written[file] = _edited(document, sample, changes)
            return file
        listings, files = self._listings[sample.image], {}
        for listing in listings:
            located = changes_for_copy(changes, listings[0].boxes, listing.boxes)
            not_plain = {box.where for box in listing.boxes if not box.plain}
            if any(moved_box(change) and change.where in not_plain for change in located):
                raise RefusedError(NOT_A_PLAIN_BOX)
            document = parseString(xml_text(self.source.read(listing.file)))
            files[listing.file] = _edited(document, sample, located)
        self.written |= files
        return sample.label_file

    def _new_document(self, sample: Sample) -> tuple[str, Document]:
        file = self.new_file_like(sample, self.neighbour(sample), ".xml")
        name = posixpath.basename(sample.image)
        if self.source.find_images(name, file) != [sample.image] or not name.isprintable():
            raise RefusedError(f"{file} cannot refer to this image unambiguously")
        document = Document()
        size: Tree = {"width": sample.width, "height": sample.height, "depth": 3}
        root = document.appendChild(document.createElement("annotation"))
        _put(document, root, {"filename": name, "size": size})
        return file, document

    @cached_property
    def _listings(self) -> dict[str, list[Annotation]]:
        """The files that label each image. The audited one is first."""
        listings = defaultdict(list)
        for image, listing in listed_images(self.source, Labels()):
            listings[image].append(listing)
        return listings

    @cached_property
    def _box_counts(self) -> Counter[tuple[str, bool]]:
        """The number of boxes by class, and by whether they are plain."""
        listings = (listing for copies in self._listings.values() for listing in copies)
        return Counter((box.name, box.plain) for listing in listings for box in listing.boxes)

    @cached_property
    def _masks(self) -> dict[str, str]:
        return {stem(file): file for file in sorted(mask_files(self.source))}


def _edited(document: Document, sample: Sample, changes: list[Finding]) -> bytes:
    """Make the changes in a document, and return its content."""
    root = document.documentElement
    assert root
    objects = _children(root, "object")
    for change in changes:
        if xyxy := added_box(change):
            fields: Tree = {"name": change.proposed_label, "pose": "Unspecified"}
            fields |= {"truncated": 0, "difficult": 0, "bndbox": _bndbox(sample, xyxy)}
            _put(document, _append(document, root, "object"), fields)
        if deletes_box(change):
            root.removeChild(objects[position(change) - 1])
        if xyxy := moved_box(change):
            _put(document, objects[position(change) - 1], {"bndbox": _bndbox(sample, xyxy)})
        if renames_box(change):
            _put(document, objects[position(change) - 1], {"name": change.proposed_label})
    return document.toxml("utf-8") + b"\n"


def _bndbox(sample: Sample, xyxy: Xyxy) -> Tree:
    """Return the box in whole pixels, as most VOC readers expect."""
    x1, y1, x2, y2 = sample.in_pixels(xyxy)
    right, bottom = max(round(x2), math.floor(x1) + 1), max(round(y2), math.floor(y1) + 1)
    left, top = min(round(x1), right - 1), min(round(y1), bottom - 1)
    return {"xmin": left, "ymin": top, "xmax": right, "ymax": bottom}


def _children(parent: Element, tag: str) -> list[Element]:
    return [c for c in parent.childNodes if isinstance(c, Element) and c.localName == tag]


def _append(document: Document, parent: Element, tag: str) -> Element:
    """Append an empty element on an indented line, and return it."""
    depth, node = 0, parent
    while isinstance(node.parentNode, Element):
        depth, node = depth + 1, node.parentNode
    last = parent.lastChild
    if not (last and last.nodeType == Node.TEXT_NODE):
        last = parent.appendChild(document.createTextNode("\n" + "\t" * depth))
    child = document.createElement(tag)
    parent.insertBefore(document.createTextNode("\n" + "\t" * (depth + 1)), last)
    parent.insertBefore(child, last)
    return child


def _put(document: Document, parent: Element, fields: Tree) -> None:
    """Set the text of nested elements, and create those that are absent."""
    for tag, value in fields.items():
        child = next(iter(_children(parent, tag)), None) or _append(document, parent, tag)
        if isinstance(value, dict):
            _put(document, child, value)
        else:
            del child.childNodes[:]
            child.appendChild(document.createTextNode(str(value)))
