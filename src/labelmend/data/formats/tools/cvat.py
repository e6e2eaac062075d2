"""CVAT for images 1.1."""

from dataclasses import dataclass
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml.ElementTree import fromstring

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.formats.source import MalformedError, Shape, ShapeKind, declared_size, number
from labelmend.data.formats.tools.base import Document, Entry, ellipse, points_of, turned
from labelmend.data.formats.tools.reader import read_export
from labelmend.data.formats.tools.runs import from_run_lengths
from labelmend.data.formats.tools.writer import ToolWriter

EDGES = ("xtl", "ytl", "xbr", "ybr")
OF_POINTS: dict[str, ShapeKind] = {"polygon": "polygon", "polyline": "line", "points": "points"}
COLUMN = "label"


@dataclass
class CvatImage(Entry):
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
        return list(self.image)

    def parse(self, node: Element) -> Shape | None:
        def numbers(*keys: str) -> list[float]:
            return [number(node.attrib[key]) for key in keys]

        name, degrees = node.get("label", ""), number(node.get("rotation", 0))
        if node.tag == "box":
            x1, y1, x2, y2 = xyxy = numbers(*EDGES)
            corners = turned(xyxy, degrees, ((x1 + x2) / 2, (y1 + y2) / 2))
            return Shape("box", name, corners, plain=not degrees)
        if node.tag == "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return Shape("polygon", name, ellipse(x, y, across, down, degrees))
        if node.tag == "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            painted = from_run_lengths([*map(int, node.attrib["rle"].split(","))], width, height)
            return Shape(
                "brush", name, [(left, top), (left + width, top + height)], painted=painted
            )
        if node.tag in OF_POINTS:
            pairs = (pair.split(",") for pair in node.attrib["points"].split(";"))
            return Shape(OF_POINTS[node.tag], name, points_of(pairs))
        return None

    def cells(self) -> dict[str, list[str]]:
        tags = [tag.attrib["label"] for tag in self.image.iterfind("tag")]
        return {COLUMN: tags} if tags else {}

    def add(self, name: str, sample: Sample) -> Element:
        return SubElement(self.image, "box", label=name, source="auto", occluded="0", z_order="0")

    def rename(self, node: Element, name: str) -> None:
        node.set("label", name)

    def move(self, node: Element, xyxy: Xyxy, sample: Sample) -> None:
        node.attrib |= {e: f"{v:.2f}" for e, v in zip(EDGES, sample.in_pixels(xyxy), strict=True)}

    def delete(self, node: Element) -> None:
        self.image.remove(node)

    def choose(self, column: str, names: list[str]) -> None:
        tags = {tag.get("label"): tag for tag in self.image.findall("tag")}
        for label in tags.keys() - {*names}:
            self.image.remove(tags[label])
        for name in (name for name in names if name not in tags):
            SubElement(self.image, "tag", label=name, source="auto")


class Cvat(Document):
    suffix = ".xml"
    marks = (b"<annotations",)

    @staticmethod
    def load(content: bytes) -> Any:
        return fromstring(content)

    def content(self) -> bytes:
        return bytes(tostring(self.root, "utf-8", xml_declaration=True))

    def entries(self) -> list[Entry]:
        if self.root.find("track") is not None:
            raise MalformedError("tracks are unsupported; export it as CVAT for images")
        return [CvatImage(image) for image in self.root.iterfind("image")]

    def append(self, named: str, sample: Sample) -> CvatImage:
        last = self.root[-1].get("id", "") if len(self.root) else ""
        stated = {
            "id": str(int(last) + 1 if last.isdecimal() else len(self.root) - 1),
            "name": named,
        }
        stated |= {"width": str(sample.width), "height": str(sample.height)}
        return CvatImage(SubElement(self.root, "image", stated))


class CvatWriter(ToolWriter):
    tool = Cvat


read = partial(read_export, Cvat)
