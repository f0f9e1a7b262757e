"""The order of `input_names`: what runs the file feeds each name with the value of that name."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program
from suture.source import uses
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.syntax import call_argument, last_name, names_in
from suture.source.use_def import argument_definition, function_taking

_WHAT = "the file's inputs as they are"


def doubts(proposal: Proposal) -> Iterator[str]:
    program = Program(proposal)
    names = [example.name for example in proposal.finding.details.export.examples]
    for source, call in program.calls("run"):
        feed = call_argument(call, "input_feed", 1)
        if feed is not None and not _feeds_by_name(program, source, feed, names):
            yield program.counts_on(source, feed, _WHAT)
    yield from program.none_of(
        program.attributes("run_with_iobinding", "infer", "compile_model"), _WHAT
    )


def _feeds_by_name(program: Program, source: Source, feed: ast.expr, names: list[str]) -> bool:
    match unique_origin(source, feed):
        case ast.Dict(keys=keys, values=values):
            return all(
                _is_named(getattr(key, "value", ""), each, names)
                for key, value in zip(keys, values, strict=True)
                for each in (value, *_passed_by_position(program, source, value))
            )
        case ast.DictComp(key=ast.Name(id=key), value=value, generators=[loop]):
            items = (each for each in ast.walk(value) if isinstance(each, ast.Subscript))
            tables = [each.value for each in items if ast.unparse(each.slice) == key]
            if isinstance(loop.iter, ast.Call) and last_name(loop.iter) == "items":
                tables.append(getattr(loop.iter.func, "value", loop.iter))
            return bool(tables) and all(_has_own_keys(program, source, t, names) for t in tables)
    return False


def _has_own_keys(program: Program, source: Source, table: ast.expr, names: list[str]) -> bool:
    """A tokenizer's result has. A dictionary that the script pairs up is read as a feed is."""
    made = unique_origin(source, table)
    if isinstance(made, (ast.Dict, ast.DictComp)):
        return _feeds_by_name(program, source, made, names)
    return "zip" not in names_in(made)


def _passed_by_position(program: Program, source: Source, value: ast.expr) -> Iterator[ast.AST]:
    """What callers give for the parameters in a value. They may make up for the order."""
    names = (node for node in ast.walk(value) if isinstance(node, ast.Name))
    for read in (name for name in names if not isinstance(source.parents[name], ast.Subscript)):
        for _, store in program.stores(source, read):
            if isinstance(store, ast.arg) and (function := function_taking(source, store)):
                for caller, call in uses.calls_of(program.sources, source, function):
                    given = argument_definition(source, store, caller, call).node
                    if given is call or given in call.args:
                        yield given


def _is_named(key: object, value: ast.AST, names: list[str]) -> bool:
    """Whether a value has its own input's name in it, and no other's."""
    text = ast.unparse(value)
    found = {name for name in names if name in text}
    return key in found and all(name in str(key) for name in found)
