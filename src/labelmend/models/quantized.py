"""Transformer blocks in 8-bit integers, run by ONNX Runtime."""

import os
from typing import Any, Self

import onnx
import torch
from torch import Tensor, nn

LARGEST_WEIGHT = 63
"""Weights get seven bits. With eight, the 16-bit sum of two products in AVX2 could overflow."""
GRAPH = """
<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>
block (float[tiles, tokens, width] input) => (float[tiles, tokens, width] output) {{
    norm1 = LayerNormalization <epsilon = {epsilon}> (input, qkv_gain)
    {qkv}
    query, key, value = Split <axis = 2, num_outputs = 3> (qkv)
    attention = com.microsoft.MultiHeadAttention <num_heads = {heads}> (query, key, value)
    {proj}
    residual = Add(input, proj)
    norm2 = LayerNormalization <epsilon = {epsilon}> (residual, fc1_gain)
    {fc1}
    activation = {activation}(fc1)
    {fc2}
    output = Add(residual, fc2)
}}
"""
INPUT_OF_LAYER = {"qkv": "norm1", "proj": "attention", "fc1": "norm2", "fc2": "activation"}
LINEAR = '{y} = com.microsoft.DynamicQuantizeMatMul({x}, {y}_weight, {y}_scale, "", {y}_bias)'
LINEAR_BY_TOKEN = """
    {y}_sizes = Abs({x})
    {y}_range = ReduceMax({y}_sizes, last_axis)
    {y}_even = Div({x}, {y}_range)
    {y}_product = com.microsoft.DynamicQuantizeMatMul({y}_even, {y}_weight, {y}_scale)
    {y}_restored = Mul({y}_product, {y}_range)
    {y} = Add({y}_restored, {y}_bias)
"""
"""In CLIP-like models a few tokens are far larger than the rest, so each has its own scale."""
ACTIVATIONS = {
    "gelu_pytorch_tanh": 'Gelu <approximate = "tanh">',
    "quick_gelu": "com.microsoft.QuickGelu <alpha = 1.702>",
}
"""The operator for each activation, by its name in transformers."""


class QuantizedBlock(nn.Module):
    """One transformer block, run on one core. It stands in for a block of a frozen network."""

    @classmethod
    def of_dinov2(cls, block: Any) -> Self:
        """Quantize a block of timm's that has LayerScale."""
        layer = block.get_submodule
        tensors = _fold_norm("qkv", layer("norm1"), *layer("attn.qkv").parameters())
        tensors |= _fold_layer_scale("proj", layer("attn.proj"), layer("ls1"))
        tensors |= _fold_norm("fc1", layer("norm2"), *layer("mlp.fc1").parameters())
        tensors |= _fold_layer_scale("fc2", layer("mlp.fc2"), layer("ls2"))
        return cls(tensors, block.norm1.eps, block.attn.num_heads, "Gelu", LINEAR)

    @classmethod
    @torch.no_grad()
    def of_clip(cls, block: Any) -> Self:
        """Quantize an encoder layer of transformers' CLIP, SigLIP or OWL-ViT."""
        attention, mlp = block.self_attn, block.mlp
        parts = attention.q_proj, attention.k_proj, attention.v_proj
        weight, bias = map(torch.cat, zip(*(part.parameters() for part in parts), strict=True))
        tensors = _fold_norm("qkv", block.layer_norm1, weight, bias)
        tensors |= _quantize("proj", *attention.out_proj.parameters())
        tensors |= _fold_norm("fc1", block.layer_norm2, *mlp.fc1.parameters())
        tensors |= _quantize("fc2", *mlp.fc2.parameters())
        tensors["last_axis"], activation = torch.tensor([-1]), ACTIVATIONS[mlp.config.hidden_act]
        return cls(tensors, block.layer_norm1.eps, attention.num_heads, activation, LINEAR_BY_TOKEN)

    def __init__(
        self, tensors: dict[str, Tensor], epsilon: float, heads: int, activation: str, linear: str
    ) -> None:
        # ONNX Runtime would send telemetry from its import on, so this has to come first.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from onnxruntime import InferenceSession, SessionOptions

        super().__init__()
        layers = {name: linear.format(y=name, x=x) for name, x in INPUT_OF_LAYER.items()}
        text = GRAPH.format(epsilon=epsilon, heads=heads, activation=activation, **layers)
        model, options = onnx.parser.parse_model(text), SessionOptions()
        for name, tensor in tensors.items():
            array = tensor.detach().numpy()
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self.session = InferenceSession(model.SerializeToString(), options)

    def forward(self, tokens: Tensor, *mask: None, **options: object) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"input": tokens.numpy()})[0])


def _quantize(name: str, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """Return a linear layer's inputs to the graph, with one scale for each output channel."""
    scale = (weight.abs().amax(1) / LARGEST_WEIGHT).clamp(min=1e-12)
    rounded = (weight.T / scale).round().to(torch.int8)
    return {f"{name}_weight": rounded, f"{name}_scale": scale, f"{name}_bias": bias}


def _fold_norm(name: str, norm: nn.Module, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """Quantize a linear layer together with the layer norm before it.

    The norm's shift moves into the bias. Part of its gain moves into the weights, which evens out
    channels with large activations, as in SmoothQuant (Xiao et al., 2023).
    """
    gain, shift = norm.parameters()
    smoothing = (gain.abs().clamp(min=1e-4) / weight.norm(dim=0).clamp(min=1e-4)).sqrt()
    quantized = _quantize(name, weight * smoothing, bias + weight @ shift)
    return {f"{name}_gain": gain / smoothing} | quantized


def _fold_layer_scale(name: str, linear: nn.Module, layer_scale: nn.Module) -> dict[str, Tensor]:
    """Quantize a linear layer together with the LayerScale after it."""
    (weight, bias), (gain,) = linear.parameters(), layer_scale.parameters()
    return _quantize(name, weight * gain[:, None], bias * gain)
