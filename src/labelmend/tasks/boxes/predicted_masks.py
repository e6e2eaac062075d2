"""The masks that a fold's outline head predicts, in a form that needs no torch."""

import base64
import zlib
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from labelmend.core.dataset import Ring, Xyxy
from labelmend.core.polygons import Rings, as_rings, rasterise, ring_area, trace

MASK_SIDE = 32
LEVELS = 63
"""Probabilities are stored as whole numbers up to this."""
TRACED_SIDE = 96
"""A mask is enlarged to this many cells a side before it is traced, so that it is smooth."""
MIN_PART_SHARE = 0.15
"""A separate part of a mask is noise if it has less than this share of the largest part's area."""
Cells = NDArray[np.float32]


class PredictedMask(BaseModel):
    """For each cell of a window around a box, the probability that it is on the box's object."""

    xyxy: Xyxy
    window: Xyxy
    packed: str

    @classmethod
    def of(cls, xyxy: Xyxy, window: Xyxy, probabilities: Cells) -> Self:
        """Pack probabilities of [MASK_SIDE, MASK_SIDE]."""
        levels = (probabilities * LEVELS).round().astype(np.uint8)
        return cls(
            xyxy=xyxy, window=window, packed=base64.b64encode(zlib.compress(levels)).decode()
        )

    @property
    def probabilities(self) -> Cells:
        levels = np.frombuffer(zlib.decompress(base64.b64decode(self.packed)), np.uint8)
        return levels.reshape(MASK_SIDE, MASK_SIDE).astype(np.float32) / LEVELS

    @property
    def sharpness(self) -> float:
        """The IoU that the mask has with its object, if its own probabilities are right."""
        probabilities = self.probabilities
        is_inside = probabilities > 0.5
        union = is_inside.sum() + probabilities[~is_inside].sum()
        return float(probabilities[is_inside].sum() / max(union, 1))

    def cells_of(self, rings: Rings) -> Cells:
        """Return the fraction of each cell that an outline covers."""
        return rasterise(rings, self.window, (MASK_SIDE, MASK_SIDE))

    def outline(self) -> list[Ring]:
        """Return the polygons around the probable cells. There are none if no cell is probable."""
        size = TRACED_SIDE, TRACED_SIDE
        smooth = Image.fromarray(self.probabilities).resize(size, Image.Resampling.BICUBIC)
        rings = trace(np.asarray(smooth), self.window)
        return as_rings([r for r in rings if ring_area(r) >= MIN_PART_SHARE * ring_area(rings[0])])
