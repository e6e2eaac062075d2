"""Export a saved model as one ONNX file, with an example of how to run it."""

import json
from pkgutil import resolve_name

import onnx
import torch

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.settings import ExportModelSettings
from labelmend.deployment.examples import example_for
from labelmend.deployment.onnx_graph import Graph, Value
from labelmend.models import saved
from labelmend.models.backbone import first_line
from labelmend.models.precision import PORTABLE
from labelmend.storage.output import write_files
from labelmend.storage.stores import open_store

MODEL, EXAMPLE, EXTERNAL_WEIGHTS = "model.onnx", "example.py", "model.onnx.data"
MAX_INLINE_BYTES = 1900 << 20
"""A protobuf file holds at most 2 GiB, so larger weights go into a file of their own."""
MIN_EXTERNAL_BYTES = 1024
"""Smaller tensors stay in the model, because ONNX Runtime infers shapes from some of them."""
YOLO_REFUSAL = (
    "{} is a YOLO model, which Ultralytics exports itself: load it as shown under 'YOLO models' in"
    " docs/guides/deploy.md, and call its export(format='onnx', nms=True)"
)


def export_model(settings: ExportModelSettings) -> list[str]:
    """Write the model and its example to `--out`, and return their addresses.

    Raises:
        InputError: The model cannot be read or exported, or `--out` cannot be used.
        LabelmendError: A published network that the model needs cannot be downloaded.
    """
    card, weights = saved.load(settings.model, settings.endpoint)
    if card.kind == "yolo":
        raise InputError(YOLO_REFUSAL.format(settings.model))
    out = open_store(settings.out, settings.endpoint)
    out.require_writable()
    files = _serialised(to_onnx(card, weights, settings.endpoint))
    files[EXAMPLE] = example_for(card).encode()
    write_files(out, files)
    return [f"{out.address}/{name}" for name in files]


def to_onnx(card: saved.ModelCard, weights: bytes, endpoint: str) -> onnx.ModelProto:
    """Return a graph in float32 from an RGB image of any size to the model's final predictions."""
    graph, image = Graph(), Value("image", onnx.TensorProto.UINT8, (None, None, 3))
    build = resolve_name(f"{__package__}.onnx_{card.task}:build")
    try:
        with PORTABLE.set(True):
            model = graph.to_model([image], build(graph, image, card, weights, endpoint))
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ if isinstance(error.__cause__, Exception) else error)
        raise LabelmendError(
            f"torch cannot export this model on the backbone {card.backbone.name} ({cause}); run it"
            " with labelmend.load_model, or train it on another --backbone"
        ) from error
    metadata = {"task": card.task, "classes": json.dumps(card.classes)}
    if card.heads:
        metadata["heads"] = json.dumps([head.name for head in card.heads])
    onnx.helper.set_model_props(model, metadata | {"weights_digest": card.weights_digest})
    return model


def _serialised(model: onnx.ModelProto) -> dict[str, bytes]:
    """Return the files that hold the model."""
    tensors = [t for t in model.graph.initializer if len(t.raw_data) >= MIN_EXTERNAL_BYTES]
    if sum(len(tensor.raw_data) for tensor in tensors) <= MAX_INLINE_BYTES:
        return {MODEL: model.SerializeToString()}
    content = bytearray()
    for tensor in tensors:
        offset, length = len(content), len(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, EXTERNAL_WEIGHTS, offset, length)
        content += tensor.raw_data
        tensor.ClearField("raw_data")
    return {MODEL: model.SerializeToString(), EXTERNAL_WEIGHTS: bytes(content)}
