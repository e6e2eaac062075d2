"""Edit YOLO label files line by line."""

import codecs
import posixpath
from functools import cached_property
from pathlib import PurePosixPath

from labelmend.core.dataset import Finding, Sample, Xyxy
from labelmend.data.formats.writer import NOT_A_PLAIN_BOX, RefusedError, Writer, position
from labelmend.data.formats.yolo.config import Config, config_for, read_configs
from labelmend.data.formats.yolo.reader import label_paths
from labelmend.data.formats.yolo.relocation import relocated_files

SAMPLED_FILES = 50


class YoloWriter(Writer):
    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        file = sample.label_file or self._file_for(sample)
        content = self.source.read(file) if sample.label_file else b""
        lines = content.decode("utf-8-sig").splitlines(keepends=True)
        end = "\r\n" if b"\r\n" in content else "\n"
        added = []
        for change in changes:
            if change.given_xyxy:
                lines[position(change) - 1] = self._altered(
                    lines[position(change) - 1], change, file
                )
            elif change.proposed_xyxy:
                if any(map(self._outlined, lines)) or self._all_outlined:
                    raise RefusedError("a plain box would not load among polygons or keypoints")
                confidence = [f"{change.certainty:.4f}"] * (self._plain_length - 5)
                cells = [self._index(change, file), *row_of(change.proposed_xyxy), *confidence]
                added.append(" ".join(cells) + end)
        text = "".join(lines)
        if added and text and text[-1] not in "\r\n":
            text += end
        mark = codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8)
        self.written[file] = mark + (text + "".join(added)).encode()
        return file

    def files(self) -> dict[str, bytes]:
        return self.written | relocated_files(self.source, self.dataset)

    def _altered(self, line: str, change: Finding, file: str) -> str:
        if not change.proposed_xyxy:
            return ""
        cells = line.split()
        cells[0] = self._index(change, file)
        if change.proposed_xyxy != change.given_xyxy:
            if self._outlined(line):
                raise RefusedError(NOT_A_PLAIN_BOX)
            cells[1:5] = row_of(change.proposed_xyxy)
        return " ".join(cells) + line[len(line.rstrip()) :]

    def _index(self, change: Finding, file: str) -> str:
        names = config_for(file, self._configs).names
        found = [str(index) for index, name in names if name == change.proposed_label]
        if not (found or (not names and change.proposed_label.isdecimal())):
            raise RefusedError("the class names that hold for this label file lack the class")
        return next(iter(found), change.proposed_label)

    def _file_for(self, sample: Sample) -> str:
        near = self.neighbour(sample)
        own, images, labels = map(posixpath.dirname, (sample.image, near.image, near.label_file))
        if own != images:
            labels = own if labels == images else posixpath.dirname(label_paths(sample.image)[0])
        return self.new_file(sample, labels, ".txt")

    def _outlined(self, line: str) -> bool:
        return len(line.split()) > self._plain_length

    @property
    def _plain_length(self) -> int:
        return 6 if self.settings.extra_columns == "confidence" else 5

    @cached_property
    def _configs(self) -> dict[PurePosixPath, Config]:
        return read_configs(self.source)

    @cached_property
    def _all_outlined(self) -> bool:
        files = [sample.label_file for sample in self.dataset.samples if sample.taught]
        some = files[:: 1 + len(files) // SAMPLED_FILES]
        return all(any(map(self._outlined, self.source.text(f).splitlines())) for f in some)


def row_of(xyxy: Xyxy) -> list[str]:
    x1, y1, x2, y2 = xyxy
    return [f"{value:.6f}" for value in ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)]
