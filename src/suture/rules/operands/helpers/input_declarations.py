"""Finds and edits the declaration of a Keras model's input shape."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from suture.core.edit import Repair, of_kind
from suture.core.phrases import shape
from suture.evidence.places import Place
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import integer_literal, items_of, place_of
from suture.rules.operands.helpers.producers import Producer, Shape
from suture.source.files import Source
from suture.source.syntax import call_argument, dotted_name, last_name, own_nodes, scope_of

_SHAPE_KEYWORDS = ("input_shape", "input_dim", "shape", "batch_shape", "batch_input_shape")


@dataclass(frozen=True)
class _ShapeArgument:
    source: Source
    keyword: str
    value: ast.expr


def declaration_place(model_input: Producer) -> Place | None:
    """`Input(...)`, or the layer from whose `input_shape=` Keras made one."""
    where = model_input.where
    if where is None or where.source is None or where.statement is None:
        return where
    source, statement = where.source, where.statement
    own_calls = [node for node in own_nodes(statement) if isinstance(node, ast.Call)]
    earlier_calls = [
        node
        for node in ast.walk(scope_of(source, statement))
        if isinstance(node, ast.Call) and node.lineno <= statement.lineno
    ]
    earlier_calls.sort(key=lambda call: -call.lineno)
    places = (place_of(source, call) for call in [*own_calls, *earlier_calls])
    return next(filter(declares_shape, places), where)


def declares_shape(where: Place | None) -> bool:
    return _shape_argument(where) is not None


def wrong_size_place(declaration: Place | None, sizes: Shape) -> Place | None:
    """The constant that makes the declaration differ from `sizes`, or else the declaration."""
    constant = _wrong_constant(declaration, sizes)
    return constant[0] if constant else declaration


def redeclare(declaration: Place | None, sizes: Shape) -> list[Repair]:
    """Declare that one example has these sizes."""
    summary = f"declare the input as {shape(sizes)}"
    if constant := _wrong_constant(declaration, sizes):
        definition, size = constant
        return of_kind(
            "declared-input",
            edits.rewrite(definition.source, definition.syntax, str(size), summary),
        )
    argument = _shape_argument(declaration)
    if argument is None or "batch" in argument.keyword:
        return []
    if last_name(argument.value) == "shape" and not isinstance(argument.value, ast.Name):
        text = argument.source.segment(argument.value) + "[1:]"  # it was `x.shape`
    elif argument.keyword != "input_dim":
        text = shape(sizes)
    elif len(sizes) == 1:
        text = str(sizes[0])
    else:
        return []
    return of_kind("declared-input", edits.rewrite(argument.source, argument.value, text, summary))


def declare_last_axis(declaration: Place) -> list[Repair]:
    argument = _shape_argument(declaration)
    if argument is None or argument.keyword == "input_dim":
        return []
    source, value = argument.source, argument.value
    if isinstance(value, (ast.Tuple, ast.List)) and value.elts:
        sizes = ", ".join(source.segment(item) for item in value.elts)
    else:
        sizes = f"*{source.segment(value)}"
    return of_kind(
        "declared-input",
        edits.rewrite(source, value, f"({sizes}, 1)", "declare a last axis of length 1"),
    )


def _shape_argument(where: Place | None) -> _ShapeArgument | None:
    """The argument by which the call at this place declares an input shape, if it has one."""
    if where is None or where.source is None or not isinstance(where.syntax, ast.Call):
        return None
    call = where.syntax
    is_input_layer = last_name(call) in ("Input", "InputLayer")
    for name in _SHAPE_KEYWORDS:
        if not is_input_layer and "input" not in name:
            continue
        if name == "input_dim" and last_name(call) == "Embedding":
            continue  # there it is the size of the vocabulary
        value = call_argument(call, name, 0 if name == "shape" else None)
        if value is not None:
            return _ShapeArgument(where.source, name, value)
    return None


def _wrong_constant(declaration: Place | None, sizes: Shape) -> tuple[Place, int | None] | None:
    """If the only wrong size is a named constant: its definition, and the size that it needs."""
    argument = _shape_argument(declaration)
    if declaration is None or argument is None or len(items_of(argument.value)) != len(sizes):
        return None
    wrong = []
    for item, size in zip(items_of(argument.value), sizes, strict=True):
        definition = edits.definition_of_argument(declaration, item)
        declared = integer_literal(definition.syntax if definition else item)
        if declared is not None and declared != size:
            wrong.append((item, definition, size))
    if len(wrong) != 1:
        return None
    item, definition, size = wrong[0]
    # A constant that is read elsewhere too, say to make the data, is not what is wrong.
    if definition is None or _read_count(argument.source, dotted_name(item)) != 1:
        return None
    return definition, size


def _read_count(source: Source, name: str) -> int:
    return sum(n.id == name and isinstance(n.ctx, ast.Load) for n in source.nodes(ast.Name))
