"""Tells a part of a model from a whole one."""

from __future__ import annotations

import ast

from suture.fix.shapes.program import Program
from suture.source.files import Source
from suture.source.syntax import is_stored, last_name, scope_of, statement_of


def is_part(program: Program, source: Source, layer: ast.AST) -> bool:
    """Whether an expression may be a layer inside a model, and not a whole one."""
    names: dict[bool, set[str]] = {True: set(), False: set()}
    for each in program.process.layers.values():
        names[each.owned].add(each.name.rpartition(".")[2])
    for owner, origin in [(source, layer), *program.behind(source, layer)]:
        setter = statement_of(owner, origin)
        is_set = is_stored(origin)
        value = getattr(setter, "value", origin) if is_set else origin
        if isinstance(origin, ast.arg):
            function = scope_of(owner, origin)
            if origin.arg != "self" and _is_handed_on(owner, function):
                return True
        elif (
            isinstance(value, ast.Subscript)
            or (is_set and not _is_assignment(setter, origin))
            or last_name(origin) in names[True] - names[False]
        ):
            return True
    return False


def _is_handed_on(source: Source, function: ast.AST) -> bool:
    """As a function is to `apply`, which calls it with each layer."""
    name = getattr(function, "name", "")
    reads = (node for node in source.nodes(ast.Name, ast.Attribute) if last_name(node) == name)
    return not name or any(node in getattr(source.parents[node], "args", ()) for node in reads)


def _is_assignment(statement: ast.AST | None, target: ast.AST) -> bool:
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", target)]
    is_plain = isinstance(statement, (ast.Assign, ast.AnnAssign))
    return is_plain and any(target in ast.walk(each) for each in targets)
