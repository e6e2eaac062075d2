"""A small detection dataset of drawn shapes, with one of every kind of error planted in it."""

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
Labels = list[tuple[int, Floats]]


def write_demo(address: str, seed: int) -> None:
    store = open_store(address)
    store.require_writable()
    if store.sizes() and not store.exists("planted.csv"):
        raise InputError(f"{store.address} holds other files; give the demo a new --out")
    store.write("planted.csv", b"")
    planted = draw_dataset(open_store(f"{address}/data"), images=80, errors=len(KINDS), seed=seed)
    rows = [("image", "kind"), *planted.items()]
    store.write("planted.csv", "".join(f"{image},{kind}\n" for image, kind in rows).encode())


def draw_dataset(store: Store, images: int, errors: int, seed: int) -> dict[str, str]:
    """Write a YOLO dataset, and return the kind of error in each image that has one."""
    rng = np.random.default_rng(seed)
    wrong = {int(n): KINDS[i % len(KINDS)] for i, n in enumerate(rng.permutation(images)[:errors])}
    for number in range(images):
        labels: Labels = []
        for _ in range(rng.integers(1, 4)):
            labels += [(int(rng.integers(len(CLASSES))), box) for box in _free_place(labels, rng)]
        store.write(f"images/{number:03}.jpg", _picture(labels, rng))
        if number in wrong:
            labels = _damaged(labels, wrong[number], np.random.default_rng([seed, number]))
        rows = (
            "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *(box[:2] + box[2:]) / 2, *extent(box))
            for label, box in labels
        )
        store.write(f"labels/{number:03}.txt", "".join(rows).encode())
    store.write("data.yaml", f"train: images\nnames: [{', '.join(CLASSES)}]\n".encode())
    return {f"images/{number:03}.jpg": kind for number, kind in sorted(wrong.items())}


def _free_place(labels: Labels, rng: np.random.Generator) -> Floats:
    """One box that touches no label, or none if there is no room."""
    sizes = rng.uniform(55, 100, (200, 1)) / (WIDTH, HEIGHT)
    low = rng.uniform(0.02, 0.98 - sizes)
    options = np.hstack([low, low + sizes])
    return as_array(
        options[iou(options, as_array([box for _, box in labels])).max(1, initial=0) == 0][:1]
    )


def _damaged(labels: Labels, kind: str, rng: np.random.Generator) -> Labels:
    (label, box), *rest = labels
    other = (label + 1) % len(CLASSES)
    inward = np.tile(extent(box) * np.where(box[:2] + box[2:] < 1, 1, -1), 2)
    return (
        rest
        + {
            "missing": [],
            "misplaced": [(label, box + 0.3 * inward)],
            "spurious": [(label, box), *((label, free) for free in _free_place(labels, rng))],
            "wrong_class": [(other, box)],
            "wrong_class_misplaced": [(other, box + 0.3 * inward)],
            "duplicate": [(label, box), (label, box + 0.03 * inward)],
        }[kind]
    )


def _colour(rng: np.random.Generator, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in hsv_to_rgb(rng.random(), saturation, value))


def _picture(labels: Labels, rng: np.random.Generator) -> bytes:
    size = WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING
    patches = np.array([_colour(rng, 0.12, 0.9) for _ in range(20)], np.uint8).reshape(4, 5, 3)
    image = Image.fromarray(patches).resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(6):
        draw.line((rng.random(4) * (size * 2)).tolist(), _colour(rng, 0.2, 0.7), 3)
    for label, box in labels:
        x1, y1, x2, y2 = (box * (size * 2)).tolist()
        fill, ink = _colour(rng, 0.7, 0.85), (50, 50, 60)
        if CLASSES[label] == "ball":
            draw.ellipse((x1, y1, x2, y2), fill, ink, 5)
        elif CLASSES[label] == "crate":
            draw.rectangle((x1, y1, x2, y2), fill, ink, 5)
            draw.line((x1, y1, x2, y2, x2, y1, x1, y2), ink, 4)
        else:
            draw.polygon(((x1 + x2) / 2, y1, x2, y2, x1, y2), fill, ink, 5)
    file = io.BytesIO()
    image.reduce(OVERSAMPLING).save(file, "JPEG", quality=90)
    return file.getvalue()
