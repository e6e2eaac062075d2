"""The script that is written beside an exported model."""

from labelmend.models.saved import ModelCard

SCRIPT = '''"""Run model.onnx on image files: python example.py IMAGE...

It needs only these: pip install onnxruntime numpy pillow
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"))
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])


def load(path):
    """Return the upright image as [height, width, 3] bytes, with any transparency on white."""
    image = ImageOps.exif_transpose(Image.open(path))
{scale_deep_image}\
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


for path in sys.argv[1:]:
{use_outputs}\
'''
SCALE_DEEP_IMAGE = """\
    if image.mode.startswith(("I", "F")):  # The model was trained with {white} as white.
        scaled = np.nan_to_num(np.asarray(image, np.float32)) * (255 / {white})
        image = Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))
"""
USE_OUTPUTS = {
    "boxes": """\
    xyxy, confidences, class_ids = session.run(None, {"image": load(path)})
    for box, confidence, class_id in zip(xyxy, confidences, class_ids):
        if confidence > 0.3:
            print(path, classes[class_id], f"{confidence:.3f}", *box.round(1))
""",
    "classes": """\
    class_ids, probabilities = session.run(None, {"image": load(path)})
    for class_id in class_ids:  # There is one for each label column, and for each tag.
        print(path, classes[class_id], f"{probabilities[class_id]:.3f}")
""",
    "masks": """\
    mask, confidence = session.run(None, {"image": load(path)})
    for class_id in np.unique(mask):  # The mask has a class index for each pixel.
        print(path, classes[class_id], f"{(mask == class_id).mean():.1%}")
""",
}


def example_for(card: ModelCard) -> str:
    """Return a script that runs the exported model, and that holds none of the user's text."""
    scaling = SCALE_DEEP_IMAGE.format(white=card.deep_white) if card.deep_white else ""
    return SCRIPT.format(scale_deep_image=scaling, use_outputs=USE_OUTPUTS[card.task])
