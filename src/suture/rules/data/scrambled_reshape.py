"""A reshape is used where a transpose is needed, so the values are scrambled.

`view`, `reshape` and `Reshape` keep the values in their order and only regroup them. Turning
(batch, time, channels) into (batch, channels, time) that way gives the right shape with the wrong
contents. If the batch axis moves, as when a recurrent layer's (layers, batch, units) state is
viewed as (batch, -1), the examples are mixed.

Reshapes are recognised by their sizes, so one between axes of equal size is not seen.

## Faulty

```python
import torch

model = torch.nn.Conv1d(3, 1, 6)
optimiser = torch.optim.Adam(model.parameters())
for x in torch.randn(5, 16, 6, 3):
    loss = (model(x.reshape(16, 3, 6)) - x[:, :1, :1]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
```

## Repaired

```python
import torch

model = torch.nn.Conv1d(3, 1, 6)
optimiser = torch.optim.Adam(model.parameters())
for x in torch.randn(5, 16, 6, 3):
    loss = (model(x.permute(0, 2, 1)) - x[:, :1, :1]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
import enum
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.finding import Finding, Location, Related, Severity, Stage
from suture.core.phrases import shape
from suture.edits.editing import Uneditable, name_with_import, operand_text, replace
from suture.evidence.graph import Graph
from suture.evidence.process import Process
from suture.probe.evidence.dataflow import Node
from suture.proofs.permits import OTHER_WEIGHTLESS_LAYERS
from suture.proofs.progress import got_past
from suture.proofs.training import with_loss_trend
from suture.proofs.trial import Trial, Unproved
from suture.rules.data.helpers.arguments import arguments_place
from suture.rules.data.helpers.axis_tracking import Axes
from suture.rules.data.helpers.loss_inputs import loss_ancestors
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.names import canonical
from suture.source.syntax import last_name

Shape = list[int | None]

_RESHAPES = ("view", "reshape", "Reshape")
# A batch axis and two more. With fewer axes, a reshape that swaps sizes is usually deliberate.
_MIN_RANK = 3
_SWAP_TIME_AND_HEADS = (0, 2, 1, 3)
_SWAP_LAYERS_AND_BATCH = (1, 0, 2)


class Placement(enum.Enum):
    """Where the missing permutation belongs."""

    INSTEAD_OF_RESHAPE = enum.auto()
    BEFORE_RESHAPE = enum.auto()
    AFTER_RESHAPE = enum.auto()


@dataclass(frozen=True)
class Permutation:
    order: tuple[int, ...]
    placement: Placement


@dataclass(frozen=True)
class Scramble:
    """A reshape, and the permutation that it lacks."""

    source: Source
    call: ast.Call
    old_shape: Shape
    new_shape: Shape
    permutation: Permutation

    @property
    def location(self) -> Location:
        return self.source.location(self.call)


@dataclass(frozen=True)
class ScrambledReshapes:
    """All of them are repaired together, because one may undo another."""

    scrambles: tuple[Scramble, ...]


def find(process: Process) -> Iterator[Finding[ScrambledReshapes]]:
    scrambles = _scrambles(process)
    if not scrambles or _cancel_out(scrambles):
        return
    first, *others = scrambles
    yield RULE.finding(
        Severity.WARNING,
        first.location,
        f"reshaping {shape(first.old_shape)} to {shape(first.new_shape)} scrambles the values",
        label="a reshape does not move axes",
        help="move the axes with `permute` or `transpose`",
        related=tuple(Related(other.location, "And this one") for other in others),
        details=ScrambledReshapes(tuple(scrambles)),
    )


def _scrambles(process: Process) -> list[Scramble]:
    """The reshapes on the way to a loss that look like a permutation each time they run."""
    nodes = process.graph.nodes.values()
    reshapes = [node for node in nodes if node.op in _RESHAPES and node.inputs]
    if not reshapes:
        return []
    used = loss_ancestors(process)
    by_call: dict[ast.AST, Scramble] = {}
    # If a call is an ordinary reshape in one of its runs, its sizes in the others are chance.
    ordinary_calls = set()
    for node in reshapes:
        if node.id not in used:
            continue
        if scramble := _as_scramble(process, node):
            by_call.setdefault(scramble.call, scramble)
        elif node.site is not None and node.site.column >= 0:
            where = arguments_place(process, node)
            if where is not None:
                ordinary_calls.add(where.syntax)
    return [scramble for call, scramble in by_call.items() if call not in ordinary_calls]


def _cancel_out(scrambles: list[Scramble]) -> bool:
    """Whether a reshape is undone on the same or the next line, which restores every value."""
    if len(scrambles) != 2:
        return False
    first, second = scrambles
    are_adjacent = abs(first.location.line - second.location.line) <= 1
    is_inverse = (first.old_shape, first.new_shape) == (second.new_shape, second.old_shape)
    return are_adjacent and is_inverse


def _as_scramble(process: Process, node: Node) -> Scramble | None:
    graph = process.graph
    tensor = graph[node.inputs[0]]
    old, new = tensor.shape or [], node.shape or []
    if node.id not in graph.from_data or len(old) < _MIN_RANK or tensor.op in _RESHAPES:
        return None
    permutation = (
        _reordered_sizes(old, new)
        or _attention_heads(graph, node, old, new)
        or _recurrent_state(process, tensor, new)
    )
    if permutation is None:
        return None
    where = arguments_place(process, node)
    if where is None or where.source is None or not isinstance(where.syntax, ast.Call):
        return None
    call = where.syntax
    if last_name(call) not in _RESHAPES:
        return None
    if permutation.placement is Placement.INSTEAD_OF_RESHAPE and _multiplies_sizes(call):
        return None  # it merges axes, and the product equals another size by chance
    return Scramble(where.source, call, old, new, permutation)


def _multiplies_sizes(call: ast.Call) -> bool:
    return any(isinstance(node, ast.Mult) for argument in call.args for node in ast.walk(argument))


def _reordered_sizes(old: Shape, new: Shape) -> Permutation | None:
    """For a reshape to the same sizes in another order."""
    if Counter(old) != Counter(new) or old.count(None) > 1:
        return None
    old_squeezed = [size for size in old if size != 1]
    new_squeezed = [size for size in new if size != 1]
    if old_squeezed == new_squeezed:
        return None  # only axes of size 1 move, which changes the order of no value
    is_batch_of_one = old[0] == 1
    if len(old_squeezed) < _MIN_RANK and not is_batch_of_one:
        return None
    order: list[int] = []
    for size in new:  # axes of equal size are taken to keep their order
        unused = [axis for axis in range(len(old)) if axis not in order]
        order.append(next(axis for axis in unused if old[axis] == size))
    return Permutation(tuple(order), Placement.INSTEAD_OF_RESHAPE)


def _attention_heads(graph: Graph, node: Node, old: Shape, new: Shape) -> Permutation | None:
    """For a reshape from (batch, time, heads * width) to (batch, heads, time, width), or back."""
    if _splits_into_heads(old, new):
        readers = graph.consumers[node.id]
        nearby = readers + [number for reader in readers for number in graph.consumers[reader]]
        placement = Placement.AFTER_RESHAPE
    elif _splits_into_heads(new, old):
        tensor = graph[node.inputs[0]]
        if tensor.op in ("transpose", "permute", "Transpose"):
            return None
        nearby = [tensor.id, *graph.inputs(tensor.id)]
        placement = Placement.BEFORE_RESHAPE
    else:
        return None
    operations = [graph[number].op for number in nearby]
    if any("matmul" in op.lower() or "attention" in op for op in operations):
        return Permutation(_SWAP_TIME_AND_HEADS, placement)
    return None


def _splits_into_heads(merged: Shape, split: Shape) -> bool:
    """Whether the shapes are (batch, time, features) and (batch, heads, time, width)."""
    if len(merged) != 3 or len(split) != 4 or None in merged[1:] + split[1:]:
        return False
    batch, heads, time, _width = split
    if [batch, time] != merged[:2]:
        return False
    # With a size of 1 nothing is scrambled, and with equal sizes the order cannot be told.
    return heads != 1 and time != 1 and heads != time


def _recurrent_state(process: Process, tensor: Node, new: Shape) -> Permutation | None:
    """For a recurrent layer's result, (layers, batch, units), that is viewed as (batch, -1)."""
    old = tensor.shape or []
    if len(old) != 3 or len(new) != 2:
        return None
    layers, batch, _units = old
    if layers in (1, batch) or new[0] != batch:
        return None
    axes = process.derived(Axes)
    layouts = (axes.sequence_axes(call) for call in axes.sequence_calls)
    batch_axes = [layout.batch for layout in layouts if layout is not None and layout.batch]
    tensor_axes = axes.of(tensor.id)
    if len(tensor_axes) > 1 and tensor_axes[1] in batch_axes:
        return Permutation(_SWAP_LAYERS_AND_BATCH, Placement.BEFORE_RESHAPE)
    return None


def repairs(finding: Finding[ScrambledReshapes], process: Process) -> Iterator[Repair]:
    # The second candidate is for a later `view`, which fails on a tensor that is not contiguous.
    for contiguous in (False, True):
        edits: list[Edit] = []
        for scramble in finding.details.scrambles:
            edits += _permuting_edits(scramble, contiguous)
        choice = "other code, or stored weights, may count on the values in this order"
        yield Repair("permute the axes", tuple(dict.fromkeys(edits)), choice=choice)


def _permuting_edits(scramble: Scramble, contiguous: bool) -> list[Edit]:
    source, call, order = scramble.source, scramble.call, scramble.permutation.order
    replaces_reshape = scramble.permutation.placement is Placement.INSTEAD_OF_RESHAPE
    library_name = canonical(source, call.func)
    if last_name(call) == "Reshape" and replaces_reshape and order[0] == 0 and call.args:
        permute, imports = name_with_import(source, "keras.layers.Permute", call)
        without_batch = str(order[1:])
        return [
            *imports,
            replace(source, call.func, permute),
            replace(source, call.args[0], without_batch),
        ]
    if library_name and replaces_reshape and len(call.args) == 2:
        module = source.segment(call.func).removesuffix("reshape")
        function = "permute" if library_name.startswith("torch") else "transpose"
        tensor = source.segment(call.args[0])
        return [replace(source, call, f"{module}{function}({tensor}, {order})")]
    if not library_name and isinstance(call.func, ast.Attribute):
        return [replace(source, call, _permuted_method_call(scramble, call.func, contiguous))]
    raise Uneditable("this reshape is not written in a form that can be turned into a permutation")


def _permuted_method_call(scramble: Scramble, method: ast.Attribute, contiguous: bool) -> str:
    """The text that replaces `x.view(...)` or `x.reshape(...)`."""
    source, order = scramble.source, scramble.permutation.order
    tensor = operand_text(source, method.value)
    sizes = [source.segment(argument) for argument in scramble.call.args]
    permute = f"permute({', '.join(map(str, order))})"
    if scramble.permutation.placement is Placement.INSTEAD_OF_RESHAPE:
        return f"{tensor}.{permute}.contiguous()" if contiguous else f"{tensor}.{permute}"
    if scramble.permutation.placement is Placement.BEFORE_RESHAPE:
        return f"{tensor}.{permute}.reshape({', '.join(sizes)})"
    if len(sizes) != len(order):
        raise Uneditable("the sizes are not written out")
    return f"{tensor}.{method.attr}({', '.join(sizes[axis] for axis in order)}).{permute}"


def _check_no_twin(scrambles: tuple[Scramble, ...]) -> None:
    """Raises Unproved if the same reshape is written elsewhere too, as it is for evaluation."""
    edited = [scramble.call for scramble in scrambles]
    for scramble in scrambles:
        sizes = _sizes_of_example(scramble.call)
        for call in scramble.source.nodes(ast.Call):
            is_reshape = last_name(call).lower() in ("view", "reshape")
            if sizes and is_reshape and call not in edited and _sizes_of_example(call) == sizes:
                raise Unproved(
                    f"line {call.lineno} has the same reshape, and would still scramble its values"
                )


def _sizes_of_example(call: ast.Call) -> list[str]:
    """The sizes that a reshape asks for, without the first, which is that of the batch."""
    last = call.args[-1] if call.args else None
    sizes = last.elts if isinstance(last, (ast.Tuple, ast.List)) else call.args
    return [ast.unparse(size) for size in sizes[1:]]


def prove(trial: Trial[ScrambledReshapes]) -> str:
    got_past(trial)
    operations = {trial.after.graph[number].op.lower() for number in loss_ancestors(trial.after)}
    if operations.isdisjoint(["permute", "transpose"]):
        raise Unproved("no permutation of axes reaches the loss")
    _check_no_twin(trial.finding.details.scrambles)
    return with_loss_trend("the loss is computed from the permuted tensor", trial.after)


RULE = Rule[ScrambledReshapes](
    "scrambled-reshape",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_WEIGHTLESS_LAYERS,
)
