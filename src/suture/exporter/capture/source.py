"""Finds the syntax tree of a function, and decides whether it is interpreted or simply called."""

from __future__ import annotations

import ast
import bisect
import linecache
import os
import sys
import types
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from suture.exporter.errors import is_library

FunctionNode = ast.FunctionDef | ast.Lambda

_NATIVE_PACKAGES = sys.stdlib_module_names | {
    "torch",
    "numpy",
    "sympy",
    "suture",
    "typing_extensions",
}
"""Functions of these packages are called directly, except those in _INTERPRETED_MODULES."""
_PRELUDE = "suture.exporter.capture.prelude"
_INTERPRETED_MODULES = (
    "torch.nn.", "torch.functional", "torch._tensor", "torch.distributions", "torch._jit_internal",
    "torch.utils._contextlib", "torch.amp.autocast_mode", "torch.ao.", "torch.fx.graph_module",
    _PRELUDE,
)  # fmt: skip
_UNSUPPORTED_SYNTAX = (
    "ClassDef",
    "AsyncFunctionDef",
    "TryStar",
    "TypeAlias",
    "TemplateStr",
    "Match",
)


@dataclass(frozen=True)
class Definition:
    """The parts of a function's syntax tree that the interpreter needs."""

    arguments: ast.arguments
    body: list[ast.stmt]
    is_generator: bool
    names: frozenset[str]
    """Every variable that the function mentions."""


def definition_of(function: types.FunctionType) -> Definition | None:
    """Return the definition to interpret, or None if `function` must be called directly.

    That is the case without source, for the internals of Python and torch, and for a library's
    generator.
    """
    module, code = str(function.__globals__.get("__name__")), function.__code__
    is_native = module.partition(".")[0] in _NATIVE_PACKAGES and not module.startswith(
        _INTERPRETED_MODULES
    )
    if is_native and _is_installed(code.co_filename):
        return None
    linecache.getlines(code.co_filename, function.__globals__)
    found = _find(code, code.co_filename)
    if found and found.is_generator and is_library(code.co_filename) and module != _PRELUDE:
        return None
    return found


def _is_installed(file: str) -> bool:
    """Check the location too, as a user's own `code.py` or `types.py` has a standard name."""
    return is_library(file) or file.startswith((os.path.dirname(os.__file__), "<"))


@lru_cache(maxsize=4096)
def _find(code: types.CodeType, file: str) -> Definition | None:
    node = parsed_function(code)
    if node is None or any(type(each).__name__ in _UNSUPPORTED_SYNTAX for each in ast.walk(node)):
        return None
    return definition_from_node(node)


def parsed_function(code: types.CodeType) -> FunctionNode | None:
    """Return the syntax tree that `code` was compiled from, if its source can be found."""
    file = code.co_filename
    # linecache also holds the cells of a notebook.
    candidates = _functions_at("".join(linecache.getlines(file)), code.co_firstlineno)
    parameters = code.co_varnames[: code.co_argcount]
    found = [
        node
        for node in candidates
        if getattr(node, "name", "<lambda>") == code.co_name
        and tuple(arg.arg for arg in node.args.posonlyargs + node.args.args) == parameters
    ]
    # Several lambdas can start on one line. Their columns tell them apart.
    if len(found) > 1 and hasattr(code, "co_positions"):
        columns = {column for _, _, column, end in code.co_positions() if end}
        found = [node for node in found if getattr(node.body, "col_offset", None) in columns]
    return found[0] if len(found) == 1 else None


def _functions_at(text: str, line: int) -> list[FunctionNode]:
    """Return the functions that start on `line`.

    A library's files are long, so the section around that line is tried first. If a cut falls
    within a string or brackets, the section has no such function, and the whole text is parsed.
    """
    for source in (_section(text, line), text):
        around = _statements_around(source, line)
        found = [node for x in around for node in _functions_in(*x) if _first_line(node) == line]
        if found:
            break
    return found


def _statements_around(text: str, line: int) -> Iterator[tuple[ast.stmt, str]]:
    """Yield the method on `line` with its class's name, or else the top-level statements there."""

    def on_line(body: list[ast.stmt]) -> list[ast.stmt]:
        return [x for x in body if _first_line(x) <= line <= (x.end_lineno or line)]

    for statement in on_line(_statements(text)):
        if isinstance(statement, ast.ClassDef):
            members = on_line(statement.body)
            if members and isinstance(members[0], ast.FunctionDef):
                yield members[0], statement.name
                continue
        yield statement, ""


def _section(text: str, line: int) -> str:
    """Return the top-level definition around `line`, after blank lines that keep its position."""
    lines, starts = _lines_and_definitions(text)
    after = bisect.bisect_left(starts, line)
    start = starts[after - 1] if after else 0
    end = starts[after] if after < len(starts) else len(lines)
    return "\n" * start + "\n".join(lines[start:end])


@lru_cache(maxsize=128)
def _lines_and_definitions(text: str) -> tuple[list[str], list[int]]:
    """Return the lines, and the index of each that seems to begin a top-level definition."""
    lines, starts, is_decorated = text.split("\n"), [], False
    for index, line in enumerate(lines):
        if line.startswith(("def ", "async def ", "class ", "@")):
            if not is_decorated:
                starts.append(index)
            is_decorated = line.startswith("@")
    return lines, starts


@lru_cache(maxsize=512)
def _statements(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text).body
    except SyntaxError:
        return []


@cache
def _functions_in(statement: ast.stmt, class_name: str) -> list[FunctionNode]:
    tree = _Desugarer(class_name).visit(ast.Module([statement], []))
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators[0].lineno if decorators else node.lineno


@cache
def definition_from_node(node: FunctionNode) -> Definition:
    result = node.body if isinstance(node, ast.Lambda) else None
    last = ast.copy_location(ast.Return(result), node)
    body: list[ast.stmt] = [last] if isinstance(node, ast.Lambda) else [*node.body, last]
    return Definition(node.args, body, any(map(_yields, body)), names_in(node))


@cache
def names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(each.id for each in ast.walk(node) if isinstance(each, ast.Name))


def _yields(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        return False
    own = isinstance(node, ast.Yield | ast.YieldFrom)
    return own or any(map(_yields, ast.iter_child_nodes(node)))


class _Desugarer(ast.NodeTransformer):
    """Applies name mangling to private attributes, and turns a `match` on values into `if`."""

    def __init__(self, class_name: str) -> None:
        self.owner = class_name.lstrip("_")

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        previous, self.owner = self.owner, node.name.lstrip("_")
        self.generic_visit(node)
        self.owner = previous
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if self.owner and node.attr.startswith("__") and not node.attr.endswith("__"):
            node.attr = f"_{self.owner}{node.attr}"
        return self.generic_visit(node)

    def visit_Match(self, node: ast.Match) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            test = _test_for(case.pattern)
            if test is None:
                return node
            test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            chain = [ast.copy_location(ast.If(test, case.body, chain), case.pattern)]
        subject = ast.Assign([ast.Name("<subject>", ast.Store())], node.subject, lineno=node.lineno)
        return [subject, *chain]


def _test_for(pattern: ast.pattern) -> ast.expr | None:
    """Return the condition equivalent to `pattern`, or None if it binds names or destructures."""
    subject = ast.Name("<subject>", ast.Load())
    if isinstance(pattern, ast.MatchValue):
        return ast.Compare(subject, [ast.Eq()], [pattern.value])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
    if isinstance(pattern, ast.MatchOr):
        tests = [test for each in pattern.patterns if (test := _test_for(each))]
        return ast.BoolOp(ast.Or(), tests) if len(tests) == len(pattern.patterns) else None
    is_wildcard = isinstance(pattern, ast.MatchAs) and not pattern.name
    return ast.Constant(True) if is_wildcard else None
