"""The default backbone's transformer blocks in 8-bit integers, run by ONNX Runtime."""

import os

import onnx
import torch
from timm.models import vision_transformer
from torch import Tensor, nn

LARGEST_WEIGHT = 63
"""Weights get seven bits. With eight, the 16-bit sum of two products in AVX2 could overflow."""
GRAPH = """
<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>
block (float[tiles, tokens, width] input) => (float[tiles, tokens, width] output) {{
    norm1 = LayerNormalization <epsilon = {epsilon}> (input, qkv_gain)
    qkv = com.microsoft.DynamicQuantizeMatMul(norm1, qkv_weight, qkv_scale, "", qkv_bias)
    query, key, value = Split <axis = 2, num_outputs = 3> (qkv)
    attention = com.microsoft.MultiHeadAttention <num_heads = {heads}> (query, key, value)
    proj = com.microsoft.DynamicQuantizeMatMul(attention, proj_weight, proj_scale, "", proj_bias)
    residual = Add(input, proj)
    norm2 = LayerNormalization <epsilon = {epsilon}> (residual, fc1_gain)
    fc1 = com.microsoft.DynamicQuantizeMatMul(norm2, fc1_weight, fc1_scale, "", fc1_bias)
    activation = Gelu(fc1)
    fc2 = com.microsoft.DynamicQuantizeMatMul(activation, fc2_weight, fc2_scale, "", fc2_bias)
    output = Add(residual, fc2)
}}
"""


class QuantizedBlock(nn.Module):
    """One transformer block, run on one core. It stands in for timm's block in a frozen network."""

    def __init__(self, block: vision_transformer.Block) -> None:
        # ONNX Runtime would send telemetry from its import on, so this has to come first.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from onnxruntime import InferenceSession, SessionOptions

        super().__init__()
        layer = block.get_submodule
        tensors = _fold_norm("qkv", layer("norm1"), layer("attn.qkv"))
        tensors |= _fold_layer_scale("proj", layer("attn.proj"), layer("ls1"))
        tensors |= _fold_norm("fc1", layer("norm2"), layer("mlp.fc1"))
        tensors |= _fold_layer_scale("fc2", layer("mlp.fc2"), layer("ls2"))
        text = GRAPH.format(epsilon=block.norm1.eps, heads=block.attn.num_heads)
        model, options = onnx.parser.parse_model(text), SessionOptions()
        for name, tensor in tensors.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(tensor.numpy(), name))
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self.session = InferenceSession(model.SerializeToString(), options)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"input": tokens.numpy()})[0])


def _quantize(name: str, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """Return a linear layer's inputs to the graph, with one scale for each output channel."""
    scale = (weight.abs().amax(1) / LARGEST_WEIGHT).clamp(min=1e-12)
    rounded = (weight.T / scale).round().to(torch.int8)
    return {f"{name}_weight": rounded, f"{name}_scale": scale, f"{name}_bias": bias}


def _fold_norm(name: str, norm: nn.Module, linear: nn.Module) -> dict[str, Tensor]:
    """Quantize a linear layer together with the layer norm before it.

    The norm's shift moves into the bias. Part of its gain moves into the weights, which evens out
    channels with large activations, as in SmoothQuant (Xiao et al., 2023).
    """
    (gain, shift), (weight, bias) = norm.parameters(), linear.parameters()
    smoothing = (gain.abs().clamp(min=1e-4) / weight.norm(dim=0).clamp(min=1e-4)).sqrt()
    quantized = _quantize(name, weight * smoothing, bias + weight @ shift)
    return {f"{name}_gain": gain / smoothing} | quantized


def _fold_layer_scale(name: str, linear: nn.Module, layer_scale: nn.Module) -> dict[str, Tensor]:
    """Quantize a linear layer together with the LayerScale after it."""
    (weight, bias), (gain,) = linear.parameters(), layer_scale.parameters()
    return _quantize(name, weight * gain[:, None], bias * gain)
