"""Masks as small transparent pictures, to lay over an image in a page."""

import base64
import colorsys
import io

import numpy as np
from PIL import Image
from scipy.ndimage import minimum_filter

from labelmend.core.dataset import UNLABELLED, Dataset, Finding, Sample
from labelmend.data import mask_files
from labelmend.data.images import room_for
from labelmend.data.mask_edits import class_index, pixels_of_fix
from labelmend.storage.base import Store
from labelmend.tasks.masks.mending import needs_mask

SIDE = 400
GOLDEN_ANGLE = 0.381966
HEAT: list[tuple[int, ...]] = [(255, 40, 0, min(235, 60 * level)) for level in range(8)]


def class_colour(label: int) -> tuple[int, ...]:
    """Return the RGB colour of a class. Neighbouring classes get hues that lie far apart."""
    hue = (0.58 + GOLDEN_ANGLE * label) % 1
    channels = colorsys.hsv_to_rgb(hue, 0.85, 1 - label % 3 * 0.15)
    return tuple(round(255 * channel) for channel in channels)


def _overlay(indices: mask_files.Indices, palette: list[tuple[int, ...]], side: int) -> str:
    image, file = Image.fromarray(indices), io.BytesIO()
    image.thumbnail((side, side), Image.Resampling.NEAREST, None)
    image.putpalette([channel for colour in palette for channel in colour], "RGBA")
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def tinted(mask: mask_files.Indices, opacity: int = 130, side: int = SIDE) -> str:
    """Return a base64 PNG with each class in its colour, and unlabelled pixels transparent."""
    class_count = int(mask.max(initial=0, where=mask != UNLABELLED)) + 1
    colours = [(*class_colour(label), opacity) for label in range(class_count)]
    return _overlay(np.minimum(mask, class_count), [*colours, (0, 0, 0, 0)], side)


def layers_of(
    sample: Sample,
    findings: list[Finding],
    dataset: Dataset,
    data: Store,
    cache: Store,
    side: int = SIDE,
) -> dict[str, str]:
    """Return the overlays of one image as base64 PNGs of at most `side` pixels, by caption."""
    if not dataset.mask_encoding:
        return {}
    with room_for(sample):
        given = mask_files.load(data, dataset.mask_encoding, sample)
        if needs_mask(sample):
            layers = {"strokes": tinted(_thickened(given, side), 255, side)}
        else:
            layers = {"given": tinted(given, side=side)}
        fixes = np.full_like(given, UNLABELLED)
        for finding in findings:
            if finding.layers:
                mask, unsure = (mask_files.pixels_of(cache.read(file)) for file in finding.layers)
                layers["completed"] = tinted(mask, side=side)
                layers["uncertainty"] = _overlay(unsure // 32, HEAT, side)
            elif finding.region:
                label = class_index(finding.proposed_label, dataset.classes)
                fixes[pixels_of_fix(finding, given, dataset.classes)] = label
        if fixes.min() < UNLABELLED:
            widened = minimum_filter(mask_files.shrink(fixes, 2 * side), 3)
            layers["proposed"] = tinted(widened, 200 if sample.label_file else 130, side)
        return layers


def _thickened(mask: mask_files.Indices, side: int) -> mask_files.Indices:
    """Return the mask at the size of an overlay, with strokes that are wide enough to see."""
    small = mask_files.shrink(mask, 2 * side)
    return np.asarray(minimum_filter(small, 2 + max(small.shape) // 150))
