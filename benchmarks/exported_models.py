"""Compare an exported model with `predict`, on a case's test images.

Usage: exported_models.py DATA MODEL IMAGES [COUNT]

DATA is as for run.py. MODEL is what `mend` saved for a case, and IMAGES is that case's `test`
folder. Times are CPU time for each image, on one thread.
LABELMEND_PRECISION sets the precision of `load_model`.
"""

import json
import os
import runpy
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image

import labelmend


def timed(function, images: list) -> tuple[list, str]:
    start = time.process_time()
    results = list(map(function, images))
    return results, f"{1000 * (time.process_time() - start) / len(images):.0f} ms"


def map50(cases: dict, paths: list[Path], all_boxes: list[tuple], classes: list[str]) -> float:
    key = json.loads((paths[0].parents[1] / "key.json").read_text())
    key["test"] = {path.name: key["test"][path.name] for path in paths}
    rows = [
        {"image": path.name, "label": classes[class_id], "confidence": confidence}
        | dict(zip(("x1", "y1", "x2", "y2"), xyxy, strict=True))
        for path, boxes in zip(paths, all_boxes, strict=True)
        for xyxy, confidence, class_id in zip(*boxes, strict=True)
    ]
    return cases["map50"](key, rows)


def agreement(cases: dict, model, paths: list[Path], results: list, outputs: list) -> str:
    pairs = list(zip(results, outputs, strict=True))
    if model.task == "boxes":
        boxes = [(result.xyxy, result.confidences, result.class_ids) for result in results]
        ours, exported = (map50(cases, paths, of, model.classes) for of in (boxes, outputs))
        return f"mAP50 {ours:.4f}, exported {exported:.4f}"
    if model.task == "masks":
        return f"same pixels {np.mean([(r.mask == mask).mean() for r, (mask, _) in pairs]):.3%}"
    same = np.mean([r.probabilities.argmax() == exported.argmax() for r, (_, exported) in pairs])
    gap = max(abs(r.probabilities - exported).max() for r, (_, exported) in pairs)
    return f"same class {same:.1%}, probabilities within {gap:.3f}"


def main(data: str, saved: str, folder: str, count: str = "60") -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    paths = sorted(Path(folder).iterdir())[: int(count)]
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    with tempfile.TemporaryDirectory() as out:
        start, (file, _) = time.process_time(), labelmend.export_model(saved, out)
        print(f"export: {time.process_time() - start:.0f} s, {Path(file).stat().st_size >> 20} MiB")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(file, options)
    outputs, each = timed(lambda image: session.run(None, {"image": image}), images)
    print(f"ONNX Runtime: {each}", flush=True)
    model = labelmend.load_model(saved)
    results, each = timed(lambda image: model.predict(image)[0], images)
    print(f"load_model: {each}, {agreement(cases, model, paths, results, outputs)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
