"""The test that picks the best epoch. While the snapshot was no copy, a wrong one did no harm."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.shapes.program import Program
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.score_names import is_better_high, is_better_low
from suture.source.syntax import last_name, names_in, stored_value
from suture.source.uses import Node

_SO_FAR = re.compile(r"best|lowest|highest|min|max|record")


def criterion(program: Program, source: Source, test: ast.expr, loop: ast.AST) -> Iterator[str]:
    """The score's names say that the test has the right direction, and it means one thing."""
    for node in ast.walk(assigned_value(source, test)):
        match node:
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as sign], [right]):
                falls = isinstance(sign, (ast.Lt, ast.LtE))
                if _SO_FAR.search(ast.unparse(left)) and not _SO_FAR.search(ast.unparse(right)):
                    left, falls = right, not falls
            case _:
                continue
        parts = _parts_of(program, source, left)
        names = {name for _, part in parts for name in names_in(part)}
        low, high = any(map(is_better_low, names)), any(map(is_better_high, names))
        text = f"`{ast.unparse(node)}` ({program.where(source, node)})"
        if (low, high) != (falls, not falls):
            yield f"nothing shows that {text} keeps the best epoch, and not the worst"
        code = (node for part in parts for _, node in program.reached(*part))
        for name in sorted(_annealed(loop).intersection(map(last_name, code))):
            yield f"`{name}` changes with the epoch, so {text} may keep an early one"


def _parts_of(program: Program, source: Source, score: ast.expr) -> list[Node]:
    """A score, the variables behind it, and what they are given."""
    parts: list[Node] = [(source, score)]
    for read in (node for node in ast.walk(score) if isinstance(node, ast.Name)):
        for owner, store in program.behind(source, read):
            parts += [(owner, store), (owner, stored_value(owner, store))]
    return parts


def _annealed(loop: ast.AST) -> set[str]:
    """The variables that a loop computes from its counter."""
    counter = names_in(getattr(loop, "target", ast.Pass()))
    return {
        name
        for statement in getattr(loop, "body", ())
        if isinstance(statement, ast.Assign)
        for part in ast.walk(statement.value)
        if isinstance(part, (ast.BinOp, ast.Compare)) and counter & names_in(part)
        if "desc=" not in ast.unparse(statement)  # a progress bar shows the epoch
        for name in names_in(statement.targets[0])
    }
