"""Tell which of a dataset's image files are masks, and which image each belongs to.

Masks are marked by a folder, an ending or a prefix. Usual marks, such as `masks/` and `_gt`, are
known. Any other is recognised by the pixels of a few files: a mask has few values, and the shape of
a picture with a matching name.
"""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from labelmend.data.formats.masks.names import MASK_ENDING, Names, Namesakes
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, is_preview, name_key, path_words, stem
from labelmend.data.images import UnreadableImageError, decode

FOLDER = re.compile(
    r"(.*[-_])?(masks?|scribbles?|labels?|annotations?|segmentations?|segmentationclass|gt)"
    r"([-_].*)?",
    re.IGNORECASE,
)
VOC_INSTANCE_MASKS = "SegmentationObject"
FILES_EXAMINED = 5
KINDS_EXAMINED = 48
"""In search of an unknown mark, one file each is decoded from up to this many folders and marks."""
SIDE = 256
FEW_VALUES, MIN_COVERED = 32, 0.9
"""In a mask, that many values cover at least that share of the pixels."""
MaskSet = dict[str, list[str]]
"""For each mask file, the images that it may belong to."""


@dataclass(frozen=True)
class _Pixels:
    """What tells a mask from a picture."""

    aspect_ratio: float
    is_flat: bool
    """Whether most pixels repeat their left neighbour."""
    has_few_values: bool
    is_grey: bool
    is_blank: bool

    def may_be_mask_of(self, image: _Pixels) -> bool:
        """A drawing is flat too, so a mask must be the plainer of the two."""
        is_plainer = not image.is_flat or (self.is_grey and not image.is_grey)
        # A mask that was resized is still a mask, and becomes a finding.
        has_shape = math.isclose(self.aspect_ratio, image.aspect_ratio, rel_tol=0.01)
        return self.is_flat and self.has_few_values and has_shape and is_plainer


def mask_sets(source: Source, chosen: str = "") -> dict[str, MaskSet]:
    """Return the dataset's sets of masks, by the folder, the ending or the prefix that marks each.

    Files count as a set of masks if at least half of them have an image, and they look like masks.
    Those with the mark `chosen`, which the user named, need not look so.
    """
    return _Search(source, chosen).sets()


def _spread[T](items: list[T], count: int) -> list[T]:
    """Return up to `count` items, evenly spaced."""
    return items[:: -(-len(items) // count) or 1]


class _Search:
    """One search for masks, which decodes each file at most once."""

    def __init__(self, source: Source, chosen: str) -> None:
        self.source, self.chosen, self.names = source, chosen, Names(source.images)
        self.pixels = cache(self._examine)

    def sets(self) -> dict[str, MaskSet]:
        images = self.source.images
        root = posixpath.commonpath([posixpath.dirname(image) for image in images] or [""])
        mark_of = {f: mark for f in images if (mark := self._known_mark(f.removeprefix(root)))}
        mark_of |= {f: VOC_INSTANCE_MASKS for f in images if VOC_INSTANCE_MASKS in f.split("/")}
        others = [image for image in images if image not in mark_of]
        unknown = set(self._unknown_marks(others))
        for file in others if unknown else ():
            if mark := next((m for m in self.names.marks(file) if m in unknown), ""):
                mark_of[file] = mark
        if not mark_of:
            return {}
        pictures = Namesakes(self.names, (image for image in images if image not in mark_of))
        by_mark = defaultdict(list)
        for file, mark in mark_of.items():
            by_mark[mark].append(file)
        sets = {}
        for mark, marked in by_mark.items():
            paired, is_by_number = _paired(marked, self.names, pictures)
            # Any two class folders may number their images alike, so a known mark is too little.
            is_known = not (mark in unknown or is_by_number)
            for name, files in self._by_ending(mark, paired).items():
                if self._holds_masks(name, files, is_known):
                    sets[name] = files
        return sets

    def _known_mark(self, file: str) -> str:
        """Return the folder or the ending that marks a file as a mask, or an empty string."""
        if self.chosen and (
            f"/{self.chosen.strip('/')}/" in f"/{file}" or self.chosen in self.names.marks(file)
        ):
            return self.chosen
        ending = MASK_ENDING.search(stem(file))
        folders = file.split("/")[-2::-1]
        return next(filter(FOLDER.fullmatch, folders), ending[1] if ending else "")

    def _unknown_marks(self, files: list[str]) -> Iterator[str]:
        """Yield the marks that set some masks apart from the pictures of the same names."""
        namesakes = Namesakes(self.names, files)
        kinds = {tuple(self.names.marks(file)): file for file in _spread(files, 4096)}
        for marks, file in _spread(list(kinds.items()), KINDS_EXAMINED):
            matches = [other for key in self.names.keys(file) for other in namesakes.of(file, key)]
            if not (matches and (pixels := self.pixels(file)) and pixels.is_flat):
                continue
            matches.sort(key=lambda other: _closeness(other, file), reverse=True)
            for other in list(dict.fromkeys(matches))[:FILES_EXAMINED]:
                if self._is_mask_of(file, other):
                    yield from [m for m in marks if m not in self.names.marks(other)][:1]
                    break

    def _by_ending(self, mark: str, files: MaskSet) -> dict[str, MaskSet]:
        """Divide a folder that has several kinds of mask for each image, as Cityscapes does."""
        by_ending = defaultdict[str, MaskSet](dict)
        for file, images in files.items():
            by_ending[self.names.split(file)[1]][file] = images
        kinds_per_image = Counter(
            image for kind in by_ending.values() for image in {*map(tuple, kind.values())} if image
        )
        is_mixed = 2 * sum(kinds > 1 for kinds in kinds_per_image.values()) > len(kinds_per_image)
        return {e or mark: kind for e, kind in by_ending.items()} if is_mixed else {mark: files}

    def _holds_masks(self, name: str, files: MaskSet, is_known: bool) -> bool:
        """Tell masks from, say, the photos in a class folder called `mask`."""
        paired = [file for file, images in files.items() if images and (is_known or not images[1:])]
        if 2 * len(paired) < len(files):
            return False
        if name == self.chosen:
            return True
        examined = _spread(paired, FILES_EXAMINED)
        pixels = filter(None, map(self.pixels, examined))
        if is_known:
            return any(one.is_flat for one in pixels)
        masks = sum(self._is_mask_of(file, files[file][0]) for file in examined)
        return 2 * masks > len(examined) and not all(one.is_blank for one in pixels)

    def _is_mask_of(self, mask: str, image: str) -> bool:
        mask_pixels, image_pixels = self.pixels(mask), self.pixels(image)
        return bool(mask_pixels and image_pixels and mask_pixels.may_be_mask_of(image_pixels))

    def _examine(self, file: str) -> _Pixels | None:
        try:
            image = decode(self.source.read(file), 2 * SIDE)
        except UnreadableImageError, MalformedError:
            return None
        some_rows = image.resize((image.width, min(image.height, SIDE)), Image.Resampling.NEAREST)
        has_colours = image.mode == "P" or len(image.getbands()) > 1
        pixels = np.atleast_3d(
            np.asarray(some_rows.convert("RGB") if has_colours else some_rows, float)
        )
        values = pixels @ 256.0 ** np.arange(pixels.shape[2])
        counts = np.sort(np.unique_counts(values).counts)
        return _Pixels(
            aspect_ratio=image.width / image.height,
            is_flat=bool(2 * np.count_nonzero(np.diff(values)) < values.size),
            has_few_values=bool(counts[-FEW_VALUES:].sum() >= MIN_COVERED * values.size),
            is_grey=not np.diff(pixels).any(),
            is_blank=len(counts) == 1,
        )


def _paired(masks: list[str], names: Names, pictures: Namesakes) -> tuple[MaskSet, bool]:
    """Pair masks with images, and return also whether only their numbers match.

    Names are tried first, then folders, then numbers. A looser rule counts only where most masks
    need it, so that an orphan stays one.
    """

    def by_name(mask: str) -> list[str]:
        return [name_key(MASK_ENDING.sub("", stem(mask))), *names.keys(mask)[:2]]

    def by_folder(mask: str) -> list[str]:
        """In `cell7/masks/`, each object of `cell7/images/cell7.png` has a file."""
        return [name_key(folder) for folder in mask.split("/")[-3:-2]]

    for keys_of in (by_name, by_folder):
        paired = {mask: _closest(mask, keys_of(mask), pictures) for mask in masks}
        if 2 * sum(map(bool, paired.values())) >= len(masks):
            return paired, False
    return {mask: _closest(mask, names.keys(mask)[2:], pictures) for mask in masks}, True


def _closest(mask: str, keys: list[str], pictures: Namesakes) -> list[str]:
    """Return the best images under the first key that has any. Several are equally good."""
    matches = next(filter(None, (pictures.of(mask, key) for key in keys)), [])
    if len(matches) < 2:
        return matches
    best = max(_closeness(image, mask) for image in matches)
    return [image for image in matches if _closeness(image, mask) == best]


def _closeness(image: str, mask: str) -> tuple[bool, int, int, bool]:
    """Rate how well the folders of an image match those of a mask."""
    ours, theirs = (path.split("/")[-2::-1] for path in (image, mask))
    return (
        not (is_preview(image) or is_preview(f"{stem(image)}/")),
        sum(a == b for a, b in zip(ours, theirs, strict=False)),
        len(path_words("/".join(ours)) & path_words(mask)),
        stem(image) in stem(mask),
    )
