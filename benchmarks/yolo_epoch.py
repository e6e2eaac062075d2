"""Print the seconds that one YOLOv5n epoch takes on three quarters of a YOLO dataset.

Usage: yolo_epoch.py DATA. The reference recipe is 4 folds of 100 such epochs.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import matplotlib
import yaml


def stage_fold(data: Path, folder: Path) -> Path:
    """Copy one fold, and return its YAML. Ultralytics writes beside the files that it trains on."""
    for number, image in enumerate(sorted((data / "images").iterdir())):
        split = folder / ("train" if number % 4 else "val")
        for source in (image, data / "labels" / f"{image.stem}.txt"):
            (split / source.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, split / source.parent.name)
    names = yaml.safe_load((data / "data.yaml").read_text())["names"]
    config = {"path": str(folder), "train": "train/images", "val": "val/images", "names": names}
    (folder / "data.yaml").write_text(yaml.safe_dump(config))
    return folder / "data.yaml"


def time_epoch(data: Path, work: Path) -> float:
    """Return the seconds of one epoch. Start-up and validation are left out, which favours YOLO."""
    (work / "Ultralytics").mkdir()
    # Without this font in place, Ultralytics would download one.
    font = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
    shutil.copy(font, work / "Ultralytics/Arial.ttf")
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(work))
    os.environ["OMP_NUM_THREADS"] = str(os.cpu_count())
    import torch
    from ultralytics import YOLO

    times = []

    def record_time(_trainer: object) -> None:
        torch.set_num_threads(os.cpu_count() or 1)  # Ultralytics leaves one core idle
        times.append(time.perf_counter())

    model = YOLO("yolov5n.yaml")
    model.add_callback("on_train_epoch_start", record_time)
    model.add_callback("on_train_epoch_end", record_time)
    config = stage_fold(data, work)
    model.train(data=config, epochs=1, device="cpu", amp=False, plots=False, project=work)
    return times[1] - times[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(time_epoch(Path(sys.argv[1]), Path(folder)))
