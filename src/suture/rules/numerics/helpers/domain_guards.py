"""Repairs that keep an operand away from the edge of an operation's domain.

An operand that lies beyond the edge is not repaired, since only the author knows what was meant.
Nor is a zero in the data, if the small number that is added to it would decide the result.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.edit import Edit, Repair
from suture.edits import editing
from suture.evidence.graph import Graph
from suture.evidence.operations import operation_name
from suture.evidence.places import Place
from suture.rules.numerics.helpers.hazards import Hazard, is_nan, is_non_finite
from suture.rules.numerics.helpers.intervals import interval
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.names import canonical
from suture.source.syntax import last_name, own_nodes

# Small enough to change nothing else, and large enough to survive float32 and a derivative.
_EPSILONS = {"sqrt": "1e-12", "log": "1e-7", "div": "1e-8"}
_FUNCTIONS = {
    "sqrt": ("sqrt",),
    "log": ("log", "log2", "log10"),
    "acos": ("acos", "arccos", "asin"),
}
# A value that lies less far beyond the edge of a domain is put down to rounding.
_ROUNDING = 1e-3


def guard_operation(graph: Graph, hazard: Hazard, where: Place) -> Iterator[Repair]:
    source, statement = where.source, where.statement
    if source is None or statement is None:
        return
    nodes = list(own_nodes(statement))
    functions = _FUNCTIONS.get(hazard.family, ())
    calls = [node for node in nodes if isinstance(node, ast.Call) and last_name(node) in functions]
    if hazard.family == "acos":
        magnitude = max(-(hazard.operand.low or 0), hazard.operand.high or 0)
        if len(calls) == 1 and magnitude < 1 + _ROUNDING:
            yield Repair(
                "keep the cosine inside -1 and 1",
                _clamp_cosine(source, calls[0], hazard),
                kind="guard",
            )
        return
    if hazard.family not in _EPSILONS:
        return
    is_never_negative = interval(graph, hazard.operand)[0] >= 0
    is_rounded_down = _is_rounded_below_zero(hazard)
    if not (is_never_negative or is_rounded_down or hazard.operand.low == 0):
        return
    if _epsilon_sets_the_result(graph, hazard):
        return

    if hazard.family == "log" and len(calls) == 1:
        yield from _use_log_softmax(source, calls[0])
    if hazard.family == "div":
        operands = _divisors(nodes, where)
    elif hazard.family == "sqrt" and not calls:
        yield from _write_out_norm(source, nodes)
        operands = _bases_of_half_powers(nodes)
    else:
        operands = [_operand(call) for call in calls]

    epsilon = _EPSILONS[hazard.family]
    # Only a root has a value at 0 that the guard keeps.
    choice = "" if hazard.family == "sqrt" else "the fault may be what makes the operand 0"
    if operands and (is_never_negative or not is_rounded_down):
        edits = tuple(_add_epsilon(source, operand, epsilon) for operand in operands)
        yield Repair(f"add {epsilon} to the operand", edits, choice=choice, kind="guard")
    elif len(operands) == 1 and _is_torch(hazard):
        text = f"{editing.operand_text(source, operands[0])}.clamp(min={epsilon})"
        yield Repair(
            "keep the operand above 0", (editing.replace(source, operands[0], text),), kind="guard"
        )


def guard_standardisation(where: Place) -> Iterator[Repair]:
    """A feature that never varies has a standard deviation of zero."""
    source, statement = where.source, where.statement
    if source is None or statement is None:
        return
    for node in own_nodes(statement):
        if not isinstance(node, (ast.BinOp, ast.AugAssign)) or not isinstance(node.op, ast.Div):
            continue
        divisor = node.right if isinstance(node, ast.BinOp) else node.value
        if last_name(unique_origin(source, divisor)) in ("std", "ptp", "norm"):
            edit = _add_epsilon(source, divisor, _EPSILONS["div"])
            yield Repair(
                "keep a constant feature from being divided by 0", (edit,), kind="constant-feature"
            )


def _epsilon_sets_the_result(graph: Graph, hazard: Hazard) -> bool:
    """Whether zeros in the data would become outliers, such as -16 or 1e8, at every step.

    That is not so for 0 / 0 or for `p * log(p)`, which come out as 0.
    """
    node, operand = hazard.node, hazard.operand
    if operand.id in graph.from_weights or hazard.family == "sqrt":
        return False
    if hazard.family == "div":
        return is_non_finite(node) and not is_nan(node)
    later = graph.descendants([node.id])
    products = (number for number in later if operation_name(graph[number]) == "mul")
    factors = {factor for number in products for factor in graph.inputs(number)} - later
    return factors.isdisjoint(graph.ancestors([operand.id]))


def _is_torch(hazard: Hazard) -> bool:
    return bool(hazard.node.device)  # only PyTorch's nodes have a device


def _is_rounded_below_zero(hazard: Hazard) -> bool:
    """Rounding takes a sum of squares that is written as a difference just below zero."""
    low = hazard.operand.low
    is_root_of_sum = hazard.family == "sqrt" and operation_name(hazard.operand) in ("add", "sub")
    return is_root_of_sum and low is not None and -_ROUNDING < low <= 0


def _operand(call: ast.Call) -> ast.expr:
    """The `x` of `log(x)` or of `x.log()`."""
    if call.args:
        return call.args[0]
    if not isinstance(call.func, ast.Attribute):
        raise editing.Uneditable("the operand is not spelled out")
    return call.func.value


def _divisors(nodes: list[ast.AST], where: Place) -> list[ast.expr]:
    """The divisor to guard, or none if the division cannot be told from others on its line."""
    divisions = [n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div)]
    divisions = [division for division in divisions if division is where.syntax] or divisions
    if len(divisions) != 1 or isinstance(divisions[0].right, ast.Constant):
        return []
    return [divisions[0].right]


def _bases_of_half_powers(nodes: list[ast.AST]) -> list[ast.expr]:
    """Each `x` of an `x ** 0.5`."""
    powers = [n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Pow)]
    return [n.left for n in powers if isinstance(n.right, ast.Constant) and n.right.value == 0.5]


def _add_epsilon(source: Source, node: ast.expr, epsilon: str) -> Edit:
    if isinstance(node, (ast.BinOp, ast.Call, ast.Name, ast.Attribute, ast.Subscript)):
        text = f"{source.segment(node)} + {epsilon}"
    else:
        text = f"{editing.operand_text(source, node)} + {epsilon}"
    parent = source.parents[node]
    is_argument = isinstance(parent, ast.Call) and node in parent.args
    if not is_argument and not _is_bracketed(source, node):
        text = f"({text})"
    return editing.replace(source, node, text)


def _is_bracketed(source: Source, node: ast.expr) -> bool:
    location = source.location(node)
    before = source.line(location.line)[: location.column]
    after = source.line(location.end_line)[location.end_column :]
    return before.endswith("(") and after.startswith(")")


def _use_log_softmax(source: Source, call: ast.Call) -> Iterator[Repair]:
    """Replace `log(softmax(x))` by `log_softmax(x)`."""
    inner = _operand(call)
    if last_name(call) != "log" or not isinstance(inner, ast.Call):
        return
    if not isinstance(inner.func, ast.Attribute) or inner.func.attr != "softmax":
        return
    function = source.segment(inner.func)
    arguments = source.segment(inner)[len(function) :]
    text = function.removesuffix("softmax") + "log_softmax" + arguments
    yield Repair("use log_softmax", (editing.replace(source, call, text),), kind="log-softmax")


def _write_out_norm(source: Source, nodes: list[ast.AST]) -> Iterator[Repair]:
    """TensorFlow's norm has no derivative at zero, and takes no epsilon."""
    for call in nodes:
        if not isinstance(call, ast.Call) or len(call.args) != 1:
            continue
        if canonical(source, call.func) not in ("tensorflow.norm", "tensorflow.linalg.norm"):
            continue
        if any(argument.arg not in ("axis", "keepdims") for argument in call.keywords):
            continue
        tf, imports = editing.name_with_import(source, "tensorflow", call)
        keywords = "".join(f", {source.segment(argument)}" for argument in call.keywords)
        squares = f"{tf}.reduce_sum({tf}.square({source.segment(call.args[0])}){keywords})"
        edit = editing.replace(source, call, f"{tf}.sqrt({squares} + {_EPSILONS['sqrt']})")
        yield Repair(
            "write the norm with a small number under its root", (edit, *imports), kind="guard"
        )


def _clamp_cosine(source: Source, call: ast.Call, hazard: Hazard) -> tuple[Edit, ...]:
    cosine, bounds = _operand(call), "-1 + 1e-6, 1 - 1e-6"
    is_keras = canonical(source, call.func).startswith("keras")
    if _is_torch(hazard) and not is_keras:
        text = f"{editing.operand_text(source, cosine)}.clamp({bounds})"
        return (editing.replace(source, cosine, text),)
    full_name = "keras.ops.clip" if is_keras else "tensorflow.clip_by_value"
    function, imports = editing.name_with_import(source, full_name, call)
    return (editing.wrap(source, cosine, f"{function}(", f", {bounds})"), *imports)
