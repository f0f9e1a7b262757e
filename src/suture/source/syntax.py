"""Small queries on a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TypeVar

from suture.source.files import Source, span

N = TypeVar("N", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.AsyncFor, ast.While)


def ancestors(source: Source, node: ast.AST) -> Iterator[ast.AST]:
    """The nodes around a node, innermost first."""
    while node in source.parents:
        node = source.parents[node]
        yield node


def enclosing(source: Source, node: ast.AST, *kinds: type[N]) -> N | None:
    """The innermost node of one of these classes around a node."""
    return next((outer for outer in ancestors(source, node) if isinstance(outer, kinds)), None)


def scope_of(source: Source, node: ast.AST) -> ast.AST:
    """The function around a node, or else the module."""
    found = (outer for outer in ancestors(source, node) if isinstance(outer, FUNCTIONS))
    return next(found, source.tree)


def statement_of(source: Source, node: ast.AST) -> ast.stmt | None:
    return node if isinstance(node, ast.stmt) else enclosing(source, node, ast.stmt)


def statement_at(source: Source, line: int) -> ast.stmt | None:
    """The innermost statement that covers a line."""
    found = None
    waiting: list[ast.AST] = [source.tree]
    while waiting:
        for child in ast.iter_child_nodes(waiting.pop()):
            if isinstance(child, ast.stmt):
                decorators = [d.lineno for d in getattr(child, "decorator_list", ())]
                if min([child.lineno, *decorators]) <= line <= span(child)[2]:
                    found = child
                    waiting = [child]
                    break
            elif isinstance(child, (ast.ExceptHandler, ast.match_case)):
                waiting.append(child)
    return found


def own_nodes(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement, without those of the statements inside it."""
    waiting = [statement]
    while waiting:
        node = waiting.pop()
        yield node
        children = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.stmt)]
        waiting += reversed(children)


def dotted_name(node: ast.AST) -> str:
    """ "a.b.c" for a chain of attributes on a name, as written, and else ""."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    """The name at the end of what is called or read: "round" for `f(x).round()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def call_argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """The argument of a call that is given by this keyword, or at this position."""
    for item in call.keywords:
        if item.arg == name:
            return item.value
    if position is None or position >= len(call.args):
        return None
    starred = any(isinstance(arg, ast.Starred) for arg in call.args[: position + 1])
    return None if starred else call.args[position]


def is_displayed(source: Source, statement: ast.stmt) -> bool:
    """Whether a statement ends a notebook's cell, so that its value is displayed."""
    cell = source.cell_position(statement.lineno)
    if cell is None or source.parents[statement] is not source.tree:
        return False
    body = source.tree.body
    if statement is body[-1]:
        return True
    next_cell = source.cell_position(body[body.index(statement) + 1].lineno)
    return next_cell is None or next_cell[0] != cell[0]


def names_in(node: ast.AST) -> set[str]:
    """The names of the variables and attributes in a node."""
    return {getattr(each, "id", getattr(each, "attr", "")) for each in ast.walk(node)} - {""}


def called_names(code: ast.AST) -> set[str]:
    """The last names of all that some code calls."""
    return {last_name(node) for node in ast.walk(code) if isinstance(node, ast.Call)}


def receiver(call: ast.AST) -> ast.AST:
    """The `x` of `x.method()`."""
    method = getattr(call, "func", call)
    return getattr(method, "value", method)


def is_of_self(attribute: ast.AST) -> bool:
    """Whether it is `self.name`, or `self`."""
    return dotted_name(getattr(attribute, "value", attribute)) == "self"


def is_stored(node: ast.AST) -> bool:
    """Whether it is the target of an assignment, a loop or the like."""
    return isinstance(getattr(node, "ctx", None), ast.Store)


def stored_value(source: Source, target: ast.AST) -> ast.AST:
    """The right-hand side of the assignment to a target. Else the target itself."""
    return getattr(source.parents.get(target), "value", None) or target


def function_name(source: Source, node: ast.AST) -> str:
    """That of the innermost `def` around a node, or else ""."""
    return getattr(enclosing(source, node, ast.FunctionDef), "name", "")


def line_range(source: Source, node: ast.AST) -> range:
    """The lines of a node. One that has no position, such as a `with` item, has its parent's."""
    for each in (node, *ancestors(source, node)):
        if hasattr(each, "lineno"):
            return range(span(each)[0], span(each)[2] + 1)
    return range(1, len(source.lines) + 1)
