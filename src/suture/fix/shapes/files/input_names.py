"""The order of `input_names`: what runs the file feeds each name with the value of that name."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.syntax import call_argument, last_name

_WHAT = "the file's inputs as they are"


def doubts(proposal: Proposal) -> Iterator[str]:
    program = Program(proposal)
    names = [example.name for example in proposal.finding.details.export.examples]
    for source in program.sources:
        for call in source.nodes(ast.Call):
            feed = call_argument(call, "input_feed", 1) if last_name(call) == "run" else None
            if feed is not None and not _feeds_by_name(source, feed, names):
                yield program.counts_on(source, feed, _WHAT)
    for source, node in program.attributes("run_with_iobinding", "infer", "compile_model"):
        yield program.counts_on(source, node, _WHAT)


def _feeds_by_name(source: Source, feed: ast.expr, names: list[str]) -> bool:
    match unique_origin(source, feed):
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            return all(_is_named(getattr(key, "value", ""), value, names) for key, value in pairs)
        case ast.DictComp(key=key, value=value, generators=[loop]):
            is_looked_up = f"[{ast.unparse(key)}]" in ast.unparse(value)
            return is_looked_up or (last_name(loop.iter) == "items" and isinstance(key, ast.Name))
    return False


def _is_named(key: object, value: ast.expr, names: list[str]) -> bool:
    """Whether a value has its own input's name in it, and no other's."""
    text = ast.unparse(value)
    found = {name for name in names if name in text}
    return key in found and all(name in str(key) for name in found)
