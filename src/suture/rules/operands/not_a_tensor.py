"""A PyTorch layer or function is given a tuple, a list or a NumPy array in place of a tensor.

Recurrent layers and `MultiheadAttention` return a tuple, whose first item is the output, and
`torch.max(x, dim)` returns the values with their indices. The finding is at the call that made the
tuple, or where an array is passed without being converted. A recurrent layer inside
`nn.Sequential` is reported but not repaired: it needs a module of its own.

## Faulty

```python
import torch

rnn, head = torch.nn.GRU(3, 8, batch_first=True), torch.nn.Linear(8, 1)
states = rnn(torch.rand(2, 5, 3))
head(states)
```

## Repaired

```python
import torch

rnn, head = torch.nn.GRU(3, 8, batch_first=True), torch.nn.Linear(8, 1)
states, _ = rnn(torch.rand(2, 5, 3))
head(states)
```
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from suture.core.edit import Repair, as_choices, of_kind
from suture.core.finding import Finding, Stage
from suture.evidence.process import Process
from suture.frameworks.errors import operands as wordings
from suture.probe.evidence.dataflow import Layer
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import (
    Candidates,
    Mismatch,
    crash_findings,
    prove,
    repairs,
)
from suture.rules.operands.helpers.operand_sources import MAX_NEARBY_DEFINITIONS
from suture.rules.operands.helpers.producers import constructor_place
from suture.rules.operands.helpers.slicing import Use, backward_slice
from suture.rules.rule import Rule
from suture.source.syntax import dotted_name, last_name

# The layers that return a tuple, and what it holds.
_TUPLE_LAYERS = {
    "LSTM": "its output and its state",
    "GRU": "its output and its state",
    "RNN": "its output and its state",
    "MultiheadAttention": "its output and its weights",
}
_REDUCTIONS_WITH_INDICES = ("max", "min", "median", "topk", "sort")


def find(process: Process) -> Iterator[Finding[Candidates]]:
    return crash_findings(process, RULE, _diagnose)


def _diagnose(failed: FailedOperation) -> Mismatch | None:
    if failed.search(*wordings.TUPLE_AS_TENSOR):
        return _tuple_from_call(failed) or _tuple_in_sequential(failed)
    if match := failed.search(*wordings.ARRAY_AS_TENSOR):
        return _unconverted_array(failed, match["type"])
    return None


def _tuple_from_call(failed: FailedOperation) -> Mismatch | None:
    start = _failing_expression(failed)
    uses = backward_slice(failed.process.sources, start)
    for use in itertools.islice(uses, MAX_NEARBY_DEFINITIONS):
        contents = _tuple_contents(failed, use.node)
        is_indexed = use is start and isinstance(use.source.parents[use.node], ast.Subscript)
        if contents and not is_indexed:
            return Mismatch(
                use.place,
                f"{use.place.quoted_name('this')} returns a tuple, {contents}, "
                "which is used as a tensor",
                help="take the first item",
                repairs=as_choices(_take_first_item(use), _other_item(failed, use)),
            )
    return None


def _other_item(failed: FailedOperation, call: Use) -> str:
    """Why the second item may be meant."""
    layer = _tuple_layer_named(failed.process, last_name(call.node))
    if layer is None:
        return "the values or their indices may be meant"
    if layer.kind == "MultiheadAttention":
        return "the output or the weights of the attention may be meant"
    return "the output or the last state may be meant"


def _failing_expression(failed: FailedOperation) -> Use | None:
    """The argument of the layer that raised, or else the whole expression that did."""
    arguments = [operand.use for operand in failed.operands if operand.use]
    if failed.call and arguments:
        return arguments[0]
    where = failed.where
    if where.source and isinstance(where.syntax, ast.expr):
        return Use(where.source, where.syntax, failed.error.site)
    return None


def _tuple_contents(failed: FailedOperation, node: ast.expr) -> str:
    """What the tuple holds that a call returns, or "" if it is not known to return one."""
    if not isinstance(node, ast.Call):
        return ""
    if layer := _tuple_layer_named(failed.process, last_name(node.func)):
        return _TUPLE_LAYERS[layer.kind]
    if last_name(node) in _REDUCTIONS_WITH_INDICES and failed.search(wordings.TORCH_RETURN_TYPE):
        return "the values and their indices"
    return ""


def _tuple_layer_named(process: Process, name: str) -> Layer | None:
    if not name:
        return None
    layers = (layer for layer in process.layers.values() if layer.kind in _TUPLE_LAYERS)
    return next((layer for layer in layers if layer.name.split(".")[-1] == name), None)


def _take_first_item(call: Use) -> list[Repair]:
    parent = call.source.parents[call.node]
    if (
        isinstance(parent, ast.Assign)
        and len(parent.targets) == 1
        and dotted_name(parent.targets[0])
    ):
        target = parent.targets[0]
        return edits.rewrite(call.source, target, f"{dotted_name(target)}, _", "unpack the tuple")
    return edits.append(call, "[0]", "take the first item")


def _tuple_in_sequential(failed: FailedOperation) -> Mismatch | None:
    process = failed.process
    completed = [call for call in process.calls.values() if not call.failed]
    if failed.call is None or not completed:
        return None
    previous = process.layers[max(completed, key=lambda call: call.id).layer]
    if previous.kind not in _TUPLE_LAYERS:
        return None
    return Mismatch(
        constructor_place(process, previous),
        f"{previous.kind} returns a tuple, which Sequential passes on to {failed.op} as it is",
        help="call it in a module of your own, and pass on its first item",
    )


def _unconverted_array(failed: FailedOperation, type_name: str) -> Mismatch | None:
    array = next((each for each in failed.model_inputs() if each.value.type != "Tensor"), None)
    if array is None or array.use is None:
        return None
    conversions = []
    if array.value.type == "ndarray":
        holds_floats = "float" in array.value.dtype or not array.value.whole
        dtype = ", dtype={}.float32" if holds_floats else ""
        conversions = of_kind(
            "tensor", edits.wrap_in_call(array.use, "torch.as_tensor", dtype, "make it a tensor")
        )
    return Mismatch(
        array.use.place,
        f"{failed.model_name()} is given a {type_name}, not a tensor",
        "this is never converted",
        "convert it with `torch.as_tensor`",
        conversions,
    )


RULE: Rule[Candidates] = Rule[Candidates](
    "not-a-tensor",
    Stage.ANY,
    __doc__,
    in_run=find,
    errors=(*wordings.TUPLE_AS_TENSOR, *wordings.ARRAY_AS_TENSOR),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS,
)
