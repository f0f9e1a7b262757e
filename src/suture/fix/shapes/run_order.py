"""The code around a statement and the code that follows it, through the calls of its function."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.shapes.program import Program
from suture.source.files import Source, span
from suture.source.loops import ancestors_in_scope
from suture.source.syntax import LOOPS, scope_of
from suture.source.uses import Node

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def around(program: Program, source: Source, node: ast.AST) -> Iterator[Node]:
    """A node and those around it, innermost first, and then likewise for each of its callers."""
    waiting, seen = [(source, node)], set()
    while waiting:
        source, node = waiting.pop(0)
        yield from ((source, each) for each in (node, *ancestors_in_scope(source, node)))
        function = scope_of(source, node)
        if function not in seen:
            seen.add(function)
            waiting += program.callers(source, node)


def loops_repeating(program: Program, source: Source, node: ast.AST) -> list[Node]:
    """The loops around a node and around its callers, innermost first."""
    return [each for each in around(program, source, node) if isinstance(each[1], LOOPS)]


def code_after(program: Program, source: Source, node: ast.AST) -> list[Node]:
    """The nodes of the `later` statements, and of the functions that they name."""
    return [found for each in later(program, source, node) for found in program.reached(*each)]


def later(program: Program, source: Source, node: ast.AST) -> Iterator[tuple[Source, ast.stmt]]:
    """The statements after a node in its function, and after each call of that function."""
    for owner, outer in around(program, source, node):
        for _, block in ast.iter_fields(owner.parents[outer]):
            if isinstance(outer, ast.stmt) and isinstance(block, list) and outer in block:
                rest = block[block.index(outer) + 1 :]
                yield from ((owner, each) for each in rest if not isinstance(each, _DEFINITIONS))


def is_before(first: ast.AST, second: ast.AST) -> bool:
    return span(first)[2:] <= span(second)[:2]
