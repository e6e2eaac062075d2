"""Write the first labels of a folder of images, which has no format of its own yet."""

import posixpath
from collections import Counter
from functools import cached_property

from labelmend.core.csv_cells import path_cell, text_cell, to_csv
from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import RefusedError, Writer
from labelmend.data.formats.yolo.config import class_list
from labelmend.data.formats.yolo.reader import label_paths
from labelmend.data.formats.yolo.writer import xywh_cells
from labelmend.data.mask_edits import with_regions

TABLE = "labels.csv"
CLASS_NAMES = "classes.txt"


def listed_classes(source: Source) -> list[str]:
    """Return the classes that a dataset's `classes.txt` or `data.yaml` names."""
    return list(dict.fromkeys(class_list(source).values()))


class FirstLabelsWriter(Writer):
    """Writes class labels as a table, boxes as YOLO files, and masks as PNG files."""

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        self._cells: dict[str, dict[str, str]] = {}
        self._listed = {name: index for index, name in class_list(source).items()}
        self._ids = self._listed.copy()

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        if self.dataset.task == "classes":
            self._require_free(TABLE)
            self._cells[sample.image] = {change.head: change.proposed_label for change in changes}
            return TABLE
        stem = posixpath.splitext(sample.image)[0]
        is_mask = self.dataset.task == "masks"
        file = (
            f"masks/{stem.removeprefix('images/')}.png" if is_mask else label_paths(sample.image)[0]
        )
        self._require_free(file)
        if self._images_by_stem[stem.casefold()] > 1:
            raise RefusedError(f"{file} could be the label file of another image")
        labelled = [change for change in changes if change.proposed_label]
        for change in labelled:
            if self._listed and change.proposed_label not in self._listed:
                raise RefusedError(f"the dataset's list of classes lacks {change.proposed_label}")
            self._ids.setdefault(change.proposed_label, len(self._ids))
        self.written[file] = self._mask(sample, labelled) if is_mask else self._rows(labelled)
        return file

    def files(self) -> dict[str, bytes]:
        if self._cells:
            columns = list(dict.fromkeys(column for row in self._cells.values() for column in row))
            rows = (
                [path_cell(image), *(text_cell(row.get(column, "")) for column in columns)]
                for image, row in self._cells.items()
            )
            return {TABLE: to_csv(["image", *map(text_cell, columns)], rows).encode()}
        if self._ids and not self._listed:
            return self.written | {CLASS_NAMES: "".join(f"{name}\n" for name in self._ids).encode()}
        return self.written

    def _rows(self, changes: list[Finding]) -> bytes:
        rows = (
            [str(self._ids[change.proposed_label]), *xywh_cells(change.proposed_xyxy)]
            for change in changes
            if change.proposed_xyxy
        )
        return "".join(" ".join(row) + "\n" for row in rows).encode()

    def _mask(self, sample: Sample, changes: list[Finding]) -> bytes:
        names = {index: name for name, index in self._ids.items()}
        classes = [names.get(index, "") for index in range(max(names, default=0) + 1)]
        assert self.dataset.mask_encoding
        blank = mask_files.load(self.source.store, self.dataset.mask_encoding, sample)
        return mask_files.png(with_regions(blank, classes, changes))

    def _require_free(self, file: str) -> None:
        if file in self.source.sizes or file in self.written:
            raise RefusedError(f"{file} exists already")

    @cached_property
    def _images_by_stem(self) -> Counter[str]:
        return Counter(posixpath.splitext(s.image)[0].casefold() for s in self.dataset.samples)
