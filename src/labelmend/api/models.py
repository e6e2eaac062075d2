"""The functions that take a saved model into a program, or out of labelmend."""

from typing import TYPE_CHECKING, Unpack

from labelmend.api.keywords import Address, ExportModelKeywords, LoadModelKeywords
from labelmend.core.options import ModelFormat
from labelmend.core.settings import ExportModelSettings, LoadModelSettings

if TYPE_CHECKING:
    from labelmend.deployment.loaded_model import BoxModel, ClassModel, MaskModel


def load_model(
    model: Address, **options: Unpack[LoadModelKeywords]
) -> "BoxModel | ClassModel | MaskModel":
    """Load a model that `mend` or `select` saved, to run it on images in this process.

    Args:
        model: The `model/` folder, or the results that hold it.
        **options: `min_confidence` for boxes, and `endpoint` for `s3://` addresses.

    Returns:
        A model whose `predict` takes PIL images, arrays and paths, and writes no files.

    Raises:
        InputError: The model or an option cannot be used.
        LabelmendError: A published network that the model needs cannot be downloaded.

    Example:
        >>> model = labelmend.load_model("mended/model")
        >>> [result.labels for result in model.predict(["a.jpg", "b.jpg"])]
    """
    from labelmend.deployment.loaded_model import load_model

    return load_model(LoadModelSettings.parse(model=model, **options))


def export_model(
    model: Address,
    out: Address,
    *,
    to: ModelFormat = "onnx",
    **options: Unpack[ExportModelKeywords],
) -> list[str]:
    """Write a saved model in a form that runs without labelmend and without torch.

    Args:
        model: The `model/` folder, or the results that hold it.
        out: Where `model.onnx` and `example.py` are written.
        to: The format.
        **options: `endpoint`, for `s3://` addresses.

    Returns:
        The addresses of the files that were written.

    Raises:
        InputError: The model or `out` cannot be used, or it is a YOLO model.
        LabelmendError: The export failed for another cause, which the message names.

    Example:
        >>> labelmend.export_model("mended/model", out="exported")
    """
    settings = ExportModelSettings.parse(model=model, out=out, to=to, **options)
    from labelmend.deployment.export import export_model

    return export_model(settings)
