"""Read the shapes behind a dataset's boxes, such as polygons. An audit needs only the boxes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, batched, pairwise
from pathlib import PurePosixPath

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.settings import Settings
from labelmend.data.box_edits import Ring
from labelmend.data.formats.coco.records import outlines_its_box
from labelmend.data.formats.labels import Labels, Shape
from labelmend.data.formats.parsing import parse_json
from labelmend.data.formats.registry import FORMATS
from labelmend.data.formats.source import Source
from labelmend.data.formats.tools.base import STRUCTURE_ERRORS, Entry, Record
from labelmend.data.formats.tools.reader import entries, read_shapes
from labelmend.data.formats.tools.writer import ToolWriter
from labelmend.data.formats.writer import position_in
from labelmend.data.formats.yolo.config import Config, config_for, read_configs

COCO_SHAPE_FIELDS = ("segmentation", "area", "keypoints", "num_keypoints", "attributes")


@dataclass(frozen=True)
class Outline:
    """What a label holds besides its upright box."""

    rings: list[Ring] = field(default_factory=list)
    """Its polygons, in fractions of the image. An object that is partly hidden has several."""
    coco_fields: Record = field(default_factory=dict)
    """Its shape as a COCO file states it, which includes run-length masks and keypoints."""


def rings_of(shape: Shape, sample: Sample, in_pixels: bool) -> list[Ring]:
    """Return the polygons of a tool's shape. An upright box and a brush have none."""
    if shape.kind not in ("polygon", "box") or shape.plain:
        return []
    width, height = (sample.width, sample.height) if in_pixels else (1, 1)
    points = [(x / width, y / height) for x, y in shape.points]
    ends = accumulate(shape.rings or [len(points)], initial=0)
    return [points[first:last] for first, last in pairwise(ends) if last - first > 2]


class Outlines:
    """The outlines of a dataset's boxes. A label file is read when it is first needed."""

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        self.source, self.dataset, self.settings = source, dataset, settings
        self._annotations: dict[str, list[Record]] = {}

    def of(self, sample: Sample) -> dict[str, Outline]:
        """Return the outlines of an image's labels, by the `where` of their boxes."""
        if not sample.boxes:
            return {}
        read = {"coco": self._from_coco, "yolo": self._from_yolo}.get(self.dataset.format)
        return dict((read or self._from_tool)(sample))

    def _from_coco(self, sample: Sample) -> Iterator[tuple[str, Outline]]:
        file = sample.label_file
        if file not in self._annotations:
            self._annotations[file] = parse_json(self.source.read(file))["annotations"]
        for box in sample.boxes:
            record, rings = self._annotations[file][position_in(box.where)], []
            if isinstance(record.get("segmentation"), list) and not outlines_its_box(record):
                with suppress(*STRUCTURE_ERRORS):
                    rings = [
                        [
                            (x / sample.width, y / sample.height)
                            for x, y in batched(ring, 2, strict=True)
                        ]
                        for ring in record["segmentation"]
                        if len(ring) >= 6
                    ]
            fields = {name: record[name] for name in COCO_SHAPE_FIELDS if record.get(name)}
            yield box.where, Outline(rings, fields if fields.keys() - {"area"} else {})

    def _from_yolo(self, sample: Sample) -> Iterator[tuple[str, Outline]]:
        extra = self.settings.extra_columns
        has_keypoints = config_for(sample.label_file, self._configs).keypoints
        if extra == "keypoints" or (has_keypoints and extra == "auto"):
            return
        lines = self.source.text(sample.label_file).splitlines()
        for box in sample.boxes:
            values = [float(cell) for cell in lines[position_in(box.where) - 1].split()[1:]]
            if len(values) >= 6:  # a confidence at the end has no partner, and is left out
                yield box.where, Outline([list(zip(values[::2], values[1::2], strict=False))])

    def _from_tool(self, sample: Sample) -> Iterator[tuple[str, Outline]]:
        if entry := self._entries.get((sample.image, sample.label_file)):
            for shape in read_shapes(entry)[0]:
                yield shape.where, Outline(rings_of(shape, sample, entry.in_pixels))

    @cached_property
    def _configs(self) -> dict[PurePosixPath, Config]:
        return read_configs(self.source)

    @cached_property
    def _entries(self) -> dict[tuple[str, str], Entry]:
        writer = FORMATS[self.dataset.format].writer("boxes")
        if not issubclass(writer, ToolWriter):
            return {}
        listed = reversed(list(entries(writer.tool, self.source, Labels())))
        return {(image, file.file): entry for image, file, entry in listed if entry.labelled()}
