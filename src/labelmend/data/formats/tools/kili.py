"""Read and edit Kili's native JSON export, whose coordinates are fractions of the image."""

import posixpath
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from labelmend.core.dataset import Ring, Sample, Xyxy
from labelmend.core.polygons import as_rings, joined
from labelmend.data.formats.labels import Point, Shape
from labelmend.data.formats.parsing import MalformedError, declared_size, number
from labelmend.data.formats.source import suffix
from labelmend.data.formats.tools.addresses import path_of, sibling_address
from labelmend.data.formats.tools.base import (
    Control,
    Document,
    Entry,
    Record,
    points_of,
    remove,
    unused_id,
)
from labelmend.data.formats.tools.reader import read_export
from labelmend.data.formats.tools.writer import ToolWriter
from labelmend.data.formats.writer import RefusedError, sibling_path
from labelmend.data.images import EXTENSIONS

UNCONFIRMED_LABEL_TYPES = ("PREDICTION", "INFERENCE", "AUTOSAVE")
RELATION_ENDS = ("startObjects", "endObjects")
IN_PIXELS = "vertices"
"""Some exports repeat each ring in pixels, under this key."""


def _rings(polygons: list[Any]) -> Iterator[Record]:
    for ring in polygons:
        yield from _rings(ring) if isinstance(ring, list) else [ring]


def _rotate_points(points: list[Point], quarter_turns: int) -> list[Point]:
    """Return where points lie after their image is rotated clockwise."""
    for _ in range(quarter_turns % 4):
        points = [(1 - y, x) for x, y in points]
    return points


def _vertices(points: list[Point]) -> list[Record]:
    return [{"x": x, "y": y} for x, y in points]


@dataclass
class Asset(Entry):
    """One asset. Its nodes are the annotations of all jobs in its latest label."""

    asset: Record
    in_pixels = False

    def names(self) -> list[str]:
        return [str(self.asset["externalId"]), path_of(self.asset.get("content") or "")]

    def size(self) -> tuple[float, float] | None:
        resolution = self.asset.get("resolution") or {}
        return declared_size(resolution.get("width"), resolution.get("height"))

    def annotations(self) -> list[Record]:
        """Return people's labels, the latest last."""
        latest = [self.asset["latestLabel"]] if self.asset.get("latestLabel") else []
        for labels in (latest, self.asset.get("latestLabels"), self.asset.get("labels")):
            if by_people := [
                x for x in labels or () if x.get("labelType") not in UNCONFIRMED_LABEL_TYPES
            ]:
                return sorted(by_people, key=lambda label: label.get("createdAt") or "")
        return []

    def annotator(self) -> str:
        author = self.annotations()[-1].get("author")
        if isinstance(author, dict):
            author = author.get("email") or author.get("id")
        return str(author or "")

    def ensure_annotation(self) -> None:
        """Add an empty label where the export keeps labels. Any prediction stays in `labels`."""
        if self.labelled():
            return
        label = {"jsonResponse": {}, "labelType": "DEFAULT"}
        lists = [key for key in ("latestLabels", "labels") if key in self.asset]
        if lists and "latestLabel" not in self.asset:
            self.asset[lists[0]] = [*(self.asset[lists[0]] or []), label]
            return
        history = self.asset.get("labels") or []
        if (prediction := self.asset.get("latestLabel")) and prediction not in history:
            self.asset["labels"] = [*history, prediction]
        self.asset["latestLabel"] = label

    def jobs(self) -> dict[str, Record]:
        jobs: dict[str, Record] = self.annotations()[-1]["jsonResponse"]
        return jobs

    def nodes(self) -> list[Record]:
        return [node for job in self.jobs().values() for node in job.get("annotations") or []]

    def _quarter_turns(self) -> int:
        """Return how far the labeller rotated the image. Coordinates refer to that view."""
        return round(number(self.jobs().get("ROTATION_JOB", {}).get("rotation") or 0) / 90)

    def _points(self, vertices: list[Record]) -> list[Point]:
        points = points_of((vertex["x"], vertex["y"]) for vertex in vertices)
        return _rotate_points(points, -self._quarter_turns())

    def parse(self, node: Record) -> Shape | None:
        name = node["categories"][0]["name"]
        if "boundingPoly" in node:
            rings = [self._points(r["normalizedVertices"]) for r in _rings(node["boundingPoly"])]
            points = [point for ring in rings for point in ring]
            is_box = node.get("type", "rectangle") == "rectangle"
            upright = all(len({round(point[axis], 9) for point in points}) <= 2 for axis in (0, 1))
            lengths = [len(ring) for ring in rings]
            return Shape(
                "box" if is_box else "polygon", name, points, is_box and upright, rings=lengths
            )
        if "polyline" in node:
            return Shape("line", name, self._points(node["polyline"]))
        return Shape("points", name, self._points([node["point"]])) if "point" in node else None

    def is_shape(self, node: Record) -> bool:
        return not node.keys() & RELATION_ENDS

    def links(self, node: Record) -> list[Hashable]:
        """Return the `mid` that the parts of an object share, and those of a relation's ends."""
        ends = [end for key in RELATION_ENDS for end in node.get(key) or []]
        return [str(record["mid"]) for record in (node, *ends) if record.get("mid")]

    def attributes(self, parts: list[Record]) -> set[str]:
        [node] = parts
        return {*(node.get("children") or ()), *(node["categories"][0].get("children") or ())}

    def control(self, node: Record, parts: list[Record]) -> Control:
        in_pixels = [IN_PIXELS] if self._has_pixels(node) else []
        return Control(self._job_of(node), (node.get("type", "rectangle"), *in_pixels))

    def _job_of(self, node: Record) -> str:
        return next(
            name
            for name, job in self.jobs().items()
            if any(other is node for other in job.get("annotations") or [])
        )

    @staticmethod
    def _has_pixels(node: Record) -> bool:
        return any(IN_PIXELS in ring for ring in _rings(node.get("boundingPoly", [])))

    def cells(self) -> dict[str, list[str]]:
        return {
            name: [str(category["name"]) for category in job["categories"]]
            for name, job in self.jobs().items()
            if job.get("categories")
        }

    def _place(self, node: Record, job_name: str) -> None:
        job = self.jobs().setdefault(job_name, {})
        job["annotations"] = [*(job.get("annotations") or []), node]

    def add_box(self, name: str, sample: Sample, control: Control) -> Record:
        mid = unused_id(f"labelmend-{sample.digest[:12]}", (n.get("mid") for n in self.nodes()))
        node: Record = {"categories": [{"name": name}], "children": {}, "mid": mid}
        node["type"] = "rectangle"
        node["boundingPoly"] = [{IN_PIXELS: []}] if IN_PIXELS in control.tool else []
        self._place(node, control.name)
        return node

    def rename(self, node: Record, name: str, control: Control) -> None:
        node["categories"][0]["name"] = name
        if control.name != self._job_of(node):
            self.delete(node)
            self._place(node, control.name)

    def move(self, node: Record, xyxy: Xyxy, sample: Sample) -> None:
        x1, y1, x2, y2 = xyxy
        self._set_corners(node, [(x1, y2), (x1, y1), (x2, y1), (x2, y2)], sample)

    def outline_type(self, node: Record) -> str:
        return "polygon" if node.get("type") == "polygon" else ""

    def add_outline(self, name: str, sample: Sample, control: Control, outline_type: str) -> Record:
        node = self.add_box(name, sample, control)
        node["type"] = outline_type
        return node

    def draw(self, node: Record, rings: list[Ring], sample: Sample) -> None:
        self._set_corners(node, as_rings([joined(rings)])[0], sample)

    def _set_corners(self, node: Record, corners: list[Point], sample: Sample) -> None:
        ring = {"normalizedVertices": _vertices(_rotate_points(corners, self._quarter_turns()))}
        if self._has_pixels(node):
            ring[IN_PIXELS] = _vertices([(x * sample.width, y * sample.height) for x, y in corners])
        node["boundingPoly"] = [ring]

    def delete(self, node: Record) -> None:
        remove(self.jobs()[self._job_of(node)]["annotations"], node)

    def set_cell(self, column: str, names: list[str]) -> None:
        job = self.jobs().setdefault(column, {})
        kept = {category["name"]: category for category in job.get("categories") or []}
        job["categories"] = [kept.get(name, {"name": name}) for name in names]


class Kili(Document):
    markers = (b'"jsonResponse"', b'"normalizedVertices"', b'"externalId"')

    def entries(self) -> list[Entry]:
        if not all("externalId" in asset for asset in self.records()):
            raise MalformedError("its answers name no asset; export the assets with externalId")
        return [Asset(asset) for asset in self.records()]

    def entry_like(self, like: Asset, path: str, sample: Sample) -> Asset:
        example = str(like.asset["externalId"])
        name = sibling_path(example, path)
        if suffix(example) not in EXTENSIONS:
            name = posixpath.splitext(name)[0]
        asset: Record = {"externalId": name}
        content = like.asset.get("content") or ""
        if suffix(path_of(content)) in EXTENSIONS:
            asset["content"] = sibling_address(content, path)
        asset["resolution"] = {"width": sample.width, "height": sample.height}
        if "latestLabel" not in like.asset:
            asset |= {key: [] for key in ("latestLabels", "labels") if key in like.asset}
        return Asset(asset)

    def insert(self, entry: Asset) -> None:
        self.add_record(entry.asset)

    def check_choice(self, entry: Asset, column: str, names: list[str]) -> None:
        job = entry.jobs().get(column, {}) if entry.labelled() else {}
        for category in job.get("categories") or []:
            if category["name"] not in names and category.get("children"):
                raise RefusedError(f"{category['name']} has nested answers, which would be lost")


class KiliWriter(ToolWriter):
    tool = Kili


read = partial(read_export, Kili)
