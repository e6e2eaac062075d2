"""Small files and objects for tests."""

import csv
import html
import io
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from labelmend.core.dataset import Box, Sample
from labelmend.core.geometry import as_array, iou
from labelmend.core.settings import Settings
from labelmend.data.images import probe
from labelmend.data.ingest.reading import read_dataset
from labelmend.models.device import to_device
from labelmend.storage.stores import open_store

ROOT = Path(__file__).parents[1]
SHAPES = ("ball", "crate", "cone")
ROW = "0 0.5 0.5 0.5 0.5\n"
MIDDLE = (0.25, 0.25, 0.75, 0.75)


def require(present, reason):
    """What CI installs must be there in CI; elsewhere its tests skip."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def picture(seed=0, size=(40, 20)):
    cells = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def on_device(pixels):
    """Return an array of pixels as a crop that a network can embed."""
    return to_device(torch.tensor(pixels))


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def jpeg(seed=0):
    return encoded(picture(seed))


def write(root, files):
    for name, content in files.items():
        content = json.dumps(content) if isinstance(content, dict) else content
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def upload(folder, address):
    source, remote = open_store(str(folder)), open_store(address)
    for name in source.sizes():
        remote.write(name, source.read(name))
    return source, remote


def read(root, files=None, **options):
    write(root, files or {})
    return read_dataset(open_store(str(root)), Settings(data=str(root), out="unused", **options))


def boxes_of(dataset):
    return {
        sample.image: [(dataset.classes[box.label], box.xyxy) for box in sample.boxes]
        for sample in dataset.samples
    }


def lint_of(dataset):
    return [(finding.kind, finding.file, finding.where) for finding in dataset.lint]


def sample(name, seed=0, labels=(0,), content=None):
    boxes = [Box(label=label, xyxy=MIDDLE) for label in labels]
    return Sample(
        image=name, label_file="labels", boxes=boxes, **vars(probe(content or jpeg(seed)))
    )


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run(*arguments):
    """Run the command line, with no second opinions unless an effort is named."""
    if arguments[:1] in (("audit",), ("mend",), ("select",)) and "--effort" not in arguments:
        arguments += "--effort", "quick"
    command = [sys.executable, "-m", "labelmend", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def run_pipeline(name, cwd, **parameters):
    """Returns its log, and the artifacts that Kubeflow would show."""
    if name != "predict":
        parameters["options"] = {"effort": "quick"} | parameters.get("options", {})
    given = json.dumps(parameters | {"endpoint": os.environ["AWS_ENDPOINT_URL"]})
    command = [sys.executable, ROOT / "benchmarks/run_pipeline.py", given, name, cwd / name]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    log = done.stdout + done.stderr
    assert (done.returncode != 0) == ("fail_above" in parameters), log[-6000:]
    artifacts = [path for path in (cwd / name).rglob("*") if path.is_file()]
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    assert secret not in log and not any(secret.encode() in a.read_bytes() for a in artifacts)
    return log, {a.name: a.read_text() for a in artifacts if a.parent.name.startswith("publish")}


def draw_shape(number, specks=False):
    """A small PNG, and its true labels. Without specks, some are cropped copies of others."""
    rng, shape = np.random.default_rng(number), SHAPES[number % 3]
    marks = [name for name, bit in (("fence", 1), ("night", 4)) if number // 3 & bit]
    image = Image.new("RGB", (96, 96), "navy" if "night" in marks else "white")
    pen, (x, y), radius = ImageDraw.Draw(image), rng.integers(40, 56, 2), rng.integers(26, 32)
    for left in range(2, 96, 12) if "fence" in marks else ():
        pen.line([left, 0, left, 96], "grey", 3)
    for left, top in np.random.default_rng([1, number]).integers(0, 88, (8 * specks, 2)).tolist():
        pen.rectangle([left, top, left + 7, top + 7], "grey")
    sides = {"ball": 40, "crate": 4, "cone": 3}[shape]
    colour = {"ball": "red", "crate": "green", "cone": "orange"}[shape]
    pen.regular_polygon((int(x), int(y), int(radius)), sides, int(rng.integers(9)), colour)
    return encoded(image, "PNG"), {"shape": shape, "marks": "|".join(marks) or "none"}


def tiny_backbone(folder):
    """Save a small network with seeded random weights, and return its file."""
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), folder / "test_vit.safetensors")
    return folder / "test_vit.safetensors"


def agree(true, detections):
    """Whether two lists of named boxes are of the same objects."""
    overlap = iou(*(as_array([xyxy for _, xyxy in boxes]) for boxes in (true, detections)))
    same = (overlap > 0.6) & [[a == b for b, _ in detections] for a, _ in true]
    return len(true) == len(detections) and same.any(0).all() and same.any(1).all()


def predicted(out, size, confidence):
    detections = defaultdict(list)
    for row in table(out / "predictions.csv"):
        if float(row["confidence"]) > confidence:
            xyxy = np.array([row[edge] for edge in ("x1", "y1", "x2", "y2")], float) / (size * 2)
            detections[row["image"]].append((row["label"], xyxy))
    return detections


def find(where, selector):
    return where.find_elements("css selector", selector)


def framed(browser, out, folder):
    """As Kubeflow shows an HTML artifact."""
    content = html.escape((out / "report.html").read_text())
    host = f'<meta charset="utf-8"><iframe sandbox="allow-scripts" srcdoc="{content}"></iframe>'
    (folder / "host.html").write_text(host)
    browser.get((folder / "host.html").as_uri())
    browser.switch_to.frame(0)
