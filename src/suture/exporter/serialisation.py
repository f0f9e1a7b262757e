"""Writes a model as protobuf, with each weight going from its tensor straight to the file.

`onnx.save` holds three more copies of the weights, and making them takes longer than the writing.
"""

from __future__ import annotations

import copy
from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.tensor_adapters import TorchTensor

_MIN_WEIGHT_BYTES = 1024
"""A smaller tensor is serialised with the graph."""
_LENGTH_DELIMITED = 2
"""Protobuf's wire type for bytes and nested messages."""


def _split(model: ir.Model) -> tuple[onnx.ModelProto, list[ir.Value]]:
    """Return the model without its weights, and those weights."""
    graph, weights, constants = model.graph, [], []
    for value in graph.initializers.values():
        tensor = value.const_value
        if isinstance(tensor, TorchTensor) and tensor.nbytes >= _MIN_WEIGHT_BYTES:
            weights.append(value)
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
    return ir.serde.serialize_model(outline), weights


def check(model: ir.Model) -> None:
    """Run onnx.checker, with the weights declared as inputs so that it need not read them."""
    outline, weights = _split(model)
    for weight in map(_description, weights):
        declared = onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        outline.graph.input.append(declared)
    onnx.checker.check_model(outline)


def write(model: ir.Model, file: Path) -> None:
    """Write the graph as one field. Protobuf would merge several, but not every reader does."""
    outline, weights = _split(model)
    graph, prefixes = outline.graph.SerializeToString(), list(map(_before_data, weights))
    outline.ClearField("graph")
    size = len(graph) + sum(map(len, prefixes)) + sum(x.const_value.nbytes for x in weights)
    with file.open("wb") as stream:
        stream.write(outline.SerializeToString())
        stream.write(_field_start(onnx.ModelProto.GRAPH_FIELD_NUMBER, size))
        stream.write(graph)
        for prefix, weight in zip(prefixes, weights, strict=True):
            stream.write(prefix)
            weight.const_value.tofile(stream)


def _description(weight: ir.Value) -> onnx.TensorProto:
    tensor = weight.const_value
    return onnx.TensorProto(name=weight.name, data_type=tensor.dtype, dims=tensor.shape.numpy())


def _before_data(weight: ir.Value) -> bytes:
    """Return the encoding of an initializer, up to where its elements begin."""
    size = weight.const_value.nbytes
    fields: bytes = _description(weight).SerializeToString()
    fields += _field_start(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, size)
    return _field_start(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(fields) + size) + fields


def _field_start(number: int, size: int) -> bytes:
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(size)


def _varint(number: int) -> bytes:
    """Encode seven bits in each byte, lowest first. The eighth says that more follow."""
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
