"""Ultralytics YOLO as the model. It runs in a process of its own, on copies of the images.

Ultralytics rewrites files that it reads, and changes the process that imports it.
"""

import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from pydantic import TypeAdapter

from labelmend.core.dataset import Sample
from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.parallel import prefetch
from labelmend.core.progress import track
from labelmend.data.formats.yolo.writer import xywh_cells
from labelmend.data.images import room_for
from labelmend.models.features import FeatureStore
from labelmend.storage.stores import locate, read_file
from labelmend.tasks.boxes.external_detections import prediction_from_detections
from labelmend.tasks.boxes.plan import Plan
from labelmend.tasks.boxes.predictions import Detection, Prediction

WORKER = "labelmend.tasks.boxes.yolo_worker"
EPOCHS = 100
PADDING = (114, 114, 114)
PROGRESS_MARK = "labelmend-progress"
"""The worker prints this after each epoch or image."""


def require_yolo() -> None:
    """Raise InputError unless Ultralytics is installed."""
    if not importlib.util.find_spec("ultralytics"):
        raise InputError("YOLO needs the extra `yolo`: pip install '.[yolo]' in labelmend's folder")


def read_detector_file(detector: str, endpoint: str) -> bytes:
    """Return the file that `--detector` names, or no bytes for a name that Ultralytics knows.

    Raises:
        InputError: The file is absent, or is neither weights nor an architecture.
    """
    if not detector.endswith((".pt", ".yaml", ".yml")):
        raise InputError(f"--detector takes a .pt or .yaml file, such as yolo11n.pt: {detector}")
    return read_file(detector, endpoint) if "/" in detector or Path(detector).exists() else b""


@dataclass(frozen=True)
class Yolo:
    """The backend for `--detector`. It reads pixels, and uses none of the backbone's features."""

    plan: Plan
    classes: int
    image_size: int
    detector: str = ""
    epochs: int = 0

    def embed(self, samples: list[Sample], features: FeatureStore) -> None:
        pass

    def train(self, samples: list[Sample], features: FeatureStore, seed: int, name: str) -> bytes:
        samples = [sample for sample in samples if sample.trainable]
        epochs = self.epochs or EPOCHS
        with self._staged(samples, features, labelled=True) as work:
            file = self._place_detector(work, features)
            job = {"detector": file, "classes": self.classes, "epochs": epochs, "seed": seed}
            self._run(work, "train", job, name, epochs)
            return (work / "model.safetensors").read_bytes()

    def dry_run(self, features: FeatureStore) -> None:
        with self._staged([], features, labelled=False) as work:
            self._run(work, "load", {"detector": self._place_detector(work, features)}, "load", 0)

    def _place_detector(self, work: Path, features: FeatureStore) -> str:
        """Copy the user's file, if there is one, to the worker's folder. Return its name there."""
        file = locate(self.detector, features.endpoint)[1]
        if content := read_detector_file(self.detector, features.endpoint):
            (work / file).write_bytes(content)
        return file

    def detect(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[list[Detection]]:
        if not samples:
            return []
        with self._staged(samples, features, labelled=False) as work:
            (work / "model.safetensors").write_bytes(model)
            self._run(work, "detect", {"images": len(samples)}, name, len(samples))
            content = (work / "detections.json").read_bytes()
        return TypeAdapter(list[list[Detection]]).validate_json(content)

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[Prediction]:
        pairs = zip(samples, self.detect(model, samples, features, name), strict=True)
        return [prediction_from_detections(*pair, self.classes, self.plan) for pair in pairs]

    @contextmanager
    def _staged(
        self, samples: list[Sample], features: FeatureStore, labelled: bool
    ) -> Iterator[Path]:
        """Yield a temporary folder with upright RGB copies of the images, named by number.

        Ultralytics thus never sees the user's own files or file names.
        """

        def stage(numbered: tuple[int, Sample]) -> None:
            number, sample = numbered
            with room_for(sample):
                image = features.image_loader.load(sample)
                scale = self.image_size / max(image.size)
                image = image.resize([max(32, round(side * scale)) for side in image.size])
            if labelled:
                image = _without_crowds(image, sample)
                rows = (f"{b.label} {' '.join(xywh_cells(b.xyxy))}\n" for b in sample.objects)
                (work / f"labels/{number}.txt").write_text("".join(rows))
            image.save(work / f"images/{number}.jpg", quality=95)

        with TemporaryDirectory(prefix="labelmend-") as folder:
            work = Path(folder)
            for part in ("images", "labels", "Ultralytics"):
                (work / part).mkdir()
            list(prefetch(stage, enumerate(samples)))
            yield work

    def _run(self, work: Path, command: str, job: dict[str, object], name: str, total: int) -> None:
        """Call a function of `yolo_worker` in a new process, with `job` as its arguments."""
        isolation = {
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "YOLO_CONFIG_DIR": str(work),
            "ULTRALYTICS_SAFE_LOAD": "true",
        }
        arguments = job | {"image_size": self.image_size, "progress_mark": PROGRESS_MARK}
        with subprocess.Popen(
            [sys.executable, "-m", WORKER, command, json.dumps(arguments)],
            cwd=work,
            env={"OMP_NUM_THREADS": str(os.cpu_count() or 1)} | os.environ | isolation,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as worker:
            last_line = ""

            def progress_marks() -> Iterator[str]:
                nonlocal last_line
                for line in worker.stdout or ():
                    last_line = line.strip() or last_line
                    if line.rstrip().endswith(PROGRESS_MARK):
                        yield line

            try:
                list(track(progress_marks(), name, total))
            except BaseException:
                worker.kill()
                raise
        if status := worker.returncode:
            error_type = InputError if status == InputError.exit_status else LabelmendError
            raise error_type(f"YOLO failed with status {status}: {last_line}")


def _without_crowds(image: Image.Image, sample: Sample) -> Image.Image:
    """Return the image with its crowds painted over, except where a labelled object lies.

    YOLO cannot ignore a region, and would learn the objects in it as background.
    """
    painted = image.copy()
    for box in sorted(sample.boxes, key=lambda box: not box.ignore):
        left, top, right, bottom = (
            round(fraction * side) for fraction, side in zip(box.xyxy, image.size * 2, strict=True)
        )
        region = left, top, right, bottom
        painted.paste(PADDING if box.ignore else image.crop(region), region)
    return painted
