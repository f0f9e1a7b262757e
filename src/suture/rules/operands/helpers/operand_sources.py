"""Finds the place in the source that an operand, or its shape, comes from."""

from __future__ import annotations

import ast

from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.probe.evidence import dataflow as flow
from suture.probe.evidence.dataflow import Layer
from suture.rules.operands.helpers.expressions import (
    called_function,
    integer_literal,
    is_call_to,
    items_of,
)
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import Producer
from suture.rules.operands.helpers.slicing import Use, backward_slice

# The calls that make a tensor from an array or a list.
CONVERSIONS = {"from_numpy", "tensor", "as_tensor", "Tensor", "constant", "convert_to_tensor"}
CONVERSIONS |= {"FloatTensor", "DoubleTensor", "LongTensor", "IntTensor", "Variable"}
_RESHAPES = {"reshape", "view", "squeeze", "flatten", "unsqueeze", "expand_dims", "ravel"}
_RESHAPES |= {"permute", "transpose", "resize"}
_COLUMNS = {"cat", "concat", "concatenate", "stack", "hstack", "column_stack", "one_hot", "drop"}
_COLUMNS |= {"get_dummies", "read_csv", "loadtxt", "genfromtxt", "DataFrame"}
# A call that lies more expressions than this before an operand is unlikely to explain its shape.
MAX_NEARBY_DEFINITIONS = 12


def definitions_of(failed: FailedOperation, operand: Operand) -> list[Use]:
    """The operand's expression, then those that it was computed from."""
    return list(backward_slice(failed.process.sources, operand.use))


def nearby_definitions(failed: FailedOperation, operand: Operand) -> list[Use]:
    return definitions_of(failed, operand)[:MAX_NEARBY_DEFINITIONS]


def shape_source(failed: FailedOperation, operand: Operand) -> Place | None:
    """Where a tensor got its shape: by the dataflow inside a model, and else by the source."""
    if not operand.producer.is_input_data():
        producer = next(filter(_sets_shape, operand.producer.lineage()), None)
        if producer and producer.where and producer.op not in (flow.DATA, flow.HOST):
            return producer.where
    uses = definitions_of(failed, operand)
    for use in uses:
        if is_call_to(use.node, _RESHAPES | CONVERSIONS) or _makes_array(use) or _drops_axis(use):
            return use.place
    computed = [use for use in uses if not isinstance(use.node, (ast.Name, ast.Constant))]
    return computed[0].place if computed else None


def _sets_shape(producer: Producer) -> bool:
    return not producer.inputs or producer.inputs[0].shape != producer.shape


def _makes_array(use: Use) -> bool:
    name = called_function(use)
    return name.startswith(("numpy.", "torch.", "tensorflow.")) and ".data." not in name


def _drops_axis(use: Use) -> bool:
    """Whether it indexes with an integer, as `x[0]` and `x[:, 3]` do."""
    if not isinstance(use.node, ast.Subscript):
        return False
    return any(integer_literal(item) is not None for item in items_of(use.node.slice))


def sets_the_columns(use: Use) -> bool:
    """Whether it reads, joins or selects columns, so that one may be missing or one too many."""
    if isinstance(use.node, ast.Subscript):
        items = items_of(use.node.slice)
        is_a_step = isinstance(items[-1], (ast.Constant, ast.UnaryOp))
        return len(items) > 1 and ast.unparse(items[-1]) != ":" and not is_a_step
    return is_call_to(use.node, _COLUMNS)


def has_loaded_weights(process: Process, layer: Layer) -> bool:
    return any(weight.layer == layer.id and weight.loaded for weight in process.weights.values())


def is_known_to_work(process: Process, layer: Layer) -> bool:
    """Whether a layer has run before or has loaded weights. Its input is then what is wrong."""
    has_run = any(call.layer == layer.id and not call.failed for call in process.calls.values())
    return has_run or has_loaded_weights(process, layer)
