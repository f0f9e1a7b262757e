"""The indices of a TensorFlow scatter do not fit its updates."""

from __future__ import annotations

import ast

from suture.core.edit import Repair
from suture.core.phrases import shape
from suture.edits.editing import replace
from suture.edits.tensor_ops import text_with_replacements
from suture.frameworks.errors import operands as wordings
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.producers import Shape
from suture.source.syntax import call_argument, last_name

_PARAMETERS = ("tensor", "indices", "updates")
_LAYOUT = "each row of the indices is one position, from the first axis on, and has one update"


def diagnose_scatter(failed: FailedOperation) -> Mismatch | None:
    if not failed.search(*wordings.SCATTER_SHAPES):
        return None
    if len(failed.tensors) != len(_PARAMETERS):
        return Mismatch(None, "the indices of this scatter do not fit its updates", help=_LAYOUT)
    tensor, indices, updates = (each.shape for each in failed.tensors)
    given = f"indices of shape {shape(indices)} do not fit updates of shape {shape(updates)}"
    count = _length_of_list(indices)
    if count is None or not (tensor and updates):
        return Mismatch(None, given, help=_LAYOUT)
    are_rows = list(updates) == [count, *tensor[1:]]
    are_columns = list(updates) == [*tensor[:-1], count]
    if are_rows == are_columns:
        return Mismatch(None, given, help=_LAYOUT)
    if are_rows:
        remedy = "give each index a row of its own"
    else:
        given += ": a scatter indexes the first axis, and these updates are columns"
        remedy = "scatter into the transpose"
    repairs = _repairs(failed, remedy, are_columns, is_column=list(indices) == [count, 1])
    return Mismatch(None, given, help=remedy, repairs=repairs)


def _length_of_list(indices: Shape) -> int | None:
    """How many positions on one axis the indices list, as (n,), (n, 1) or (1, n) do."""
    sizes = [size for size in indices if size != 1]
    return sizes[0] if len(sizes) == 1 and len(indices) <= 2 else None


def _repairs(
    failed: FailedOperation, summary: str, transposes: bool, is_column: bool
) -> list[Repair]:
    """One repair for this scatter. Its twin for the other columns then fails, and gets its own."""
    source, calls = failed.where.source, _scatter_calls(failed.where.syntax)
    if source is None or len(calls) != 1 or not isinstance(calls[0].func, ast.Attribute):
        return []
    call, tf = calls[0], source.segment(calls[0].func.value)
    tensor, indices, updates = (call_argument(call, n, i) for i, n in enumerate(_PARAMETERS))
    if not (tensor and indices and updates):
        return []
    texts = {} if is_column else {indices: f"{tf}.reshape({source.segment(indices)}, (-1, 1))"}
    if transposes:
        texts |= {each: f"{tf}.transpose({source.segment(each)})" for each in (tensor, updates)}
    text = text_with_replacements(source, call, texts)
    edit = replace(source, call, f"{tf}.transpose({text})" if transposes else text)
    return [Repair(summary, (edit,), kind="scatter")]


def _scatter_calls(failing: ast.AST | None) -> list[ast.Call]:
    """Before Python 3.11, only the failing statement is known."""
    calls = [node for node in ast.walk(failing) if isinstance(node, ast.Call)] if failing else []
    return [call for call in calls if last_name(call).startswith("tensor_scatter_nd_")]
