"""A branch becomes `where`, which computes both arms for every input."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.source.syntax import dotted_name, last_name, names_in, own_nodes

# These are defined, and have a finite gradient, for every finite number.
_TOTAL = {"abs", "relu", "tanh", "sigmoid", "sin", "cos", "square", "sign", "neg", "cast", "float"}
_TOTAL |= {"sum", "mean", "reduce_sum", "reduce_mean", "maximum", "minimum", "clamp", "clip"}
_TOTAL |= {"zeros_like", "ones_like", "where"}
# These are safe where no gradient is taken.
_PARTIAL = {"sqrt", "rsqrt", "log", "log1p", "exp", "pow", "power", "norm", "std", "softmax"}
_OF_BAD_NUMBERS = {"isnan", "isinf", "isfinite", "is_nan", "is_inf", "is_finite"}


def doubts(proposal: Proposal, has_gradient: bool) -> Iterator[str]:
    """Each arm is plain arithmetic, and cannot put a NaN into the other's gradient."""
    if "where" not in proposal.added:
        return
    for source, statement in proposal.old_statements:
        if isinstance(statement, ast.AugAssign):
            place = proposal.where_before(source, statement)
            yield f"{place} writes in place, which another name for the tensor may count on"
    for _, statement in proposal.new_statements:
        for call in own_nodes(statement):
            if not (isinstance(call, ast.Call) and last_name(call) == "where"):
                continue
            if has_gradient and names_in(call.args[0]) & _OF_BAD_NUMBERS:
                yield "the arm that is not taken could put NaN into the gradient"
            for node in (node for arm in call.args[1:] for node in ast.walk(arm)):
                if not _can_always_run(node, has_gradient):
                    yield f"`{ast.unparse(node)}` would then run for every input"


def _can_always_run(node: ast.AST, has_gradient: bool) -> bool:
    match node:
        case ast.Call():
            return last_name(node) in (_TOTAL if has_gradient else _TOTAL | _PARTIAL)
        case ast.BinOp(op=ast.Pow(), right=power):
            return not has_gradient or type(getattr(power, "value", None)) is int
        case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod(), right=divisor):
            is_a_setting = isinstance(divisor, ast.Constant) or dotted_name(divisor).isupper()
            return not has_gradient or is_a_setting or last_name(divisor) == "clamp"
        case ast.Subscript(slice=index):
            return not names_in(index)
    return True
