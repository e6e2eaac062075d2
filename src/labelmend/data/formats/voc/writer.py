"""Edit VOC files in place in their tree, so that comments, attributes and layout stay."""

import io
import math
import posixpath
from xml.dom.minidom import Document, Element, Node

from defusedxml.minidom import parse

from labelmend.core.dataset import Finding, Sample
from labelmend.data.formats.writer import OUTLINED, RefusedError, Writer, position

Tree = dict[str, "Tree | str | int"]
OUTLINES = ("polygon", "segm", "robndbox")


class VocWriter(Writer):
    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        if file := sample.label_file:
            document = parse(io.BytesIO(self.source.read(file)))
        else:
            file, document = self._new(sample)
        root = document.documentElement
        assert root
        objects = _children(root, "object")
        for change in changes:
            if change.given_xyxy:
                element = objects[position(change) - 1]
                if not change.proposed_xyxy:
                    root.removeChild(element)
                    continue
                if change.proposed_xyxy != change.given_xyxy:
                    if any(_children(element, tag) for tag in OUTLINES):
                        raise RefusedError(OUTLINED)
                    _put(document, element, {"bndbox": _box(sample, change)})
                _put(document, element, {"name": change.proposed_label})
            elif change.proposed_xyxy:
                fields: Tree = {"name": change.proposed_label, "pose": "Unspecified"}
                fields |= {"truncated": 0, "difficult": 0, "bndbox": _box(sample, change)}
                _put(document, _append(document, root, "object"), fields)
        self.written[file] = document.toxml("utf-8") + b"\n"
        return file

    def _new(self, sample: Sample) -> tuple[str, Document]:
        near = self.neighbour(sample)
        own, images, labels = map(posixpath.dirname, (sample.image, near.image, near.label_file))
        name = posixpath.basename(sample.image)
        file = self.new_file(sample, own if labels == images else labels, ".xml")
        if self.source.find_images(name, file) != [sample.image] or not name.isprintable():
            raise RefusedError(f"{file} could not name this image")
        document = Document()
        size: Tree = {"width": sample.width, "height": sample.height, "depth": 3}
        root = document.appendChild(document.createElement("annotation"))
        _put(document, root, {"filename": name, "size": size})
        return file, document


def _box(sample: Sample, change: Finding) -> Tree:
    """Whole pixels, as most VOC readers expect."""
    assert change.proposed_xyxy
    x1, y1, x2, y2 = sample.in_pixels(change.proposed_xyxy)
    right, bottom = max(round(x2), math.floor(x1) + 1), max(round(y2), math.floor(y1) + 1)
    left, top = min(round(x1), right - 1), min(round(y1), bottom - 1)
    return {"xmin": left, "ymin": top, "xmax": right, "ymax": bottom}


def _children(parent: Element, tag: str) -> list[Element]:
    return [c for c in parent.childNodes if isinstance(c, Element) and c.localName == tag]


def _append(document: Document, parent: Element, tag: str) -> Element:
    """A new last child, on a line of its own."""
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
    for tag, value in fields.items():
        child = next(iter(_children(parent, tag)), None) or _append(document, parent, tag)
        if isinstance(value, dict):
            _put(document, child, value)
        else:
            del child.childNodes[:]
            child.appendChild(document.createTextNode(str(value)))
