"""Edits that cast an operand: first where it got its dtype, and else where it is used."""

from __future__ import annotations

import ast

from suture.core.edit import Repair, of_kind
from suture.edits.editing import name_with_import
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.dtype_sources import CAST_METHODS
from suture.rules.operands.helpers.expressions import called_package
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.slicing import Use
from suture.source.bindings import Scopes
from suture.source.files import Source
from suture.source.names import assigned_value, imported_modules
from suture.source.syntax import call_argument, dotted_name, enclosing, last_name

_TAKES_DTYPE = ("tensor", "as_tensor", "zeros", "ones", "arange")
# Bytes that stay below this are counts, ratings or flags, which nobody divides by 255.
_MIN_PIXEL_PEAK = 128


def torch_casts(operand: Operand, origin: Use | None, dtype: str) -> list[Repair]:
    method, summary = CAST_METHODS.get(dtype), f"make it {dtype}"
    if method is None:
        return []
    are_pixels = operand.value.dtype == "uint8" and (operand.value.high or 0) >= _MIN_PIXEL_PEAK
    if are_pixels and "float" in dtype:
        return _scale_pixels(operand.use, method)
    at_origin = _torch_cast_at_origin(origin, dtype, summary) if origin else []
    return of_kind(dtype, at_origin + edits.append(operand.use, f".{method}()", summary))


def _scale_pixels(use: Use | None, method: str) -> list[Repair]:
    if use is None or not edits.variable_name(use):
        return []
    call = use.source.parents[use.node]
    if not isinstance(call, ast.Call):
        return []  # only as an argument does the division need no brackets
    if _gets_unscaled_floats_elsewhere(use.source, call):
        return []
    text = f"{use.source.segment(use.node)}.{method}() / 255"
    return edits.rewrite(use.source, use.node, text, "scale the bytes to 0..1")


def _gets_unscaled_floats_elsewhere(source: Source, call: ast.Call) -> bool:
    """Whether another call of the same model casts its input, and does not divide it by 255."""
    name = source.segment(call.func)
    others = [c for c in source.nodes(ast.Call) if c is not call and source.segment(c.func) == name]
    inputs = [source.segment(assigned_value(source, c.args[0])) for c in others if c.args]
    return any("float" in text.lower() and "255" not in text for text in inputs)


def _torch_cast_at_origin(origin: Use, dtype: str, summary: str) -> list[Repair]:
    source, call = origin.source, origin.node
    if not isinstance(call, ast.Call):
        return []
    name, method = last_name(call), CAST_METHODS[dtype]
    if called_package(origin) == "numpy":
        return edits.append(origin, f'.astype("{dtype}")', summary)
    if call_argument(call, "dtype") or name in _TAKES_DTYPE:
        torch_dtype, _ = name_with_import(source, f"torch.{dtype}", call)
        return edits.set_argument(origin.place, "dtype", torch_dtype)
    if name in CAST_METHODS.values() and isinstance(call.func, ast.Attribute):
        text = f"{source.segment(call.func.value)}.{method}"
        return edits.rewrite(source, call.func, text, summary)
    if name in ("Parameter", "astype"):
        return []
    return edits.append(origin, f".{method}()", summary)


def tensorflow_casts(operand: Operand, origin: Use | None, dtype: str) -> list[Repair]:
    use = origin or operand.use
    if use is None:
        return []
    summary = f"cast it to {dtype}"
    if "tensorflow" in imported_modules(use.source):
        function, argument = "tensorflow.cast", f", {{}}.{dtype}"
    else:
        function, argument = "keras.ops.cast", f', "{dtype}"'
    repairs = _cast_parameter(use, function, argument, summary)
    if origin is not None and called_package(origin) == "numpy":
        repairs += edits.append(origin, f'.astype("{dtype}")', summary)
    elif origin is not None and last_name(origin.node) not in ("shape", "Variable"):
        repairs += edits.wrap_in_call(origin, function, argument, summary)
    return of_kind(dtype, repairs + edits.wrap_in_call(operand.use, function, argument, summary))


def _cast_parameter(use: Use, cast: str, argument: str, summary: str) -> list[Repair]:
    """Cast a parameter before its first use, since later arithmetic on it needs the cast too."""
    function = enclosing(use.source, use.node, ast.FunctionDef, ast.Lambda)
    parameter = _only_parameter(use)
    if not parameter or not isinstance(function, ast.FunctionDef):
        return []
    call, imports = edits.call_text(use, cast, parameter, argument)
    first_use = next(
        each for each in function.body if parameter in map(dotted_name, ast.walk(each))
    )
    return edits.insert_statement(use.source, first_use, f"{parameter} = {call}", summary, *imports)


def _only_parameter(use: Use) -> str:
    """The one function parameter that a plain arithmetic expression reads, or else ""."""
    nodes = list(ast.walk(use.node))
    if any(isinstance(node, (ast.Call, ast.Subscript)) for node in nodes):
        return ""
    scopes = use.source.derived(Scopes)
    parameters = set()
    for node in nodes:
        if isinstance(node, ast.Name) and node.id != "self":
            bindings = scopes.reaching(node.id, node)
            if len(bindings) == 1 and isinstance(bindings[0].node, ast.arg):
                parameters.add(node.id)
    return parameters.pop() if len(parameters) == 1 else ""
