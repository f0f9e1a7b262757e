"""Inputs that are too wide because they still hold the table's column of labels."""

from __future__ import annotations

import ast

from suture.core.edit import Repair, of_kind
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import items_of, place_of
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.operand_sources import CONVERSIONS, definitions_of
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.slicing import Use
from suture.source.files import Source
from suture.source.syntax import dotted_name, last_name

# Labels are a column as it is. These change at most its type or its shape.
_SAME_VALUES = CONVERSIONS | {"long", "float", "astype", "to", "values", "to_numpy", "array"}
_SAME_VALUES |= {"reshape", "view", "unsqueeze", "squeeze", "copy", "clone"}
# For the index of the labels' column, the slice of all the others.
_OTHER_COLUMNS = {"-1": ":-1", "-1:": ":-1", "0": "1:", ":1": "1:"}


def label_among_inputs(
    failed: FailedOperation, x: Operand, expected: int | None, message: str
) -> Mismatch | None:
    """A wider first layer would let the model read its labels, so it is the inputs that change."""
    actual = x.shape[-1] if len(x.shape) == 2 else None
    if actual is None or expected is None or actual <= expected:
        return None
    for use in definitions_of(failed, x):
        if _leaves_columns_out(use.node):
            return None
        columns = _columns_taken(use.node)
        table = _table_of(use.node) if columns else dotted_name(use.node)
        labels = _label_column(use.source, table, use.node) if table else None
        if labels is None:
            continue
        if columns is not None and not _may_include(columns, labels):
            return None
        return Mismatch(
            use.place,
            message,
            "this may still hold the labels",
            "leave the column of the labels out of the inputs",
            _leave_out(use, columns, labels) if actual == expected + 1 else [],
            [(place_of(use.source, labels), "The labels are this column of the same table")],
        )
    return None


def _leaves_columns_out(node: ast.expr) -> bool:
    """For `table.drop(...)` and `table[["a", "b"]]`."""
    if isinstance(node, ast.Subscript):
        return isinstance(items_of(node.slice)[-1], ast.List) or isinstance(node.slice, ast.List)
    return isinstance(node, ast.Call) and last_name(node) in ("drop", "delete")


def _columns_taken(node: ast.AST) -> ast.expr | None:
    """The `columns` of `table[rows, columns]`."""
    match node:
        case ast.Subscript(slice=ast.Tuple(elts=[_, columns])):
            return columns
    return None


def _table_of(node: ast.AST) -> str:
    if not isinstance(node, ast.Subscript):
        return ""
    return dotted_name(node.value).removesuffix(".iloc").removesuffix(".values")


def _label_column(source: Source, table: str, inputs: ast.expr) -> ast.Subscript | None:
    """The one place at which the script keeps an outer column of the table in a variable."""
    found = []
    for node in source.nodes(ast.Subscript):
        columns = _columns_taken(node)
        is_column = columns is not None and ast.unparse(columns) in _OTHER_COLUMNS
        is_read = isinstance(node.ctx, ast.Load) and node is not inputs
        if is_column and is_read and _table_of(node) == table and _is_kept_as_it_is(source, node):
            found.append(node)
    return found[0] if len({ast.unparse(node.slice) for node in found}) == 1 else None


def _is_kept_as_it_is(source: Source, node: ast.AST) -> bool:
    parent = source.parents[node]
    while isinstance(parent, ast.Tuple) or last_name(parent) in _SAME_VALUES:
        parent = source.parents[parent]
    return isinstance(parent, (ast.Assign, ast.AnnAssign, ast.Return))


def _may_include(columns: ast.expr, labels: ast.Subscript) -> bool:
    """Whether the inputs' slice reaches the end of the table at which the labels are."""
    if not isinstance(columns, ast.Slice):
        return False
    if _others(labels) == "1:":
        return columns.lower is None or ast.unparse(columns.lower) == "0"
    return columns.upper is None or not ast.unparse(columns.upper).startswith("-")


def _others(labels: ast.Subscript) -> str:
    return _OTHER_COLUMNS[ast.unparse(items_of(labels.slice)[-1])]


def _leave_out(use: Use, columns: ast.expr | None, labels: ast.Subscript) -> list[Repair]:
    """Only a slice that is open at the labels' end is certain to hold them."""
    if not isinstance(columns, ast.Slice) or columns.step is not None:
        return []
    lower, upper = (
        use.source.segment(end) if end else "" for end in (columns.lower, columns.upper)
    )
    if _others(labels) == "1:":
        text = f"1:{upper}"
    elif not upper:
        text = f"{lower}:-1"
    else:
        return []
    return of_kind(
        "layout", edits.rewrite(use.source, columns, text, "leave the labels out of the inputs")
    )
