"""A Python integer as the first operand of a TensorFlow function, beside a tensor of floats.

In a graph, `tf.pow(10000, x)` makes an int32 tensor of the number before it looks at `x`.
"""

from __future__ import annotations

import ast

from suture.core.edit import of_kind
from suture.frameworks.errors import operands as wordings
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import integer_literal
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.slicing import Use
from suture.source.definition_chains import unique_origin
from suture.source.names import canonical
from suture.source.syntax import last_name, own_nodes

# The functions that are not named as their operations are.
_OPERATIONS = {"multiply": "mul", "subtract": "sub", "add": "addv2"}


def integer_beside_floats(failed: FailedOperation) -> Mismatch | None:
    match = failed.search(wordings.FLOAT_AFTER_INTEGER)
    source, statement = failed.where.source, failed.where.statement
    if match is None or source is None or statement is None:
        return None
    calls = [
        node
        for node in own_nodes(statement)
        if isinstance(node, ast.Call) and node.args and _runs(node, match["op"])
        if canonical(source, node.func).startswith("tensorflow.")
        if integer_literal(unique_origin(source, node.args[0])) is not None
    ]
    if len(calls) != 1:
        return None
    number, dtype = Use(source, calls[0].args[0]), match["dtype"]
    text, summary = source.segment(number.node), f"make it {dtype}"
    if dtype == "float32" and text.replace("_", "").isdigit():
        repairs = of_kind(dtype, edits.rewrite(source, number.node, f"{text}.0", summary))
    else:
        repairs = of_kind(
            dtype, edits.wrap_in_call(number, "tensorflow.cast", f", {{}}.{dtype}", summary)
        )
    return Mismatch(
        number.place,
        f"{text} becomes int32, where {source.segment(calls[0].func)} needs {dtype}",
        "this is a Python integer",
        f"convert it to {dtype}",
        repairs,
    )


def _runs(call: ast.Call, operation: str) -> bool:
    name = last_name(call).replace("_", "")
    return operation.lower() in (name, _OPERATIONS.get(name))
