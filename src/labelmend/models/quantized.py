"""The default backbone's transformer blocks in 8-bit integers, run by ONNX Runtime."""

import os

import onnx
import torch
from timm.models import vision_transformer
from torch import Tensor, nn

LARGEST_WEIGHT = 63
"""Seven bits, since AVX2 adds two products of bytes in 16."""
GRAPH = """
<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>
block (float[tiles, tokens, width] given) => (float[tiles, tokens, width] result) {{
    first = LayerNormalization <epsilon = {epsilon}> (given, qkv_gain)
    qkv = com.microsoft.DynamicQuantizeMatMul(first, qkv_weight, qkv_scale, "", qkv_bias)
    query, key, value = Split <axis = 2, num_outputs = 3> (qkv)
    mixed = com.microsoft.MultiHeadAttention <num_heads = {heads}> (query, key, value)
    heard = com.microsoft.DynamicQuantizeMatMul(mixed, proj_weight, proj_scale, "", proj_bias)
    halfway = Add(given, heard)
    second = LayerNormalization <epsilon = {epsilon}> (halfway, fc1_gain)
    wide = com.microsoft.DynamicQuantizeMatMul(second, fc1_weight, fc1_scale, "", fc1_bias)
    active = Gelu(wide)
    narrow = com.microsoft.DynamicQuantizeMatMul(active, fc2_weight, fc2_scale, "", fc2_bias)
    result = Add(halfway, narrow)
}}
"""


class Block(nn.Module):
    """It runs on one core. Activations are scaled by their range, so it takes a view at a time."""

    def __init__(self, block: vision_transformer.Block) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to its maker, from its import on
        from onnxruntime import InferenceSession, SessionOptions

        super().__init__()
        part = block.get_submodule
        tensors = _after_norm("qkv", part("norm1"), part("attn.qkv"))
        tensors |= _before_scale("proj", part("attn.proj"), part("ls1"))
        tensors |= _after_norm("fc1", part("norm2"), part("mlp.fc1"))
        tensors |= _before_scale("fc2", part("mlp.fc2"), part("ls2"))
        text = GRAPH.format(epsilon=block.norm1.eps, heads=block.attn.num_heads)
        model, options = onnx.parser.parse_model(text), SessionOptions()
        for name, tensor in tensors.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(tensor.numpy(), name))
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self.session = InferenceSession(model.SerializeToString(), options)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"given": tokens.numpy()})[0])


def _rounded(name: str, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    scale = (weight.abs().amax(1) / LARGEST_WEIGHT).clamp(min=1e-12)
    rounded = (weight.T / scale).round().to(torch.int8)
    return {f"{name}_weight": rounded, f"{name}_scale": scale, f"{name}_bias": bias}


def _after_norm(name: str, norm: nn.Module, linear: nn.Module) -> dict[str, Tensor]:
    """Loud channels are shared out between the two, as in SmoothQuant (Xiao et al., 2023)."""
    (gain, shift), (weight, bias) = norm.parameters(), linear.parameters()
    moved = (gain.abs().clamp(min=1e-4) / weight.norm(dim=0).clamp(min=1e-4)).sqrt()
    return {f"{name}_gain": gain / moved} | _rounded(name, weight * moved, bias + weight @ shift)


def _before_scale(name: str, linear: nn.Module, scale: nn.Module) -> dict[str, Tensor]:
    (weight, bias), (gain,) = linear.parameters(), scale.parameters()
    return _rounded(name, weight * gain[:, None], bias * gain)
