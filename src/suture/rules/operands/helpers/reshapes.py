"""A reshape asks for sizes that do not fit its tensor."""

from __future__ import annotations

import ast
import math
import re

from suture.core.edit import Repair, as_choices, of_kind
from suture.core.phrases import shape
from suture.evidence.places import Place
from suture.frameworks.errors import operands as wordings
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import integers_in, size_arguments
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import element_count
from suture.source.syntax import last_name, scope_of

_GENERAL_REMEDY = "take the sizes from the tensor itself, and leave one of them as -1"


def diagnose_torch_reshape(failed: FailedOperation) -> Mismatch | None:
    if failed.search(wordings.VIEW_NOT_CONTIGUOUS):
        return _not_contiguous(failed.where)
    match = failed.search(wordings.TORCH_RESHAPE_SIZES)
    if match is None or failed.layer is not None:
        return None
    target, total = integers_in(match["target"]), int(match["total"])
    x = next((each for each in failed.tensors if element_count(each.shape) == total), None)
    if x is None:
        message = f"{total} values cannot be reshaped to {shape(target)}"
        return Mismatch(None, message, help=_GENERAL_REMEDY)
    remedy, repairs = _remedy(failed.where, x, target)
    message = f"{shape(x.shape)} cannot be reshaped to {shape(target)}"
    return Mismatch(None, message, help=remedy, repairs=repairs)


def diagnose_any_reshape(failed: FailedOperation) -> Mismatch | None:
    """A reshape states its own sizes, so it can be reported even if nothing more is known."""
    if failed.layer is not None or "reshape" not in failed.op.lower():
        return None
    given = shape(failed.tensors[0].shape) if failed.tensors else "its input"
    message = f"{given} cannot be reshaped to the sizes that are given here"
    return Mismatch(None, message, help=_GENERAL_REMEDY)


def _receiver(where: Place) -> str:
    """The text of `x` in `x.view(...)`, or "" if the place is no such call."""
    source, call = where.source, where.syntax
    if source and isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        return source.segment(call.func.value)
    return ""


def _not_contiguous(where: Place) -> Mismatch:
    tensor, repairs = _receiver(where), []
    if tensor and isinstance(where.syntax, ast.Call):
        repairs = of_kind(
            "reshape",
            edits.rewrite(where.source, where.syntax.func, f"{tensor}.reshape", "use reshape"),
        )
    if where.source and where.syntax and _writes_in_place(scope_of(where.source, where.syntax)):
        repairs = as_choices(repairs, "a write through the view would no longer reach the tensor")
    return Mismatch(
        None,
        "view is given a tensor whose axes have been moved, so that it is not contiguous",
        help="use `reshape`, which copies when it has to",
        repairs=repairs,
    )


def _writes_in_place(code: ast.AST) -> bool:
    return any(
        isinstance(node, ast.AugAssign)
        or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Call) and re.fullmatch(r"[a-z_]*[a-z]_", last_name(node)))
        for node in ast.walk(code)
    )


def _remedy(where: Place, x: Operand, target: list[int]) -> tuple[str, list[Repair]]:
    """The help and the repairs for a fixed batch size, or for a wrong size of a flat example."""
    call, tensor = where.syntax, _receiver(where)
    if len(x.shape) < 2 or not isinstance(call, ast.Call) or tensor in ("", "torch"):
        return _GENERAL_REMEDY, []
    example_size = element_count(x.shape[1:])
    batch_fits = target[0] in (-1, x.shape[0])
    example_fits = math.prod(target[1:]) in (example_size, -1)
    if example_fits and not batch_fits and edits.variable_name(x.use):
        summary = "take the batch size from the tensor"
        sizes, repairs = size_arguments(call), []
        if sizes:
            repairs = of_kind(
                "batch-size", edits.rewrite(where.source, sizes[0], f"{tensor}.size(0)", summary)
            )
        return f"{summary}: the last batch is often smaller", repairs
    if batch_fits and len(target) == 2 and len(x.shape) > 2:
        repairs = of_kind(
            "layout",
            edits.rewrite(where.source, call, f"{tensor}.flatten(1)", "flatten each example"),
        )
        return f"each example has {example_size} values; write `.flatten(1)`", repairs
    return _GENERAL_REMEDY, []
