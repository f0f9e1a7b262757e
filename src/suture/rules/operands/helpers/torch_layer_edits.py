"""The edits that make a PyTorch layer and its input fit each other."""

from __future__ import annotations

import ast

from suture.core.edit import Repair, as_choices, of_kind
from suture.evidence.places import Place, place
from suture.probe.evidence.stream import Site
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.operand_sources import (
    definitions_of,
    sets_the_columns,
)
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import (
    Producer,
    element_count,
)
from suture.rules.operands.helpers.slicing import Use
from suture.source.syntax import dotted_name, scope_of

# Each of these is the second argument of its layer.
OUTPUT_SIZE_ARGUMENTS = ("out_features", "out_channels", "hidden_size", "embedding_dim")
_ACTIVATIONS = ("relu", "leakyrelu", "gelu", "silu", "elu", "tanh", "sigmoid")
FLATTENING_OPS = ("view", "reshape", "flatten", "Flatten", "ravel")


def keep_batch_axis(flatten: Producer) -> list[Repair]:
    if flatten.where is None:
        return []
    source, call = flatten.where.source, flatten.where.syntax
    if source is None or not isinstance(call, ast.Call):
        return []
    if flatten.op == "Flatten":
        return edits.set_argument(flatten.where, "start_dim", "1", 0)
    if dotted_name(call.func) == "torch.flatten":
        text = f"torch.flatten({source.segment(call.args[0])}, 1)"
    elif isinstance(call.func, ast.Attribute) and dotted_name(call.func.value) != "torch":
        text = f"{source.segment(call.func.value)}.flatten(1)"
    else:
        return []
    return of_kind("layout", edits.rewrite(source, call, text, "keep the batch axis"))


def pass_result(failed: FailedOperation, argument: Use, call_site: Site | None) -> list[Repair]:
    """Replace the argument by the variable to which the call at that site is assigned."""
    statement = place(failed.process.sources, call_site).statement if call_site else None
    if not isinstance(statement, ast.Assign) or not isinstance(argument.node, ast.Name):
        return []
    name = dotted_name(statement.targets[0])
    if not name or statement not in ast.walk(scope_of(argument.source, argument.node)):
        return []
    repairs = edits.rewrite(argument.source, argument.node, name, f"pass {name}")
    return as_choices(repairs, "more than its name may be missing, such as an activation or a sum")


def other_cause_of_width(failed: FailedOperation, x: Operand, expected: int, actual: int) -> str:
    """Why the input may have the wrong width, and the layer the right one, or ""."""
    flatten = next((each for each in x.producer.lineage() if each.op in FLATTENING_OPS), None)
    if flatten is not None and flatten.shape == x.shape and not x.producer.is_input_data():
        is_multiple = actual % expected == 0 or expected % actual == 0
        return "a pooling or a stride may be wrong instead" if is_multiple else ""
    if expected in x.shape[1:]:
        return f"another axis of the input has the size {expected}"
    if actual == expected + 1 and x.producer.is_input_data():
        return "the one value too many may be a label or an id"
    if any(map(sets_the_columns, definitions_of(failed, x))):
        return "the input may have been given the wrong columns"
    return ""


def activates_nothing(producer: Producer) -> bool:
    """Whether this is an activation of the data itself, or of another activation."""
    steps = [each for each in producer.lineage() if each.op not in FLATTENING_OPS]
    if len(steps) < 2 or not _is_activation(steps[0]):
        return False
    return steps[1].is_input_data() or _is_activation(steps[1])


def _is_activation(producer: Producer) -> bool:
    return producer.op.lower().replace("_", "") in _ACTIVATIONS


def size_expression(constructor: Place, origin: Producer, size: int) -> str:
    """How to write a size: as a product, by the variable that the previous layer uses, or as is."""
    if origin.op in FLATTENING_OPS and origin.inputs:
        example_shape = origin.inputs[0].shape[1:]
        if element_count(example_shape) == size:
            return " * ".join(map(str, example_shape))
    source = constructor.source
    if origin.layer is None or origin.where is None or origin.where.source is not source:
        return str(size)
    if source is None or constructor.syntax is None:
        return str(size)
    for option in OUTPUT_SIZE_ARGUMENTS:
        argument = edits.argument_of(origin.where, option, 1)
        output_size = origin.layer.options.get(option)
        if argument is None or not dotted_name(argument) or not output_size:
            continue
        if scope_of(source, argument) is not scope_of(source, constructor.syntax):
            continue
        if size == output_size:
            return dotted_name(argument)
        is_bidirectional = size == 2 * output_size
        return f"2 * {dotted_name(argument)}" if is_bidirectional else str(size)
    return str(size)
