"""Infer what a COCO file's annotations hold besides a box, and so what a new one must hold."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from labelmend.core.dataset import Finding
from labelmend.data.box_edits import Ring
from labelmend.data.formats.coco.reader import Record, id_of, is_crowd, rotation_of
from labelmend.data.formats.writer import NOT_A_PLAIN_BOX, RefusedError, require_plain_boxes

BOX_FIELDS = {"id", "image_id", "category_id", "bbox", "area", "iscrowd"}
SHAPE_FIELDS = {"segmentation", "keypoints", "num_keypoints"}
CVAT_ATTRIBUTES = {"occluded": False, "rotation": 0.0}
"""CVAT gives the other attributes their defaults when it imports a file."""
NO_DEFAULT = object()


class AnnotationSchema:
    """The fields that a file's annotations have, before any change.

    The `check_` methods raise RefusedError if a change would leave an incomplete annotation.
    """

    def __init__(self, annotations: list[Record], categories: list[Record]) -> None:
        names = {id_of(c, "id"): str(c.get("name")).strip() for c in categories}
        objects = [a for a in annotations if id_of(a, "category_id") in names and not is_crowd(a)]
        segmented = [annotation for annotation in objects if annotation.get("segmentation")]
        self.has_segmentation = any("segmentation" in annotation for annotation in annotations)
        self.boxes_as_polygons = bool(segmented) and all(map(outlines_its_box, segmented))
        """Converters often write each box's own rectangle as its segmentation."""
        self.keypoint_names = {names[id_of(c, "id")]: c.get("keypoints") or [] for c in categories}
        self.keypoint_values: dict[str, int] = {}
        """The length of each class's list of keypoint values."""
        self.plain, self.total = Counter[str](), Counter[str]()
        """For each class, the number of plain boxes and of all objects."""
        custom: dict[str, list[tuple[Any, str]]] = defaultdict(list)
        for annotation in objects:
            name = names[id_of(annotation, "category_id")]
            self.total[name] += 1
            self.plain[name] += self.is_plain(annotation)
            if isinstance(annotation.get("keypoints"), list):
                self.keypoint_values[name] = len(annotation["keypoints"])
            for field in annotation.keys() - BOX_FIELDS - SHAPE_FIELDS:
                custom[field].append((annotation[field], name))
        required = {
            field: pairs for field, pairs in sorted(custom.items()) if len(pairs) == len(objects)
        }
        self.name_fields = [
            field
            for field, pairs in required.items()
            if all(value == name for value, name in pairs)
        ]
        """The fields that repeat the name of the annotation's class."""
        self.defaults = {
            field: _default(field, [value for value, _ in pairs])
            for field, pairs in required.items()
            if field not in self.name_fields
        }
        """The other fields that every annotation has, each with its value for a new one."""

    def is_plain(self, annotation: Record) -> bool:
        """Return whether the annotation is an upright box and no more."""
        keypoints = annotation.get("keypoints")
        has_keypoints = any(keypoints) if isinstance(keypoints, list) else bool(keypoints)
        has_outline = bool(annotation.get("segmentation")) and not self.boxes_as_polygons
        return not (has_keypoints or has_outline or rotation_of(annotation))

    def check_move(self, annotation: Record) -> None:
        if not self.is_plain(annotation):
            raise RefusedError(NOT_A_PLAIN_BOX)

    def check_redraw(self, annotation: Record) -> None:
        if not self.is_plain(annotation | {"segmentation": []}):
            raise RefusedError("the polygon's object is rotated or has keypoints")

    def check_rename(self, given: str, proposed: str) -> None:
        if self._skeleton(given) != self._skeleton(proposed):
            raise RefusedError(f"{given} and {proposed} do not have the same keypoints")

    def check_add(self, name: str) -> None:
        if self.total[name]:
            require_plain_boxes(name, self.plain[name], self.total[name])
        else:
            require_plain_boxes(name, self.plain.total(), self.total.total())
        self.check_new_fields()

    def check_new_fields(self) -> None:
        for field, value in self.defaults.items():
            if value is NO_DEFAULT:
                raise RefusedError(f"a new box would lack {field}, which every annotation has")

    def new_fields(self, change: Finding) -> Record:
        """Return what a new annotation holds besides its ids, its class and its box."""
        fields: Record = {"iscrowd": 0} | self.defaults
        if "score" in fields:
            fields["score"] = round(change.certainty, 4)
        if self.has_segmentation:
            fields["segmentation"] = []
        name = change.proposed_label
        if name in self.keypoint_values or (self.keypoint_values and not self.total[name]):
            fields |= {"keypoints": [0] * self._skeleton(name)[1], "num_keypoints": 0}
        return fields

    def _skeleton(self, name: str) -> tuple[list[str], int]:
        """Return the names of a class's keypoints, and the length of their list of values."""
        names = self.keypoint_names.get(name, [])
        return names, self.keypoint_values.get(name, 3 * len(names))


def rectangle(bbox: list[float]) -> list[float]:
    """Return a box's four corners as a COCO polygon."""
    left, top, width, height = bbox
    right, bottom = round(left + width, 2), round(top + height, 2)
    return [left, top, right, top, right, bottom, left, bottom]


def polygon_fields(rings: list[Ring], width: int, height: int) -> Record:
    """Return the `segmentation` and the `area` of polygons in an image of this size."""
    polygons = [[(x * width, y * height) for x, y in ring] for ring in rings]
    doubled_areas = (  # the shoelace formula
        sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in pairwise([*polygon, polygon[0]]))
        for polygon in polygons
    )
    return {
        "segmentation": [[round(value, 2) for point in p for value in point] for p in polygons],
        "area": round(sum(map(abs, doubled_areas)) / 2, 2),
    }


def outlines_its_box(annotation: Record) -> bool:
    """Return whether the segmentation is only the rectangle of the annotation's box."""

    def corners(polygon: list[float]) -> list[complex]:
        return [complex(x, y) for x, y in zip(polygon[::2], polygon[1::2], strict=True)]

    try:
        [polygon] = annotation["segmentation"]
        drawn, expected = set(corners(polygon)), corners(rectangle(annotation["bbox"]))
    except ValueError, TypeError, KeyError:  # a run-length code, several parts, or a bad record
        return False
    return len(drawn) == 4 and all(any(abs(a - b) < 0.1 for b in drawn) for a in expected)


def _default(field: str, values: list[Any]) -> Any:
    """Return the value that says nothing about a new object, or NO_DEFAULT if there is none."""
    first = values[0]
    if field == "attributes" and isinstance(first, dict):
        return {name: value for name, value in CVAT_ATTRIBUTES.items() if name in first}
    if field in ("score", "bbox_mode"):
        return first
    if not field.lower().endswith("id") and all(value in (0, 1) for value in values):
        return type(first)(0)  # a flag, such as `ignore` or `occluded`
    for empty in (None, "", [], {}):  # type: ignore[var-annotated]
        if empty in values:
            return empty
    return NO_DEFAULT
