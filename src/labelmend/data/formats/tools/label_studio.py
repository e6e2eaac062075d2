"""Read and edit Label Studio's JSON export, whose coordinates are percentages."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from labelmend.core.dataset import Ring, Sample, Xyxy
from labelmend.core.polygons import joined
from labelmend.data.formats.labels import Shape
from labelmend.data.formats.parsing import MalformedError, declared_size, number
from labelmend.data.formats.rotation import ellipse, rotated_corners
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
from labelmend.data.formats.tools.rle import from_brush_code
from labelmend.data.formats.tools.writer import ToolWriter
from labelmend.data.images import EXTENSIONS

UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")
POLYGONS, POLYGON_CONTROL = "polygonlabels", "outline"
GEOMETRY_KEYS = {"x", "points", "rle", "vertices"}
LINK_KEYS = ("id", "parentID", "from_id", "to_id")
DRAWING_TOOLS = ("rectangle", "polygon", "ellipse", "brush", "keypoint")
"""A project may draw with one of these controls, and name the region with a `labels` control."""
CHOICES = ("choices", "taxonomy")
ANSWERS = (*CHOICES, "textarea", "number", "rating", "datetime", "pairwise", "ranker")
"""The results that answer a question about the image or a region, and mark no place."""
CLASS_QUESTION = re.compile(r"label|class|categor|kind|type", re.IGNORECASE)
TAXONOMY_STEP = " / "


@dataclass
class Task(Entry):
    """One task. Its nodes are the results of one annotation."""

    task: Record
    document: LabelStudio
    in_pixels = False
    brushes_are_objects = False

    def image_key(self) -> str | None:
        """Return the key in `data` that holds the image's address."""
        texts = {key: value for key, value in self.task["data"].items() if isinstance(value, str)}
        if "image" in texts:
            return "image"
        return next((k for k, text in texts.items() if suffix(path_of(text)) in EXTENSIONS), None)

    def names(self) -> list[str]:
        key = self.image_key()
        paths = [path_of(self.task["data"][key]) if key else "", self.task.get("file_upload")]
        names = [path for path in paths if path] or [f"task {self.task.get('id')}"]
        return names + [UPLOAD_PREFIX.sub("", name) for name in names]

    def annotations(self) -> list[Record]:
        """Return the annotations with the ground truth, or else the latest, at the end."""
        stated = self.task.get("annotations") or self.task.get("completions")  # before version 1
        kept = [a for a in stated or [] if not a.get("was_cancelled")]
        return sorted(kept, key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or ""))

    def annotator(self) -> str:
        """Return the user's id, or the e-mail address where the export has the whole user."""
        user = self.annotations()[-1].get("completed_by")
        if isinstance(user, dict):
            user = user.get("email") or user.get("id")
        return "" if user is None else str(user)

    def ensure_annotation(self) -> None:
        if not self.labelled():
            annotation = {"result": [], "was_cancelled": False}
            self.task["annotations"] = [*(self.task.get("annotations") or []), annotation]

    def nodes(self) -> list[Record]:
        nodes: list[Record] = self.annotations()[-1]["result"]
        if not isinstance(nodes, list):
            raise MalformedError("the annotation's result is not a list")
        return nodes

    def size(self) -> tuple[float, float] | None:
        sizes = (
            declared_size(n.get("original_width"), n.get("original_height")) for n in self.nodes()
        )
        return next(filter(None, sizes), None)

    def parse(self, node: Record) -> Shape | None:
        if not node["type"].endswith("labels") and not self._names_its_region(node):
            return None
        value = node["value"]
        name = next(iter(value[node["type"]]), "")
        if "points" in value:
            return Shape("polygon", name, points_of(value["points"], 100))
        if "rle" in value:
            return _brush(name, node)
        if not value.keys() & {"x", "y"}:
            raise MalformedError(f"results of the type {node['type']} are not understood")
        if not value.keys() & {"height", "radiusX"}:
            return Shape("points", name, points_of([(value["x"], value["y"])], 100))
        return _box_or_ellipse(name, node)

    def _names_its_region(self, node: Record) -> bool:
        """Return whether a result that is no label is the choice that gives a region its class.

        Raises:
            MalformedError: It is a region that nothing names, or of a type that is unknown.
        """
        kind = node["type"]
        if kind == "relation" or (kind in ANSWERS and not self.is_shape(node)):
            return False
        parts = self.parts(node, self.nodes())
        if any(part["type"].endswith("labels") for part in parts):
            return False
        if choices := [part for part in parts if part["type"] == "choices" and self.is_shape(part)]:
            return node is min(choices, key=_likeness_to_a_class)
        if kind in DRAWING_TOOLS:
            raise MalformedError("the region has no label")
        if kind not in ANSWERS:
            raise MalformedError(f"results of the type {kind} are not understood")
        return False

    def is_shape(self, node: Record) -> bool:
        return bool(GEOMETRY_KEYS.intersection(node.get("value") or ()))

    def links(self, node: Record) -> list[Hashable]:
        return [str(node[key]) for key in LINK_KEYS if node.get(key) is not None]

    def parts(self, node: Record, related: list[Record]) -> list[Record]:
        """Return the results that share the node's id: a region's shape, label and attributes."""
        others = (n for n in related if n is not node and node.get("id") is not None)
        return [node, *(other for other in others if other.get("id") == node["id"])]

    def attributes(self, parts: list[Record]) -> set[str]:
        return {str(p.get("from_name")) for p in parts[1:] if p["type"] not in DRAWING_TOOLS}

    def control(self, node: Record, parts: list[Record]) -> Control:
        """Return the control. Its tool is the result's type, image, and any drawing control."""
        drawing = [str(part.get("from_name")) for part in parts if part["type"] in DRAWING_TOOLS]
        return Control(
            str(node.get("from_name")), (node["type"], str(node.get("to_name")), *drawing)
        )

    def _choices(self) -> list[Record]:
        """Return the choices for the whole image. Those for a region also hold its geometry."""
        return [n for n in self.nodes() if n.get("type") in CHOICES and len(n["value"]) == 1]

    def cells(self) -> dict[str, list[str]]:
        return {
            str(node["from_name"]): [
                TAXONOMY_STEP.join(choice) if isinstance(choice, list) else str(choice)
                for choice in node["value"][node["type"]]
            ]
            for node in self._choices()
        }

    def add(self, name: str, sample: Sample, kind: str = "rectanglelabels") -> Record:
        node: Record = {"type": kind, **self.document.control(kind), "value": {kind: [name]}}
        self.nodes().append(node)
        return node

    def add_polygons(self, name: str, rings: list[Ring], sample: Sample) -> None:
        """Add a region for each polygon of an object, to an export that labelmend makes itself."""
        for ring in rings:
            node = self.add(name, sample, POLYGONS)
            node["from_name"] = POLYGON_CONTROL
            self.draw(node, [ring], sample)

    def outline_type(self, node: Record) -> str:
        return "polygon" if "points" in node["value"] else ""

    def draw(self, node: Record, rings: list[Ring], sample: Sample) -> None:
        for part in self.parts(node, self.nodes()):
            part["value"] |= {"points": (100 * joined(rings)).round(4).tolist(), "closed": True}
            part |= {"original_width": sample.width, "original_height": sample.height}

    def add_outline(self, name: str, sample: Sample, control: Control, outline_type: str) -> Record:
        return self._add_region(name, control, outline_type)

    def add_box(self, name: str, sample: Sample, control: Control) -> Record:
        return self._add_region(name, control, "rectangle")

    def _add_region(self, name: str, control: Control, drawing_tool: str) -> Record:
        kind, to_name, *drawing_controls = control.tool
        region = unused_id("labelmend", (node.get("id") for node in self.nodes()))
        common = {"id": region, "to_name": to_name, "image_rotation": 0}
        for from_name in drawing_controls:
            self.nodes().append(
                common | {"type": drawing_tool, "from_name": from_name, "value": {}}
            )
        node = common | {"type": kind, "from_name": control.name, "value": {kind: [name]}}
        self.nodes().append(node)
        return node

    def rename(self, node: Record, name: str, control: Control) -> None:
        _, *others = node["value"][node["type"]]
        node["value"][node["type"]] = list(dict.fromkeys([name, *others]))
        node["from_name"] = control.name

    def move(self, node: Record, xyxy: Xyxy, sample: Sample) -> None:
        x1, y1, x2, y2 = (100 * edge for edge in xyxy)
        for part in self.parts(node, self.nodes()):
            part["value"] |= {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
            part |= {"original_width": sample.width, "original_height": sample.height}

    def delete(self, node: Record) -> None:
        for part in self.parts(node, self.nodes()):
            remove(self.nodes(), part)

    def set_cell(self, column: str, names: list[str]) -> None:
        node = next((node for node in self._choices() if node["from_name"] == column), None)
        if not node:
            kind = "taxonomy" if column in self.document.taxonomies else "choices"
            node = {"type": kind, **self.document.control(kind), "from_name": column}
            self.nodes().append(node)
        paths = [name.split(TAXONOMY_STEP) for name in names]
        node["value"] = {node["type"]: paths if node["type"] == "taxonomy" else names}


def _likeness_to_a_class(choices: Record) -> tuple[bool, str]:
    """Order a region's choices so that its class comes before attributes such as `occluded`."""
    question = str(choices.get("from_name"))
    return not CLASS_QUESTION.search(question), question


def _brush(name: str, node: Record) -> Shape:
    """Return a brush, cropped to its painted pixels to save memory."""
    width, height = node["original_width"], node["original_height"]
    painted = from_brush_code(node["value"]["rle"], width, height)
    (top, bottom), (left, right) = (_extent(painted.any(axis)) for axis in (1, 0))
    corners = [(left / width, top / height), (right / width, bottom / height)]
    return Shape("brush", name, corners, painted=painted[top:bottom, left:right].copy())


def _extent(painted: ArrayLike) -> tuple[int, int]:
    places = np.flatnonzero(painted)
    return (int(places[0]), int(places[-1]) + 1) if places.size else (0, 1)


def _box_or_ellipse(name: str, node: Record) -> Shape:
    value = node["value"]
    is_ellipse, degrees = "radiusX" in value, number(value.get("rotation", 0))
    size = (value["radiusX"], value["radiusY"]) if is_ellipse else (value["width"], value["height"])
    (x, y), (width, height) = points_of([(value["x"], value["y"]), size], 100)
    # The rotation is about (x, y) and in pixels, so both axes need the same unit meanwhile.
    aspect = 1.0
    if degrees:
        aspect = max(1, number(node["original_width"])) / max(1, number(node["original_height"]))
    x, width = x * aspect, width * aspect
    if is_ellipse:
        outline = ellipse(x, y, width, height, degrees)
    else:
        outline = rotated_corners((x, y, x + width, y + height), degrees, about=(x, y))
    points = [(point_x / aspect, point_y) for point_x, point_y in outline]
    return Shape("polygon" if is_ellipse else "box", name, points, not (is_ellipse or degrees))


class LabelStudio(Document):
    markers = (b'"from_name"', b'"was_cancelled"', b'"annotation_id"', b'"total_annotations"')

    def entries(self) -> list[Entry]:
        if any("annotation_id" in task and "data" not in task for task in self.records()):
            raise MalformedError("JSON-MIN is unsupported; export it from Label Studio as JSON")
        return [Task(task, self) for task in self._tasks()]

    def _tasks(self) -> list[Record]:
        """Return the tasks. A target storage holds annotations instead, each with its task."""
        tasks = []
        for record in self.records():
            if "data" in record:
                tasks.append(record)
            elif "result" in record and "task" in record and not record.get("was_cancelled"):
                if not isinstance(record["task"], dict):
                    raise MalformedError("its annotations name no image; export the tasks as JSON")
                tasks.append(record["task"] | {"annotations": [record]})
        return tasks

    def _results(self) -> Iterator[Record]:
        for task in self._tasks():
            for annotation in task.get("annotations") or []:
                yield from (n for n in annotation.get("result") or [] if isinstance(n, dict))

    @cached_property
    def taxonomies(self) -> set[str]:
        """The names of the controls whose choices are paths in a tree."""
        return {str(n.get("from_name")) for n in self._results() if n.get("type") == "taxonomy"}

    def control(self, kind: str) -> Record:
        """Return the names in the project's labelling config, from a result of this type."""
        for node in self._results():
            if node.get("type") == kind:
                return {key: node.get(key) for key in ("from_name", "to_name")}
        return {"from_name": "label", "to_name": "image"}

    def append(self, named: str, sample: Sample) -> Task:
        """Add a task for the image at an address."""
        self.insert(entry := Task({"data": {"image": named}}, self))
        return entry

    def entry_like(self, like: Task, path: str, sample: Sample) -> Task:
        """Copy the keys of `data` with blank values. A task that lacks one cannot be imported."""
        key, example = like.image_key() or "image", like.task["data"]
        data = {name: "" if isinstance(value, str) else None for name, value in example.items()}
        data[key] = sibling_address(example.get(key, ""), path)
        return Task({"data": data}, self)

    def insert(self, entry: Task) -> None:
        self.add_record(entry.task)


class LabelStudioWriter(ToolWriter):
    tool = LabelStudio


read = partial(read_export, LabelStudio)
