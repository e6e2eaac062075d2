"""Edit DOTA's text files line by line."""

from collections import Counter
from functools import cached_property

from labelmend.core.dataset import Finding, Sample, Xyxy
from labelmend.data.box_edits import added_box, deletes_box, moved_box
from labelmend.data.formats.dota.reader import read, read_file, split_row
from labelmend.data.formats.label_lines import join_lines, split_lines
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.rotation import rotated_corners
from labelmend.data.formats.writer import (
    NOT_A_PLAIN_BOX,
    RefusedError,
    Writer,
    changes_for_copy,
    position,
    require_plain_boxes,
)


class DotaWriter(Writer):
    """Renames and deletes any box, and adds or moves upright ones. Other lines stay as they are."""

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        for change in filter(added_box, changes):
            name = change.proposed_label
            upright, rotated = self._box_counts[name, True], self._box_counts[name, False]
            require_plain_boxes(name, upright, upright + rotated)
        if not sample.label_file:
            file = self.new_file_like(sample, self.neighbour(sample), ".txt")
            self.written[file] = _edited(b"", sample, changes)
            return file
        audited, files = self._labels.annotations[sample.image].boxes, {}
        for file in self._labels.label_files[sample.image]:
            boxes = read_file(self.source, file).boxes
            located = changes_for_copy(changes, audited, boxes)
            rotated_places = {box.where for box in boxes if not box.plain}
            if any(moved_box(change) and change.where in rotated_places for change in located):
                raise RefusedError(NOT_A_PLAIN_BOX)
            files[file] = _edited(self.source.read(file), sample, located)
        self.written |= files
        return sample.label_file

    @cached_property
    def _labels(self) -> Labels:
        return read(self.source, self.settings)

    @cached_property
    def _box_counts(self) -> Counter[tuple[str, bool]]:
        """The number of boxes by class, and by whether they are upright."""
        annotations = self._labels.annotations.values()
        return Counter((box.name, box.plain) for one in annotations for box in one.boxes)


def _edited(content: bytes, sample: Sample, changes: list[Finding]) -> bytes:
    lines, added = split_lines(content), []
    for change in changes:
        if xyxy := added_box(change):
            added.append(" ".join([*_corners(xyxy, sample), change.proposed_label, "0"]))
        elif deletes_box(change):
            lines[position(change) - 1] = ""
        elif change.given_xyxy:
            line = lines[position(change) - 1]
            corners, _, difficulty = split_row(line)
            if xyxy := moved_box(change):
                corners = _corners(xyxy, sample)
            row = " ".join([*corners, change.proposed_label, *difficulty])
            lines[position(change) - 1] = row + line[len(line.rstrip()) :]
    return join_lines(lines, added, content)


def _corners(xyxy: Xyxy, sample: Sample) -> list[str]:
    """Return an upright box's corners, clockwise from the top left."""
    return [f"{v:.1f}" for corner in rotated_corners(sample.in_pixels(xyxy), 0) for v in corner]
