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
from labelmend.storage.base import Store
from labelmend.tasks.masks.mending import needs_mask

SIDE = 400
GOLDEN_ANGLE = 0.381966


def class_colour(label: int) -> tuple[int, ...]:
    """Return the RGB colour of a class. Neighbouring classes get hues that lie far apart."""
    hue = (0.58 + GOLDEN_ANGLE * label) % 1
    channels = colorsys.hsv_to_rgb(hue, 0.85, 1 - label % 3 * 0.15)
    return tuple(round(255 * channel) for channel in channels)


def _overlay(indices: mask_files.Indices, palette: list[tuple[int, ...]]) -> str:
    image, file = Image.fromarray(indices), io.BytesIO()
    image.thumbnail((SIDE, SIDE), Image.Resampling.NEAREST, None)
    image.putpalette([channel for colour in palette for channel in colour], "RGBA")
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def tinted(mask: mask_files.Indices, opacity: int = 130) -> str:
    """Return a base64 PNG with each class in its colour, and unlabelled pixels transparent."""
    class_count = int(mask.max(initial=0, where=mask != UNLABELLED)) + 1
    colours = [(*class_colour(label), opacity) for label in range(class_count)]
    return _overlay(np.minimum(mask, class_count), [*colours, (0, 0, 0, 0)])


def layers_of(
    sample: Sample, findings: list[Finding], dataset: Dataset, data: Store, cache: Store
) -> dict[str, str]:
    """Return the overlays of one image as base64 PNGs, by their captions."""
    if not dataset.mask_encoding:
        return {}
    with room_for(sample):
        given = mask_files.load(data, dataset.mask_encoding, sample)
        return _layers(sample, given, findings, dataset, cache)


def _thickened(mask: mask_files.Indices) -> mask_files.Indices:
    """Return the mask at the size of an overlay, with strokes that are wide enough to see."""
    small = mask_files.shrink(mask, 2 * SIDE)
    return np.asarray(minimum_filter(small, 2 + max(small.shape) // 150))


def _layers(
    sample: Sample,
    given: mask_files.Indices,
    findings: list[Finding],
    dataset: Dataset,
    cache: Store,
) -> dict[str, str]:
    if needs_mask(sample):
        layers = {"strokes": tinted(_thickened(given), 255)}
    else:
        layers = {"given": tinted(given)}
    fixes = np.full_like(given, UNLABELLED)
    for finding in findings:
        if finding.layers:
            mask, uncertainty = (mask_files.pixels_of(cache.read(file)) for file in finding.layers)
            heat: list[tuple[int, ...]] = [(255, 40, 0, min(235, 60 * n)) for n in range(8)]
            layers |= {"completed": tinted(mask), "uncertainty": _overlay(uncertainty // 32, heat)}
        elif finding.region:
            of_class = given == dataset.classes.index(finding.given_label)
            region = of_class & mask_files.region_of(finding.region, given.shape)
            fixes[region] = dataset.classes.index(finding.proposed_label)
    if fixes.min() < UNLABELLED:
        layers["proposed"] = tinted(minimum_filter(mask_files.shrink(fixes, 2 * SIDE), 3), 200)
    return layers
