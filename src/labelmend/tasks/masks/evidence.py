"""Compare one image's labelled pixels with a held-out model's prediction of them."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import ndimage

from labelmend.core.dataset import UNLABELLED, Xyxy
from labelmend.data.large_images import row_bands
from labelmend.data.mask_files import Indices, to_base64

CELLS_ACROSS = 128
DISPUTED_BELOW = 0.1
"""A cell is disputed if the model gives its label a lower probability than this."""
WHOLE_REGION_SHARE = 0.6
"""A connected region with a larger share of disputed cells is disputed as a whole."""
MIN_PROBABILITY = 1e-4
PLANTED_PER_IMAGE = 2
EIGHT_CONNECTED = np.ones((3, 3))
ConfusionEntries = list[tuple[int, int, float]]
"""The non-zero entries of a confusion matrix: given class, predicted class, and pixels."""


class Dispute(BaseModel):
    """The model's strongest disagreement with one class's pixels in one image."""

    given: int
    proposed: int
    cells: int = 0
    """The number of disputed cells. With none, the model agrees with the labels."""
    mean_loss: float = 0
    """The mean of -log p(given) over those cells."""
    proposed_probability: float = 0
    """The mean of p(proposed) over those cells."""
    share_of_regions: float = 0
    """The disputed share of the connected regions that those cells lie in."""
    share_of_class: float = 0
    """The disputed share of all the cells of the given class."""
    share_labelled_otherwise: float = 0
    """Of all the cells that are predicted as the proposed class, the share with another label."""
    xyxy: Xyxy | None = None
    region: str = ""
    """The cells to relabel, as a base64 PNG."""


class Evidence(BaseModel):
    """All that the ranking needs to know of one image."""

    image: str
    confusion: ConfusionEntries
    disputes: list[Dispute]
    """One for each class in the mask."""
    planted: list[Dispute]
    """The disputes that would arise if a region had been given a wrong class."""


class Cells:
    """A mask on a coarse grid, with a prediction for each cell.

    One labelled pixel stands for each cell that has any, so no stroke is too thin to count.
    """

    def __init__(self, mask: Indices) -> None:
        height, width = mask.shape
        shape = min(CELLS_ACROSS, height), min(CELLS_ACROSS, width)
        cell_pixels, labelled_count = np.full(shape, -1), 0
        for rows in row_bands(height, width):
            pixels = np.flatnonzero(mask[rows] != UNLABELLED) + rows.start * width
            y, x = np.divmod(pixels, width)
            cell_pixels[y * shape[0] // height, x * shape[1] // width] = pixels
            labelled_count += len(pixels)
        self.is_labelled = cell_pixels >= 0
        self.pixels = cell_pixels[self.is_labelled]
        """The pixel that stands for each labelled cell, numbered row by row."""
        self.labels = np.where(self.is_labelled, mask.ravel()[cell_pixels], UNLABELLED)
        self.pixels_per_cell = labelled_count / max(1, len(self.pixels))

    def set_prediction(self, probabilities: NDArray[np.float32]) -> None:
        """Store the model's [pixels, classes] probabilities for `self.pixels`."""
        self.probabilities = np.zeros((*self.labels.shape, probabilities.shape[1]), np.float32)
        self.probabilities[self.is_labelled] = probabilities
        self.predicted = self.probabilities.argmax(2)

    def confusion(self) -> ConfusionEntries:
        """Return the confusion matrix, scaled to the mask's number of labelled pixels."""
        codes = self.labels[self.is_labelled].astype(int) * 256 + self.predicted[self.is_labelled]
        return [
            (*divmod(int(code), 256), count * self.pixels_per_cell)
            for code, count in zip(*np.unique(codes, return_counts=True), strict=True)
        ]


def find_dispute(
    cells: Cells, labels: NDArray[np.integer], given: int, locate: bool = True
) -> Dispute:
    """Return the model's strongest disagreement with the cells of the class `given`.

    Args:
        cells: The grid and its prediction.
        labels: The class of each cell: `cells.labels`, or a copy with a planted error.
        given: The class to examine.
        locate: Whether to fill in the dispute's `xyxy` and `region`.
    """
    of_class, given_probability = labels == given, cells.probabilities[..., given]
    disputed = of_class & (given_probability < DISPUTED_BELOW)
    # Every outline is a little off, so it counts only if its region is disputed as a whole.
    regions, count = ndimage.label(of_class, EIGHT_CONNECTED)
    inner = ndimage.binary_erosion(of_class | ~cells.is_labelled, EIGHT_CONNECTED, border_value=1)
    sizes = np.bincount(regions.ravel(), minlength=count + 1)
    is_whole = np.bincount(regions[disputed], minlength=count + 1) > WHOLE_REGION_SHARE * sizes
    disputed &= inner | is_whole[regions]
    if not disputed.any():
        return Dispute(given=given, proposed=given)

    loss = -np.log(given_probability + MIN_PROBABILITY)
    proposed = int(np.bincount(cells.predicted[disputed], loss[disputed]).argmax())
    looks_proposed = cells.is_labelled & (cells.predicted == proposed)
    disputed &= looks_proposed
    per_region = np.bincount(regions[disputed], minlength=count + 1)
    agreeing = looks_proposed & (labels == proposed)
    dispute = Dispute(
        given=given,
        proposed=proposed,
        cells=disputed.sum(),
        mean_loss=loss[disputed].mean(),
        proposed_probability=cells.probabilities[disputed, proposed].mean(),
        share_of_regions=per_region @ (per_region / np.maximum(sizes, 1)) / per_region.sum(),
        share_of_class=disputed.sum() / of_class.sum(),
        share_labelled_otherwise=1 - agreeing.sum() / looks_proposed.sum(),
    )
    if locate:
        with_rim = ndimage.binary_dilation(disputed, EIGHT_CONNECTED) & of_class & looks_proposed
        region = with_rim | (is_whole & (per_region > sizes / 3))[regions]
        dispute.xyxy = _bounds(region)
        # A margin takes in the pixels that the grid misses, but no other cell of this class.
        with_margin = ndimage.binary_dilation(region, EIGHT_CONNECTED) & ~(of_class & ~region)
        dispute.region = to_base64(with_margin)
    return dispute


def _bounds(region: NDArray[np.bool_]) -> Xyxy:
    [(rows, columns)], (height, width) = ndimage.find_objects(region.astype(int)), region.shape
    return columns.start / width, rows.start / height, columns.stop / width, rows.stop / height


def gather_evidence(image: str, cells: Cells, rng: np.random.Generator) -> Evidence:
    """Return the disputes of each class in an image, and those of some planted errors."""
    present = np.unique(cells.labels[cells.is_labelled]).tolist()
    predictable, planted = np.flatnonzero(cells.probabilities.any((0, 1))), []
    weights = np.array([(cells.labels == label).sum() for label in present]) ** 0.5
    for number in range(PLANTED_PER_IMAGE):
        true_class = rng.choice(present, p=weights / weights.sum())
        regions, _ = ndimage.label(cells.labels == true_class, EIGHT_CONNECTED)
        # A misplaced click relabels one region, and a wrong palette entry all of the class.
        wrong = regions > 0 if number % 2 else regions == rng.choice(regions[regions > 0])
        if len(others := predictable[predictable != true_class]):
            wrong_class = int(rng.choice(others))
            labels = np.where(wrong, wrong_class, cells.labels)
            planted.append(find_dispute(cells, labels, wrong_class, locate=False))
    return Evidence(
        image=image,
        confusion=cells.confusion(),
        disputes=[find_dispute(cells, cells.labels, label) for label in present],
        planted=planted,
    )
