"""Turn the demo's drawings into a small dataset for each task, with errors planted in it."""

from pathlib import Path

import numpy as np
from PIL import Image

from labelmend.core.dataset import UNLABELLED, Dataset, Sample
from labelmend.core.settings import Settings
from labelmend.data.ingest.reading import read_dataset
from labelmend.steps.demo import CLASSES, draw_dataset
from labelmend.storage.stores import open_store

IMAGES, ERRORS = 36, 4
STROKE_SPACING, STROKE_WIDTH = 40, 3


def draw_tasks(root: Path) -> dict[str, set[str]]:
    """Write the datasets `boxes`, `classes` and `masks` into a folder.

    Returns:
        For each task, the images whose labels are wrong.
    """
    wrong_boxes = draw_dataset(open_store(str(root / "boxes")), IMAGES, ERRORS, seed=0)
    draw_dataset(open_store(str(pictures := root / "truth")), IMAGES, errors=0, seed=0)
    truth = read_drawn(pictures).samples
    return {
        "boxes": set(wrong_boxes),
        "classes": _write_classes(truth, pictures, root / "classes"),
        "masks": _write_scribbles(truth, pictures, root / "masks"),
    }


def read_drawn(folder: Path) -> Dataset:
    """Return the dataset that was drawn into a folder."""
    return read_dataset(open_store(str(folder)), Settings(data=str(folder), out=""))


def _given_label(sample_number: int, box_number: int, label: int) -> int:
    """Return the label, or a wrong one for the first object of each of the first images."""
    return (label + (sample_number < ERRORS and box_number == 0)) % len(CLASSES)


def _write_classes(truth: list[Sample], pictures: Path, folder: Path) -> set[str]:
    """Cut out each object, and save it in the folder of its class."""
    wrong = set()
    for number, sample in enumerate(truth):
        with Image.open(pictures / sample.image) as image:
            for index, box in enumerate(sample.boxes):
                label = _given_label(number, index, box.label)
                name = f"{CLASSES[label]}/{number}-{index}.jpg"
                (folder / CLASSES[label]).mkdir(parents=True, exist_ok=True)
                image.crop(sample.in_pixels(box.xyxy)).save(folder / name)
                if label != box.label:
                    wrong.add(name)
    return wrong


def _write_scribbles(truth: list[Sample], pictures: Path, folder: Path) -> set[str]:
    """Draw a stroke down the middle of each object, and strokes across the background."""
    store = open_store(str(folder))
    store.write("classes.txt", "\n".join(["background", *CLASSES]).encode())
    (folder / "masks").mkdir()
    for number, sample in enumerate(truth):
        mask = np.full((sample.height, sample.width), UNLABELLED, np.uint8)
        mask[np.arange(sample.height) % STROKE_SPACING < STROKE_WIDTH] = 0
        for index, box in enumerate(sample.boxes):
            x1, y1, x2, y2 = map(round, sample.in_pixels(box.xyxy))
            middle, margin = (x1 + x2) // 2, (y2 - y1) // 5
            mask[y1:y2, x1:x2] = UNLABELLED
            stroke = np.s_[y1 + margin : y2 - margin, middle - STROKE_WIDTH : middle + STROKE_WIDTH]
            mask[stroke] = 1 + _given_label(number, index, box.label)
        store.write(sample.image, (pictures / sample.image).read_bytes())
        Image.fromarray(mask).save(folder / "masks" / f"{Path(sample.image).stem}.png")
    return {sample.image for sample in truth[:ERRORS]}
