"""The frozen network that turns pixels into tokens."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from labelmend.dataset import Xyxy
from labelmend.device import autocast, device, precision
from labelmend.errors import LabelmendError

NAME = "vit_small_patch14_dinov2.lvd142m"
BLOCKS = (9, 12)
PATCH = 14
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 32768}


def identity() -> str:
    """All that decides the tokens of given pixels; it names their folder in the cache."""
    blocks = "-".join(map(str, BLOCKS))
    return f"{NAME}/blocks-{blocks}-bicubic-{str(precision()).removeprefix('torch.')}"


def batch_size(grid: int) -> int:
    return max(1, TOKENS_PER_BATCH[device().type] // grid**2)


def crop(image: Image.Image, window: Xyxy, grid: int) -> NDArray[np.uint8]:
    (x1, y1, x2, y2), (width, height) = window, image.size
    box = x1 * width, y1 * height, x2 * width, y2 * height
    return np.asarray(image.resize((grid * PATCH,) * 2, Image.Resampling.BICUBIC, box, 3.0))


@cache
def network() -> Any:
    import timm  # seconds to import, and not needed when every feature is stored

    try:
        model = timm.create_model(NAME, pretrained=True, dynamic_img_size=True)
    except Exception as error:  # the hub's client and timm each raise kinds of their own
        cause = str(error).strip().partition("\n")[0]
        raise LabelmendError(f"cannot load timm/{NAME} from huggingface.co: {cause}") from error
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):  # once, where autocast would for every batch
            layer.to(precision())
    return model.eval().to(device())


@torch.inference_mode()
def embed(crops: list[NDArray[np.uint8]]) -> NDArray[np.float16]:
    """[crops, 1 + grid * grid, width]: the class token, then the patches row by row."""
    model, side = network(), len(crops[0])
    # Kernels are chosen by shape. Full batches keep a crop's tokens the same in any shard.
    batch = np.zeros((batch_size(side // PATCH), side, side, 3), np.uint8)
    batch[: len(crops)] = crops
    mean, std = (torch.tensor(model.pretrained_cfg[k], device=device()) for k in ("mean", "std"))
    pixels = (torch.from_numpy(batch).to(device()) / 255 - mean) / std
    with autocast():
        blocks = model.forward_intermediates(
            pixels.permute(0, 3, 1, 2),
            indices=[block - 1 for block in BLOCKS],
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
    tokens = torch.cat([torch.cat([prefix[:, :1], patches], 1) for patches, prefix in blocks], 2)
    return tokens[: len(crops)].half().cpu().numpy()
