"""Runs onnx.checker on a model's graph, without the time that it takes to read the weights."""

from __future__ import annotations

import copy

import onnx
import onnx_ir as ir
from onnx_ir.tensor_adapters import TorchTensor

_MIN_WEIGHT_BYTES = 1024
"""A smaller tensor is checked with the graph."""


def check(model: ir.Model) -> None:
    """The weights are declared as inputs. Raises onnx.checker.ValidationError."""
    graph, weights, constants = model.graph, [], []
    for value in graph.initializers.values():
        tensor = value.const_value
        if isinstance(tensor, TorchTensor) and tensor.nbytes >= _MIN_WEIGHT_BYTES:
            shape = tensor.shape.numpy()
            weights.append(onnx.helper.make_tensor_value_info(value.name, tensor.dtype, shape))
        else:
            constants.append(value)
    outline = copy.copy(model)
    outline.graph = ir.GraphView(
        graph.inputs,
        graph.outputs,
        nodes=graph,
        initializers=constants,
        opset_imports=graph.opset_imports,
        name=graph.name,
    )
    written = ir.serde.serialize_model(outline)
    written.graph.input.extend(weights)
    onnx.checker.check_model(written)
