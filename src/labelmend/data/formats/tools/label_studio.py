"""Label Studio's JSON export. Coordinates are percentages."""

import re
from dataclasses import dataclass
from functools import partial

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.formats.source import MalformedError, Shape, declared_size, number, suffix
from labelmend.data.formats.tools.base import (
    Document,
    Entry,
    Record,
    ellipse,
    path_of,
    points_of,
    remove,
    turned,
)
from labelmend.data.formats.tools.reader import read_export
from labelmend.data.formats.tools.runs import from_brush_code
from labelmend.data.formats.tools.writer import ToolWriter
from labelmend.data.images import EXTENSIONS

UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")


@dataclass
class Task(Entry):
    task: Record
    document: "LabelStudio"
    in_pixels = False

    def names(self) -> list[str]:
        data = self.task["data"]
        paths = {key: path_of(own) for key, own in data.items() if isinstance(own, str)}
        found = [paths["image"]] if "image" in paths else []
        found += [path for path in paths.values() if suffix(path) in EXTENSIONS]
        found = [*found[:1], self.task.get("file_upload") or ""]
        named = [name for name in found if name] or [f"task {self.task.get('id')}"]
        return named + [UPLOAD_PREFIX.sub("", name) for name in named]

    def annotations(self) -> list[Record]:
        """The one that counts is last: the ground truth, or else the latest."""
        done = [own for own in self.task.get("annotations") or [] if not own.get("was_cancelled")]
        return sorted(done, key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or ""))

    def begin(self) -> None:
        if not self.labelled():
            self.task["annotations"] = [*(self.task.get("annotations") or []), {"result": []}]

    def nodes(self) -> list[Record]:
        nodes: list[Record] = self.annotations()[-1]["result"]
        return nodes

    def size(self) -> tuple[float, float] | None:
        sizes = (
            declared_size(n.get("original_width"), n.get("original_height")) for n in self.nodes()
        )
        return next(filter(None, sizes), None)

    def parse(self, node: Record) -> Shape | None:
        if not node["type"].endswith("labels"):
            return None
        value = node["value"]
        name = next(iter(value[node["type"]]), "")
        if "points" in value:
            return Shape("polygon", name, points_of(value["points"], 100))
        if "rle" in value:
            painted = from_brush_code(value["rle"], node["original_width"], node["original_height"])
            return Shape("brush", name, [(0, 0), (1, 1)], painted=painted)
        if not value.keys() & {"x", "y"}:
            return None
        [(x, y)], degrees = (
            points_of([(value["x"], value["y"])], 100),
            number(value.get("rotation", 0)),
        )
        if not value.keys() & {"height", "radiusX"}:
            return Shape("points", name, [(x, y)])
        # A turn is of pixels, not of percentages.
        shape = (
            number(node["original_width"]) / max(1, number(node["original_height"]))
            if degrees
            else 1
        )
        keys = ("radiusX", "radiusY") if "radiusX" in value else ("width", "height")
        [(across, down)] = points_of([[value[key] for key in keys]], 100)
        if "radiusX" in value:
            rim = ellipse(x * shape, y, across * shape, down, degrees)
        else:
            rim = turned((x * shape, y, (x + across) * shape, y + down), degrees, (x * shape, y))
        points = [(own / (shape or 1), down) for own, down in rim]
        return Shape(
            "polygon" if "radiusX" in value else "box",
            name,
            points,
            plain="width" in value and not degrees,
        )

    def _choices(self) -> list[Record]:
        """Those of regions carry the region's geometry too."""
        return [n for n in self.nodes() if n.get("type") == "choices" and len(n["value"]) == 1]

    def cells(self) -> dict[str, list[str]]:
        return {str(n["from_name"]): [*map(str, n["value"]["choices"])] for n in self._choices()}

    def add(self, name: str, sample: Sample, kind: str = "rectanglelabels") -> Record:
        node: Record = {"type": kind, **self.document.control(kind), "value": {kind: [name]}}
        self.nodes().append(node)
        return node

    def _parts(self, node: Record) -> list[Record]:
        """A region's geometry, label and attributes are results that share an id."""
        return [
            n for n in self.nodes() if n is node or ("id" in node and n.get("id") == node["id"])
        ]

    def rename(self, node: Record, name: str) -> None:
        node["value"][node["type"]][0] = name

    def move(self, node: Record, xyxy: Xyxy, sample: Sample) -> None:
        x1, y1, x2, y2 = (100 * edge for edge in xyxy)
        for part in self._parts(node):
            part["value"] |= {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
            part |= {"original_width": sample.width, "original_height": sample.height}

    def delete(self, node: Record) -> None:
        links = [n for n in self.nodes() if node.get("id", 0) in (n.get("from_id"), n.get("to_id"))]
        for part in self._parts(node) + links:
            remove(self.nodes(), part)

    def choose(self, column: str, names: list[str]) -> None:
        if not (own := [node for node in self._choices() if node["from_name"] == column]):
            own = [{"type": "choices", **self.document.control("choices"), "from_name": column}]
            self.nodes().extend(own)
        own[0]["value"] = {"choices": names}


class LabelStudio(Document):
    marks = (b'"from_name"', b'"was_cancelled"', b'"annotation_id"', b'"total_annotations"')

    def _tasks(self) -> list[Record]:
        return self.root if isinstance(self.root, list) else [self.root]

    def entries(self) -> list[Entry]:
        if any("annotation_id" in task and "data" not in task for task in self._tasks()):
            raise MalformedError("JSON-MIN is unsupported; export it from Label Studio as JSON")
        return [Task(task, self) for task in self._tasks() if "data" in task]

    def control(self, kind: str) -> Record:
        """The names in the project's labelling config, as its other results tell them."""
        for task in self._tasks():
            for annotation in task.get("annotations") or []:
                for node in annotation.get("result") or []:
                    if isinstance(node, dict) and node.get("type") == kind:
                        return {key: node.get(key) for key in ("from_name", "to_name")}
        return {"from_name": "label", "to_name": "image"}

    def append(self, named: str, sample: Sample) -> Task:
        self.root = self._tasks()
        self.root.append(task := {"data": {"image": named}})
        return Task(task, self)


class LabelStudioWriter(ToolWriter):
    tool = LabelStudio


read = partial(read_export, LabelStudio)
