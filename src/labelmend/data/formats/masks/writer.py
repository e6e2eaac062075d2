"""Completed and corrected masks, each in the kind of file that it or its neighbour was."""

import posixpath
from functools import cached_property

from labelmend.core.dataset import Finding, Sample
from labelmend.data import mask_files
from labelmend.data.formats.masks.reader import ENDING
from labelmend.data.formats.source import stem
from labelmend.data.formats.writer import RefusedError, Writer
from labelmend.data.mask_edits import completed, edited
from labelmend.storage.stores import open_store


class MaskWriter(Writer):
    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        store, coding = self.source.store, self.dataset.coding
        assert coding
        mask = mask_files.load(store, coding, edited(sample, self.dataset.classes, changes, []))
        for change in (change for change in changes if change.layers):
            cache = open_store(self.settings.cache, self.settings.endpoint)
            mask = completed(mask, mask_files.pixels_of(cache.read(change.layers[0])))
        if self.dataset.format != "masks":
            return self._beside_the_shapes(sample, mask)
        near = sample if sample.label_file else self.neighbour(sample)
        file = sample.label_file or self._file_like(sample, near)
        before = mask_files.load(store, coding, sample) if sample.label_file else None
        self.written[file] = mask_files.rewritten(store.read(near.label_file), coding, mask, before)
        return file

    def _beside_the_shapes(self, sample: Sample, mask: mask_files.Indices) -> str:
        """A tool's export keeps its strokes, so that people can go on drawing."""
        file = f"masks/{posixpath.splitext(sample.image.removeprefix('images/'))[0]}.png"
        if file in self.written or file in self._images:
            raise RefusedError(f"{file} could be the mask of another image")
        self.written[file] = mask_files.png(mask)
        self.written["masks/classes.txt"] = "".join(f"{c}\n" for c in self.dataset.classes).encode()
        return file

    @cached_property
    def _images(self) -> set[str]:
        return {sample.image for sample in self.dataset.samples}

    def _file_like(self, sample: Sample, near: Sample) -> str:
        """Where the neighbour's mask lies, with what is particular to its image exchanged."""
        own, theirs, masks = (
            posixpath.dirname(path).split("/")
            for path in (sample.image, near.image, near.label_file)
        )
        if len(own) == len(theirs):
            masks = [dict(zip(theirs, own, strict=True)).get(part, part) for part in masks]
        elif own[: len(theirs)] == theirs:
            masks += own[len(theirs) :]
        ending = stem(near.label_file) != stem(near.image) and ENDING.search(stem(near.label_file))
        name = stem(sample.image) + (ending[0] if ending else "")
        file = posixpath.join(*masks, name + posixpath.splitext(near.label_file)[1])
        if file in self.source.sizes or file in self.written:
            raise RefusedError(f"{file} could be the mask of another image")
        return file
