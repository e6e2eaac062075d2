"""Infer what a COCO file's annotations hold besides a box, and so what a new one must hold."""

from collections import Counter, defaultdict
from typing import Any

from labelmend.core.dataset import Finding
from labelmend.data.formats.coco.reader import Record, id_of, is_crowd, rotation_of, single_objects
from labelmend.data.formats.coco.segmentation import only_repeats_boxes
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
        objects = single_objects([a for a in annotations if id_of(a, "category_id") in names])
        self.only_crowds = any(map(is_crowd, objects))
        """Whether all objects are marked as crowds. A new one is too, so that they stay objects."""
        segmented = [annotation for annotation in objects if annotation.get("segmentation")]
        self.has_segmentation = any("segmentation" in annotation for annotation in annotations)
        self.boxes_as_polygons = only_repeats_boxes(objects)
        self.keypoint_names = {names[id_of(c, "id")]: c.get("keypoints") or [] for c in categories}
        self.keypoint_values: dict[str, int] = {}
        """The length of each class's list of keypoint values."""
        self.plain, self.total = Counter[str](), Counter[str]()
        """For each class, the number of plain boxes and of all objects."""
        self.posed = Counter[str]()
        """For each class, the number of objects that are rotated or have keypoints."""
        codes = [one["segmentation"] for one in segmented if isinstance(one["segmentation"], dict)]
        self.run_length_example = codes[0] if 2 * len(codes) > len(segmented) else None
        """A segmentation that new ones follow, if most are run-length codes and not polygons."""
        custom: dict[str, list[tuple[Any, str]]] = defaultdict(list)
        for annotation in objects:
            name = names[id_of(annotation, "category_id")]
            self.total[name] += 1
            self.plain[name] += self.is_plain(annotation)
            self.posed[name] += not self.is_plain(annotation | {"segmentation": []})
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
        self._check_new_fields()

    def check_add_outlined(self, name: str) -> None:
        require_plain_boxes(name, self.total[name] - self.posed[name], self.total[name])
        self._check_new_fields()

    def _check_new_fields(self) -> None:
        for field, value in self.defaults.items():
            if value is NO_DEFAULT:
                raise RefusedError(f"a new box would lack {field}, which every annotation has")

    def new_fields(self, change: Finding) -> Record:
        """Return what a new annotation holds besides its ids, its class and its box."""
        fields: Record = {"iscrowd": int(self.only_crowds)} | self.defaults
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


def _default(field: str, values: list[Any]) -> Any:
    """Return the value that says nothing about a new object, or NO_DEFAULT if there is none."""
    first = values[0]
    if field == "attributes" and isinstance(first, dict):
        return {name: value for name, value in CVAT_ATTRIBUTES.items() if name in first}
    if field in ("score", "bbox_mode", "color"):
        return first
    if not field.lower().endswith("id") and all(value in (0, 1) for value in values):
        return type(first)(0)  # a flag, such as `ignore` or `occluded`
    for empty in (None, "", [], {}):  # type: ignore[var-annotated]
        if empty in values:
            return empty
    return NO_DEFAULT
