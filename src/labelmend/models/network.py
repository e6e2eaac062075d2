"""Wrap any timm network so that it turns pixels into a square grid of tokens."""

import inspect
import threading
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.hashing import digest
from labelmend.models.backbone import HUB_PREFIX, Backbone, download_error, first_line
from labelmend.models.device import (
    THREADS,
    GpuMemory,
    autocast,
    device,
    finite_array,
    frozen_precision,
    on_threads,
)
from labelmend.models.views import PATCH
from labelmend.storage.stores import read_file

TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 32768}
BATCHES_AT_ONCE = {"cpu": 1, "cuda": 2}
"""On a GPU, one batch runs while the tokens of the other are copied back."""
TILE = 16
"""Grids that are a multiple of this are embedded tile by tile, at a cost in step with the area."""
_LOADING = threading.Lock()


class Network(nn.Module):
    """A backbone, frozen until `unfreeze` is called.

    Each token is the output of the block at three quarters of the depth, followed by the output of
    the last block.
    """

    def __init__(self, backbone: Backbone, endpoint: str = "") -> None:
        super().__init__()
        self.batches_at_once = BATCHES_AT_ONCE[device().type]
        self.name = backbone.name
        self.model = model = _create_model(backbone, endpoint)
        self.blocks: list[dict[str, Any]] = list(model.feature_info)
        depth = len(self.blocks)
        self.output_blocks = [-min(depth, max(2, depth // 4 + 1)), -1]
        config = model.pretrained_cfg
        is_fixed = config.get("fixed_input_size") and not getattr(model, "dynamic_img_size", False)
        self.fixed_size = tuple(config["input_size"][1:]) if is_fixed else None
        self.mean = torch.tensor(backbone.mean or config["mean"], device=device())
        self.std = torch.tensor(backbone.std or config["std"], device=device())
        self.eval().requires_grad_(False).to(device())

    def forward(self, pixels: Tensor) -> Tensor:
        """Turn pixels [views, side, side, 3] from 0 to 255 into [views, 1 + grid * grid, width].

        The first token describes the whole view. The patches follow, row by row.
        """
        if GpuMemory.pieces == 1:
            return self._tokens(pixels)
        # In training each piece is computed again for its gradient, so only one is held at a time.
        pieces = pixels.chunk(GpuMemory.pieces)
        return torch.cat([checkpoint(self._tokens, part, use_reentrant=False) for part in pieces])

    def _tokens(self, pixels: Tensor) -> Tensor:
        views, grid = len(pixels), pixels.shape[1] // PATCH
        tiles_across = grid // TILE if grid % TILE == 0 else 1
        tile_grid = grid // tiles_across
        normalised = (pixels / 255 - self.mean) / self.std
        # [views, tile rows, height, tile columns, width, 3] to [views * tiles, 3, height, width]
        tiles = normalised.unflatten(2, (tiles_across, -1)).unflatten(1, (tiles_across, -1))
        tiles = tiles.transpose(2, 3).flatten(0, 2).permute(0, 3, 1, 2)
        stride = self.blocks[self.output_blocks[0]]["reduction"]
        size = self.fixed_size or (tile_grid * stride,) * 2
        with autocast():
            global_tokens, maps = zip(*self._block_outputs(_resized(tiles, size)), strict=True)
        global_token = torch.cat(global_tokens, 1).unflatten(0, (views, -1)).mean(1, keepdim=True)
        patches = torch.cat([_resized(block_map, (tile_grid, tile_grid)) for block_map in maps], 1)
        # To [views, tile rows, rows in a tile, tile columns, columns in a tile, channels]
        patches = patches.unflatten(0, (views, tiles_across, tiles_across))
        patches = patches.permute(0, 1, 4, 2, 5, 3)
        return torch.cat([global_token, patches.flatten(1, 4)], 1)

    def _block_outputs(self, pixels: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return each output block's global token, and its map as [views, width, rows, columns].

        The global token is the class token, or the mean of the map in a network that has none.
        """
        if forward := getattr(self.model, "forward_intermediates", None):
            options = {"indices": self.output_blocks, "norm": True, "intermediates_only": True}
            has_prefix = getattr(self.model, "num_prefix_tokens", 0)
            if has_prefix and "return_prefix_tokens" in inspect.signature(forward).parameters:
                blocks = forward(pixels, return_prefix_tokens=True, **options)
                return [(prefix[:, 0].float(), patches.float()) for patches, prefix in blocks]
            maps = forward(pixels, **options)
        else:
            maps = self.model(pixels)[-2:]
        maps = [F.layer_norm(m.float().movedim(1, 3), m.shape[1:2]).movedim(3, 1) for m in maps]
        return [(block_map.mean((2, 3)), block_map) for block_map in maps]

    def unfreeze(self, blocks: int) -> None:
        """Make the last blocks trainable, with all that follows them.

        In a convolutional network, `blocks` counts stages.
        """
        if blocks >= len(self.blocks):
            self.requires_grad_(True)
            return
        # timm's feature extractors replace the dots in module names with underscores.
        last_frozen = self.blocks[-blocks - 1]["module"].replace(".", "_") + "_"
        modules = list(self.model.named_modules())
        last_frozen_index = max(
            index
            for index, (name, _) in enumerate(modules)
            if (name.replace(".", "_") + "_").startswith(last_frozen)
        )
        for _, module in modules[last_frozen_index + 1 :]:
            module.requires_grad_(True)

    def batch_size(self, grid: int) -> int:
        """Return how many views of this grid `embed` takes at once."""
        return max(1, TOKENS_PER_BATCH[device().type] // grid**2)

    @torch.inference_mode()
    def embed(self, crops: list[Tensor], pooled: bool = False) -> NDArray[np.float16]:
        """Return each crop's tokens, or if `pooled` only its first and the mean of the others."""
        with on_threads(max(1, THREADS // self.batches_at_once)):
            # Kernels are chosen by shape. Full batches keep a crop's tokens the same in any shard.
            filling = crops[:1] * (self.batch_size(len(crops[0]) // PATCH) - len(crops))
            tokens = GpuMemory.retry_on_oom(lambda: self(torch.stack(crops + filling)))
            tokens = tokens[: len(crops)]
            if pooled:
                tokens = torch.stack([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
            return finite_array(tokens, f"a feature from the backbone {self.name}")


class QuantizedNetwork(Network):
    """The default backbone in 8-bit integers, for CPUs.

    Activations are scaled by their range in the batch. Each core therefore embeds one view at a
    time, so that a view's tokens do not depend on any other.
    """

    def __init__(self, backbone: Backbone, endpoint: str = "") -> None:
        from labelmend.models.quantized import QuantizedBlock

        super().__init__(backbone, endpoint)
        self.batches_at_once = THREADS
        # Rounding in the first block would put a pattern on flat areas, which the others magnify.
        first, *others = self.model.blocks
        self.model.blocks = nn.Sequential(first, *map(QuantizedBlock.of_dinov2, others))
        # timm would resample its position embeddings for every view, so do it once for each shape.
        add_positions = self.model._pos_embed
        positions = cache(lambda shape: add_positions(torch.zeros(shape)))
        self.model._pos_embed = lambda x: positions(x.shape) + F.pad(x.flatten(1, 2), (0, 0, 1, 0))

    def batch_size(self, grid: int) -> int:
        return 1


def tuned_network(backbone: Backbone, endpoint: str, weights: dict[str, Tensor]) -> Network:
    """Return a new copy of the backbone, in which these weights take the place of its own."""
    network = Network(backbone, endpoint)
    network.load_state_dict(network.state_dict() | weights)
    return network


def frozen_network(backbone: Backbone, endpoint: str) -> Network:
    """Return the frozen network, which is loaded once for each process and precision."""
    with _LOADING:
        return _load_frozen(backbone, endpoint, frozen_precision(backbone.name))


@cache
def _load_frozen(backbone: Backbone, endpoint: str, dtype: torch.dtype) -> Network:
    if dtype == torch.int8:
        return QuantizedNetwork(backbone, endpoint)
    network = Network(backbone, endpoint)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):  # Autocast would cast these again for every batch.
            layer.to(dtype)
    return network


def read_weights(backbone: Backbone, endpoint: str) -> dict[str, Tensor]:
    """Return the state dict in the file that `backbone.weights` names.

    Raises:
        InputError: The file is absent or holds no weights.
        LabelmendError: The file no longer has the digest under which its features are cached.
    """
    from timm.models import clean_state_dict, load_state_dict

    content = read_file(backbone.weights, endpoint)
    if digest(content) != backbone.digest:
        raise LabelmendError(f"{backbone.weights} changed during the run; start it again")
    try:
        if backbone.weights.endswith(".safetensors"):  # A saved model loads without a disk.
            return dict(clean_state_dict(load(content)))
        with TemporaryDirectory(prefix="labelmend-") as folder:
            file = Path(folder) / f"weights{Path(backbone.weights).suffix}"
            file.write_bytes(content)
            state = load_state_dict(str(file))
            return {name: tensor.clone().contiguous() for name, tensor in state.items()}
    except Exception as error:  # safetensors and torch raise errors of many types.
        raise InputError(f"{backbone.weights} holds no weights: {first_line(error)}") from error


def _resized(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return maps if maps.shape[2:] == size else F.interpolate(maps, size, mode="bilinear")


def _create_model(backbone: Backbone, endpoint: str) -> Any:
    """Return the timm model with its weights, in a form that gives intermediate feature maps."""
    import timm  # It takes seconds to import, and is not needed when every feature is stored.

    name = backbone.name
    if not (name.startswith(HUB_PREFIX) or timm.is_model(name)):
        hint = "; name the file after its architecture, as in resnet18.safetensors"
        raise InputError(f"timm has no model {name}{hint if backbone.weights else ''}")
    options: dict[str, Any] = {"pretrained": not backbone.weights, "num_classes": 0}
    try:
        try:
            model: Any = timm.create_model(name, dynamic_img_size=True, **options)
        except TypeError:  # Only vision transformers have that option, and only they need it.
            model = timm.create_model(name, **options)
    except Exception as error:  # The Hub's client and timm raise errors of many types.
        raise download_error(name, error) from error
    if backbone.weights:
        _load_weights(model, backbone, endpoint)
    if hasattr(model, "forward_intermediates"):
        return model
    overlay = {"state_dict": model.state_dict(), "num_classes": 0}
    try:
        return timm.create_model(
            name, True, pretrained_cfg_overlay=overlay, features_only=True, out_indices=(-2, -1)
        )
    except RuntimeError as error:
        raise InputError(f"{name} gives no feature maps: {first_line(error)}") from error


def _load_weights(model: nn.Module, backbone: Backbone, endpoint: str) -> None:
    """Load the user's weights. Extra ones, such as those of a classifier, are ignored."""
    mismatch = f"{backbone.weights} does not fit {backbone.name}"
    try:
        missing, _ = model.load_state_dict(read_weights(backbone, endpoint), strict=False)
    except RuntimeError as error:
        raise InputError(f"{mismatch}: {first_line(error)}") from error
    if missing:
        raise InputError(f"{mismatch}: it lacks {missing[0]}")
