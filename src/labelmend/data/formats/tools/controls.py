"""Infer from an export's shapes which control or job offers each class.

An export does not include its project's configuration, yet the tool rejects a shape under the
wrong control.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from labelmend.data.formats.tools.base import Control, Document
from labelmend.data.formats.tools.objects import ShapeRecord
from labelmend.data.formats.writer import RefusedError, require_plain_boxes


@dataclass
class _Usage:
    """How the objects of one class are drawn."""

    controls: Counter[Control] = field(default_factory=Counter)
    plain_controls: Counter[Control] = field(default_factory=Counter)
    attributes: set[str] = field(default_factory=set)
    outlines: dict[Control, list[ShapeRecord]] = field(default_factory=dict)
    """The polygons and masks that are objects by themselves, with no box or keypoints."""


class Controls:
    """How each class is drawn, in each file and in the whole dataset.

    The methods that return a control raise RefusedError if there is no suitable one.
    """

    def __init__(self) -> None:
        self._in_file: dict[str, dict[str, _Usage]] = defaultdict(lambda: defaultdict(_Usage))
        self._overall: dict[str, _Usage] = defaultdict(_Usage)

    def count(self, document: Document, record: ShapeRecord) -> None:
        """Take note of one shape in a file."""
        name = record.shape.name
        for usage in (self._in_file[document.file][name], self._overall[name]):
            usage.controls[record.control] += 1
            usage.attributes |= record.attributes
            if record.plain:
                usage.plain_controls[record.control] += 1
            if record.outline_type and all(
                o and o.kind == record.shape.kind for o in record.linked
            ):
                usage.outlines.setdefault(record.control, []).append(record)

    def for_new_box(self, document: Document, name: str) -> Control:
        """Return the control under which a new box of the class belongs."""
        usage = self._usage(document, name)
        require_plain_boxes(name, usage.plain_controls.total(), usage.controls.total())
        candidates = [control for control, _ in usage.plain_controls.most_common()]
        return self._first_usable(document, name, candidates)

    def for_new_outline(self, document: Document, name: str) -> ShapeRecord:
        """Return a shape whose control and type a new outline of the class is to have."""
        usage = self._usage(document, name)
        if 2 * sum(map(len, usage.outlines.values())) < usage.controls.total():
            raise RefusedError(f"most {name} labels are not just a polygon or a mask")
        candidates = sorted(usage.outlines, key=lambda control: -len(usage.outlines[control]))
        return usage.outlines[self._first_usable(document, name, candidates)][0]

    def for_renamed(self, document: Document, record: ShapeRecord, name: str) -> Control:
        """Return the control under which a shape belongs once it has another class."""
        usage = self._usage(document, name)
        if any(other and other.name == record.shape.name for other in record.linked):
            raise RefusedError("the object has other shapes, which would keep their class")
        if unknown := sorted(record.attributes - usage.attributes):
            raise RefusedError(f"the shape has {unknown[0]}, which no {name} label has")
        if record.control in usage.controls:
            return record.control
        alike = [c for c, _ in usage.controls.most_common() if c.tool == record.control.tool]
        return self._first_usable(document, name, alike)

    def _usage(self, document: Document, name: str) -> _Usage:
        in_file = None if document.per_image else self._in_file[document.file].get(name)
        return in_file or self._overall[name]

    def _first_usable(self, document: Document, name: str, candidates: list[Control]) -> Control:
        """Return the first control that the file uses. Other files may be of other projects."""
        used = {c.name for usage in self._in_file[document.file].values() for c in usage.controls}
        for control in candidates:
            if document.per_image or not used or control.name in used:
                return control
        raise RefusedError(f"no control or job in {document.file} draws {name} with such a shape")
