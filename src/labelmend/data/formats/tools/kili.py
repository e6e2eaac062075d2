"""Kili's own export: assets, each with the answers to its jobs. Coordinates are fractions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.formats.source import MalformedError, Point, Shape, declared_size
from labelmend.data.formats.tools.base import Document, Entry, Record, path_of, points_of, remove
from labelmend.data.formats.tools.reader import read_export
from labelmend.data.formats.tools.writer import ToolWriter

BY_MODELS = ("PREDICTION", "INFERENCE", "AUTOSAVE")


def _points(vertices: list[Record]) -> list[Point]:
    return points_of((vertex["x"], vertex["y"]) for vertex in vertices)


def _rings(polygons: list[Any]) -> Iterator[list[Record]]:
    for ring in polygons:
        yield from _rings(ring) if isinstance(ring, list) else [ring["normalizedVertices"]]


@dataclass
class Asset(Entry):
    asset: Record
    document: "Kili"
    in_pixels = False

    def names(self) -> list[str]:
        return [str(self.asset["externalId"]), path_of(self.asset.get("content") or "")]

    def size(self) -> tuple[float, float] | None:
        stated = self.asset.get("resolution") or {}
        return declared_size(stated.get("width"), stated.get("height"))

    def annotations(self) -> list[Record]:
        """People's, the latest last."""
        stated = [self.asset["latestLabel"]] if self.asset.get("latestLabel") else []
        stated = stated or self.asset.get("latestLabels") or self.asset.get("labels") or []
        kept = (label for label in stated if label.get("labelType") not in BY_MODELS)
        return sorted(kept, key=lambda label: label.get("createdAt") or "")

    def begin(self) -> None:
        if not self.labelled():
            self.asset["latestLabel"] = {"jsonResponse": {}, "labelType": "DEFAULT"}

    def jobs(self) -> dict[str, Record]:
        jobs: dict[str, Record] = self.annotations()[-1]["jsonResponse"]
        return jobs

    def nodes(self) -> list[Record]:
        return [node for job in self.jobs().values() for node in job.get("annotations") or []]

    def parse(self, node: Record) -> Shape | None:
        name = node["categories"][0]["name"]
        if "boundingPoly" in node:
            points = [point for ring in _rings(node["boundingPoly"]) for point in _points(ring)]
            boxed = node.get("type", "rectangle") == "rectangle"
            upright = all(len({point[axis] for point in points}) <= 2 for axis in (0, 1))
            rings = [len(ring) for ring in _rings(node["boundingPoly"])]
            return Shape(
                "box" if boxed else "polygon", name, points, boxed and upright, rings=rings
            )
        if "polyline" in node:
            return Shape("line", name, _points(node["polyline"]))
        return Shape("points", name, _points([node["point"]])) if "point" in node else None

    def cells(self) -> dict[str, list[str]]:
        chosen = {name: job.get("categories") for name, job in self.jobs().items()}
        return {name: [str(c["name"]) for c in own] for name, own in chosen.items() if own}

    def _place(self, node: Record, name: str) -> None:
        job = self.jobs().setdefault(self.document.job_of(name), {})
        job.setdefault("annotations", []).append(node)

    def add(self, name: str, sample: Sample) -> Record:
        mid = f"labelmend-{sample.digest[:12]}-{len(self.nodes())}"
        node = {"categories": [{"name": name}], "children": {}, "mid": mid, "type": "rectangle"}
        self._place(node, name)
        return node

    def rename(self, node: Record, name: str) -> None:
        """A category belongs to one job."""
        if name != node["categories"][0]["name"]:
            self.document.job_of(name)
            self.delete(node)
            node["categories"][0]["name"] = name
            self._place(node, name)

    def move(self, node: Record, xyxy: Xyxy, sample: Sample) -> None:
        x1, y1, x2, y2 = xyxy
        corners = [{"x": x, "y": y} for x, y in ((x1, y2), (x1, y1), (x2, y1), (x2, y2))]
        node["boundingPoly"] = [{"normalizedVertices": corners}]

    def delete(self, node: Record) -> None:
        for job in self.jobs().values():
            remove(job.get("annotations") or [], node)

    def choose(self, column: str, names: list[str]) -> None:
        job = self.jobs().setdefault(column, {})
        kept = {category["name"]: category for category in job.get("categories") or []}
        job["categories"] = [kept.get(name, {"name": name}) for name in names]


class Kili(Document):
    marks = (b'"jsonResponse"', b'"normalizedVertices"', b'"externalId"')
    _jobs: dict[str, str] | None = None

    def _assets(self) -> list[Record]:
        return self.root if isinstance(self.root, list) else [self.root]

    def entries(self) -> list[Entry]:
        if not all("externalId" in asset for asset in self._assets()):
            raise MalformedError("its answers name no asset; export the assets with externalId")
        return [Asset(asset, self) for asset in self._assets()]

    def job_of(self, category: str) -> str:
        """The job that has this category, or else any that has boxes."""
        if self._jobs is None:
            assets = (Asset(asset, self) for asset in self._assets())
            self._jobs = {
                str(own.get("name")): name
                for asset in assets
                if asset.labelled()
                for name, job in asset.jobs().items()
                for node in job.get("annotations") or []
                for own in node.get("categories") or []
                if "boundingPoly" in node
            }
        return self._jobs.get(category) or next(iter(self._jobs.values()), "OBJECT_DETECTION_JOB")

    def append(self, named: str, sample: Sample) -> Asset:
        self.root = self._assets()
        size = {"width": sample.width, "height": sample.height}
        self.root.append(asset := {"externalId": named, "resolution": size})
        return Asset(asset, self)


class KiliWriter(ToolWriter):
    tool = Kili


read = partial(read_export, Kili)
