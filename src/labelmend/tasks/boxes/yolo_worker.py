"""The one module that imports Ultralytics. `yolo` starts it, in a folder that it has staged."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from ultralytics import settings
from ultralytics.models.yolo.model import YOLO
from ultralytics.nn.tasks import DetectionModel

from labelmend.core.errors import InputError, LabelmendError
from labelmend.models.device import device, precision
from labelmend.models.precision import not_finite

MIN_CONFIDENCE = 0.01
DEVICE = 0 if device().type == "cuda" else "cpu"


def load(detector: str, **_: object) -> Any:
    """Return the detector, or exit with a message if it cannot be used."""
    try:
        model: Any = YOLO(detector)
        if type(model.model) is not DetectionModel:
            raise ValueError(f"it is a {type(model.model).__name__}, not a YOLO detector")
    except Exception as error:  # The file is absent, damaged or of another kind.
        print(f"cannot use {detector}:", *str(error).split())
        sys.exit(InputError.exit_status)
    return model


def _stop_unless_finite(trainer: Any) -> None:
    """Raise if the loss is not finite. Ultralytics would go on, and save NaN weights as zeros."""
    if not trainer.loss.isfinite().all():
        raise not_finite(f"the loss in epoch {trainer.epoch + 1}")


def train(
    detector: str, classes: int, epochs: int, seed: int, image_size: int, progress_mark: str
) -> None:
    """Train on `images/` and `labels/`, and save the last epoch as `model.safetensors`."""
    # Ultralytics would download a font, whether or not it draws anything.
    font = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
    shutil.copy(font, "Ultralytics/Arial.ttf")
    # It also insists on validating. No result of that is used, so one training image will do.
    Path("val.txt").write_text("./images/0.jpg\n")
    data = {"path": str(Path.cwd()), "train": "images", "val": "val.txt", "nc": classes}
    Path("data.yaml").write_text(json.dumps(data))
    model = load(detector)
    threads = int(os.environ["OMP_NUM_THREADS"])  # Ultralytics would leave a core idle.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    model.add_callback("on_train_batch_end", _stop_unless_finite)
    model.add_callback("on_train_epoch_end", lambda _: print(progress_mark, flush=True))
    model.train(
        data="data.yaml",
        epochs=epochs,
        imgsz=image_size,
        seed=seed % 2**31,
        device=DEVICE,
        # float16 is not used, because Ultralytics downloads weights to check it.
        amp="bf16" if DEVICE != "cpu" and precision() == torch.bfloat16 else False,
        val=False,
        plots=False,
        project=Path.cwd() / "runs",
    )
    last: Any = YOLO(model.trainer.last).model  # best.pt would be chosen by validation.
    state = {name: tensor.contiguous() for name, tensor in last.state_dict().items()}
    architecture = {key: value for key, value in last.yaml.items() if key != "yaml_file"}
    save_file(state, "model.safetensors", {"yaml": json.dumps(architecture)})


def detect(images: int, image_size: int, progress_mark: str) -> None:
    """Run `model.safetensors` on `images/`, and save `detections.json`."""
    with safe_open("model.safetensors", "pt") as file:
        network: Any = DetectionModel(json.loads(file.metadata()["yaml"]), verbose=False)
    network.load_state_dict(load_file("model.safetensors"))
    torch.save({"model": network, "train_args": {"task": "detect"}}, "model.pt")
    model: Any = YOLO("model.pt")
    detections = []
    for number in range(images):
        [result] = model.predict(
            f"images/{number}.jpg",
            imgsz=image_size,
            conf=MIN_CONFIDENCE,
            device=DEVICE,
            verbose=False,
        )
        rows = (
            column.tolist() for column in (result.boxes.cls, result.boxes.conf, result.boxes.xyxyn)
        )
        detections.append(
            [
                {"label": int(label), "confidence": confidence, "xyxy": xyxy}
                for label, confidence, xyxy in zip(*rows, strict=True)
                if xyxy[0] < xyxy[2] and xyxy[1] < xyxy[3]
            ]
        )
        print(progress_mark, flush=True)
    Path("detections.json").write_text(json.dumps(detections))


if __name__ == "__main__":
    # Every switch in these settings turns on analytics or a logging service.
    settings.update({key: False for key, value in settings.items() if value is True})
    commands: dict[str, Callable[..., object]] = {"load": load, "train": train, "detect": detect}
    try:
        commands[sys.argv[1]](**json.loads(sys.argv[2]))
    except LabelmendError as error:
        # The last line is the one reported, and Ultralytics closes its progress bar only at exit.
        print(f"\n{error}", flush=True)
        os._exit(error.exit_status)
