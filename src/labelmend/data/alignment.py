"""Find the window of one preview that shows the same as another, by Lucas and Kanade's method."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from labelmend.data.thumbnails import standardise

Pictures = NDArray[np.float32]
"""Grey squares. The shape is [images, rows, columns]."""
Previews = NDArray[np.uint8]
"""The same, as they are stored."""
Windows = NDArray[np.float32]
"""The shape is [images, 4]: the centre's x and y, the width and the height.

They are fractions of the image's sides, and the centre is measured from that of the image.
"""
WHOLE = (0, 0, 1, 1)
COMPARED_SIDE = 14
SUBPIXELS = 64
ITERATIONS = 4
MAX_STEP = 0.05
"""An iteration changes no value of a window by more than this."""


def cell_centres(side: int) -> NDArray[np.float32]:
    """Return the centres of a row of cells, from about -0.5 to 0.5."""
    return ((np.arange(side) + 0.5) / side - 0.5).astype(np.float32)


def resampling(centres: NDArray[np.float32], lengths: NDArray[np.float32], side: int) -> Pictures:
    """Return the matrices that stretch intervals of a row of `side` pixels to the whole row."""
    positions = centres[:, None] + lengths[:, None] * cell_centres(side)
    pixels = ((positions + 0.5) * side - 0.5).clip(0, side - 1)
    return np.asarray(_interpolation_table(side)[np.rint(pixels * SUBPIXELS).astype(int)])


@cache
def _interpolation_table(side: int) -> NDArray[np.float32]:
    """Return the weights of a cubic spline through a row of pixels, at every subpixel."""
    spline = CubicSpline(np.arange(side), np.eye(side), bc_type="natural")
    # Rounding drops tiny weights, whose products would be slow to compute.
    weights = spline(np.arange((side - 1) * SUBPIXELS + 1) / SUBPIXELS).round(4)
    return np.asarray(weights, np.float32)


def cut_out(pictures: Pictures, windows: Windows) -> Pictures:
    """Return a window of each picture at the picture's size. Beyond an edge, the edge repeats."""
    x, y, width, height = windows.T
    side = pictures.shape[1]
    return np.asarray(resampling(y, height, side) @ pictures @ resampling(x, width, side).mT)


def align(pictures: Pictures, targets: Pictures, windows: Windows) -> Windows:
    """Move and stretch the window of each picture until it looks most like its target.

    Brightness and contrast may differ. The windows must be within about two pixels to begin with.
    """
    count, side, _ = targets.shape
    targets, centres = standardise(targets), cell_centres(side)
    along_y, along_x = np.gradient(targets * side, axis=(1, 2))
    # How the target changes with each of a window's values: [images, 4, pixels]
    jacobian = np.stack([along_x, along_y, along_x * centres, along_y * centres[:, None]], 1)
    jacobian = jacobian.reshape(count, 4, -1)
    inverse_hessian = np.linalg.inv(jacobian @ jacobian.mT + np.eye(4, dtype=np.float32))
    for _ in range(ITERATIONS):
        residuals = targets - standardise(cut_out(pictures, windows))
        steps = inverse_hessian @ (jacobian @ residuals.reshape(count, -1, 1))
        windows = windows + steps[..., 0].clip(-MAX_STEP, MAX_STEP) * np.tile(windows[:, 2:], 2)
    return windows


def smoothing(side: int, cells: int, radius: float) -> NDArray[np.float32]:
    """Return the matrix that blurs a row of `side` pixels, and samples it at `cells` places.

    The blur is a triangle that reaches `radius` pixels to either side.
    """
    offsets = (cell_centres(cells)[:, None] - cell_centres(side)) * side
    weights = (radius - np.abs(offsets)).clip(0)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def aligned_distance(windows: Pictures, targets: Pictures) -> NDArray[np.float32]:
    """Return the distance, as between thumbnails, from each window that was cut out to its target.

    The cells are larger than a thumbnail's, because two previews never align exactly.
    """
    side = targets.shape[1]
    shrink = smoothing(side, COMPARED_SIDE, side / COMPARED_SIDE)
    first, second = (standardise(shrink @ pictures @ shrink.T) for pictures in (windows, targets))
    return np.asarray(np.abs(first - second).max((1, 2)))
