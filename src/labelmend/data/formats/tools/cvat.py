"""Read and edit the XML format that CVAT calls "CVAT for images 1.1"."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring

from defusedxml.ElementTree import DefusedXMLParser

from labelmend.core.dataset import Ring, Sample, Xyxy
from labelmend.core.polygons import joined, paint
from labelmend.data.formats.labels import Shape, ShapeKind
from labelmend.data.formats.parsing import MalformedError, declared_size, number
from labelmend.data.formats.rotation import ellipse, rotated_corners
from labelmend.data.formats.tools.base import Control, Document, Entry, points_of
from labelmend.data.formats.tools.reader import read_export
from labelmend.data.formats.tools.rle import from_run_lengths, run_lengths
from labelmend.data.formats.tools.writer import ToolWriter
from labelmend.data.formats.writer import RefusedError, ids_above, sibling_path

EDGES = ("xtl", "ytl", "xbr", "ybr")
KINDS_WITH_POINTS: dict[str, ShapeKind] = {
    "polygon": "polygon",
    "polyline": "line",
    "points": "points",
}
COLUMN = "label"
LABEL_TYPES = {"box": "rectangle"}
"""The `type` of a label that is only for one kind of element, where their names differ."""


@dataclass
class CvatImage(Entry):
    """An `<image>` element. Its nodes are its child elements."""

    image: Element
    in_pixels = True

    def names(self) -> list[str]:
        name = self.image.attrib["name"]
        return [f"{self.subset()}/{name}" if self.subset() else name]

    def subset(self) -> str:
        return self.image.get("subset", "")

    def size(self) -> tuple[float, float] | None:
        return declared_size(self.image.get("width"), self.image.get("height"))

    def nodes(self) -> list[Element]:
        return self.image.findall("{*}*")  # all children but comments

    def is_shape(self, node: Element) -> bool:
        return node.tag != "tag"

    def links(self, node: Element) -> list[Hashable]:
        group = node.get("group_id", "0")
        return [] if group == "0" else [group]

    def attributes(self, parts: list[Element]) -> set[str]:
        return {attribute.get("name", "") for attribute in parts[0].iterfind("attribute")}

    def parse(self, node: Element) -> Shape | None:
        if shape := self._geometry(node):
            shape.z_order = number(node.get("z_order") or 0)
            shape.group = "".join(map(str, self.links(node)))
        return shape

    def _geometry(self, node: Element) -> Shape | None:
        def numbers(*keys: str) -> list[float]:
            return [number(node.attrib[key]) for key in keys]

        name, degrees = node.get("label", ""), number(node.get("rotation", 0))
        if node.tag == "box":
            corners = rotated_corners(numbers(*EDGES), degrees)
            return Shape("box", name, corners, plain=not degrees)
        if node.tag == "ellipse":
            x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
            return Shape("polygon", name, ellipse(x, y, radius_x, radius_y, degrees))
        if node.tag == "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            painted = from_run_lengths([*map(int, node.attrib["rle"].split(","))], width, height)
            return Shape(
                "brush", name, [(left, top), (left + width, top + height)], painted=painted
            )
        if node.tag in KINDS_WITH_POINTS:
            pairs = (pair.split(",") for pair in node.attrib["points"].split(";"))
            return Shape(KINDS_WITH_POINTS[node.tag], name, points_of(pairs))
        return None

    def cells(self) -> dict[str, list[str]]:
        tags = [tag.attrib["label"] for tag in self.image.iterfind("tag")]
        return {COLUMN: tags} if tags else {}

    def add_box(self, name: str, sample: Sample, control: Control) -> Element:
        return SubElement(self.image, "box", label=name, source="auto", occluded="0", z_order="0")

    def add_polygons(self, name: str, rings: list[Ring], sample: Sample) -> None:
        """Add the polygons of an object. Several form a group, as when CVAT imports COCO."""
        group = {"group_id": str(len(self.image) + 1)} if len(rings) > 1 else {}
        for ring in rings:
            polygon = self.add_outline(name, sample, Control(), "polygon")
            self.draw(polygon, [ring], sample)
            polygon.attrib |= group

    def outline_type(self, node: Element) -> str:
        return node.tag if node.tag in ("polygon", "mask") else ""

    def add_outline(
        self, name: str, sample: Sample, control: Control, outline_type: str
    ) -> Element:
        node = self.add_box(name, sample, control)
        node.tag = outline_type
        return node

    def draw(self, node: Element, rings: list[Ring], sample: Sample) -> None:
        if node.tag == "polygon":
            points = joined(rings) * (sample.width, sample.height)
            node.set("points", ";".join(f"{x:.2f},{y:.2f}" for x, y in points))
            return
        left, top, painted = paint(rings, sample.width, sample.height)
        place = {"left": left, "top": top, "width": painted.shape[1], "height": painted.shape[0]}
        node.set("rle", ", ".join(map(str, run_lengths(painted))))
        node.attrib |= {key: str(value) for key, value in place.items()}

    def rename(self, node: Element, name: str, control: Control) -> None:
        node.set("label", name)

    def move(self, node: Element, xyxy: Xyxy, sample: Sample) -> None:
        for edge, pixels in zip(EDGES, sample.in_pixels(xyxy), strict=True):
            node.set(edge, f"{pixels:.2f}")

    def delete(self, node: Element) -> None:
        self.image.remove(node)

    def set_cell(self, column: str, names: list[str]) -> None:
        tags = self.image.findall("tag")
        removed = [tag for tag in tags if tag.get("label") not in names]
        added = [name for name in names if name not in {tag.get("label") for tag in tags}]
        if len(tags) == len(removed) == len(added) == 1:  # the image's class keeps its attributes
            tags[0].set("label", added[0])
            return
        for tag in removed:
            self.image.remove(tag)
        for name in added:
            SubElement(self.image, "tag", label=name, source="auto")


class Cvat(Document):
    suffix = ".xml"
    markers = (b"<annotations",)

    @staticmethod
    def load(content: bytes) -> Any:
        parser = DefusedXMLParser(target=TreeBuilder(insert_comments=True))
        parser.feed(content)
        return parser.close()

    @property
    def per_image(self) -> bool:
        return False

    def content(self) -> bytes:
        return bytes(tostring(self.root, "utf-8", xml_declaration=True))

    def entries(self) -> list[Entry]:
        if self.root.find("track") is not None:
            raise MalformedError("tracks are unsupported; export it as CVAT for images")
        return [CvatImage(image) for image in self.root.iterfind("image")]

    def append(self, named: str, sample: Sample) -> CvatImage:
        """Add an entry for an image."""
        self.insert(entry := _new_image(named, sample))
        return entry

    def entry_like(self, like: CvatImage, path: str, sample: Sample) -> CvatImage:
        entry = _new_image(sibling_path(like.image.attrib["name"], path), sample)
        for key in ("subset", "task_id"):
            if key in like.image.attrib:
                entry.image.set(key, like.image.attrib[key])
        return entry

    def insert(self, entry: CvatImage) -> None:
        entry.image.set("id", str(next(self._frame_numbers)))
        self.root.append(entry.image)

    def check_label(self, name: str, node: Element | None) -> None:
        self._require_declared(name, "box" if node is None else node.tag)

    def check_choice(self, entry: CvatImage, column: str, names: list[str]) -> None:
        for name in names:
            if name not in entry.cells().get(column, ()):
                self._require_declared(name, "tag")

    def _require_declared(self, name: str, tag: str) -> None:
        shape = LABEL_TYPES.get(tag, tag)
        if self._label_types and self._label_types.get(name) not in ("any", shape):
            raise RefusedError(f"{self.file} declares no label {name} for a {shape}")

    @cached_property
    def _label_types(self) -> dict[str, str]:
        return {
            label.findtext("name", "").strip(): label.findtext("type") or "any"
            for label in self.root.iterfind("meta//labels/label")
        }

    @cached_property
    def _frame_numbers(self) -> Iterator[int]:
        """The unused image ids. CVAT falls back on the id when it cannot match an image's name."""
        ids = (image.get("id", "") for image in self.root.iterfind("image"))
        return ids_above(ids, first=0)


def _new_image(name: str, sample: Sample) -> CvatImage:
    size = {"width": str(sample.width), "height": str(sample.height)}
    return CvatImage(Element("image", {"id": "", "name": name} | size))


class CvatWriter(ToolWriter):
    tool = Cvat


read = partial(read_export, Cvat)
