"""Edit YOLO label files line by line."""

import posixpath
from functools import cached_property
from pathlib import PurePosixPath

from labelmend.core.dataset import Finding, Sample, Xyxy
from labelmend.core.polygons import joined
from labelmend.data.box_edits import outline_of
from labelmend.data.formats.label_lines import join_lines, split_lines
from labelmend.data.formats.writer import NOT_A_PLAIN_BOX, RefusedError, Writer, position
from labelmend.data.formats.yolo.config import Config, config_for, read_configs
from labelmend.data.formats.yolo.reader import SAMPLED_FILES, has_track_ids, label_paths


class YoloWriter(Writer):
    """Keeps each file's other rows, its line ends and its byte order mark."""

    writes_outlines = True

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        file = sample.label_file or self._new_label_file(sample)
        content = self.source.read(file) if sample.label_file else b""
        lines, added = split_lines(content), []
        for change in changes:
            if change.given_xyxy:
                row = position(change) - 1
                lines[row] = self._edit_line(lines[row], change, file)
            elif change.proposed_xyxy:
                shape = _polygon_cells(change)
                if self._has_track_ids:
                    raise RefusedError("a new box would lack the track id that the others have")
                if not shape and (any(map(self._is_outlined, lines)) or self._mostly_outlined):
                    raise RefusedError("a plain box would not load among polygons or keypoints")
                rows = [line for line in lines if line.strip()]
                if shape and rows and not any(map(self._is_outlined, rows)):
                    raise RefusedError("the file's plain boxes would not load beside a polygon")
                cells = [
                    self._class_index(change, file),
                    *(shape or xywh_cells(change.proposed_xyxy)),
                ]
                if self.settings.extra_columns == "confidence":
                    cells.append(f"{change.certainty:.4f}")
                added.append(" ".join(cells))
        self.written[file] = join_lines(lines, added, content)
        return file

    def _edit_line(self, line: str, change: Finding, file: str) -> str:
        """Return a row after its change, or "" if the change deletes it."""
        if not change.proposed_xyxy:
            return ""
        cells = line.split()
        cells[0] = self._class_index(change, file)
        if polygon := _polygon_cells(change):
            if self._has_track_ids or self._has_keypoints(file):
                raise RefusedError("a polygon would replace the row's track id or its keypoints")
            cells[1 : -1 if self.settings.extra_columns == "confidence" else None] = polygon
        elif change.proposed_xyxy != change.given_xyxy:
            if self._is_outlined(line):
                raise RefusedError(NOT_A_PLAIN_BOX)
            cells[1:5] = xywh_cells(change.proposed_xyxy)
        return " ".join(cells) + line[len(line.rstrip()) :]

    def _class_index(self, change: Finding, file: str) -> str:
        names = config_for(file, self._configs).names
        if not names and change.proposed_label.isdecimal():
            return change.proposed_label
        for index, name in names:
            if name == change.proposed_label:
                return str(index)
        raise RefusedError("the class names that hold for this label file lack the class")

    def _new_label_file(self, sample: Sample) -> str:
        """Return a path for an unlabelled image's labels, in the layout of its neighbour's."""
        neighbour = self.neighbour(sample)
        image_folder = posixpath.dirname(neighbour.image)
        label_folder = posixpath.dirname(neighbour.label_file)
        if image_folder in (posixpath.dirname(sample.image), label_folder):
            return self.new_file_like(sample, neighbour, ".txt")
        return self.new_file(sample, posixpath.dirname(label_paths(sample.image)[0]), ".txt")

    def _is_outlined(self, line: str) -> bool:
        """Return whether a row holds a polygon or keypoints."""
        longest_box = 6 if self.settings.extra_columns == "confidence" else 5
        return len(line.split()) > (7 if self._has_track_ids else longest_box)

    def _has_keypoints(self, file: str) -> bool:
        extra = self.settings.extra_columns
        return extra == "keypoints" or (
            extra == "auto" and config_for(file, self._configs).keypoints
        )

    @cached_property
    def _has_track_ids(self) -> bool:
        files = [sample.label_file for sample in self.dataset.samples if sample.label_file]
        has_keypoints = any(config.keypoints for config in self._configs.values())
        is_open = self.settings.extra_columns == "auto" and not has_keypoints
        return is_open and has_track_ids(self.source, files)

    @cached_property
    def _configs(self) -> dict[PurePosixPath, Config]:
        return read_configs(self.source)

    @cached_property
    def _mostly_outlined(self) -> bool:
        files = [sample.label_file for sample in self.dataset.samples if sample.class_ids]
        sampled = files[:: 1 + len(files) // SAMPLED_FILES]
        texts = map(self.source.text, sampled)
        outlined = sum(any(map(self._is_outlined, text.splitlines())) for text in texts)
        return 2 * outlined > len(sampled)


def _polygon_cells(change: Finding) -> list[str]:
    """Return the corners of the change's outline as one polygon, or no cells if it has none."""
    rings = outline_of(change)
    return [f"{value:.6f}" for value in joined(rings).clip(0, 1).ravel()] if rings else []


def xywh_cells(xyxy: Xyxy) -> list[str]:
    """Return a box as YOLO writes it: the centre's x and y, the width and the height."""
    x1, y1, x2, y2 = xyxy
    return [f"{value:.6f}" for value in ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)]
