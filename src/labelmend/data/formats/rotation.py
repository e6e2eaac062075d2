"""The geometry of rotated boxes and ellipses. Angles are clockwise, in degrees."""

import cmath
import math
from collections.abc import Sequence

from labelmend.data.formats.labels import Point

ELLIPSE_POINTS = 32


def rotated_corners(
    xyxy: Sequence[float], degrees: float, about: Point | None = None
) -> list[Point]:
    """Return the corners of a box after a rotation about a point, by default its centre."""
    x1, y1, x2, y2 = xyxy
    corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    if not degrees:
        return corners
    pivot = complex(*about) if about else complex(x1 + x2, y1 + y2) / 2
    turn = cmath.rect(1, math.radians(degrees))
    rotated = ((complex(*corner) - pivot) * turn + pivot for corner in corners)
    return [(corner.real, corner.imag) for corner in rotated]


def rotated_hull(xyxy: tuple[float, ...], degrees: float) -> tuple[float, ...]:
    """Return the upright box around a box that is rotated about its centre."""
    if not degrees:
        return xyxy
    xs, ys = zip(*rotated_corners(xyxy, degrees), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def ellipse(
    x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0
) -> list[Point]:
    """Return points on the outline of an ellipse whose centre is (x, y)."""
    turn = cmath.rect(1, math.radians(degrees))
    angles = (math.tau * step / ELLIPSE_POINTS for step in range(ELLIPSE_POINTS))
    outline = (complex(radius_x * math.cos(a), radius_y * math.sin(a)) * turn for a in angles)
    return [(x + point.real, y + point.imag) for point in outline]
