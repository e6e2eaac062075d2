"""Lines, clicks, brush strokes and polygons, painted into a mask."""

from itertools import accumulate, pairwise

import numpy as np
from PIL import Image, ImageDraw

from labelmend.core.dataset import UNLABELLED, Coding, Dataset, Mask, Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.parallel import prefetch
from labelmend.data import mask_files
from labelmend.data.formats.labels import Annotation, Labels

BACKGROUND = "background"
WIDTH = 3
"""Of a line or a click, in pixels."""


def add_strokes(dataset: Dataset, labels: Labels) -> None:
    """Where there are only polygons, what lies outside them is background."""
    shapes = [shape for annotation in labels.annotations.values() for shape in annotation.shapes]
    outlined = all(shape.kind == "polygon" for shape in shapes)
    dataset.classes = list(
        dict.fromkeys([BACKGROUND] * outlined + sorted({s.name for s in shapes}))
    )
    if len(dataset.classes) >= UNLABELLED:
        raise InputError(f"masks can have at most {UNLABELLED - 1} classes")
    dataset.coding = Coding(classes={label: label for label in range(len(dataset.classes))})

    def paint(sample: Sample) -> None:
        annotation = labels.annotations[sample.image]
        mask = _painted(annotation, sample, dataset.classes, 0 if outlined else UNLABELLED)
        pixels = {
            k: n for k, n in mask_files.counted(mask.astype(np.int32)).items() if k != UNLABELLED
        }
        drawn = mask_files.packed(mask)
        sample.mask = Mask(digest=digest(drawn.encode()), pixels=pixels, drawn=drawn)

    list(prefetch(paint, (sample for sample in dataset.samples if sample.label_file)))


def _painted(
    annotation: Annotation, sample: Sample, classes: list[str], rest: int
) -> mask_files.Indices:
    size = sample.width, sample.height
    mask, scale = Image.new("L", size, rest), (1, 1) if annotation.in_pixels else size
    pen = ImageDraw.Draw(mask)
    for shape in annotation.shapes:
        label, far = classes.index(shape.name), 2 * max(size)
        points = [(x, y) for x, y in (np.array(shape.points) * scale).clip(-far, far).tolist()]
        if shape.painted is not None:
            x1, y1, x2, y2 = (round(edge) for point in points for edge in point)
            brush = Image.fromarray(shape.painted).resize((max(1, x2 - x1), max(1, y2 - y1)))
            mask.paste(label, (x1, y1), brush)
        elif shape.kind == "polygon":
            inside = np.zeros(size[::-1], bool)
            for first, last in pairwise(accumulate(shape.rings or [len(points)], initial=0)):
                if last - first > 1:
                    ImageDraw.Draw(ring := Image.new("1", size)).polygon(points[first:last], 1)
                    inside ^= np.asarray(ring)  # a ring within another is a hole
            mask.paste(label, mask=Image.fromarray(inside))
        elif shape.kind == "line" and len(points) > 1:
            pen.line(points, label, WIDTH, "curve")
        else:
            for point in points:
                pen.circle(point, WIDTH // 2, label)
    return np.asarray(mask)
