"""Hold one image's labelled pixels against a held-out prediction of them."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import ndimage

from labelmend.core.dataset import UNLABELLED, Xyxy
from labelmend.data.large_images import row_bands
from labelmend.data.mask_files import Indices, packed

CELLS = 128
"""Across the image. One labelled pixel stands for each cell, so no stroke is too thin to count."""
DISPUTED = 0.1
MOST = 0.6
"""With this share of a region disputed, all of it is meant."""
LEAST_CHANCE = 1e-4
PLANTED = 2
TOUCHING = np.ones((3, 3))
Chances = NDArray[np.float32]


class Dispute(BaseModel):
    """The strongest case against one class's pixels in one image. Without cells there is none."""

    given: int
    proposed: int
    cells: int = 0
    depth: float = 0
    """The mean of -log p(given) there."""
    agreement: float = 0
    """The mean of p(proposed)."""
    of_region: float = 0
    of_class: float = 0
    """The disputed share of the regions around it, and of all the class's pixels."""
    overlooked: float = 0
    """The share of all that looks like the proposed class which is labelled otherwise."""
    xyxy: Xyxy | None = None
    region: str = ""


class Evidence(BaseModel):
    image: str
    confusion: list[tuple[int, int, float]]
    """Given class, predicted class, pixels."""
    disputes: list[Dispute]
    planted: list[Dispute]
    """As they would be, had a region been given a wrong class."""


class Cells:
    """The labels on a coarse grid, and a labelled pixel for each cell that has one."""

    def __init__(self, mask: Indices) -> None:
        height, width = mask.shape
        shape = min(CELLS, height), min(CELLS, width)
        chosen, labelled = np.full(shape, -1), 0
        for rows in row_bands(height, width):
            pixels = np.flatnonzero(mask[rows] != UNLABELLED) + rows.start * width
            y, x = np.divmod(pixels, width)
            chosen[y * shape[0] // height, x * shape[1] // width] = pixels
            labelled += len(pixels)
        self.where, self.pixels = chosen >= 0, chosen[chosen >= 0]
        self.labels = np.where(self.where, mask.ravel()[chosen], UNLABELLED)
        self.weight = labelled / max(1, len(self.pixels))

    def seen(self, chances: Chances) -> Self:
        self.chances = np.zeros((*self.where.shape, chances.shape[1]), np.float32)
        self.chances[self.where] = chances
        self.guess = self.chances.argmax(2)
        return self

    def confusion(self) -> list[tuple[int, int, float]]:
        pairs = self.labels[self.where].astype(int) * 256 + self.guess[self.where]
        found = zip(*np.unique(pairs, return_counts=True), strict=True)
        return [(int(pair) // 256, int(pair) % 256, n * self.weight) for pair, n in found]


def dispute(cells: Cells, labels: NDArray[np.integer], given: int, locate: bool = True) -> Dispute:
    own, chance = labels == given, cells.chances[..., given]
    against = own & (chance < DISPUTED)
    # Any outline is a little off. What counts lies inside it, unless the region has no inside.
    regions, count = ndimage.label(own, TOUCHING)
    inside = ndimage.binary_erosion(own | ~cells.where, TOUCHING, border_value=1)
    sizes = np.bincount(regions.ravel(), minlength=count + 1)
    whole = np.bincount(regions[against], minlength=count + 1) > MOST * sizes
    against &= inside | whole[regions]
    if not against.any():
        return Dispute(given=given, proposed=given)
    depth = -np.log(chance + LEAST_CHANCE)
    proposed = int(np.bincount(cells.guess[against], depth[against]).argmax())
    against &= cells.guess == proposed
    touched = np.bincount(regions[against], minlength=count + 1)
    hits = cells.where & (cells.guess == proposed)
    found = Dispute(
        given=given,
        proposed=proposed,
        cells=against.sum(),
        depth=depth[against].mean(),
        agreement=cells.chances[against, proposed].mean(),
        of_region=touched @ (touched / np.maximum(sizes, 1)) / touched.sum(),
        of_class=against.sum() / own.sum(),
        overlooked=1 - (hits & (labels == proposed)).sum() / hits.sum(),
    )
    if locate:
        near = ndimage.binary_dilation(against, TOUCHING) & own & (cells.guess == proposed)
        region = near | (whole & (touched > sizes / 3))[regions]
        [(rows, columns)], (height, width) = ndimage.find_objects(region.astype(int)), own.shape
        found.xyxy = (
            columns.start / width,
            rows.start / height,
            columns.stop / width,
            rows.stop / height,
        )
        found.region = packed(ndimage.binary_dilation(region, TOUCHING) & ~(own & ~region))
    return found


def gather(image: str, cells: Cells, rng: np.random.Generator) -> Evidence:
    present = np.unique(cells.labels[cells.where]).tolist()
    classes, planted = np.flatnonzero(cells.chances.any((0, 1))), []
    for turn in range(PLANTED):
        sizes = np.array([(cells.labels == label).sum() for label in present]) ** 0.5
        old = rng.choice(present, p=sizes / sizes.sum())
        regions, _ = ndimage.label(cells.labels == old, TOUCHING)
        # A slip of the hand takes one region, and a wrong entry of the palette takes them all.
        wrong = regions > 0 if turn % 2 else regions == rng.choice(regions[regions > 0])
        if len(others := classes[classes != old]):
            new = int(rng.choice(others))
            planted.append(dispute(cells, np.where(wrong, new, cells.labels), new, locate=False))
    return Evidence(
        image=image,
        confusion=cells.confusion(),
        disputes=[dispute(cells, cells.labels, label) for label in present],
        planted=planted,
    )
