"""Large masks are handled a band of rows at a time, with the same results and little memory."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

from labelmend.core.dataset import UNLABELLED, MaskEncoding
from labelmend.data import large_images, mask_files
from labelmend.data.formats.masks.encoding import encode_like
from labelmend.data.ingest.scribbles import form_of
from labelmend.tasks.masks.evidence import Cells
from labelmend.tasks.masks.losses import MIN_CLASS_SHARE, PixelPool, draw_labelled

CODING = MaskEncoding(classes={0: 0, 1: 1, 2: 2})
SHAPE = (1500, 2000)


@pytest.fixture(scope="module")
def mask():
    """Two large regions, an unlabelled strip, and a speck."""
    indices = np.zeros(SHAPE, np.uint8)
    indices[:, 1500:], indices[:100], indices[700, 700] = 1, UNLABELLED, 2
    return indices


OPERATIONS = {
    "read": lambda mask: mask_files.indices_of(
        mask_files.values_of(mask_files.png(mask), CODING), CODING
    ),
    "count": lambda mask: list(mask_files.count_values(mask).items()),
    "write": lambda mask: list(encode_like(mask_files.png(mask), CODING, mask[::-1], mask)),
    "recognise": lambda mask: form_of(mask, ["a", "b", "c"]),
    "cells": lambda mask: Cells(mask).pixels,
    "pool": lambda mask: (
        PixelPool.draw(Image.new("RGB", SHAPE[::-1]), mask, 16, np.random.default_rng(0)).xy
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_bands_change_no_result_and_bound_the_arrays(mask, name, monkeypatch):
    monkeypatch.setattr(large_images, "BAND_PIXELS", mask.size)
    at_once = OPERATIONS[name](mask)
    monkeypatch.setattr(large_images, "BAND_PIXELS", mask.size // 48)
    tracemalloc.start()
    try:
        in_bands = OPERATIONS[name](mask)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.array_equal(in_bands, at_once)
    assert peak_bytes < 7 * mask.size


def test_labelled_pixels_are_drawn_by_area_but_a_speck_gets_its_share(mask):
    drawn = mask.ravel()[draw_labelled(mask, 100_000, np.random.default_rng(0))]
    shares = np.bincount(drawn) / len(drawn)
    assert shares == pytest.approx([0.75, 0.25, MIN_CLASS_SHARE], rel=0.15)
