"""The table of label formats. A new format needs a row here and nothing else outside its folder.

Readers and writers are imported on first use, so that the command line can list the formats
without loading numpy or Pillow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from labelmend.core.errors import InputError

if TYPE_CHECKING:
    from labelmend.core.dataset import TaskKind
    from labelmend.core.settings import Settings
    from labelmend.data.formats.labels import Labels
    from labelmend.data.formats.source import Source
    from labelmend.data.formats.writer import Writer


@dataclass(frozen=True)
class Format:
    """A way to store labels. Code is named as `module:attribute`, within this package."""

    name: str
    """The value of `--format`."""
    precedence: int
    """Lower numbers are tried first. Formats with the same number are tried together."""
    reader: str
    """A function that takes a Source and the Settings, and returns Labels."""
    writers: Mapping[TaskKind, str]
    """A subclass of Writer for each task whose labels the format can hold."""

    @property
    def tasks(self) -> tuple[TaskKind, ...]:
        return tuple(self.writers)

    def read(self, source: Source, settings: Settings) -> Labels:
        """Return the labels that the source has in this format, which may be none."""
        labels: Labels = resolve_name(f"{__package__}.{self.reader}")(source, settings)
        if len(self.tasks) == 1:
            labels.task = self.tasks[0]
        return labels

    def writer(self, task: TaskKind) -> type[Writer]:
        """Return the class that writes this format's labels of a task."""
        writer: type[Writer] = resolve_name(f"{__package__}.{self.writers[task]}")
        return writer


def _tool(name: str, module: str, writer: str) -> Format:
    """Describe a labelling tool's export. Its masks are written as files beside it."""
    in_place = f"tools.{module}:{writer}"
    return Format(
        name,
        2,
        f"tools.{module}:read",
        {"boxes": in_place, "classes": in_place, "masks": "masks.writer:MaskWriter"},
    )


TABLE_WRITERS: Mapping[TaskKind, str] = {
    "classes": "table.writer:TableWriter",
    "boxes": "table.box_writer:BoxTableWriter",
}
# Boxes often come with a table of other facts, and any images may lie in folders. So tables and
# class folders are tried late.
FORMATS = {
    format.name: format
    for format in (
        Format("yolo", 1, "yolo.reader:read", {"boxes": "yolo.writer:YoloWriter"}),
        Format("coco", 1, "coco.reader:read", {"boxes": "coco.writer:CocoWriter"}),
        Format("voc", 1, "voc.reader:read", {"boxes": "voc.writer:VocWriter"}),
        Format("dota", 1, "dota.reader:read", {"boxes": "dota.writer:DotaWriter"}),
        Format("csv", 3, "table.reader:read", TABLE_WRITERS),
        Format("jsonl", 3, "table.reader:read_json_lines", TABLE_WRITERS),
        Format("folders", 5, "folders.reader:read", {"classes": "folders.writer:FolderWriter"}),
        Format("masks", 4, "masks.reader:read", {"masks": "masks.writer:MaskWriter"}),
        _tool("cvat", "cvat", "CvatWriter"),
        _tool("label-studio", "label_studio", "LabelStudioWriter"),
        _tool("labelme", "labelme", "LabelMeWriter"),
        _tool("kili", "kili", "KiliWriter"),
    )
}
NO_FORMAT = "none"
"""The format of images that have no labels yet."""
FORMAT_CHOICES = ("auto", *FORMATS, NO_FORMAT)
"""The values that `--format` takes."""


def formats_for(format: str, task: str) -> list[Format]:
    """Return the formats that a pair of `--format` and `--task` allows, and so check the pair.

    Args:
        format: A format's name, or "auto" for any.
        task: A task's name, or "auto" for any.

    Returns:
        The formats in the order in which they are tried. Only `NO_FORMAT` allows none.

    Raises:
        InputError: The format is unknown, or cannot hold the labels of that task.

    Example:
        >>> [format.name for format in formats_for("coco", "auto")]
        ['coco']
    """
    if format not in FORMAT_CHOICES:
        raise InputError(f"--format {format} is unknown; choose from {', '.join(FORMAT_CHOICES)}")
    allowed = [
        candidate
        for candidate in FORMATS.values()
        if format in ("auto", candidate.name) and task in ("auto", *candidate.tasks)
    ]
    if not allowed and format != NO_FORMAT:
        raise InputError(f"--format {format} holds no {task}")
    return sorted(allowed, key=lambda candidate: candidate.precedence)
