"""The names for the uses of a tensor, and the operands and axes of one."""

from __future__ import annotations

import ast

from suture.fix.shapes.call_graph import FORWARD
from suture.source.uses import CALLED, Use

# A use is one of these, an operator, or the name of the function, method or attribute.
INDEXED, COMPARED, DIVISOR, SHOWN, IN_PLACE = "[]", "<", "divisor", "shown", "in place"

RUNS_A_MODEL = {CALLED, *FORWARD, "predict", "predict_on_batch"}
RANKS = ("max", "topk", "top_k", "sort")
# These keep the values of a tensor and the order of its axes.
SAME_VALUES = {"data", "detach", "cpu", "cuda", "to", "numpy", "float", "double", "clone", "copy"}
SAME_VALUES |= {"contiguous", "array", "asarray", "convert_to_numpy", "item", "tolist", "astype"}
SAME_VALUES |= {"cat", "concat", "concatenate", "vstack", "tensor", "as_tensor", "from_numpy"}
RESHAPES = {"view", "reshape", "flatten", "ravel", "squeeze", "unsqueeze"}
ONLY_THE_SHAPE = {"shape", "size", "dim", "ndim", "dtype", "device", "len", "numel"}
ONLY_THE_SHAPE |= {"ones_like", "zeros_like"}
# These operations of the graph join or split rows.
MOVES_ROWS = {"cat", "split", "unbind", "chunk"}


def is_argument(use: Use) -> bool:
    """Whether the value is given to a call, and is not the owner of the method."""
    return not isinstance(use.source.parents[use.value], ast.Attribute)


def number(node: ast.AST | None) -> float | None:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value) | float(value))):
            return -value
    return None


def axis_of(use: Use) -> float | None:
    """The axis that a reduction is given, as its last number or by keyword. NaN if it is a name."""
    given = [k.value for k in getattr(use.node, "keywords", []) if k.arg in ("dim", "axis")]
    others = [each for each in getattr(use.node, "args", []) if each is not use.value]
    given += others[1:] if use.how in ("topk", "top_k") else others
    if not given:
        return None
    axis = number(given[0])
    return float("nan") if axis is None else axis


def other_operand(use: Use) -> ast.AST | None:
    """That of an operator or a comparison, or the first other argument of a call."""
    children = (each for each in ast.iter_child_nodes(use.node) if isinstance(each, ast.expr))
    skipped = (use.value, getattr(use.node, "func", None))
    return next((each for each in children if each not in skipped), None)


def sizes_in(call: ast.Call) -> list[ast.expr]:
    """The arguments of a call such as `view`, which may also take them in a tuple."""
    return [size for each in call.args for size in getattr(each, "elts", [each])]
