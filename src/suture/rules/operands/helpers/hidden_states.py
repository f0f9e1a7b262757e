"""A PyTorch recurrent layer is given an initial hidden state of the wrong shape."""

from __future__ import annotations

import ast
import re

from suture.core.edit import Repair, as_choices
from suture.core.phrases import shape
from suture.edits.editing import replace
from suture.probe.evidence.dataflow import Layer
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import integers_in, is_call_to, size_arguments
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.operand_sources import definitions_of
from suture.rules.operands.helpers.slicing import Use
from suture.source.definition_chains import definition_chain
from suture.source.syntax import scope_of

_FACTORIES = ("zeros", "randn", "rand", "ones", "new_zeros", "empty")
# A state's batch is on axis 1, whatever `batch_first` says.
_STATE_BATCH_AXIS = 1


def wrong_hidden_state(
    failed: FailedOperation, layer: Layer, match: re.Match[str]
) -> Mismatch | None:
    """`match` is that of the wording HIDDEN_STATE_SHAPES."""
    expected, actual = integers_in(match["expected"]), integers_in(match["actual"])
    if len(expected) != len(actual) or len(failed.tensors) < 2:
        return None
    factories = _state_factories(failed)
    # If the input has the state's size on another axis, it may be `batch_first` that is wrong.
    is_transposed = actual[_STATE_BATCH_AXIS] in failed.tensors[0].shape[:2]
    is_for_a_full_batch = expected[::2] == actual[::2] and not is_transposed
    choice = "" if is_for_a_full_batch else "the state, the layer or its input may be wrong"
    return Mismatch(
        factories[0].place if factories else None,
        f"the initial state of {failed.name} is {shape(actual)}, where it needs {shape(expected)}",
        "the state is made here" if factories else "",
        "its axes are (layers x directions, batch, hidden_size); take the batch from the input",
        as_choices(_resize(factories, layer, failed.tensors[0].use, expected, actual), choice),
    )


def _state_factories(failed: FailedOperation) -> list[Use]:
    """The calls, such as `torch.zeros(...)`, that made the states. An LSTM has two states."""
    factories = []
    for state in failed.tensors[1:]:
        uses = definitions_of(failed, state)
        factory = next((use for use in uses if is_call_to(use.node, _FACTORIES)), None)
        if factory is not None and factory not in factories:
            factories.append(factory)
    return factories


def _resize(
    factories: list[Use], layer: Layer, x: Use | None, expected: list[int], actual: list[int]
) -> list[Repair]:
    """Correct the wrong sizes in each factory call. The batch size is read from the input `x`."""
    new_sizes = {axis: str(size) for axis, size in enumerate(expected) if size != actual[axis]}
    if _STATE_BATCH_AXIS in new_sizes:
        name = edits.variable_name(x)
        if x is None or not name:
            return []
        input_batch_axis = 0 if layer.options.get("batch_first") else 1
        new_sizes[_STATE_BATCH_AXIS] = f"{name}.size({input_batch_axis})"
    changes = []
    for use in factories:
        assert isinstance(use.node, ast.Call)
        sizes = size_arguments(use.node)
        if len(sizes) != len(actual):
            return []
        for axis, text in new_sizes.items():
            size = (
                _written_beside(x, use.at(sizes[axis]))
                if axis == _STATE_BATCH_AXIS
                else sizes[axis]
            )
            if size is None:
                return []
            changes.append(replace(use.source, size, text))
    if not changes:
        return []
    return [
        Repair(
            "give the initial state the shape that the layer needs",
            tuple(dict.fromkeys(changes)),
            kind="batch-size",
        )
    ]


def _written_beside(x: Use | None, size: Use) -> ast.expr | None:
    """The size where the input can be read: itself, or the argument that a helper gets for it."""
    for node in definition_chain(size.source, size.node):
        if x is not None and _in_same_function(x, size.at(node)):
            return node
    return None


def _in_same_function(first: Use, second: Use) -> bool:
    if first.source is not second.source:
        return False
    return scope_of(first.source, first.node) is scope_of(second.source, second.node)
