"""Compare the readers with supervision's on clean files, and time `check` against decoding.

Usage: readers.py DATA
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from run import labelmend as command

import labelmend
from labelmend.core.settings import Settings
from labelmend.data.ingest.reading import read_dataset
from labelmend.storage.stores import open_store


def compare(folder: Path, theirs) -> None:
    ours = read_dataset(open_store(str(folder)), Settings(data="", out=""))
    samples, differing, apart = {Path(s.image).name: s for s in ours.samples}, 0, 0.0
    for path, detections in theirs.annotations.items():
        sample = samples[Path(path).name]
        names = [theirs.classes[label] for label in detections.class_id]
        if names != [ours.classes[box.label] for box in sample.boxes]:
            differing += 1
        elif names:
            our_xyxy = np.array([sample.in_pixels(box.xyxy) for box in sample.boxes])
            apart = max(apart, np.abs(our_xyxy - detections.xyxy).max())
    print(f"{ours.format}: {differing} of {len(theirs)} images differ, corners by {apart:.2f} px")


def speed(folder: Path) -> None:
    paths, start = list(folder.rglob("*.jpg")), time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda path: Image.open(path).load() and None, paths))
    decoding = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as out:
        called = labelmend.check(folder, out).seconds["check"]
        whole = command("check", folder, "--out", out)["seconds"]
    print(
        f"{folder.name}: decoding {decoding:.2f} s, check() {called} s, the command {whole:.2f} s"
    )


def main(data: Path, *others: Path) -> None:
    from supervision import DetectionDataset

    chess, bccd, coco = data / "chess/train", data / "bccd", data / "coco256"
    compare(chess, DetectionDataset.from_coco(str(chess), str(next(chess.glob("*.json")))))
    compare(bccd, DetectionDataset.from_pascal_voc(f"{bccd}/JPEGImages", f"{bccd}/Annotations"))
    part = next((coco / "images").iterdir()).name
    compare(
        coco,
        DetectionDataset.from_yolo(
            f"{coco}/images/{part}", f"{coco}/labels/{part}", f"{coco}/data.yaml"
        ),
    )
    for folder in (data / "forklift", data / "clothing", *others):
        speed(folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
