"""LabelMe: one JSON file for each image."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.formats.source import MalformedError, Shape, ShapeKind, declared_size, stem
from labelmend.data.formats.tools.base import Document, Entry, Record, ellipse, points_of, remove
from labelmend.data.formats.tools.reader import read_export
from labelmend.data.formats.tools.writer import ToolWriter
from labelmend.data.images import UnreadableImageError, decode
from labelmend.data.mask_files import unpacked

KINDS: dict[str, ShapeKind] = {
    **dict.fromkeys(("rectangle", "oriented_rectangle"), "box"),
    **dict.fromkeys(("polygon", "circle"), "polygon"),
    **dict.fromkeys(("line", "linestrip"), "line"),
    **dict.fromkeys(("point", "points"), "points"),
    "mask": "brush",
}
COLUMN = "label"


@dataclass
class Drawing(Entry):
    root: Record
    file: str
    in_pixels = True

    def names(self) -> list[str]:
        """Renaming both files leaves `imagePath` behind, so a name that differs comes second."""
        stated = self.root["imagePath"].replace("\\", "/")
        return [stated] if stem(stated) == stem(self.file) else [stem(self.file), stated]

    def size(self) -> tuple[float, float] | None:
        return declared_size(self.root.get("imageWidth"), self.root.get("imageHeight"))

    def nodes(self) -> list[Record]:
        return list(self.root["shapes"])

    def parse(self, node: Record) -> Shape | None:
        kind, points = node.get("shape_type") or "polygon", points_of(node["points"])
        if kind not in KINDS:
            raise MalformedError(f"shapes of the type {kind} are unsupported")
        shape = Shape(KINDS[kind], node["label"], points, plain=kind == "rectangle")
        if kind == "circle":
            shape.points = ellipse(*points[0], radius := math.dist(*points), radius)
        if kind == "mask":
            try:
                shape.painted = np.asarray(decode(unpacked(node["mask"])).convert("L")) > 0
            except UnreadableImageError as error:
                raise MalformedError(f"its mask is {error}") from error
            (x, y), (height, width) = points[0], shape.painted.shape
            shape.points = [(x, y), (x + width, y + height)]
        return shape

    def cells(self) -> dict[str, list[str]]:
        flags = [name for name, on in (self.root.get("flags") or {}).items() if on]
        return {COLUMN: flags} if flags else {}

    def add(self, name: str, sample: Sample) -> Record:
        node: Record = {"label": name, "group_id": None, "shape_type": "rectangle", "flags": {}}
        self.root["shapes"].append(node)
        return node

    def rename(self, node: Record, name: str) -> None:
        node["label"] = name

    def move(self, node: Record, xyxy: Xyxy, sample: Sample) -> None:
        x1, y1, x2, y2 = (round(edge, 2) for edge in sample.in_pixels(xyxy))
        node["points"] = [[x1, y1], [x2, y2]]

    def delete(self, node: Record) -> None:
        remove(self.root["shapes"], node)

    def choose(self, column: str, names: list[str]) -> None:
        self.root["flags"] = dict.fromkeys(self.root.get("flags") or (), False)
        self.root["flags"] |= dict.fromkeys(names, True)


class LabelMe(Document):
    marks = (b'"imagePath"', b'"shapes"')
    per_image = True

    def entries(self) -> list[Entry]:
        ours = isinstance(self.root, dict) and self.root.keys() & {"imagePath", "shapes"}
        return [Drawing(self.root, self.file)] if ours else []

    def append(self, named: str, sample: Sample) -> Drawing:
        self.root = {"version": "5.0.0", "flags": {}, "shapes": [], "imagePath": named}
        self.root |= {"imageData": None, "imageHeight": sample.height, "imageWidth": sample.width}
        return Drawing(self.root, self.file)


class LabelMeWriter(ToolWriter):
    tool = LabelMe


read = partial(read_export, LabelMe)
