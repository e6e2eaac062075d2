"""Write completed and corrected masks, each in the file type that it or its neighbour has."""

import posixpath
from collections import Counter
from functools import cached_property

import numpy as np

from labelmend.core.dataset import Finding, Sample
from labelmend.data import mask_files
from labelmend.data.formats.changes_file import earlier_changes
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.masks.encoding import encode_like
from labelmend.data.formats.masks.names import Names, name_like
from labelmend.data.formats.masks.reader import read
from labelmend.data.formats.source import stem
from labelmend.data.formats.writer import RefusedError, Writer
from labelmend.data.mask_edits import fill_unlabelled, with_regions
from labelmend.data.mask_files import Indices
from labelmend.storage.stores import open_store

CLASS_NAMES = "masks/classes.txt"


class MaskWriter(Writer):
    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        store, mask_encoding = self.source.store, self.dataset.mask_encoding
        assert mask_encoding
        given = mask_files.load(store, mask_encoding, sample)
        mask = with_regions(given, self.dataset.classes, changes)
        for change in (change for change in changes if change.layers):
            cache = open_store(self.settings.cache, self.settings.endpoint)
            mask = fill_unlabelled(mask, mask_files.pixels_of(cache.read(change.layers[0])))
        if self.dataset.format != "masks":
            return self._beside_the_shapes(sample, mask)
        example = sample if sample.label_file else self._nearest_with_mask(sample)
        file = sample.label_file or self._file_like(sample, example)
        if sample.mask and sample.mask.drawn:
            self.written |= self._edited_parts(sample, given, mask)
        else:
            before = given if sample.label_file else None
            content = store.read(example.label_file)
            self.written[file] = encode_like(content, mask_encoding, mask, before)
        return file

    def _edited_parts(self, sample: Sample, given: Indices, mask: Indices) -> dict[str, bytes]:
        """Edit a mask of several files. A pixel changes in the first, and in any that covers it."""
        mask_encoding, files = self.dataset.mask_encoding, {}
        assert mask_encoding
        for file in (sample.label_file, *self._labels.annotations[sample.image].parts):
            content, changed = self.source.read(file), mask != given
            before = mask_files.read_indices(content, mask_encoding)
            if file != sample.label_file:
                changed &= mask_files.covered_by(before, mask_encoding)
            if changed.any():
                wanted = np.where(changed, mask, before)
                files[file] = encode_like(content, mask_encoding, wanted, before)
        return files

    @cached_property
    def _labels(self) -> Labels:
        return read(self.source, self.settings)

    @cached_property
    def _names(self) -> Names:
        return Names(self.source.images)

    def _nearest_with_mask(self, sample: Sample) -> Sample:
        """Return the sample whose readable mask file a new one is modelled on."""
        folder = posixpath.dirname(sample.image)
        return self._readable_by_folder.get(folder) or max(
            self._readable_by_folder.values(),
            key=lambda s: (s.split == sample.split, len(posixpath.commonpath([s.image, folder]))),
        )

    @cached_property
    def _readable_by_folder(self) -> dict[str, Sample]:
        return {posixpath.dirname(s.image): s for s in self.dataset.samples if s.trainable}

    def _beside_the_shapes(self, sample: Sample, mask: Indices) -> str:
        """Write a PNG beside a tool's export, which keeps its strokes so that people can go on."""
        file = f"masks/{posixpath.splitext(sample.image.removeprefix('images/'))[0]}.png"
        if file in self.written or file in self._images:
            raise RefusedError(f"{file} could be the mask of another image")
        if file in self.source.sizes and sample.image not in self._mended_before:
            raise RefusedError(f"{file} exists, and mend did not write it")
        names = "".join(f"{name}\n" for name in self.dataset.classes).encode()
        if len(names.decode().splitlines()) > len(self.dataset.classes):
            raise RefusedError(f"{CLASS_NAMES} cannot hold a name that has a line end")
        if CLASS_NAMES in self.source.sizes and self.source.read(CLASS_NAMES) != names:
            raise RefusedError(f"{CLASS_NAMES} names other classes; move that folder away")
        self.written |= {file: mask_files.png(mask), CLASS_NAMES: names}
        return file

    @cached_property
    def _images(self) -> set[str]:
        return {sample.image for sample in self.dataset.samples}

    @cached_property
    def _images_by_stem(self) -> Counter[str]:
        return Counter(posixpath.splitext(image)[0].casefold() for image in self._images)

    @cached_property
    def _mended_before(self) -> set[str]:
        return {row["image"].removeprefix("./") for row in earlier_changes(self.source)}

    def _file_like(self, sample: Sample, near: Sample) -> str:
        """Return the path of the neighbour's mask, with this image's folders and stem put in."""
        folders, near_folders, masks = (
            posixpath.dirname(path).split("/")
            for path in (sample.image, near.image, near.label_file)
        )
        if len(folders) == len(near_folders):
            renamed = dict(zip(near_folders, folders, strict=True))
            masks = [renamed.get(part, part) for part in masks]
        elif folders[: len(near_folders)] == near_folders:
            masks += folders[len(near_folders) :]
        core, near_core = (self._names.split(image)[0] for image in (sample.image, near.image))
        if stem(near.image) in stem(near.label_file):
            core, near_core = stem(sample.image), stem(near.image)
        if not (name := name_like(core, near_core, stem(near.label_file))):
            raise RefusedError(f"the name of its mask does not follow from {near.label_file}")
        file = posixpath.join(*masks, name + posixpath.splitext(near.label_file)[1])
        has_namesake = self._images_by_stem[posixpath.splitext(sample.image)[0].casefold()] > 1
        if file in self.source.sizes or file in self.written or has_namesake:
            raise RefusedError(f"{file} could be the mask of another image")
        return file
