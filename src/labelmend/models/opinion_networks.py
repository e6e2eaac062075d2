"""The networks of the second opinions, each wrapped so that it turns crops into arrays."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors import safe_open
from timm.data import constants
from torch import Tensor, nn
from torch.nn import functional as F

from labelmend.core.opinions import SecondOpinion
from labelmend.models.device import (
    THREADS,
    GpuMemory,
    device,
    finite_array,
    frozen_precision,
    on_threads,
    to_device,
)
from labelmend.models.network import BATCHES_AT_ONCE, TOKENS_PER_BATCH

PROMPT = "a photo of a {}."
SIGLIP_TEXT_TOKENS = 64
"""SigLIP reads a text from its last token, and was trained with every text padded to this many."""
TEXTS_PER_BATCH = 32
MAX_BOXES = 100
_LOADING = threading.Lock()
_loaded: dict[str, tuple[object, OpinionNetwork]] = {}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class OpinionNetwork(nn.Module):
    """A frozen pretrained model. A subclass loads it, and gives `forward`."""

    stride: ClassVar[int]
    """Crops are resized to the nearest multiple of this many pixels."""
    mean: ClassVar[tuple[float, ...]]
    std: ClassVar[tuple[float, ...]]

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.is_quantized = dtype == torch.int8
        self.dtype = torch.float32 if self.is_quantized else dtype
        # As for the backbone, int8 takes one view at a time on each core.
        self.batches_at_once = THREADS if self.is_quantized else BATCHES_AT_ONCE[device().type]

    def batch_size(self, grid: int) -> int:
        """Return how many views of this grid `embed` takes at once."""
        return 1 if self.is_quantized else max(1, TOKENS_PER_BATCH[device().type] // grid**2)

    @torch.inference_mode()
    def embed(self, crops: list[Tensor], pooled: bool = False) -> NDArray[np.float16]:
        """Return [crops, rows, columns]. What they hold is up to the subclass."""
        with on_threads(max(1, THREADS // self.batches_at_once)):
            pixels = self.preprocess(torch.stack(crops))
            outputs = GpuMemory.retry_on_oom(
                lambda: torch.cat([self(part) for part in pixels.chunk(GpuMemory.pieces)])
            )
        return finite_array(outputs, f"an output of {type(self).__name__}")

    def preprocess(self, pixels: Tensor) -> Tensor:
        """Turn pixels [crops, side, side, 3] from 0 to 255 into the input of `forward`."""
        pixels = pixels / 255 - to_device(torch.tensor(self.mean))
        pixels = (pixels / to_device(torch.tensor(self.std))).permute(0, 3, 1, 2)
        side = round(pixels.shape[2] / self.stride) * self.stride
        return F.interpolate(pixels, (side, side), mode="bicubic")

    def autocast(self) -> torch.autocast:
        """Return the context for the costly layers. Box coordinates need float32."""
        mixed = self.dtype != torch.float32
        return torch.autocast(device().type, self.dtype, enabled=mixed, cache_enabled=False)

    def speed_up(self, encoder: Any) -> None:
        """Put the layers of a CLIP-like vision encoder into the precision of this machine."""
        if self.is_quantized:
            from labelmend.models.quantized import QuantizedBlock

            first, *others = encoder.layers  # Rounding in the first would do the most harm.
            encoder.layers = nn.ModuleList([first, *map(QuantizedBlock.of_clip, others)])
        for layer in encoder.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self.dtype)


class Siglip(OpinionNetwork):
    """Gives one row for each crop: its embedding, of unit length."""

    stride, mean, std = 16, constants.IMAGENET_INCEPTION_MEAN, constants.IMAGENET_INCEPTION_STD

    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        super().__init__(dtype)
        self.model = transformers.SiglipVisionModel.from_pretrained(folder, dtype=torch.float32)
        self.speed_up(self.model.encoder)

    def forward(self, pixels: Tensor) -> Tensor:
        with self.autocast():
            embeddings = self.model(pixels, interpolate_pos_encoding=True).pooler_output
        return F.normalize(embeddings.float())[:, None]


class OwlVit(OpinionNetwork):
    """Gives a row for each of a crop's best boxes: `xyxy`, then the log-odds of each name."""

    stride, mean, std = 32, constants.OPENAI_CLIP_MEAN, constants.OPENAI_CLIP_STD

    def __init__(self, folder: Path, dtype: torch.dtype, names: tuple[str, ...]) -> None:
        super().__init__(dtype)
        load = transformers.OwlViTForObjectDetection.from_pretrained
        self.model: Any = load(folder, dtype=torch.float32)
        towers: Any = self.model.owlvit
        prompts = [PROMPT.format(name) for name in names if name]
        length: int = towers.config.text_config.max_position_embeddings
        tokenize = transformers.AutoTokenizer.from_pretrained(folder)
        texts = tokenize(
            prompts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        with torch.no_grad():
            queries = towers.text_projection(towers.text_model(**texts).pooler_output)
        self.queries = nn.Buffer(queries)
        del towers.text_model
        self.speed_up(towers.vision_model.encoder)

    def forward(self, pixels: Tensor) -> Tensor:
        with self.autocast():
            feature_map = self.model.image_embedder(pixels, interpolate_pos_encoding=True)[0]
        tokens = feature_map.float().flatten(1, 2)
        boxes = self.model.box_predictor(tokens, feature_map, interpolate_pos_encoding=True)
        logits, _ = self.model.class_predictor(tokens, self.queries.expand(len(pixels), -1, -1))
        best = logits.amax(2).topk(min(MAX_BOXES, logits.shape[1])).indices
        return torch.cat([_corners(boxes), logits], 2).take_along_dim(best[..., None], 1)


class Detr(OpinionNetwork):
    """Gives a row for each of a crop's boxes: `xyxy`, then the log-odds of each of its classes."""

    stride, mean, std = 32, constants.IMAGENET_DEFAULT_MEAN, constants.IMAGENET_DEFAULT_STD

    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        super().__init__(dtype)
        load = transformers.DetrForObjectDetection.from_pretrained
        self.model: Any = load(folder, dtype=torch.float32)

    def forward(self, pixels: Tensor) -> Tensor:
        with self.autocast():
            queries = self.model.model(pixels).last_hidden_state
        boxes = self.model.bbox_predictor(queries.float()).sigmoid()
        probabilities = self.model.class_labels_classifier(queries.float()).softmax(2)
        return torch.cat([_corners(boxes), probabilities[..., :-1].logit(1e-6)], 2)


def load_network(
    opinion: SecondOpinion, download: Callable[[], Path], backbone: str
) -> OpinionNetwork:
    """Return the network, in the backbone's precision. A process keeps one of each model."""
    dtype = frozen_precision(backbone)
    key = dtype, device(), opinion.names if opinion.model == "owl-vit" else ()
    with _LOADING:
        if opinion.model not in _loaded or _loaded[opinion.model][0] != key:
            network: OpinionNetwork
            match opinion.model:
                case "siglip":
                    network = Siglip(download(), dtype)
                case "owl-vit":
                    network = OwlVit(download(), dtype, opinion.names)
                case "detr":
                    network = Detr(download(), dtype)
            _loaded[opinion.model] = key, network.eval().requires_grad_(False).to(device())
        return _loaded[opinion.model][1]


@torch.inference_mode()
def embed_names(folder: Path, names: tuple[str, ...]) -> NDArray[np.float32]:
    """Return SigLIP's embedding of each name times its logit scale, and zeros for an empty name."""
    with _LOADING:
        model = transformers.SiglipTextModel.from_pretrained(folder, dtype=torch.float32)
    token_ids = transformers.AutoTokenizer.from_pretrained(folder)(
        [PROMPT.format(name) for name in names],
        padding="max_length",
        truncation=True,
        max_length=SIGLIP_TEXT_TOKENS,
        return_tensors="pt",
    ).input_ids
    embeddings = torch.cat([model(ids).pooler_output for ids in token_ids.split(TEXTS_PER_BATCH)])
    with safe_open(folder / "model.safetensors", "pt") as weights:
        scale = weights.get_tensor("logit_scale").float().exp()
    is_named = torch.tensor([bool(name) for name in names])
    return np.asarray(F.normalize(embeddings) * scale * is_named[:, None])


def _corners(boxes: Tensor) -> Tensor:
    """Convert boxes from their centres and sizes to `xyxy`."""
    centres, sizes = boxes.chunk(2, -1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)
