"""Paint a labelling tool's shapes into masks, and decide what the unpainted pixels mean."""

from itertools import accumulate, pairwise

import numpy as np
from PIL import Image, ImageDraw

from labelmend.core.dataset import UNLABELLED, Dataset, Mask, MaskEncoding, Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.parallel import prefetch
from labelmend.data import mask_files
from labelmend.data.formats.labels import Annotation, Labels, Point
from labelmend.data.formats.source import Source
from labelmend.data.images import ImageLoader, room_for
from labelmend.data.ingest.scribbles import find_scribbled, is_background, note_gaps
from labelmend.data.mask_edits import FULL, labelled_share

BACKGROUND = "background"
IGNORE = "__ignore__"
"""LabelMe's name for a region that is to stay unlabelled."""
WIDTH = 3
"""The width of a line or a click, in pixels."""


def add_strokes(dataset: Dataset, labels: Labels, source: Source, unlabelled: str) -> None:
    """Give each annotated sample its mask.

    Polygons and instance masks are objects, and what lies around them is background. Lines, clicks
    and brush strokes are scribbles, and what lies around them is unlabelled. If the option
    `unlabelled` is "none", everything around any shape is background.
    """
    samples = [sample for sample in dataset.samples if sample.label_file]
    shapes = [shape for annotation in labels.annotations.values() for shape in annotation.shapes]
    names = sorted({shape.name for shape in shapes} - {IGNORE})
    on_background = {sample.image for sample in samples}
    if unlabelled != "none" and any(shape.kind != "polygon" for shape in shapes):
        _paint_all(dataset, labels, names, on_background=set())
        _mark_scribbles(samples, dataset, labels, source)
        on_background = _objects_on_background(samples, dataset, labels)
        if on_background:
            dataset.notes.append(
                f"Images whose shapes are read as objects on background: {len(on_background)}."
                " If they are scribbles, draw a stroke of a class called background on each."
            )
    if on_background:
        background = next(filter(is_background, names), BACKGROUND)
        _paint_all(dataset, labels, list(dict.fromkeys([background, *names])), on_background)
    note_gaps(dataset)


def _kinds(sample: Sample, labels: Labels) -> set[str]:
    return {s.kind for s in labels.annotations[sample.image].shapes if s.name != IGNORE}


def _mark_scribbles(
    samples: list[Sample], dataset: Dataset, labels: Labels, source: Source
) -> None:
    """Mark the scribbled samples. Lines and points always are, and areas are examined."""
    with_areas = []
    for sample in samples:
        if _kinds(sample, labels) <= {"line", "points"}:
            sample.scribbled = labelled_share(sample) > 0
        else:
            with_areas.append(sample)
    for sample in find_scribbled(
        with_areas, dataset, ImageLoader(source.store, dataset.deep_white)
    ):
        sample.scribbled = True


def _objects_on_background(samples: list[Sample], dataset: Dataset, labels: Labels) -> set[str]:
    """Return the images whose unpainted pixels are background."""

    def lacks_background(sample: Sample) -> bool:
        return not any(is_background(s.name) for s in labels.annotations[sample.image].shapes)

    painted = [sample for sample in samples if labelled_share(sample)]
    regions = [sample for sample in painted if not sample.scribbled]
    objects = [s for s in regions if lacks_background(s) and labelled_share(s) < FULL]
    if 2 * len(objects) <= len(regions):
        return set()  # these are full masks, and their gaps are meant
    if 2 * len(regions) > len(painted):  # what looks like a brush stroke is a thin object here
        regions = [s for s in painted if _kinds(s, labels) & {"brush", "polygon"}]
    elif not any(map(is_background, dataset.classes)):
        return set()  # the scribbles give classes to what surrounds the objects
    return {sample.image for sample in regions if lacks_background(sample)}


def _paint_all(
    dataset: Dataset, labels: Labels, classes: list[str], on_background: set[str]
) -> None:
    """Paint every mask. The images `on_background` start out as the first class."""
    if len(classes) >= UNLABELLED:
        raise InputError(f"masks can have at most {UNLABELLED - 1} classes")
    dataset.classes = classes
    dataset.mask_encoding = MaskEncoding(classes={label: label for label in range(len(classes))})

    def paint(sample: Sample) -> None:
        rest = 0 if sample.image in on_background else UNLABELLED
        with room_for(sample):
            mask = _painted(labels.annotations[sample.image], sample, classes, rest)
            pixels, drawn = mask_files.count_values(mask), mask_files.to_base64(mask)
        pixels = {label: count for label, count in pixels.items() if label < len(classes)}
        sample.mask = Mask(digest=digest(drawn.encode()), pixels=pixels, drawn=drawn)
        sample.scribbled &= rest == UNLABELLED

    list(prefetch(paint, (sample for sample in dataset.samples if sample.label_file)))


def _painted(
    annotation: Annotation, sample: Sample, classes: list[str], rest: int
) -> mask_files.Indices:
    """Return the image's shapes, painted in their order on the value `rest`."""
    size = sample.width, sample.height
    mask, scale = Image.new("L", size, rest), (1, 1) if annotation.in_pixels else size
    pen, far = ImageDraw.Draw(mask), 2 * max(size)
    for shape in annotation.shapes:
        label = mask_files.IGNORED if shape.name == IGNORE else classes.index(shape.name)
        points = [(x, y) for x, y in (np.array(shape.points) * scale).clip(-far, far).tolist()]
        if shape.painted is not None:
            x1, y1, x2, y2 = (round(edge) for point in points for edge in point)
            brush = Image.fromarray(shape.painted).resize((max(1, x2 - x1), max(1, y2 - y1)))
            mask.paste(label, (x1, y1), brush)
        elif shape.kind == "polygon":
            mask.paste(label, mask=_polygon(points, shape.rings or [len(points)], size))
        elif shape.kind == "line" and len(points) > 1:
            pen.line(points, label, WIDTH, "curve")
        else:
            for point in points:
                pen.circle(point, WIDTH // 2, label)
    return np.asarray(mask)


def _polygon(points: list[Point], rings: list[int], size: tuple[int, int]) -> Image.Image:
    """Return the inside of a polygon. A ring within another ring is a hole."""
    inside = np.zeros(size[::-1], bool)
    for first, last in pairwise(accumulate(rings, initial=0)):
        if last - first > 1:
            ImageDraw.Draw(ring := Image.new("1", size)).polygon(points[first:last], 1)
            inside ^= np.asarray(ring)
    return Image.fromarray(inside)
