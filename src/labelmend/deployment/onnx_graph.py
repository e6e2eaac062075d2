"""Assemble one ONNX graph from torch functions, which are traced one by one.

Tracing cannot follow a loop whose length depends on the image. So a model is cut into functions
without such loops, and `Graph.map` repeats them in ONNX's own `Loop`.
"""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper
from onnxscript import optimizer
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from labelmend.core.hashing import digest

OPSET, IR_VERSION = 20, 9
"""ONNX Runtime reads these from its version 1.17 on."""
EXAMPLE_LENGTH = 37
"""A dimension that varies is traced at about this length. Lengths of 0 and 1 would become fixed."""

Function = Callable[..., Tensor | Sequence[Tensor]]


@dataclass(frozen=True)
class Value:
    """A tensor in the graph."""

    name: str
    element_type: int
    """One of the constants of `onnx.TensorProto`."""
    shape: tuple[int | None, ...]
    """None stands for a length that depends on the image."""

    def declaration(self) -> onnx.ValueInfoProto:
        """Return the value as an input or an output of a graph."""
        return helper.make_tensor_value_info(self.name, self.element_type, self.shape)


class Graph:
    """An ONNX graph that grows as functions are called on its values."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._weights: dict[str, onnx.TensorProto] = {}
        self._traces: dict[object, onnx.GraphProto] = {}
        self._names = (f"v{number}" for number in count())

    def call(self, function: Function, *inputs: Value) -> list[Value]:
        """Apply a torch function to the values, and return a value for each tensor it returns."""
        key = function, *((value.element_type, value.shape) for value in inputs)
        if key not in self._traces:
            self._traces[key] = _trace(function, inputs).graph
        part, prefix = self._traces[key], next(self._names)
        outer_names = {tensor.name: self._store(tensor) for tensor in part.initializer}
        outer_names |= {i.name: value.name for i, value in zip(part.input, inputs, strict=True)}

        def rename(name: str) -> str:
            return outer_names.get(name) or (name and f"{prefix}/{name}")

        self._nodes += [_renamed(node, rename) for node in part.node]
        return [_value_of(output, rename(output.name)) for output in part.output]

    def map(self, body: Callable[[Value], Sequence[Value]], rows: Value) -> list[Value]:
        """Apply `body` to each row in turn, and stack its results. There must be at least one row.

        `body` builds on this graph, and may use any of its values.
        """
        index = Value(next(self._names), onnx.TensorProto.INT64, ())
        go_on = Value(next(self._names), onnx.TensorProto.BOOL, ())
        outer_nodes, self._nodes = self._nodes, []
        row = Value(self._node("Gather", rows.name, index.name), rows.element_type, rows.shape[1:])
        results = [self._copy(value, next(self._names)) for value in (go_on, *body(row))]
        loop_body = self._graph("body", [index, go_on], results)
        self._nodes = outer_nodes

        row_count = self._node("Squeeze", self._node("Shape", rows.name, end=1))
        stacks = [Value(next(self._names), r.element_type, (None, *r.shape)) for r in results[1:]]
        outputs = [stack.name for stack in stacks]
        self._nodes.append(helper.make_node("Loop", [row_count, ""], outputs, body=loop_body))
        return stacks

    def to_model(self, inputs: list[Value], outputs: dict[str, Value]) -> onnx.ModelProto:
        """Return the finished model, whose outputs have the given names."""
        results = [self._copy(value, name) for name, value in outputs.items()]
        model = helper.make_model(
            self._graph("labelmend", inputs, results),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="labelmend",
        )
        model.graph.initializer.extend(self._weights.values())
        return model

    def _graph(self, name: str, inputs: list[Value], outputs: list[Value]) -> onnx.GraphProto:
        declared = ([value.declaration() for value in values] for values in (inputs, outputs))
        return helper.make_graph(self._nodes, name, next(declared), next(declared))

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return the name of its one output."""
        output = next(self._names)
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _copy(self, value: Value, name: str) -> Value:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        return Value(name, value.element_type, value.shape)

    def _store(self, tensor: onnx.TensorProto) -> str:
        """Keep a weight under a name made from its content, so that all its uses share one copy."""
        array = onnx.numpy_helper.to_array(tensor)
        name = "w" + digest(f"{array.dtype}{array.shape}".encode() + array.tobytes())[:16]
        if name not in self._weights:
            self._weights[name] = onnx.numpy_helper.from_array(array, name)
        return name


def _trace(function: Function, inputs: Sequence[Value]) -> onnx.ModelProto:
    """Return a torch function as a model of its own, for inputs of these types and shapes."""
    lengths = count(EXAMPLE_LENGTH)
    examples, varying = [], []
    for value in inputs:
        shape = [next(lengths) if length is None else length for length in value.shape]
        dtype = helper.tensor_dtype_to_np_dtype(value.element_type)
        examples.append(torch.from_numpy(np.zeros(shape, dtype)))
        axes = [axis for axis, length in enumerate(value.shape) if length is None]
        varying.append(dict.fromkeys(axes, torch.export.Dim.DYNAMIC))
    with torch.no_grad(), _quiet_exporter():
        program = torch.onnx.export(
            _AsModule(function).eval(),
            tuple(examples),
            dynamic_shapes=(tuple(varying),) if any(varying) else None,
            opset_version=OPSET,
            optimize=False,  # ONNX Runtime does most of that as it loads the model, and far sooner.
            verbose=False,
        )
        assert program
        optimizer.inline(program.model)
        optimizer.fold_constants(program.model)
        optimizer.remove_unused_nodes(program.model)
    return program.model_proto


class _AsModule(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor | Sequence[Tensor]:
        with _PlainEmbeddingBags():
            return self.function(*inputs)


class _PlainEmbeddingBags(TorchFunctionMode):
    """Computes a weighted `embedding_bag` as a sum. The exporter would loop over the bags."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.embedding_bag and kwargs["mode"] == "sum":
            indices, table = args
            return (F.embedding(indices, table) * kwargs["per_sample_weights"][..., None]).sum(1)
        return func(*args, **kwargs)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide the exporter's warnings, which are about torch's internals and not the user's model."""
    with warnings.catch_warnings(action="ignore"), ExitStack() as restore:
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def _value_of(declaration: onnx.ValueInfoProto, name: str) -> Value:
    tensor_type = declaration.type.tensor_type
    shape = tuple(dimension.dim_value or None for dimension in tensor_type.shape.dim)
    return Value(name, tensor_type.elem_type, shape)


def _renamed(node: onnx.NodeProto, rename: Callable[[str], str]) -> onnx.NodeProto:
    """Return a copy of a node with other names, and without its notes on the source code."""
    inputs, outputs = ([*map(rename, names)] for names in (node.input, node.output))
    copy = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
    copy.attribute.extend(node.attribute)
    for branch in (attribute.g for attribute in copy.attribute if attribute.HasField("g")):
        for named in (*branch.input, *branch.output, *branch.initializer, *branch.value_info):
            named.name = rename(named.name)
        nodes = [_renamed(inner, rename) for inner in branch.node]
        del branch.node[:]
        branch.node.extend(nodes)
    return copy
