"""Tell scribbles, whose gaps are to be filled, from masks whose gaps are meant.

Two kinds of evidence decide. A stroke is no wider than a brush and has an even width, where a
region is broad or tapers. And a stroke lies inside an object, where the outline of a region follows
edges in the image; that tells a thin or small object from a stroke of the same shape.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from labelmend.core.dataset import UNLABELLED, Dataset, Sample
from labelmend.core.parallel import prefetch
from labelmend.data import mask_files
from labelmend.data.images import ImageLoader, UnreadableImageError, room_for
from labelmend.data.mask_edits import FULL, labelled_share
from labelmend.data.mask_files import Indices

Flags = NDArray[np.bool_]
SIDE = 320
"""Masks are examined at no more than this many pixels across."""
MAX_SCRIBBLED_SHARE = 0.5
"""A mask that labels a larger share of its image is not scribbles."""
THIN_RADIUS, THICKEST_RADIUS = 0.02, 0.1
"""As shares of the image's side: any shape below the first is a stroke, none above the second."""
MIN_PAINTABLE = 0.9
"""A shape between those is a stroke if a brush of nearly its width can paint this share of it."""
EDGE_IMAGES = 24
EDGE_WINDOW, EDGE_SHIFT = 5, 6
"""The window that contrast is measured in, and its displacement, in pixels of the small mask."""
ON_EDGES = 1.25
"""An outline follows edges if it has this many times the contrast that it has when displaced."""
MIN_OUTLINE_PIXELS = 100
"""Fewer than this, as a handful of clicks has, could lie on edges by chance."""
BACKGROUND_NAMES = ("background", "bg")
EIGHT_CONNECTED = np.ones((3, 3), bool)


def is_background(name: str) -> bool:
    """Return whether a class name is one of the usual spellings of background."""
    return name.casefold().strip("_ ") in BACKGROUND_NAMES


def note_gaps(dataset: Dataset) -> None:
    """Tell the user of masks that leave much unlabelled and will not be completed."""
    kept = [s for s in dataset.samples if not s.scribbled and 0 < labelled_share(s) < FULL]
    if kept:
        dataset.notes.append(
            f"Masks with large gaps that hold regions, not strokes: {len(kept)}, such as that of"
            f" {kept[0].image}. Their unlabelled pixels are ignored, and are not filled in."
            " Mask files in a folder called scribbles are always completed."
        )


class Form(IntEnum):
    """The shape of a labelled area, from the most like a stroke to the least."""

    THIN = 0
    BRUSHED = 1
    """Thick, and of the even width that a brush leaves."""
    UNEVEN = 2
    """No thicker than a brush: a small region, or strokes that run together."""
    BROAD = 3


def form_of(mask: Indices, classes: list[str]) -> Form:
    """Return the form of most of the mask's classes, or of its background if that is thinner."""
    mask = mask_files.shrink(mask, SIDE)
    forms, by_class = _forms(mask), {}
    for label in np.unique(mask[mask != UNLABELLED]):
        by_class[classes[label]] = int(np.quantile(forms[mask == label], 0.5, method="higher"))
    usual = sorted(by_class.values())[len(by_class) // 2]
    # Classes without names are called by their values, and 0 is the usual value of background.
    backgrounds = [form for name, form in by_class.items() if is_background(name) or name == "0"]
    return Form(min([usual, *backgrounds]))


def _closed(area: Flags) -> Flags:
    """Fill pinholes, so that scattered ignored pixels do not cut a region into thin shreds."""
    return np.asarray(ndimage.minimum_filter(ndimage.maximum_filter(area, 3), 3))


def _depth(area: Flags) -> NDArray[np.float64]:
    """Return each pixel's distance from the nearest pixel outside the area."""
    return np.full(area.shape, np.inf) if area.all() else ndimage.distance_transform_edt(area)


def _forms(mask: Indices) -> NDArray[np.uint8]:
    """Return for each labelled pixel the Form of the connected part of its class that it is in."""
    forms, side = np.full(mask.shape, Form.THIN, np.uint8), mask.size**0.5
    thin = max(2, THIN_RADIUS * side)
    labelled = _closed(mask != UNLABELLED)
    clusters, _ = ndimage.label(labelled, EIGHT_CONNECTED)
    is_thick = np.isin(clusters, np.unique(clusters[_depth(labelled) > thin]))
    for label in np.unique(mask[is_thick & (mask != UNLABELLED)]):
        area = _closed(mask == label) & is_thick
        depth, (parts, _) = _depth(area), ndimage.label(area, EIGHT_CONNECTED)
        for number, box in enumerate(ndimage.find_objects(parts), 1):
            part = parts[box] == number
            forms[box][part] = _form_of_thick_part(part, depth[box], side)
    return forms


def _form_of_thick_part(part: Flags, depth: NDArray[np.float64], side: float) -> Form:
    radius = np.quantile(depth[part], 0.95, method="lower")
    if radius > THICKEST_RADIUS * side:
        return Form.BROAD
    brush = 0.75 * radius
    painted = _depth(~(part & (depth >= brush))) <= brush + 0.5
    return Form.BRUSHED if painted[part].mean() >= MIN_PAINTABLE else Form.UNEVEN


def find_scribbled(
    samples: list[Sample], dataset: Dataset, image_loader: ImageLoader
) -> list[Sample]:
    """Return those of the samples whose masks are strokes or clicks.

    People keep to one way of labelling, so thick shapes are decided by the majority.
    """

    def form(sample: Sample) -> Form:
        assert dataset.mask_encoding
        with room_for(sample):
            return form_of(
                mask_files.load(image_loader.store, dataset.mask_encoding, sample), dataset.classes
            )

    sparse = [sample for sample in samples if 0 < labelled_share(sample) <= MAX_SCRIBBLED_SHARE]
    forms = list(prefetch(form, sparse))
    with_gaps = sum(0 < labelled_share(sample) < FULL for sample in samples)
    mostly_strokes = 2 * sum(form <= Form.BRUSHED for form in forms) >= with_gaps
    limit = Form.UNEVEN if mostly_strokes else Form.THIN
    stroked = [sample for sample, form in zip(sparse, forms, strict=True) if form <= limit]
    return [] if _outlines_follow_edges(stroked, dataset, image_loader) else stroked


def outline_contrast(mask: Indices, image: Image.Image) -> NDArray[np.float64]:
    """Return the image's contrast at each pixel of the strokes' outlines, relative to that nearby.

    The ratio is about 1 or less for strokes, and higher for outlines that follow edges.
    """
    mask = mask_files.shrink(mask, SIDE)
    labelled, forms = mask != UNLABELLED, _forms(mask)
    colours = np.asarray(image.resize(labelled.shape[::-1], Image.Resampling.BOX), np.float32)
    outline = labelled & ~ndimage.minimum_filter(labelled, 3)
    # A filled object beside the strokes follows edges, but says nothing about them.
    limit = max(int(forms[outline].min(initial=Form.BROAD)), Form.BRUSHED)
    ys, xs = np.nonzero(outline & (forms <= limit))
    steps, (height, width) = np.arange(EDGE_WINDOW) - EDGE_WINDOW // 2, labelled.shape
    rows = (ys[:, None] + steps.repeat(EDGE_WINDOW)).clip(0, height - 1)
    columns = (xs[:, None] + np.tile(steps, EDGE_WINDOW)).clip(0, width - 1)
    inside = labelled[rows, columns]  # [outline pixels, window]
    weights = inside / inside.sum(1, keepdims=True) - ~inside / (~inside).sum(1, keepdims=True)

    def contrast(down: int, right: int) -> NDArray[np.float64]:
        window = colours[(rows + down).clip(0, height - 1), (columns + right).clip(0, width - 1)]
        differences = np.linalg.norm(np.einsum("pw,pwc->pc", weights, window), axis=1)
        return np.asarray(differences + 1)  # 1 level keeps flat images from giving 0 / 0

    shifts = [(y, x) for y in (-EDGE_SHIFT, EDGE_SHIFT) for x in (-EDGE_SHIFT, EDGE_SHIFT)]
    displaced = np.mean([contrast(*shift) for shift in shifts], axis=0)
    return np.asarray(contrast(0, 0) / displaced)


def _outlines_follow_edges(
    samples: list[Sample], dataset: Dataset, image_loader: ImageLoader
) -> bool:
    """Return whether what looks like strokes in these masks is in truth thin or small objects.

    One image says little, so the answer is for all of them, from up to EDGE_IMAGES. It goes by
    the median, so that a few strokes on thin structures decide nothing.
    """

    def contrasts(sample: Sample) -> NDArray[np.float64]:
        assert dataset.mask_encoding
        with room_for(sample):
            mask = mask_files.load(image_loader.store, dataset.mask_encoding, sample)
            try:
                return outline_contrast(mask, image_loader.load(sample, SIDE))
            except UnreadableImageError:  # The verbs that run no model have read only its header.
                return np.zeros(0)

    chosen = sorted(samples, key=lambda sample: sample.digest)[:EDGE_IMAGES]
    ratios = np.concatenate([[], *prefetch(contrasts, chosen)])
    return len(ratios) >= MIN_OUTLINE_PIXELS and bool(np.median(ratios) > ON_EDGES)
