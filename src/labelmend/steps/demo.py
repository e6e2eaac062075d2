"""Draw a small detection dataset of shapes, with one error of every kind planted in it."""

import io
from colorsys import hsv_to_rgb

import numpy as np
from PIL import Image, ImageDraw

from labelmend.core.errors import InputError
from labelmend.core.geometry import Floats, as_array, extent, iou
from labelmend.storage.base import Store
from labelmend.storage.stores import open_store

CLASSES = ("ball", "crate", "cone")
KINDS = ("missing", "misplaced", "spurious", "wrong_class", "wrong_class_misplaced", "duplicate")
WIDTH, HEIGHT = 320, 240
OVERSAMPLING = 2
"""Images are drawn this much larger and then reduced, which smooths their edges."""
PLANTED = "planted.csv"

Boxes = list[tuple[int, Floats]]
"""Each box's class, and its corners as fractions of the image."""


def write_demo(address: str, seed: int) -> None:
    """Write the dataset into `data/` at the address, and list its errors in `planted.csv`.

    Raises:
        InputError: The address holds files, and they are not those of an earlier demo.
    """
    store = open_store(address)
    store.require_writable()
    if store.sizes() and not store.exists(PLANTED):
        raise InputError(f"{store.address} holds other files; give the demo a new --out")
    store.write(PLANTED, b"")  # it marks the folder as a demo's, even if drawing is interrupted
    planted = draw_dataset(open_store(f"{address}/data"), images=80, errors=len(KINDS), seed=seed)
    rows = [("image", "kind"), *planted.items()]
    store.write(PLANTED, "".join(f"{image},{kind}\n" for image, kind in rows).encode())


def draw_dataset(store: Store, images: int, errors: int, seed: int) -> dict[str, str]:
    """Write a YOLO dataset, and return the kind of error in each image that has one.

    Args:
        store: Where the dataset goes.
        images: The number of images.
        errors: The number of images that get an error. The kinds take turns.
        seed: With the same seed and number of images, the pictures are the same for any `errors`.
    """
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(images)[:errors]
    planted = {int(number): KINDS[turn % len(KINDS)] for turn, number in enumerate(chosen)}
    for number in range(images):
        boxes: Boxes = []
        for _ in range(rng.integers(1, 4)):
            boxes += [(int(rng.integers(len(CLASSES))), xyxy) for xyxy in _free_box(boxes, rng)]
        store.write(f"images/{number:03}.jpg", _draw_image(boxes, rng))
        if number in planted:
            boxes = _with_error(boxes, planted[number], np.random.default_rng([seed, number]))
        store.write(f"labels/{number:03}.txt", "".join(_yolo_row(*box) for box in boxes).encode())
    store.write("data.yaml", f"train: images\nnames: [{', '.join(CLASSES)}]\n".encode())
    return {f"images/{number:03}.jpg": kind for number, kind in sorted(planted.items())}


def _yolo_row(label: int, xyxy: Floats) -> str:
    centre = (xyxy[:2] + xyxy[2:]) / 2
    return "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *centre, *extent(xyxy))


def _free_box(boxes: Boxes, rng: np.random.Generator) -> Floats:
    """Return an array of one random box that overlaps no other, or of none if there is no room."""
    sizes = rng.uniform(55, 100, (200, 1)) / (WIDTH, HEIGHT)
    top_left = rng.uniform(0.02, 0.98 - sizes)
    candidates = np.hstack([top_left, top_left + sizes])
    overlaps = iou(candidates, as_array([xyxy for _, xyxy in boxes])).max(1, initial=0)
    return as_array(candidates[overlaps == 0][:1])


def _with_error(boxes: Boxes, kind: str, rng: np.random.Generator) -> Boxes:
    """Return the boxes with an error of this kind in place of the first."""
    (label, xyxy), *others = boxes
    wrong_label = (label + 1) % len(CLASSES)
    # A shift by the box's own size, towards the middle of the image.
    shift = np.tile(extent(xyxy) * np.where(xyxy[:2] + xyxy[2:] < 1, 1, -1), 2)
    replacements = {
        "missing": [],
        "misplaced": [(label, xyxy + 0.3 * shift)],
        "spurious": [(label, xyxy), *((label, free) for free in _free_box(boxes, rng))],
        "wrong_class": [(wrong_label, xyxy)],
        "wrong_class_misplaced": [(wrong_label, xyxy + 0.3 * shift)],
        "duplicate": [(label, xyxy), (label, xyxy + 0.03 * shift)],
    }
    return others + replacements[kind]


def _random_colour(rng: np.random.Generator, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in hsv_to_rgb(rng.random(), saturation, value))


def _draw_image(boxes: Boxes, rng: np.random.Generator) -> bytes:
    """Return a JPEG with a shape in each box, on a pale background with a few stray lines."""
    size = WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING
    corner_scale = size * 2  # width, height, width, height
    patches = np.array([_random_colour(rng, 0.12, 0.9) for _ in range(20)], np.uint8)
    image = Image.fromarray(patches.reshape(4, 5, 3)).resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(6):
        draw.line((rng.random(4) * corner_scale).tolist(), _random_colour(rng, 0.2, 0.7), 3)
    for label, xyxy in boxes:
        x1, y1, x2, y2 = (xyxy * corner_scale).tolist()
        fill, outline = _random_colour(rng, 0.7, 0.85), (50, 50, 60)
        if CLASSES[label] == "ball":
            draw.ellipse((x1, y1, x2, y2), fill, outline, 5)
        elif CLASSES[label] == "crate":
            draw.rectangle((x1, y1, x2, y2), fill, outline, 5)
            draw.line((x1, y1, x2, y2, x2, y1, x1, y2), outline, 4)
        else:
            draw.polygon(((x1 + x2) / 2, y1, x2, y2, x1, y2), fill, outline, 5)
    file = io.BytesIO()
    image.reduce(OVERSAMPLING).save(file, "JPEG", quality=90)
    return file.getvalue()
