"""The candidate repairs of `gradient-cut`, for each reason why a gradient stops."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.finding import Finding
from suture.edits import blocks, editing
from suture.evidence.graph import UNTAPED, size
from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.probe.evidence import dataflow as flow
from suture.probe.evidence.dataflow import Node
from suture.rules.gradients.helpers.expressions import replace_with_brackets, tensor_argument
from suture.rules.gradients.helpers.keep_in_graph import keep_in_graph
from suture.rules.gradients.helpers.straight_through import straight_through
from suture.source.files import Source
from suture.source.liveness import reads, stored_names
from suture.source.names import canonical, imported_modules
from suture.source.syntax import ancestors, call_argument, enclosing, last_name, own_nodes, scope_of

_ROUNDING = {"round", "rint", "floor", "ceil", "trunc"}
_STEP_FUNCTIONS = _ROUNDING | {"sign"}
# A value that is compared with this threshold is taken to be a probability.
_PROBABILITY_THRESHOLD = 0.5


@dataclass(frozen=True)
class CutDetails:
    """`none_trains` says that no weight of the backward pass gets a gradient from the data."""

    place: Place
    node_id: int
    reason: str
    none_trains: bool
    weights: frozenset[int]


@dataclass(frozen=True)
class _Threshold:
    """A `cast(tensor > level, float)` in the source."""

    cast: ast.Call
    tensor: ast.expr
    level: object


def repairs(finding: Finding[CutDetails], process: Process) -> Iterator[Repair]:
    cut = finding.details
    source, syntax, statement = cut.place.source, cut.place.syntax, cut.place.statement
    if source is None or syntax is None or statement is None:
        return
    node = process.graph[cut.node_id]
    is_torch = _is_torch(source, node)
    if cut.reason in (flow.ZERO, flow.UNDEFINED):
        yield from _step_function_repairs(process, source, syntax, cut)
    elif cut.reason == flow.DISCRETE:
        yield from _discrete_repairs(process, source, statement, cut)
    elif cut.reason == flow.SAMPLED and isinstance(syntax, ast.Call):
        yield from _reparameterise(source, syntax)
    elif cut.reason == UNTAPED:
        yield from _move_into_tape(source, statement)
    elif cut.reason == flow.DISABLED and cut.none_trains:
        yield from _enable_gradients(source, statement)
    elif _leaves_graph_by_mistake(cut) and isinstance(syntax, ast.expr):
        yield from keep_in_graph(source, syntax, is_torch, takes_list=len(node.inputs) > 1)


def _is_torch(source: Source, node: Node) -> bool:
    """A file may import both frameworks. Only PyTorch's nodes record a device."""
    modules = imported_modules(source)
    return "torch" in modules and (bool(node.device) or "tensorflow" not in modules)


def _leaves_graph_by_mistake(cut: CutDetails) -> bool:
    """A `detach` may be deliberate, unless it leaves nothing to train."""
    if cut.reason == flow.DETACHED:
        return cut.none_trains
    return cut.reason in (flow.COPIED, flow.ESCAPED)


def _is_in_loss(process: Process, node: Node) -> bool:
    calls = process.calls_around(node.call)
    return any(process.layers[call.layer].role == "loss" for call in calls)


def _calls_in(node: ast.AST) -> list[ast.Call]:
    return [inner for inner in own_nodes(node) if isinstance(inner, ast.Call)]


def _step_function_repairs(
    process: Process, source: Source, syntax: ast.AST, cut: CutDetails
) -> Iterator[Repair]:
    """The repairs for `round`, `sign` and the like."""
    call = next((call for call in _calls_in(syntax) if last_name(call) in _STEP_FUNCTIONS), None)
    if call is None:
        return
    node = process.graph[cut.node_id]
    is_torch = _is_torch(source, node)
    tensor = tensor_argument(source, call)
    if last_name(call) in _ROUNDING and is_a_loss(process, node.id):
        yield from _use_continuous_values(source, call, tensor)  # it rounds the loss itself
        return
    if cut.none_trains and last_name(call) in _ROUNDING:
        if _is_in_loss(process, node):
            yield from _use_continuous_values(source, call, tensor)
        elif not is_torch and not _feeds_a_layer(process, node):
            yield from _round_only_at_inference(source, call)
    yield from straight_through(source, call, tensor, last_name(call), is_torch)


def is_a_loss(process: Process, number: int) -> bool:
    """Or a term of one. A single value may also be a baseline, which enters a whole batch."""
    graph = process.graph
    return all(size(graph[n]) == 1 for n in {number, *graph.descendants([number])})


def _feeds_a_layer(process: Process, node: Node) -> bool:
    """A layer with weights has to train on the rounded values that it will get."""
    later = process.graph.descendants([node.id])
    owners = {weight.layer for weight in process.weights.values()}
    return any(c.layer in owners and later.intersection(c.inputs) for c in process.calls.values())


def _discrete_repairs(
    process: Process, source: Source, statement: ast.stmt, cut: CutDetails
) -> Iterator[Repair]:
    """The repairs for a comparison or an `argmax`."""
    node = process.graph[cut.node_id]
    is_torch = _is_torch(source, node)
    if not cut.none_trains:
        for threshold in _thresholds(source, statement):
            # Adding the estimator to an integer tensor would change its dtype.
            if _casts_to_float(source, threshold.cast):
                yield from straight_through(
                    source, threshold.cast, threshold.tensor, "the threshold", is_torch
                )
    elif _is_in_loss(process, node):
        for threshold in _thresholds(source, statement):
            if threshold.level == _PROBABILITY_THRESHOLD:
                yield from _use_continuous_values(source, threshold.cast, threshold.tensor)
    elif is_torch and isinstance(cut.place.syntax, ast.Call):
        yield from _soft_argmax(process, source, cut.place.syntax, node)


def _use_continuous_values(
    source: Source, call: ast.Call, tensor: ast.expr | None
) -> Iterator[Repair]:
    """Replace the call by its tensor, unless its function has a second use, such as a metric."""
    function_name = getattr(scope_of(source, call), "name", "")
    uses = [
        node
        for node in source.nodes(ast.Name)
        if node.id == function_name and isinstance(node.ctx, ast.Load)
    ]
    if tensor is not None and len(uses) <= 1:
        edit = editing.replace(source, call, editing.operand_text(source, tensor))
        yield Repair(
            "compute the loss from the continuous values", (edit,), kind="continuous-values"
        )


def _thresholds(source: Source, statement: ast.stmt) -> Iterator[_Threshold]:
    for call in _calls_in(statement):
        if last_name(call) not in ("cast", "float"):
            continue
        match _sides_of_greater_than(tensor_argument(source, call)):
            case [tensor, ast.Constant(value=level)]:
                yield _Threshold(call, tensor, level)


def _sides_of_greater_than(test: ast.expr | None) -> list[ast.expr]:
    """`[a, b]` for `a > b`, `a >= b` or `greater(a, b)`. Any other expression has no sides."""
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Gt, ast.GtE)):
        return [test.left, *test.comparators]
    if isinstance(test, ast.Call) and last_name(test) in ("greater", "greater_equal"):
        return test.args
    return []


def _casts_to_float(source: Source, cast: ast.Call) -> bool:
    """Whether it is `.float()`, or names a float dtype or another tensor's, as in `x.dtype`."""
    if last_name(cast) == "float":
        return True
    dtype = call_argument(cast, "dtype", 1)
    dtype_text = source.segment(dtype) if dtype else ""
    return "float" in dtype_text or "dtype" in dtype_text


def _round_only_at_inference(source: Source, call: ast.Call) -> Iterator[Repair]:
    function = scope_of(source, call)
    tensor = tensor_argument(source, call)
    if not isinstance(function, ast.FunctionDef) or tensor is None:
        return
    edits = []
    signature = function.args
    parameters = [parameter.arg for parameter in [*signature.args, *signature.kwonlyargs]]
    if "training" not in parameters:
        # Keras passes `training` to a layer's `call` if that has such a parameter.
        if function.name != "call" or signature.kwarg or signature.vararg or signature.kwonlyargs:
            return
        last = signature.defaults[-1] if signature.defaults else signature.args[-1]
        edits.append(editing.wrap(source, last, "", ", training=False"))
    text = f"{source.segment(tensor)} if training else {source.segment(call)}"
    edits.append(replace_with_brackets(source, call, text))
    yield Repair("round only when not training", tuple(edits))


def _soft_argmax(process: Process, source: Source, call: ast.Call, node: Node) -> Iterator[Repair]:
    """For an `argmax` of probabilities that is then scaled, and so is a coordinate, not a class."""
    tensor = tensor_argument(source, call)
    probabilities = process.graph[node.inputs[0]]
    if node.op != "argmax" or probabilities.op != "softmax" or not isinstance(tensor, ast.Name):
        return
    outer = source.parents[call]
    is_scaled = isinstance(outer, ast.BinOp) and isinstance(outer.op, (ast.Div, ast.Mult))
    if is_scaled and probabilities.shape and probabilities.shape[:-1] == node.shape:
        arange, imports = editing.name_with_import(source, "torch.arange", call)
        positions = f"{arange}({tensor.id}.shape[-1], device={tensor.id}.device)"
        edit = editing.replace(source, call, f"({tensor.id} * {positions}).sum(dim=-1)")
        yield Repair("take the expected position (soft argmax)", (edit, *imports))


def _reparameterise(source: Source, call: ast.Call) -> Iterator[Repair]:
    summary = "sample with the reparameterisation trick"
    mean, std = call_argument(call, "mean", 0), call_argument(call, "std", 1)
    if isinstance(call.func, ast.Attribute) and call.func.attr == "sample":
        text = source.segment(call.func).removesuffix("sample") + "rsample"
        yield Repair(summary, (editing.replace(source, call.func, text),))
    elif canonical(source, call.func) == "torch.normal" and isinstance(mean, ast.Name) and std:
        randn_like, imports = editing.name_with_import(source, "torch.randn_like", call)
        text = f"{mean.id} + {editing.operand_text(source, std)} * {randn_like}({mean.id})"
        yield Repair(summary, (replace_with_brackets(source, call, text), *imports))


def _enters(block: ast.With, *managers: str) -> bool:
    """Whether a `with` statement enters a context manager that has one of these names."""
    return any(last_name(item.context_expr) in managers for item in block.items)


def _move_into_tape(source: Source, statement: ast.stmt) -> Iterator[Repair]:
    """Use the nearest tape beside the statement, or else beside a statement around it."""
    outer_statements = [node for node in ancestors(source, statement) if isinstance(node, ast.stmt)]
    for untaped in [statement, *outer_statements]:
        tapes = [
            node
            for node in blocks.block_of(source, untaped)
            if isinstance(node, ast.With) and _enters(node, "GradientTape")
        ]
        if tapes and untaped not in tapes:
            nearest = min(tapes, key=lambda tape: abs(tape.lineno - untaped.lineno))
            yield from _extend_tape(source, nearest, untaped)
            return


def _extend_tape(source: Source, tape: ast.With, untaped: ast.stmt) -> Iterator[Repair]:
    """Bring a statement into a tape that is in the same block."""
    summary = "run this inside the gradient tape"
    block = blocks.block_of(source, untaped)
    untaped_index, tape_index = block.index(untaped), block.index(tape)
    if untaped_index < tape_index:
        between = block[untaped_index + 1 : tape_index]
        names = stored_names(untaped)
        if names and not any(reads(between, name) for name in names):
            yield Repair(summary, editing.move_before(source, untaped, tape.body[0]))
        yield Repair(summary, (blocks.extend_with_block(source, tape, untaped, tape),))
        return
    # The tape then has to record everything up to the call of `tape.gradient`.
    gradient_call = next(filter(_names_gradient, block[untaped_index:]), untaped)
    if gradient_call is not untaped:
        last_recorded = block[block.index(gradient_call) - 1]
        yield Repair(summary, (blocks.extend_with_block(source, tape, tape, last_recorded),))


def _names_gradient(statement: ast.stmt) -> bool:
    return any(last_name(node) == "gradient" for node in ast.walk(statement))


def _enable_gradients(source: Source, statement: ast.stmt) -> Iterator[Repair]:
    block = enclosing(source, statement, ast.With)
    if block is None or len(block.items) != 1 or not _enters(block, "no_grad", "inference_mode"):
        return
    if len(block.body) > 1:
        yield Repair("run this with gradients", editing.move_after(source, statement, block))
    yield Repair("run this block with gradients", (blocks.remove_with_block(source, block),))
