"""Read and edit LabelMe's format, which has one JSON file for each image."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from labelmend.core.dataset import Ring, Sample, Xyxy
from labelmend.core.polygons import joined, paint
from labelmend.data.formats.labels import Shape, ShapeKind
from labelmend.data.formats.parsing import MalformedError, declared_size
from labelmend.data.formats.rotation import ellipse, rotated_corners
from labelmend.data.formats.source import stem
from labelmend.data.formats.tools.base import Control, Document, Entry, Record, points_of, remove
from labelmend.data.formats.tools.reader import read_export
from labelmend.data.formats.tools.writer import ToolWriter
from labelmend.data.formats.writer import path_from
from labelmend.data.images import UnreadableImageError, decode
from labelmend.data.mask_files import from_base64, to_base64

SHAPE_KINDS: dict[str, ShapeKind] = {
    **dict.fromkeys(("rectangle", "oriented_rectangle"), "box"),
    **dict.fromkeys(("polygon", "circle"), "polygon"),
    **dict.fromkeys(("line", "linestrip"), "line"),
    **dict.fromkeys(("point", "points"), "points"),
    "mask": "brush",
}
COLUMN = "label"


@dataclass
class LabelMeImage(Entry):
    """The content of one file. Its nodes are its `shapes`."""

    root: Record
    file: str
    in_pixels = True

    def names(self) -> list[str]:
        """Prefer the file's stem to `imagePath`, which goes stale when both files are renamed."""
        stated = self.root["imagePath"].replace("\\", "/")
        return [stated] if stem(stated) == stem(self.file) else [stem(self.file), stated]

    def size(self) -> tuple[float, float] | None:
        return declared_size(self.root.get("imageWidth"), self.root.get("imageHeight"))

    def nodes(self) -> list[Record]:
        if not isinstance(self.root["shapes"], list):
            raise MalformedError("its shapes are not a list")
        return list(self.root["shapes"])

    def is_shape(self, node: Record) -> bool:
        return True

    def links(self, node: Record) -> list[Hashable]:
        return [] if node.get("group_id") is None else [str(node["group_id"])]

    def parse(self, node: Record) -> Shape | None:
        kind, points = node.get("shape_type") or "polygon", points_of(node["points"])
        if kind not in SHAPE_KINDS:
            raise MalformedError(f"shapes of the type {kind} are unsupported")
        shape = Shape(SHAPE_KINDS[kind], node["label"], points, plain=kind == "rectangle")
        shape.group = "".join(map(str, self.links(node)))
        if kind == "circle":
            shape.points = ellipse(*points[0], radius := math.dist(*points), radius)
        if kind == "mask":
            try:
                shape.painted = np.asarray(decode(from_base64(node["mask"])).convert("L")) > 0
            except UnreadableImageError as error:
                raise MalformedError(f"its mask is {error}") from error
            (x, y), (height, width) = points[0], shape.painted.shape
            shape.points = [(x, y), (x + width, y + height)]
        return shape

    def cells(self) -> dict[str, list[str]]:
        flags = [name for name, is_set in (self.root.get("flags") or {}).items() if is_set]
        return {COLUMN: flags} if flags else {}

    def add_box(self, name: str, sample: Sample, control: Control) -> Record:
        node: Record = {"label": name, "group_id": None, "shape_type": "rectangle", "flags": {}}
        self.root["shapes"].append(node)
        return node

    def outline_type(self, node: Record) -> str:
        kind = node.get("shape_type") or "polygon"
        return kind if kind in ("polygon", "mask") else ""

    def add_outline(self, name: str, sample: Sample, control: Control, outline_type: str) -> Record:
        node = self.add_box(name, sample, control)
        node["shape_type"] = outline_type
        return node

    def draw(self, node: Record, rings: list[Ring], sample: Sample) -> None:
        if self.outline_type(node) == "polygon":
            node["points"] = (joined(rings) * (sample.width, sample.height)).round(2).tolist()
            return
        left, top, painted = paint(rings, sample.width, sample.height)
        last_pixel = [left + painted.shape[1] - 1, top + painted.shape[0] - 1]
        node |= {"points": [[left, top], last_pixel], "mask": to_base64(painted)}

    def rename(self, node: Record, name: str, control: Control) -> None:
        node["label"] = name

    def move(self, node: Record, xyxy: Xyxy, sample: Sample) -> None:
        """Keep the number of corners: LabelMe stores two, and X-AnyLabeling all four."""
        corners = rotated_corners([round(edge, 2) for edge in sample.in_pixels(xyxy)], 0)
        kept = corners if len(node.get("points", ())) == 4 else corners[::2]
        node["points"] = [list(corner) for corner in kept]

    def delete(self, node: Record) -> None:
        remove(self.root["shapes"], node)

    def set_cell(self, column: str, names: list[str]) -> None:
        self.root["flags"] = dict.fromkeys(self.root.get("flags") or (), False)
        self.root["flags"] |= dict.fromkeys(names, True)


class LabelMe(Document):
    markers = (b'"imagePath"', b'"shapes"')

    def entries(self) -> list[Entry]:
        is_labelme = isinstance(self.root, dict) and self.root.keys() & {"imagePath", "shapes"}
        return [LabelMeImage(self.root, self.file)] if is_labelme else []

    def entry_like(self, like: LabelMeImage, path: str, sample: Sample) -> LabelMeImage:
        root: Record = {
            "version": like.root.get("version", "5.0.0"),
            "flags": dict.fromkeys(like.root.get("flags") or (), False),
            "shapes": [],
            "imagePath": path_from(self.file, sample.image),
            "imageData": None,
            "imageHeight": sample.height,
            "imageWidth": sample.width,
        }
        return LabelMeImage(root, self.file)

    def insert(self, entry: LabelMeImage) -> None:
        self.add_record(entry.root)


class LabelMeWriter(ToolWriter):
    tool = LabelMe


read = partial(read_export, LabelMe)
