"""Small edits that make an operand fit. Each returns one repair, or none if it cannot be made."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from suture.core.edit import Edit, Repair
from suture.edits.editing import (
    Uneditable,
    insert_before,
    name_with_import,
    operand_text,
    replace,
    set_keyword,
)
from suture.evidence.places import Place
from suture.rules.operands.helpers.expressions import place_of
from suture.rules.operands.helpers.slicing import Use
from suture.source.definition_chains import definition_chain
from suture.source.files import Source
from suture.source.syntax import call_argument, dotted_name, last_name, statement_of


def append(use: Use | None, suffix: str, summary: str, also: Sequence[Use] = ()) -> list[Repair]:
    """Turn `x` into, say, `x.float()`. The expressions in `also` get the same suffix."""
    if use is None or not _is_whole_value(use):
        return []
    edits = [
        replace(each.source, each.node, operand_text(each.source, each.node) + suffix)
        for each in [use, *also]
    ]
    return [Repair(summary, tuple(edits))]


def wrap_in_call(use: Use | None, function: str, arguments: str, summary: str) -> list[Repair]:
    """Turn `x` into, say, `tf.cast(x, tf.float32)`. In `arguments`, {} is the function's module."""
    if use is None or not _is_whole_value(use):
        return []
    try:
        text, imports = call_text(use, function, use.source.segment(use.node), arguments)
        return [Repair(summary, (replace(use.source, use.node, text), *imports))]
    except Uneditable:
        return []


def call_text(at: Use, function: str, first: str, arguments: str) -> tuple[str, tuple[Edit, ...]]:
    """The text of a call as `wrap_in_call` writes it, and the imports that it needs."""
    name, imports = name_with_import(at.source, function, at.node)
    module = name.rpartition(".")[0]
    return f"{name}({first}{arguments.format(module)})", imports


def rewrite(source: Source | None, node: ast.AST | None, text: str, summary: str) -> list[Repair]:
    if source is None or node is None:
        return []
    return [Repair(summary, (replace(source, node, text),))]


def set_argument(
    where: Place | None, name: str, text: str, position: int | None = None
) -> list[Repair]:
    """The repair's kind is the argument's name."""
    if where is None or where.source is None or not isinstance(where.syntax, ast.Call):
        return []
    if any(item.arg is None for item in where.syntax.keywords):
        return []  # `**options` may hold the argument already
    edit = set_keyword(where.source, where.syntax, name, text, position)
    return [Repair(f"set {name} to {text}", (edit,), kind=name)]


def insert_layer_before(where: Place | None, layer_class: str, summary: str) -> list[Repair]:
    """Put a layer such as `Flatten()` in front of one that is listed in a Sequential."""
    if where is None or where.source is None or not isinstance(where.syntax, ast.Call):
        return []
    source, call = where.source, where.syntax
    container = source.parents[call]
    if isinstance(container, ast.List):
        container = source.parents[container]
    if last_name(container) != "Sequential":
        return []
    start = source.location(call)
    text_before = source.line(start.line)[: start.column]
    separator = ", " if text_before.strip() else f",\n{text_before}"
    try:
        name, imports = name_with_import(source, layer_class, call)
        edit = replace(source, call, f"{name}(){separator}{source.segment(call)}")
    except Uneditable:
        return []
    return [Repair(summary, (edit, *imports))]


def insert_statement(
    source: Source, before: ast.AST, text: str, summary: str, *imports: Edit
) -> list[Repair]:
    statement = statement_of(source, before)
    if statement is None:
        return []
    try:
        return [Repair(summary, (insert_before(source, statement, text), *imports))]
    except Uneditable:
        return []


def argument_of(where: Place | None, name: str, position: int | None = None) -> ast.expr | None:
    call = where.syntax if where else None
    return call_argument(call, name, position) if isinstance(call, ast.Call) else None


def definition_of_argument(call: Place, argument: ast.expr) -> Place | None:
    """Where a named argument got its value. None if the value is written in the call itself."""
    if call.source is None:
        return None
    origin = definition_chain(call.source, argument)[-1]
    return None if origin is argument else place_of(call.source, origin)


def variable_name(use: Use | None) -> str:
    """The name of the tensor, if it can be written twice, as in `x.view(x.size(0), -1)`."""
    return dotted_name(use.node) if use and not use.item_path else ""


def _is_whole_value(use: Use) -> bool:
    """Whether the expression reads the tensor itself: not a tuple that holds it, nor a target."""
    return not use.item_path and not isinstance(getattr(use.node, "ctx", None), ast.Store)
