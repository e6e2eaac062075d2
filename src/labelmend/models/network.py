"""Any timm network, made to turn pixels into a square of tokens."""

import inspect
import threading
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from labelmend.core.errors import InputError, LabelmendError
from labelmend.models.backbone import Backbone
from labelmend.models.device import (
    THREADS,
    Memory,
    autocast,
    device,
    frozen_precision,
    on_threads,
)
from labelmend.models.precision import not_finite
from labelmend.models.views import PATCH
from labelmend.storage.stores import read_file

TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 32768}
TILE = 16
"""Grids that are a multiple of this are embedded tile by tile, at a cost in step with the area."""
_LOADING = threading.Lock()


class Network(nn.Module):
    """Tokens join the last block with the one at three quarters of the depth."""

    batches_at_once = 1

    def __init__(self, backbone: Backbone, endpoint: str = "") -> None:
        super().__init__()
        self.name = backbone.name
        self.model = model = _create(backbone, endpoint)
        self.blocks: list[dict[str, Any]] = list(model.feature_info)
        self.taps = [-min(len(self.blocks), max(2, len(self.blocks) // 4 + 1)), -1]
        config = model.pretrained_cfg
        fixed = config.get("fixed_input_size") and not getattr(model, "dynamic_img_size", False)
        self.fixed_size = tuple(config["input_size"][1:]) if fixed else None
        self.mean = torch.tensor(backbone.mean or config["mean"], device=device())
        self.std = torch.tensor(backbone.std or config["std"], device=device())
        self.eval().requires_grad_(False).to(device())

    def forward(self, pixels: Tensor) -> Tensor:
        """[views, side, side, 3] from 0 to 255, to [views, 1 + grid * grid, width].

        The first token sums up the view. The patches follow, row by row.
        """
        if Memory.pieces == 1:
            return self._tokens(pixels)
        # In training each piece is computed again for its gradient, so only one is held at a time.
        pieces = pixels.chunk(Memory.pieces)
        return torch.cat([checkpoint(self._tokens, part, use_reentrant=False) for part in pieces])

    def _tokens(self, pixels: Tensor) -> Tensor:
        views, grid = len(pixels), pixels.shape[1] // PATCH
        across = grid // TILE if grid % TILE == 0 else 1
        side = grid // across
        tiles = ((pixels / 255 - self.mean) / self.std).unflatten(2, (across, -1))
        tiles = tiles.unflatten(1, (across, -1)).transpose(2, 3).flatten(0, 2).permute(0, 3, 1, 2)
        size = self.fixed_size or (side * self.blocks[self.taps[0]]["reduction"],) * 2
        with autocast():
            wholes, maps = zip(*self._tapped(_resized(tiles, size)), strict=True)
        whole = torch.cat(wholes, 1).unflatten(0, (views, -1)).mean(1, keepdim=True)
        patches = torch.cat([_resized(tapped, (side, side)) for tapped in maps], 1)
        patches = patches.unflatten(0, (views, across, across)).permute(0, 1, 4, 2, 5, 3)
        return torch.cat([whole, patches.flatten(1, 4)], 1)

    def _tapped(self, pixels: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each tap, the class token or else the mean, and [views, width, rows, columns]."""
        if tap := getattr(self.model, "forward_intermediates", None):
            options = {"indices": self.taps, "norm": True, "intermediates_only": True}
            has_prefix = getattr(self.model, "num_prefix_tokens", 0)
            if has_prefix and "return_prefix_tokens" in inspect.signature(tap).parameters:
                blocks = tap(pixels, return_prefix_tokens=True, **options)
                return [(prefix[:, 0].float(), patches.float()) for patches, prefix in blocks]
            maps = tap(pixels, **options)
        else:
            maps = self.model(pixels)[-2:]
        maps = [F.layer_norm(m.float().movedim(1, 3), m.shape[1:2]).movedim(3, 1) for m in maps]
        return [(tapped.mean((2, 3)), tapped) for tapped in maps]

    def unfreeze(self, blocks: int) -> None:
        """The last blocks, or a convolutional network's last stages, and all that follows them."""
        if blocks >= len(self.blocks):
            self.requires_grad_(True)
            return
        last_frozen = self.blocks[-blocks - 1]["module"].replace(".", "_")
        modules = [(n.replace(".", "_") + "_", m) for n, m in self.model.named_modules()]
        within = [i for i, (name, _) in enumerate(modules) if name.startswith(last_frozen + "_")]
        for _, module in modules[max(within) + 1 :]:
            module.requires_grad_(True)

    def batch_size(self, grid: int) -> int:
        return max(1, TOKENS_PER_BATCH[device().type] // grid**2)

    @torch.inference_mode()
    def embed(self, crops: list[NDArray[np.uint8]], pooled: bool = False) -> NDArray[np.float16]:
        """Return each crop's tokens, or if `pooled` only its first and the mean of the others."""
        # Kernels are chosen by shape. Full batches keep a crop's tokens the same in any shard.
        batch = np.zeros((self.batch_size(len(crops[0]) // PATCH), *crops[0].shape), np.uint8)
        batch[: len(crops)] = crops
        with on_threads(THREADS // self.batches_at_once):
            tokens = Memory.sparing(lambda: self(torch.from_numpy(batch).to(device())))
            if pooled:
                tokens = torch.stack([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
            features = tokens[: len(crops)].half().cpu()
            if not features.isfinite().all():
                raise not_finite(f"a feature from the backbone {self.name}")
            return np.asarray(features)


class Quantized(Network):
    """Each core takes a view of its own, so that no other view bears on its tokens."""

    batches_at_once = THREADS

    def __init__(self, backbone: Backbone, endpoint: str = "") -> None:
        from labelmend.models.quantized import Block

        super().__init__(backbone, endpoint)
        # Rounding in the first block would put a pattern on flat areas, which the others magnify.
        first, *others = self.model.blocks
        self.model.blocks = nn.Sequential(first, *map(Block, others))
        # timm would resample its table of positions for every view.
        place = self.model._pos_embed
        placed = cache(lambda shape: place(torch.zeros(shape)))
        self.model._pos_embed = lambda x: placed(x.shape) + F.pad(x.flatten(1, 2), (0, 0, 1, 0))

    def batch_size(self, grid: int) -> int:
        return 1


def frozen(backbone: Backbone, endpoint: str) -> Network:
    """Return the frozen network, which is loaded once for each process and precision."""
    with _LOADING:
        return _frozen(backbone, endpoint, frozen_precision(backbone.name))


@cache
def _frozen(backbone: Backbone, endpoint: str, dtype: torch.dtype) -> Network:
    if dtype == torch.int8:
        return Quantized(backbone, endpoint)
    network = Network(backbone, endpoint)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):  # once, where autocast would for every batch
            layer.to(dtype)
    return network


def own_weights(backbone: Backbone, endpoint: str) -> dict[str, Tensor]:
    from timm.models import load_state_dict

    with TemporaryDirectory(prefix="labelmend-") as folder:
        file = Path(folder) / f"weights{Path(backbone.weights).suffix}"
        file.write_bytes(read_file(backbone.weights, endpoint))
        try:
            return {k: v.clone().contiguous() for k, v in load_state_dict(str(file)).items()}
        except Exception as error:  # safetensors and torch each raise kinds of their own
            raise InputError(f"{backbone.weights} holds no weights: {_cause(error)}") from error


def _resized(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return maps if maps.shape[2:] == size else F.interpolate(maps, size, mode="bilinear")


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def _create(backbone: Backbone, endpoint: str) -> Any:
    import timm  # seconds to import, and not needed when every feature is stored

    name = backbone.name
    if not (name.startswith("hf-hub:") or timm.is_model(name)):
        hint = "; name the file after its architecture, as in resnet18.safetensors"
        raise InputError(f"timm has no model {name}{hint if backbone.weights else ''}")
    options: dict[str, Any] = {"pretrained": not backbone.weights, "num_classes": 0}
    try:
        try:
            model: Any = timm.create_model(name, dynamic_img_size=True, **options)
        except TypeError:  # only vision transformers have that option, and need it
            model = timm.create_model(name, **options)
    except Exception as error:  # the hub's client and timm each raise kinds of their own
        raise LabelmendError(f"cannot load {name} from huggingface.co: {_cause(error)}") from error
    try:
        if backbone.weights:
            lacking, _ = model.load_state_dict(own_weights(backbone, endpoint), strict=False)
            if lacking:
                raise RuntimeError(f"it lacks {lacking[0]}")
    except RuntimeError as error:
        raise InputError(f"{backbone.weights} does not fit {name}: {_cause(error)}") from error
    if hasattr(model, "forward_intermediates"):
        return model
    loaded = {"state_dict": model.state_dict(), "num_classes": 0}
    try:
        return timm.create_model(
            name, True, pretrained_cfg_overlay=loaded, features_only=True, out_indices=(-2, -1)
        )
    except RuntimeError as error:
        raise InputError(f"{name} gives no feature maps: {_cause(error)}") from error
