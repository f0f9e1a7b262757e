"""The saves and exports that a rehearsal may have missed only because it cut training short."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator, Sequence

from suture.evidence.summary.unreached import not_reached
from suture.runner.trials import Attempt
from suture.source.files import Source
from suture.source.syntax import (
    LOOPS,
    ancestors,
    dotted_name,
    enclosing,
    function_name,
    last_name,
    statement_at,
)

_MAX_CALLERS = 3  # how far up a save's callers are followed


def stages_behind_a_cut(attempt: Attempt) -> set[str]:
    """Of "saves" and "exports", those with a call whose condition more training may meet."""
    if not attempt.shortened:
        return set()
    diagnosis = attempt.diagnosis
    files = [source for path in diagnosis.files if (source := diagnosis.sources.get(path))]
    stages = set()
    for unreached in not_reached(diagnosis.processes):
        source = diagnosis.sources.get(unreached.location.file)
        statement = statement_at(source, unreached.location.line) if source else None
        if source is None or statement is None:
            continue
        way = list(_way_to(files, source, statement, _MAX_CALLERS))
        is_repeated = any(enclosing(file, node, *LOOPS) for file, node in way)
        tests = ((file, test) for file, node in way for test in _conditions(file, node))
        if any(_may_change(file, test, is_repeated) for file, test in tests):
            stages.add(f"{unreached.stage}s")
    return stages


def _way_to(
    files: Sequence[Source], source: Source, node: ast.AST, depth: int
) -> Iterator[tuple[Source, ast.AST]]:
    """A node, the calls of its function, and so on upwards."""
    yield source, node
    name = function_name(source, node)
    if not (name and depth):
        return
    for file in files:
        for call in file.nodes(ast.Call):
            if last_name(call) == name:
                yield from _way_to(files, file, call, depth - 1)


def _conditions(source: Source, node: ast.AST) -> Iterator[ast.expr]:
    """The tests around a node, and those before it that skip the rest of its block."""
    inner = node
    for outer in ancestors(source, node):
        if isinstance(outer, ast.If):
            yield outer.test
        block = getattr(outer, "body", None)
        if isinstance(block, list) and inner in block:
            for earlier in block[: block.index(inner)]:
                if isinstance(earlier, ast.If) and _skips(earlier):
                    yield earlier.test
        inner = outer


def _skips(branch: ast.If) -> bool:
    return isinstance(branch.body[-1], (ast.Continue, ast.Return))


def _may_change(source: Source, test: ast.expr, is_repeated: bool) -> bool:
    """A rehearsal overrides a plain comparison, but cannot see into a call or add to a count."""
    changing = _changed_by_loops(source)
    is_counted = any(dotted_name(node) in changing for node in ast.walk(test))
    return is_counted or (is_repeated and _calls_a_function(test))


def _changed_by_loops(source: Source) -> set[str]:
    """The variables that a loop counts up, or sets to the result of a function."""
    targets: list[ast.expr] = [node.target for node in source.nodes(ast.AugAssign)]
    for node in source.nodes(ast.Assign):
        read = {dotted_name(part) for part in ast.walk(node.value)}
        is_result = _calls_a_function(node.value)
        targets += [each for each in node.targets if is_result or dotted_name(each) in read]
    return {dotted_name(each) for each in targets if enclosing(source, each, *LOOPS)} - {""}


def _calls_a_function(code: ast.AST) -> bool:
    calls = (node for node in ast.walk(code) if isinstance(node, ast.Call))
    return any(not hasattr(builtins, dotted_name(call.func)) for call in calls)
